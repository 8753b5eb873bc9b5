"""Which lines differ between two texts, in near-linear time.

No known way to find the shortest diff is that fast on every input. So the search looks a fixed
number of edits ahead, and lines that occur once in each text guide it across larger moves. The
answer is always a correct diff, and the shortest unless many shared lines were rearranged.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

_LOOKAHEAD = 32

Lines = Sequence[bytes]
_Matches = dict[int, int]
"""Positions in the old text, in order, each with the position of an equal line in the new."""


class Edit(NamedTuple):
    removed: range
    added: range


def find_edits(old: Lines, new: Lines) -> Iterator[Edit]:
    head = equal_run(old, new)
    old, new = old[head:], new[head:]
    tail = equal_run(old[::-1], new[::-1])
    old, new = old[: len(old) - tail], new[: len(new) - tail]

    # From here on a line is a number. One that only one text has can match nothing, and is dropped.
    numbers: dict[bytes, int] = {}
    old_numbers = list(map(numbers.setdefault, old, range(len(old))))
    new_numbers = list(map(numbers.get, new, repeat(-1)))
    in_new = set(new_numbers)
    old_at = [i for i, number in enumerate(old_numbers) if number in in_new]
    new_at = [j for j, number in enumerate(new_numbers) if number >= 0]
    matches = _matches([old_numbers[i] for i in old_at], [new_numbers[j] for j in new_at])

    kept = ((old_at[x], new_at[y]) for x, y in matches.items())
    old_from = new_from = 0
    for i, j in chain(kept, [(len(old), len(new))]):
        if i > old_from or j > new_from:
            yield Edit(range(head + old_from, head + i), range(head + new_from, head + j))
        old_from, new_from = i + 1, j + 1


def equal_run(a: Sequence[object], b: Sequence[object], x: int = 0, y: int = 0) -> int:
    """How many items are equal from `a[x]` and `b[y]` on. It gallops, to compare at C's speed."""
    length, step, most = 0, 1, min(len(a) - x, len(b) - y)
    while step := min(step, most - length):
        if a[x + length : x + length + step] == b[y + length : y + length + step]:
            length += step
            step *= 2
        else:
            most = length + step - 1
            step //= 2
    return length


def _matches(a: list[int], b: list[int]) -> _Matches:
    if a == b:
        return dict(enumerate(range(len(a))))
    landmarks = _landmarks(a, b)
    if len(landmarks) == len(a) == len(b):
        return _longest_in_order(landmarks)
    direct = dict(_search(a, b))
    if not landmarks or len(a) + len(b) - 2 * len(direct) <= _LOOKAHEAD:
        return direct
    # Landmarks can mislead too: one that moved far drags the rest out of line.
    return max(direct, dict(_search_between(_longest_in_order(landmarks), a, b)), key=len)


def _landmarks(a: list[int], b: list[int]) -> dict[int, int]:
    """Where each line that occurs exactly once in both texts is in the old, and in the new."""
    size = max(a) + 1
    counts, places = [0] * size, [0] * size
    for number in a:
        counts[number] += 1
    for y, number in enumerate(b):
        counts[number] += 1
        places[number] = y
    # Every line here is in both texts, so two in all means one in each.
    return {x: places[number] for x, number in enumerate(a) if counts[number] == 2}


def _longest_in_order(landmarks: dict[int, int]) -> _Matches:
    """The most landmarks that are in the same order in both texts, by patience sorting."""
    tops: list[int] = []
    piles = []
    for y in landmarks.values():
        pile = bisect_left(tops, y)
        tops[pile : pile + 1] = [y]
        piles.append(pile)
    chosen: list[int] = []
    for x, pile in zip(reversed(landmarks), reversed(piles), strict=True):
        if pile == len(tops) - len(chosen) - 1:
            chosen.append(x)
    return {x: landmarks[x] for x in reversed(chosen)}


def _search_between(landmarks: _Matches, a: list[int], b: list[int]) -> Iterator[tuple[int, int]]:
    x = y = 0
    for end_x, end_y in chain(landmarks.items(), [(len(a), len(b))]):
        for i, j in _search(a[x:end_x], b[y:end_y]):
            yield x + i, y + j
        if end_x < len(a):
            yield end_x, end_y
        x, y = end_x + 1, end_y + 1


class _Path(NamedTuple):
    """A run of equal lines that ends at `(x, y)`, and the path that led to it."""

    x: int
    y: int
    run: int
    previous: "_Path | None"


def _search(a: list[int], b: list[int]) -> Iterator[tuple[int, int]]:
    x = y = 0
    while x < len(a) and y < len(b):
        end = _furthest(a, b, x, y)
        runs = [end]
        while previous := runs[-1].previous:
            runs.append(previous)
        for x, y, run, _ in reversed(runs):
            yield from zip(range(x - run, x), range(y - run, y), strict=True)


def _furthest(a: list[int], b: list[int], x: int, y: int) -> _Path:
    """Myers' greedy search from `(x, y)`: the path to the end, or the best within the lookahead."""
    width, height = len(a), len(b)
    run = equal_run(a, b, x, y)
    front = [_Path(x + run, y + run, run, None)]
    for _ in range(_LOOKAHEAD):
        behind, front = front, []
        # Each diagonal is reached by removing a line from one neighbour or adding one to the other.
        for left, above in zip([None, *behind], [*behind, None], strict=True):
            if left and (not above or left.x >= above.x):
                path, x, y = left, left.x + 1, left.y
            elif above:
                path, x, y = above, above.x, above.y + 1
            if x >= width and y >= height:
                return path
            run = equal_run(a, b, x, y) if x < width and y < height and a[x] == b[y] else 0
            front.append(_Path(x + run, y + run, run, path))
    return max(front, key=lambda path: min(path.x, width) + min(path.y, height))
