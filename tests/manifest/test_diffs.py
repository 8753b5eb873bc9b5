"""Diffs: they apply, they show the change, and they stay small and quick."""

import hashlib
import os
import random
import subprocess
import sys

import pytest

from agentstream.manifest import Change, build

SEPARATORS = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"


def diff(before, after):
    return build(changes=[Change("f", before, after)])["diffs"][0]


def text(items):
    return "".join(f"{item}\n" for item in items)


def counts(result):
    return result["addedLines"], result["removedLines"]


def random_changes():
    rng = random.Random(1)
    lines = ["a\n", "b\n", "a\r\n", "\n", "-- a\n", "++ b\n", "@@ -1 +1 @@\n", "\\ x\n", "é\fb\n"]
    for number in range(150):
        old = rng.choices(lines + [f"{n}\n" for n in range(number % 30)], k=rng.randrange(120))
        new = list(old)
        for _ in range(rng.choice([1, 3, 40])):
            at = rng.randint(0, len(new))
            new[at : at + rng.randrange(4)] = rng.choices(lines, k=rng.randrange(4))
        before, after = ("".join(side) + rng.choice(["", "", "a", "a\r"]) for side in (old, new))
        yield Change(f"random-{number}", before, after)


@pytest.mark.parametrize("command", ["git apply --whitespace=nowarn", "patch -p1 --binary -F0 -f"])
def test_an_uncut_diff_applies(command, tmp_path):
    changes = [
        *random_changes(),
        Change("created", None, "a\n"),
        Change("deleted", "a\n", None),
        Change("emptied", "a\n", ""),
        Change("filled", "", "a"),
        Change("marked", "a\n", "\ufeffa\n"),
        Change("separators", f"a{SEPARATORS}b\n", f"a{SEPARATORS}c\n"),
        *(Change(name, "a\n", "b\n") for name in ["two words", "é", 'a "b"', "new\nline", "a\\b"]),
        Change("void created", None, ""),
        Change("void deleted", "", None),
    ]
    for change in changes:
        if change.before is not None:
            (tmp_path / change.target).write_bytes(change.before.encode())
    diffs = build(changes=changes)["diffs"]
    assert not any(result["truncated"] for result in diffs)
    run = subprocess.run(
        command.split(),
        input="".join(result["diff"] for result in diffs).encode(),
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(tmp_path.parent)},
        capture_output=True,
        timeout=30,
    )
    assert run.returncode == 0, run
    assert b"offset" not in run.stdout
    assert {path.name: path.read_bytes().decode() for path in tmp_path.iterdir()} == {
        change.target: change.after for change in changes if change.after is not None
    }


def test_a_small_diff_is_the_shortest():
    rng = random.Random(2)
    for _ in range(400):
        kinds = rng.choice([2, 4, 30])
        old, new = (rng.choices(range(kinds), k=rng.randrange(17)) for _ in range(2))
        common = [0] * (len(new) + 1)
        for line in old:
            above = list(common)
            for j, other in enumerate(new):
                common[j + 1] = above[j] + 1 if line == other else max(above[j + 1], common[j])
        assert counts(diff(text(old), text(new))) == (len(new) - common[-1], len(old) - common[-1])


def test_a_moved_block_costs_only_its_own_lines():
    lines = [n if n % 3 else "}" for n in range(2000)]
    assert counts(diff(text(lines), text(lines[150:] + lines[:150]))) == (150, 150)


def test_scattered_edits_in_repetitive_text_stay_small():
    old = random.Random(3).choices("abc", k=5000)
    new = [line for n, line in enumerate(old) if n % 50]
    assert counts(diff(text(["moved", *old]), text([*new, "moved"]))) == (1, 101)


def test_hunks_have_three_lines_of_context():
    result = diff(text("abcdefghijklm"), text("AbcdefghiJklm"))
    assert result["diff"] == (
        "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,4 +1,4 @@\n-a\n+A\n b\n c\n d\n"
        "@@ -7,7 +7,7 @@\n g\n h\n i\n-j\n+J\n k\n l\n m\n"
    )
    assert diff("same\n", b"same\n")["diff"] == ""


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("a\n", "a", "-a\n+a\n\\ No newline at end of file\n"),
        ("a\r\n", "a\n", "@@ [line endings: CRLF to LF]\n-a\r\n+a\n"),
        ("a\n", "\ufeffa\n", "@@ [invisible: U+FEFF]\n"),
        ("a\n", "b\ra\n", "@@ [invisible: U+000D]\n"),
        ("a\n", f"a{SEPARATORS}b\n", f"\n+a{SEPARATORS}b\n"),
    ],
)
def test_a_change_that_the_eye_would_miss_shows(before, after, shown):
    result = diff(before, after)
    assert shown in result["diff"]
    assert counts(result) == (1, 1)
    assert not result["truncated"]


@pytest.mark.parametrize(
    ("after", "shown"),
    [
        ("\x1b[2Kok", "<U+001B>[2Kok"),
        ("\u202eok", "<U+202E>ok"),
        (b"caf\xe9\0", "caf<0xE9><U+0000>"),
        ("\ud800", "<0xED><0xA0><0x80>"),
    ],
)
def test_control_characters_are_spelled_out(after, shown):
    result = diff("", after)
    assert f"\n+{shown}\n" in result["diff"]
    assert result["truncated"]
    assert "[Not an exact patch" in result["diff"]


@pytest.mark.parametrize(("lines", "cut"), [(396, False), (397, True), (5000, True)])
def test_a_diff_is_cut_at_400_lines(lines, cut):
    after = text(range(lines))
    result = diff("", after)
    assert result["diff"].count("\n") == 400
    assert result["truncated"] is cut
    assert result["diff"].endswith(f"adds {lines} and removes 0 lines.]\n") is cut
    assert counts(result) == (lines, 0)
    assert result["afterDigest"] == hashlib.sha256(after.encode()).hexdigest()


def test_an_enormous_line_is_cut_to_where_it_changed():
    filler = "€" * 300_000
    result = diff(f"{filler}old{filler}\n", f"{filler}new{filler}\n")
    assert "€old€" in result["diff"]
    assert "€new€" in result["diff"]
    assert result["diff"].count(" bytes cut]") == 4
    assert "<0x" not in result["diff"]
    assert len(result["diff"].encode()) < 5000
    assert result["truncated"]


def test_many_long_lines_do_not_add_up():
    result = diff("", text(["\0" * 2000] * 300))
    assert len(result["diff"]) < 270_000
    assert "[Cut here." in result["diff"]


def steps(before, after):
    """The lines of Python that a diff runs: a measure of cost that no other process disturbs."""
    total = 0

    def trace(*_):
        nonlocal total
        total += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        diff(before, after)
    finally:
        sys.settrace(previous)
    return total


SHAPES = {
    "rewritten": lambda n, rng: (range(n), range(n, 2 * n)),
    "shuffled": lambda n, rng: (range(n), rng.sample(range(n), n)),
    "two values": lambda n, rng: (rng.choices("ab", k=n), rng.choices("ab", k=n)),
    "periodic": lambda n, rng: ("ab" * (n // 2), "abb" * (n // 3)),
    "swapped halves": lambda n, rng: ("a" * n + "b" * n, "b" * n + "a" * n),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_size_costs_at_most_twelve_times_the_work(shape):
    small, large = (steps(*map(text, SHAPES[shape](n, random.Random(4)))) for n in (300, 3000))
    assert large <= 12 * small
