"""Which lines differ between two texts, in near-linear time.

No known way to find the shortest diff is that fast on every input. So the search looks a fixed
number of edits ahead, and lines that occur once in each text guide it across larger moves. The
answer is always a correct diff, and the shortest unless many shared lines were rearranged.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_LOOKAHEAD = 32

Lines = Sequence[bytes]
_Pair = tuple[int, int]
"""A position in the old text, and one in the new."""


class Edit(NamedTuple):
    removed: range
    added: range


def find_edits(old: Lines, new: Lines) -> Iterator[Edit]:
    head = equal_run(old, new)
    old, new = old[head:], new[head:]
    tail = equal_run(old[::-1], new[::-1])
    old, new = old[: len(old) - tail], new[: len(new) - tail]

    # A line that only one text has can match nothing. Most edits end here.
    shared = set(old).intersection(new)
    old_at = [i for i, line in enumerate(old) if line in shared] + [len(old)]
    new_at = [j for j, line in enumerate(new) if line in shared] + [len(new)]
    a, b = [old[i] for i in old_at[:-1]], [new[j] for j in new_at[:-1]]

    old_from = new_from = head
    for x, y in [*_matches(a, b), (len(a), len(b))]:
        i, j = head + old_at[x], head + new_at[y]
        if i > old_from or j > new_from:
            yield Edit(range(old_from, i), range(new_from, j))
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


def _matches(a: Lines, b: Lines) -> list[_Pair]:
    landmarks = _landmarks(a, b)
    if len(landmarks) == len(a) == len(b):
        return _longest_in_order(landmarks)
    direct = list(_search(a, b))
    if not landmarks or len(a) + len(b) - 2 * len(direct) <= _LOOKAHEAD:
        return direct
    # Landmarks can mislead too: one that moved far drags the rest out of line.
    return max(direct, list(_search_between(_longest_in_order(landmarks), a, b)), key=len)


def _landmarks(a: Lines, b: Lines) -> list[_Pair]:
    """The lines that occur exactly once in each text."""
    in_a, in_b = Counter(a), Counter(b)
    place = {line: y for y, line in enumerate(b) if in_b[line] == 1 == in_a[line]}
    return [(x, place[line]) for x, line in enumerate(a) if line in place]


def _longest_in_order(pairs: list[_Pair]) -> list[_Pair]:
    """The longest subsequence whose second positions rise, by patience sorting."""
    tops: list[int] = []
    piles = []
    for _, y in pairs:
        pile = bisect_left(tops, y)
        tops[pile : pile + 1] = [y]
        piles.append(pile)
    chain: list[_Pair] = []
    for pair, pile in zip(reversed(pairs), reversed(piles), strict=True):
        if pile == len(tops) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


def _search_between(landmarks: list[_Pair], a: Lines, b: Lines) -> Iterator[_Pair]:
    x = y = 0
    for end_x, end_y in [*landmarks, (len(a), len(b))]:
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


def _search(a: Lines, b: Lines) -> Iterator[_Pair]:
    x = y = 0
    while x < len(a) and y < len(b):
        end = _furthest(a, b, x, y)
        runs = [end]
        while previous := runs[-1].previous:
            runs.append(previous)
        for x, y, run, _ in reversed(runs):
            yield from zip(range(x - run, x), range(y - run, y), strict=True)


def _furthest(a: Lines, b: Lines, x: int, y: int) -> _Path:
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
