"""Rewrites the figures in docs/performance.md, each between its pair of comments, and the chart."""

import os
import platform
import re
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from .chart import chart
from .processes import ROOT
from .report import Report, details, markdown, targets_table

PAGE = ROOT / "docs/performance.md"

_SECTION = re.compile(r"^(<!-- figures: (\w+) -->)$.*?^(<!-- end -->)$", re.M | re.S)
_PACKAGES = {
    "Packages": ["agentstream", "anyio", "orjson", "pydantic", "starlette"],
    "Serving": ["uvicorn", "httptools", "redis"],
    "Peers": ["pydantic-ai-slim", "agenta", "ai-sdk-stream-python"],
}


def write(page: Path, reports: dict[str, Report], load_before: float) -> None:
    every = list(reports.values())
    sections = {name: details(report) for name, report in reports.items()}
    sections["targets"] = f"{_verdict(every)}\n\n{markdown(targets_table(every))}"
    sections["machine"] = markdown(_machine(load_before))

    text = page.read_text(encoding="utf-8")
    if missing := sections.keys() - {match[2] for match in _SECTION.finditer(text)}:
        raise ValueError(f"{page.name} has no <!-- figures: {min(missing)} --> section")
    text = _SECTION.sub(lambda match: f"{match[1]}\n\n{sections[match[2]]}\n\n{match[3]}", text)
    page.write_text(text, encoding="utf-8")
    page.with_suffix(".svg").write_text(chart(every), encoding="utf-8")


def _verdict(reports: list[Report]) -> str:
    verdicts = [target.verdict for report in reports for target in report.targets]
    met, missed = verdicts.count("met"), verdicts.count("MISSED")
    sentence = f"Of {len(verdicts)} targets, {met} met and {missed or 'none'} missed."
    if unknown := len(verdicts) - met - missed:
        sentence += f" {unknown} not measured, because a peer was not installed."
    return sentence


def _machine(load_before: float) -> list[list[str]]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system = f"{platform.system()} {platform.machine()}"
    return [
        ["What", "Measured on"],
        ["Hardware", f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB"],
        ["System", f"{system}, load average {load_before:.1f} before the run"],
        ["Python", f"{platform.python_implementation()} {platform.python_version()}"],
        *([group, ", ".join(map(_release, names))] for group, names in _PACKAGES.items()),
    ]


def _processor() -> str:
    with suppress(OSError):
        if model := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            return model[1]
    return platform.processor() or "unknown processor"


def _release(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"{package} (not installed)"
