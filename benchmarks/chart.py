"""The rates as an SVG bar chart. It has its own background, so it reads on any page."""

from html import escape

from .contenders import BY_NAME, OURS, PEERS
from .report import Report, figure

_WIDTH, _MARGIN, _BARS_FROM, _LONGEST_BAR, _ROW = 760, 20, 262, 400, 24
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #24292f }
.title, .own { font-weight: 600 } .title { font-size: 15px }
.card { fill: #fff; stroke: #d0d7de }
.ours { fill: #0969da } .loop { fill: #8c959f } .peer { fill: #d4843b }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .card { fill: #161b22; stroke: #3d444d }
  .ours { fill: #4493f8 } .loop { fill: #768390 }
}
"""


def chart(reports: list[Report]) -> str:
    shapes, y = [], 8
    for report in reports:
        if not report.rates:
            continue
        y += _ROW + 4
        heading = escape(f"{report.table[0][1]}, over {report.title}")
        shapes.append(f'<text class="title" x="{_MARGIN}" y="{y}">{heading}</text>')
        y += 4
        fastest = max(report.rates.values())
        for name, rate in sorted(report.rates.items(), key=lambda item: -item[1]):
            y += _ROW
            shapes += _bar(name, rate, rate / fastest * _LONGEST_BAR, y)
        y += 16
    height = y + 4
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}"'
            f' width="{_WIDTH}" height="{height}" role="img">',
            "<title>Work per CPU second, by contender. Longer is faster.</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="card" x=".5" y=".5" width="{_WIDTH - 1}" height="{height - 1}" rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bar(name: str, rate: float, length: float, y: int) -> list[str]:
    contender = BY_NAME[name]
    kind = "ours" if contender.module == OURS.module else "peer" if contender in PEERS else "loop"
    text = '<text class="own"' if contender == OURS else "<text"
    return [
        f'{text} x="{_BARS_FROM - 10}" y="{y}" text-anchor="end">{escape(name)}</text>',
        f'<rect class="{kind}" x="{_BARS_FROM}" y="{y - 13}" width="{length:.1f}" height="17"/>',
        f'{text} x="{_BARS_FROM + length + 8:.1f}" y="{y}">{figure(rate)}</text>',
    ]
