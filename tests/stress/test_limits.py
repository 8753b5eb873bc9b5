"""Input far past each limit is refused by name, under a cap on memory and CPU time."""

import json
import os
import subprocess
import sys

import pytest

from agentstream import Limits, RequestError, parse_request
from tests.servers import ROOT

NAMED = {
    "large body": "(request_bytes)",
    "endless upload": "(request_bytes)",
    "body of empty objects": "JSON values",
    "body of short strings": "JSON values",
    "deep body": "(json_depth)",
    "body of closing brackets": "cannot be read as JSON",
    "deep line": "(json_depth)",
    "deep document": "(json_depth)",
    "deep event": "(json_depth)",
    "endless line": "(event_bytes)",
    "endless document": "(event_bytes)",
    "endless SSE line": "(event_bytes)",
    "endless SSE event": "(event_bytes)",
    "large delta": "event_too_large",
    "event of shared references": "event_too_large",
    "long error text": "context_length_exceeded then runner_error",
    "endless answer": "stream_too_large",
}


def test_each_limit_refuses_under_the_cap():
    # Otherwise glibc reserves 64 MiB of addresses for each thread.
    env = os.environ | {"MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, "-m", "tests.stress.capped"]
    run = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=120)
    told = dict(map(json.loads, run.stdout.splitlines()))
    assert list(told) == list(NAMED), run.stderr
    assert {case: text for case, text in told.items() if NAMED[case] not in str(text)} == {}


def test_the_number_of_values_grows_with_request_bytes_and_ignores_text():
    many = b'{"messages":[],"x":[%b0]}' % (b"0," * 2**20)
    with pytest.raises(RequestError, match="request_bytes") as caught:
        parse_request(many)
    assert caught.value.status_code == 413
    assert len(parse_request(many, limits=Limits(request_bytes=2**26)).extra["x"]) > 2**20
    assert parse_request({"messages": [], "x": '{},"' * 2**20}).extra
