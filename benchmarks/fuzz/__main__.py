"""`python -m benchmarks.fuzz TARGET [SECONDS]`. The corpus and findings go to `build/fuzz/`."""

import argparse
import importlib
import logging
import random
import sys
from pathlib import Path

import atheris

parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz")
parser.add_argument("target", choices=["sse", "ndjson", "request"])
parser.add_argument("seconds", type=int, nargs="?", default=180)
arguments = parser.parse_args()

with atheris.instrument_imports(include=["agentstream"]):
    target = importlib.import_module(f"{__package__}.{arguments.target}")
logging.disable()

folder = Path("build/fuzz", arguments.target)
(corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.SEEDS):
    (corpus / f"seed-{number}").write_bytes(seed)
words = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
(folder / "words").write_text("".join(f'"{word}"\n' for word in words))


def mutate(data, max_size, seed):
    """A changed byte seldom leaves JSON valid, so a target may also change its structure."""
    rng = random.Random(seed)
    if hasattr(target, "mutate") and rng.random() < 0.8:
        return target.mutate(data, rng)[:max_size]
    return atheris.Mutate(data, max_size)


options = [
    f"-max_total_time={arguments.seconds}",
    f"-max_len={max(256, 2 * max(map(len, target.SEEDS)))}",
    f"-dict={folder}/words",
    f"-artifact_prefix={folder}/",
    "-timeout=20",
    "-verbosity=0",
    "-print_final_stats=1",
]
atheris.Setup([sys.argv[0], str(corpus), *options], target.check, custom_mutator=mutate)
atheris.Fuzz()
