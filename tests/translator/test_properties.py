"""Whatever the agent emits, the output is valid, keeps all text, and suits the real client."""

import random

from hypothesis import given, settings, strategies as st
from jsonschema import Draft202012Validator

from agentstream import events as e
from agentstream._base.json import dumps, loads
from agentstream._translator.reading import _SHAPES
from agentstream._wire.schemas import load_schema
from tests.support import Script, of_type, text_in, translate

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=120)
VALIDATORS = {
    major: {
        type: Draft202012Validator(schema)
        for type, schema in load_schema(f"parts-{major}")["$defs"].items()
    }
    for major in (5, 6, 7)
}

junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.binary(max_size=3)
    | st.sampled_from(["", "a", "b", "\ud83d", "user_approval", "client_tool", object()]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["toolCallId", "toolCall", "name", "approved", "__proto__", 1]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=4,
)
junk_event = st.sampled_from(sorted(_SHAPES)).flatmap(
    lambda type: st.fixed_dictionaries(
        {"type": st.just(type)},
        optional=dict.fromkeys(_SHAPES[type].readers, st.sampled_from(["a", "b"]) | junk),
    )
)
any_spelling = st.one_of(
    junk_event,
    junk_event.map(lambda event: {"type": event["type"], "data": event}),
    junk_event.map(lambda event: {"kind": "event", "event": event}),
    st.fixed_dictionaries({"kind": st.just("result"), "result": junk}),
    junk,
)


def assert_valid(parts, major):
    for part in parts:
        key = "data-*" if part["type"].startswith("data-") else part["type"]
        VALIDATORS[major][key].validate(loads(dumps(part)))
    types = [part["type"] for part in parts]
    assert types.count("start") == types.count("finish") == 1
    assert (types[0], types[-1]) == ("start", "finish")
    assert types.count("error") <= 1
    assert types.count("text-start") == types.count("text-end")


@SEEDED
@given(st.lists(any_spelling, max_size=10), st.sampled_from([5, 6, 7]))
def test_junk_always_gives_a_valid_stream(items, major):
    assert_valid(translate(items, sdk_version=major), major)


@SEEDED
@given(st.lists(st.text(max_size=4), max_size=8), st.randoms(use_true_random=True))
def test_all_text_is_kept_in_order(pieces, rng):
    events = []
    for piece in pieces:
        events += [other_event(rng) for _ in range(rng.randrange(3))]
        delta = e.message_delta(piece, id=rng.choice(["m", "n", None]))
        events.append(rng.choice([piece, delta, e.message(piece), {"type": "x", "data": 0}, None]))
        if not events[-1] or events[-1] == {"type": "x", "data": 0}:
            events.append({"type": "message_delta", "data": {"delta": piece}})
    parts = translate(events)
    assert_valid(parts, 6)
    assert text_in(parts) == "".join(pieces)


def other_event(rng):
    id, name = rng.choice("abc"), rng.choice(["read", "read", "write"])
    input = rng.choice([None, {}, {"n": 1}, {"n": 1}, {"n": 2.0}])
    return rng.choice(
        [
            e.thought_delta("hm"),
            e.message_start("m"),
            e.message_end("m"),
            e.step_start(),
            e.data("note", 1, id=rng.choice(["d", None])),
            e.tool_input_delta(id, rng.choice(['{"n":', "1}", '{"n":1}']), name=name),
            e.tool_call(id, name, input),
            e.tool_call(id, name, input, title="Title", render={"as": "table"}),
            e.tool_call(id, name, input, provider_executed=True),
            e.tool_result(id, "ok"),
            e.tool_result(id, "ok"),
            e.tool_result(id, "half", preliminary=True),
            e.tool_result(id, "no", is_error=True),
            e.tool_result(id, denied=True),
            e.approval_request(id, name, input, approval_id=f"{id}{rng.randrange(2)}"),
            e.approval_request(id, name, input, manifest={"files": rng.randrange(2)}),
            e.manifest(id, {"files": 3}),
            e.browser_call(id, name, input),
            e.interaction_response("x", {"toolCallId": id, "approved": rng.random() < 0.5}),
        ]
    )


def random_turn(rng):
    events = [other_event(rng) if rng.random() < 0.85 else "text" for _ in range(rng.randrange(9))]
    return [*events, e.error("It broke.")] if rng.random() < 0.1 else events


def waiting_calls(result):
    """The cards and the browser's calls, as a page would find them."""
    asked = {
        part["id"]
        for part in of_type(result.parts, "data-approval-request")
        if "approved" not in part["data"]
    }
    cards, calls = [], []
    for part in result.tool_parts:
        id, state = part["toolCallId"], part["state"]
        if state == "approval-requested" or (state == "input-available" and id in asked):
            cards.append(id)
        elif state == "input-available":
            calls.append(id)
    return cards, calls


def test_random_conversations_end_well_in_the_real_client(client, target):
    for seed in range(40):
        rng = random.Random(f"{target}{seed}")
        turns = [random_turn(rng) for _ in range(3)] + [["The end."]]
        server = Script(target.sdk_version, *turns)
        chat = client.chat(target.release, server)
        try:
            converse(chat, server, rng, target)
        except AssertionError as error:
            error.add_note("\n\n".join("\n".join(map(str, turn)) for turn in turns))
            raise
        finally:
            chat.close()


def converse(chat, server, rng, target):
    result, runs_before = chat.send("Hi"), 0
    while True:
        assert result.refusal is None
        assert len(result.messages) == 2
        ids = [part["toolCallId"] for part in result.tool_parts]
        assert len(set(ids)) == len(ids)
        assert not [p for p in result.parts if "streaming" in p.get("state", "")]
        assert not [p for p in result.parts if p.get("preliminary") and "denied" not in p["state"]]
        cards, calls = waiting_calls(result)
        if result.error or not (cards or calls):
            assert not cards + calls
            return
        runs = [run["toolCallId"] for run in result.tool_calls[runs_before:]]
        assert set(calls) <= set(runs)
        runs_before, sent = len(result.tool_calls), len(server.requests)
        approved = {id: rng.random() < 0.6 for id in cards}
        for id in cards:
            result = chat.approve(id) if approved[id] else chat.deny(id)
        for id in calls:
            result = chat.answer(id, "seen")
        if len(server.requests) == sent and target.release == "5-first":
            # 5.0.0 never sends while the last step holds a failed call.
            assert "output-error" in [part["state"] for part in result.tool_parts]
            return
        assert len(server.requests) == sent + 1
        request = server.requests[-1]
        assert [decision.approved for decision in request.decisions] == list(approved.values())
        assert [output.output for output in request.tool_outputs] == ["seen"] * len(calls)
