"""The checker and the reducer, beside the first and the last real release of each major."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

import pytest

from agentstream._wire.reducer import OrderError, Reducer
from agentstream.testing._checker import check_stream
from tests.client import Result
from tests.testing.checker.streams import Case, generate

STREAMS_PER_MAJOR = int(os.environ.get("STREAMS_PER_MAJOR", 250))
SHAPE = {"not-json", "forbidden-key", "unknown-type", "unknown-key", "missing-key", "bad-value"}
LOOPS = {"resend-finished-calls", "resend-approval", "step-not-shown"}
SPINS = {"block-left-open", "call-left-open", "call-duplicated", "approval-lost"}


class Run(NamedTuple):
    case: Case
    violations: list
    first: Result
    last: Result

    @property
    def rules(self):
        return {violation.rule for violation in self.violations}

    @property
    def refused(self):
        return bool(self.first.refusal or self.last.refusal)

    def __repr__(self):
        found = "\n".join(map(str, self.violations))
        return f"seed {self.case.seed}, after {self.case.history}\n{self.case.body.decode()}{found}"


@pytest.mark.parametrize("major", [5, 6, 7])
def test_seeded_streams(client, major):
    cases = [generate(seed, major) for seed in range(STREAMS_PER_MAJOR)]
    streams = [(case.body, case.history) for case in cases]
    found = [check_stream(case.body, sdk_version=major, request=case.request) for case in cases]
    results = [client.read(f"{major}-{release}", streams) for release in ("first", "last")]
    runs = list(map(Run, cases, found, *results))

    compared = 0
    for run in runs:
        assert_same_refusal(run)
        compared += compare_messages(run, major)
        if not run.refused and not run.rules & SHAPE:
            assert_same_loop(run, major)
            assert_same_spinners(run)
        if run.case.well_made:
            assert all(violation.severity == "warning" for violation in run.violations), run

    assert compared > 0.7 * len(runs)
    assert 0.2 < sum(run.refused for run in runs) / len(runs) < 0.5
    assert sum(bool(run.case.history) for run in runs) > 0.25 * len(runs)
    assert sum(bool(run.first.refusal and not run.last.refusal) for run in runs) > 10


def assert_same_refusal(run):
    refusals = [violation.problem for violation in run.violations if violation.refused]
    assert bool(refusals) == run.refused, run


def compare_messages(run, major):
    """Also where the client stopped at a part for its order. Shape is not the reducer's job."""
    if run.rules & SHAPE and (run.last.refusal or "missing-key" in run.rules):
        return False
    reducer = Reducer(run.case.history[-1] if run.case.history else None, sdk_version=major)
    with suppress(OrderError):
        for data in run.case.body.decode().replace("\ndata: ", "\n").split("\n\n")[:-1]:
            if reducer.error is None and not data.endswith("[DONE]"):
                reducer.feed(json.loads(data.removeprefix("data: ")))
    if run.last.message is None:  # Nothing was written, so the chat has no message yet.
        assert reducer.message["parts"] == [], run
    else:
        assert reducer.message | {"id": reducer.id or run.last.message["id"]} == run.last.message, (
            run
        )
    return True


def assert_same_loop(run, major):
    first_sends = run.first.wants_to_send and (major == 5 or run.first.status == "ready")
    last_sends = run.last.wants_to_send and run.last.status == "ready"
    assert bool(run.rules & LOOPS) == (first_sends or last_sends), run


def assert_same_spinners(run):
    states = {part.get("state") for result in (run.first, run.last) for part in result.parts}
    if not run.case.history:
        assert ("block-left-open" in run.rules) == ("streaming" in states), run
        assert "input-streaming" not in states or run.rules & SPINS, run
    if run.rules & {"call-left-open", "approval-lost"}:
        preliminary = any(part.get("preliminary") for part in run.first.parts + run.last.parts)
        assert preliminary or states & {"input-streaming", "input-available"}, run
