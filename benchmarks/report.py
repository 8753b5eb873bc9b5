"""Figures and targets, as tables that read well in a terminal and in Markdown."""

import operator
from dataclasses import dataclass, field

_BOUNDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}

Table = list[list[str]]
"""The first row is the header."""


@dataclass(frozen=True)
class Target:
    what: str
    measured: float | None
    """None if it needs a peer that did not run."""
    bound: str
    limit: float
    unit: str = "x"

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        return "met" if _BOUNDS[self.bound](self.measured, self.limit) else "MISSED"


@dataclass(frozen=True)
class Report:
    title: str
    table: Table
    targets: list[Target]
    note: str
    rates: dict[str, float] = field(default_factory=dict)
    """For the chart: each contender's work per CPU second."""


def targets_table(reports: list[Report]) -> Table:
    table = [["Work", "Figure", "Target", "Measured", "Verdict"]]
    for report in reports:
        for n, target in enumerate(report.targets):
            goal = f"{target.bound} {round(target.limit, 3):,g}{target.unit}"
            measured = "" if target.measured is None else figure(target.measured) + target.unit
            table.append(["" if n else report.title, target.what, goal, measured, target.verdict])
    return table


def details(report: Report) -> str:
    return f"{markdown(report.table)}\n\n{report.note}"


def markdown(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    header, *rows = table
    rule = ["-" * width for width in widths]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, row, widths))} |" for row in [header, rule, *rows]
    )


def figure(value: float) -> str:
    if isinstance(value, int) or value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:#.3g}"


def ratio(top: float | None, bottom: float | None) -> float | None:
    return None if top is None or bottom is None else top / bottom
