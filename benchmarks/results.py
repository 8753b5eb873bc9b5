"""The latest result of each section, kept so that one section can be measured again alone."""

import json
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from .report import Report, Target

FILE = Path(__file__).with_name("results.json")

_PACKAGES = {
    "Packages": ["agentstream", "anyio", "orjson", "pydantic", "starlette"],
    "Serving": ["uvicorn", "httptools", "redis", "sqlalchemy", "aiosqlite", "psycopg"],
    "Peers": ["pydantic-ai-slim", "ai", "agenta", "ai-sdk-stream-python", "fastapi"],
}


@dataclass(frozen=True)
class Result:
    report: Report
    machine: dict[str, str]
    load_before: float
    """The load average when the command began."""
    seconds: float
    is_quick: bool


def load(file: Path = FILE) -> dict[str, Result]:
    results = {}
    for name, saved in json.loads(file.read_text(encoding="utf-8")).items():
        targets = [Target(**target) for target in saved["report"]["targets"]]
        report = Report(**saved["report"] | {"targets": targets})
        results[name] = Result(**saved | {"report": report})
    return results


def save(new: dict[str, Result], order: Iterable[str], file: Path = FILE) -> None:
    """A line for each section, so that a diff shows which were measured again."""
    results = (load(file) if file.exists() else {}) | new
    lines = [f'"{name}": {json.dumps(asdict(results[name]))}' for name in order if name in results]
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def machine() -> dict[str, str]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return {
        "Hardware": f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB",
        "System": f"{platform.system()} {platform.machine()}",
        "Python": f"{platform.python_implementation()} {platform.python_version()}",
        **{group: ", ".join(map(_release, names)) for group, names in _PACKAGES.items()},
    }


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
