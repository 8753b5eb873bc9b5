"""Measure agentstream against its targets. docs/performance.md says how."""

import argparse
import os
import sys

from . import page
from .chat_app import chat_app
from .contenders import PEERS, peers
from .heavy import heavy
from .history import history
from .idle import idle
from .imports import imports
from .load import load
from .report import Report, details, markdown, targets_table
from .resumable import resumable
from .scaling import scaling
from .throughput import records, tokens, tools
from .timing import Settings
from .turns import turns
from .work import WrongOutput

BENCHMARKS = {
    "tokens": tokens,
    "tools": tools,
    "records": records,
    "chat": chat_app,
    "turns": turns,
    "load": load,
    "scaling": scaling,
    "import": imports,
    "resumable": resumable,
    "idle": idle,
    "history": history,
    "heavy": heavy,
}


def run(names: list[str], settings: Settings) -> dict[str, Report]:
    reports = {}
    for name in names:
        reports[name] = report = BENCHMARKS[name](settings)
        print(f"{report.title}\n\n{details(report)}\n", flush=True)
    print(markdown(targets_table(list(reports.values()))))
    return reports


def main() -> None:
    options = _options()
    if options.peers:
        for package in sorted({peer.module for peer in PEERS if peer not in peers(True)}):
            print(f"Left out: {package} is not installed. `make bench` installs the peers.\n")
    load_before = os.getloadavg()[0]
    settings = Settings(options.peers, options.scale, options.rounds)
    try:
        reports = run(options.names or list(BENCHMARKS), settings)
    except WrongOutput as error:
        sys.exit(f"Wrong output. {error}")
    if options.write:
        page.write(page.PAGE, reports, load_before)
        print("\nRewrote docs/performance.md and its chart.")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
    add("--peers", action="store_true", help="also run the other adapters that are installed")
    add("--rounds", type=int, help="how often each contender runs (default: 5, or 3 under load)")
    add("--scale", type=float, default=1.0, help="the share of the work to do (default: 1)")
    add("--write", action="store_true", help="rewrite the figures in docs/performance.md")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {unknown[0]!r}: choose from {', '.join(BENCHMARKS)}")
    if not 0 < options.scale <= 2 or (options.rounds is not None and options.rounds < 1):
        parser.error("--scale must be above 0 and at most 2, and --rounds at least 1")
    if options.write and (options.names or options.scale != 1 or not options.peers):
        parser.error("--write needs one whole run: with --peers, and with no NAME or --scale")
    return options


if __name__ == "__main__":
    main()
