"""What a release stored must open in every later one. Never regenerate these samples.

Redis keys are frozen in `tests/stores/test_stores.py`, and manifests in `tests/manifest/`.
"""

from pathlib import Path

from agentstream import RunConfig, RunInput, events, parse_request, reduce_events, run_agent, tool

FOLDER = Path(__file__).parent


def test_a_saved_message_with_a_signed_approval_in_format_1():
    request = parse_request((FOLDER / "approved-1.json").read_bytes(), secret="frozen")
    [decision] = request.decisions
    assert (decision.approval_id, decision.verified, decision.manifest) == ("a1", True, {"rows": 1})
    assert repr(decision.input) == repr({"to": 2**63 + 1, "amount": 1.0})
    assert request.tool_outputs == []

    message = reduce_events([events.tool_result("c2", "paid")], request=request)
    outputs = [
        (part["toolCallId"], part["output"]) for part in message["parts"] if "output" in part
    ]
    assert outputs == [("c1", "first"), ("c1__use2", "second"), ("c2", "paid")]


async def test_an_approval_in_format_1_still_vouches_for_the_results_before_it():
    async def agent(run):
        for id, name in (("c1", "look"), ("c2", "pay")):
            yield events.tool_call(id, name)
            async for event in run.call_tools():
                yield event
        yield str([run.results[id].output for id in ("c1", "c2")])

    look = tool(name="look")(lambda: "run again")
    pay = tool(name="pay", needs_approval=True)(lambda: "paid")
    request = parse_request((FOLDER / "receipt-1.json").read_bytes(), secret="frozen")
    result = await run_agent(RunConfig(agent, tools=[look, pay]), RunInput.from_request(request))
    assert result.text == "[{'balance': 1.0}, 'paid']"
