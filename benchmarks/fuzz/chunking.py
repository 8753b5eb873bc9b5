"""The ways in which one input may arrive."""

import random
from itertools import pairwise


def chunkings(data):
    """Whole, byte by byte, and cut at a few places, with the odd empty chunk."""
    cuts = sorted(random.Random(data).choices(range(len(data) + 1), k=4))
    yield [data]
    yield [data[index : index + 1] for index in range(len(data))]
    yield [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


def whatever_the_chunking(read, data):
    """What `read(chunks)` gives. It must not depend on the chunks."""
    first, *others = map(read, chunkings(data))
    for other in others:
        assert repr(other) == repr(first), f"{other!r}, but whole: {first!r}"
    return first
