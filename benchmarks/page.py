"""Rewrites the pages' figures, each between its pair of comments, and the chart."""

import re
from pathlib import Path

from .chart import chart
from .contenders import OURS
from .processes import ROOT
from .report import Report, Table, details, figure, markdown, targets_table
from .results import Result

_SECTION = re.compile(r"^(<!-- figures: (\w+) -->)$.*?^(<!-- end -->)$", re.M | re.S)


def write(results: dict[str, Result]) -> None:
    for path, text in render(results).items():
        path.write_text(text, encoding="utf-8")


def render(results: dict[str, Result]) -> dict[Path, str]:
    """What each file should hold."""
    scorecard, manual = ROOT / "benchmarks/README.md", ROOT / "docs/performance.md"
    return {
        scorecard: _filled(scorecard, _for_scorecard(results)),
        manual: _filled(manual, _for_manual(results)),
        ROOT / "benchmarks/rates.svg": chart([result.report for result in results.values()]),
    }


def _filled(page: Path, sections: dict[str, str]) -> str:
    text = page.read_text(encoding="utf-8")
    if unmatched := sections.keys() ^ {match[2] for match in _SECTION.finditer(text)}:
        raise ValueError(f"{page.name} and the results differ in the section {min(unmatched)!r}")
    return _SECTION.sub(lambda match: f"{match[1]}\n{sections[match[2]]}\n\n{match[3]}", text)


def _for_scorecard(results: dict[str, Result]) -> dict[str, str]:
    reports = [result.report for result in results.values()]
    runs = [["Section", "Took", "Load average before the command", "Run"]]
    for name, result in results.items():
        kind = "quick" if result.is_quick else "full"
        runs.append([f"`{name}`", f"{result.seconds:.0f} s", f"{result.load_before:.1f}", kind])
    machine = [["What", "Measured on"], *map(list, _machine(results).items())]
    return {
        **{
            name: f"{each.report.title}:\n\n{details(each.report)}"
            for name, each in results.items()
        },
        "targets": f"{_verdict(results)}\n\n{markdown(targets_table(reports))}",
        "machine": f"{markdown(machine)}\n\n{markdown(runs)}",
    }


def _for_manual(results: dict[str, Result]) -> dict[str, str]:
    """Only what a user chooses a library or sizes a deployment by."""
    reports = {name: result.report for name, result in results.items()}
    machine, load = _machine(results), reports["load"]
    ours = dict(zip(load.table[0], _row(load.table, OURS.name), strict=True))
    block, memory = reports["heavy"].targets
    turns, streams = reports["turns"], reports["resumable"]
    return {
        "machine": f"Measured on {machine['Hardware']}, {machine['Python']}. {_verdict(results)}",
        "turns": f"{turns.title}:\n\n{markdown(_without(turns.table, 'Against plain'))}",
        "streams": (
            f"{streams.title}:\n\n{markdown(streams.table)}\n\n"
            f"With {load.title}, the plain response takes {ours['Against unchecked']} the CPU of an"
            f" unchecked loop, and {ours['Memory each']} for each stream."
        ),
        "rates": markdown(_rates(reports["tokens"], reports["tools"], reports["records"])),
        "heavy": (
            f"One blocks the event loop for at most {figure(block.measured)}{block.unit},"
            f" and takes at most {figure(memory.measured)}{memory.unit} of memory."
        ),
    }


def _rates(*reports: Report) -> Table:
    table = [["Contender", "Text deltas", "Calls of 1 KB", "Calls of small records"]]
    for name in reports[0].rates:
        cells = [
            f"{figure(each.rates[name])} ({figure(each.rates[OURS.name] / each.rates[name])}x)"
            for each in reports
        ]
        table.append([name, *cells])
    return table


def _row(table: Table, name: str) -> list[str]:
    return next(row for row in table if row[0] == name)


def _without(table: Table, heading: str) -> Table:
    kept = [n for n, cell in enumerate(table[0]) if cell != heading]
    return [[row[n] for n in kept] for row in table]


def _machine(results: dict[str, Result]) -> dict[str, str]:
    """Where sections were measured on different set-ups, it names them all."""
    machines = [result.machine for result in results.values()]
    return {key: "; ".join(dict.fromkeys(each[key] for each in machines)) for key in machines[0]}


def _verdict(results: dict[str, Result]) -> str:
    verdicts = [target.verdict for each in results.values() for target in each.report.targets]
    met, missed = verdicts.count("met"), verdicts.count("MISSED")
    sentence = f"Of {len(verdicts)} targets, {met} met and {missed or 'none'} missed."
    if unknown := len(verdicts) - met - missed:
        sentence += f" {unknown} not measured, because a peer was not installed."
    if any(result.is_quick for result in results.values()):
        sentence += " **Some figures are from a quick run, and are no evidence.**"
    return sentence
