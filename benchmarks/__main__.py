"""`python -m benchmarks [NAME ...]`"""

import argparse

from . import throughput
from .report import details, markdown, targets_table
from .timing import Settings

BENCHMARKS = {"tokens": throughput.tokens, "tools": throughput.tools}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="+", choices=BENCHMARKS)
parser.add_argument("--peers", action="store_true")
parser.add_argument("--rounds", type=int)
parser.add_argument("--scale", type=float, default=1.0)
options = parser.parse_args()
reports = []
for name in options.names:
    reports.append(
        report := BENCHMARKS[name](Settings(options.peers, options.scale, options.rounds))
    )
    print(f"{report.title}\n\n{details(report)}\n", flush=True)
print(markdown(targets_table(reports)))
