"""Measure agentstream against its targets. benchmarks/README.md says how."""

import argparse
import os
import sys
import time
from collections.abc import Iterator

from . import page, results
from .chat_app import chat_app
from .contenders import PEERS, peers
from .heavy import heavy
from .history import history
from .idle import idle
from .imports import imports
from .load import load
from .report import details, markdown, targets_table
from .results import Result, machine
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


def run(names: list[str], settings: Settings) -> Iterator[tuple[str, Result]]:
    load_before = os.getloadavg()[0]
    for name in names:
        start = time.monotonic()
        report = BENCHMARKS[name](settings)
        print(f"{report.title}\n\n{details(report)}\n", flush=True)
        seconds = time.monotonic() - start
        yield name, Result(report, machine(), load_before, seconds, settings.is_quick)


def main() -> None:
    options = _options()
    missing = sorted({peer.module for peer in PEERS if peer not in peers(True)})
    if options.write and missing:
        sys.exit(f"--write needs every peer, and {missing[0]} is missing. Run `make bench-docs`.")
    if options.peers:
        for package in missing:
            print(f"Left out: {package} is not installed. `make bench` installs the peers.\n")
    settings, reports = Settings(options.peers, options.scale, options.rounds), []
    try:
        for name, result in run(options.names or list(BENCHMARKS), settings):
            reports.append(result.report)
            if options.write:  # At once, so that a later section's failure loses nothing.
                results.save({name: result}, order=BENCHMARKS)
    except WrongOutput as error:
        sys.exit(f"Wrong output. {error}")
    print(markdown(targets_table(reports)))
    if options.write:
        page.write(results.load())
        print("\nRewrote benchmarks/README.md, its chart, and docs/performance.md.")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
    add("--peers", action="store_true", help="also run the other adapters that are installed")
    add("--rounds", type=int, help="how often each contender runs (default: by section)")
    add("--scale", type=float, default=1.0, help="the share of the work to do (default: 1)")
    add("--write", action="store_true", help="keep the results, and rewrite the pages from them")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark {unknown[0]!r}: choose from {', '.join(BENCHMARKS)}")
    if not 0 < options.scale <= 2 or (options.rounds is not None and options.rounds < 1):
        parser.error("--scale must be above 0 and at most 2, and --rounds at least 1")
    if options.write and not options.peers:
        parser.error("--write needs --peers")
    return options


if __name__ == "__main__":
    main()
