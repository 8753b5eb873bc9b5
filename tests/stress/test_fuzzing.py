"""The fuzzers' checks on a few seeded inputs, so that they keep working, and their findings."""

import random

import pytest

from agentstream import RequestError, parse_request
from benchmarks.fuzz import forgery, ndjson, request, sse


@pytest.mark.parametrize("fuzzer", [sse, ndjson], ids=["sse", "ndjson"])
def test_readers(fuzzer):
    rng = random.Random(1)
    for seed in fuzzer.SEEDS:
        fuzzer.check(seed)
        for word in fuzzer.WORDS:
            at = rng.randrange(len(seed))
            fuzzer.check(seed[:at] + word + seed[at:])


def test_requests():
    rng = random.Random(1)
    for seed in list(forgery.honest_bodies()):
        request.check(seed)
        for _ in range(30):
            request.check(request.mutate(seed, rng))


def test_an_approval_respelled_with_split_surrogates_is_refused():
    approved = list(forgery.honest_bodies())[3]
    assert parse_request(approved).decisions[0].input == forgery.INPUT
    halves = "\ud83d\ude00".encode(errors="surrogatepass")
    with pytest.raises(RequestError, match="does not match"):
        parse_request(approved.replace(rb"\ud83d\ude00", halves))
