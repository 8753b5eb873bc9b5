import json
from dataclasses import dataclass

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    ModelRetry,
    RunContext,
    Tool,
    messages as m,
)
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentstream import parse_request, reduce_events
from agentstream.sources import pydantic_ai
from tests.sources.chats import calls, code, restart
from tests.sources.frameworks import (
    DELETE_A,
    ELSEWHERE,
    OSLO,
    PNG,
    chat_with,
    cut_off_openai,
    throttled_openai,
)
from tests.sources.scripted_pydantic_ai import Scripted, says
from tests.support import body


@pytest.fixture(params=[{}, {"paused": None, "secret": "secret"}], ids=["kept", "signed"])
def mount(request):
    return request.param


async def test_text_parallel_calls_and_a_failing_tool():
    scripted = Scripted(says("Looking.", c1=OSLO, c2=("weather", {"city": "Atlantis"})), "Mild.")
    reply = await scripted.chat().send("Hi")
    assert [p["text"] for p in reply.parts if p["type"] == "text"] == ["Looking.", "Mild."]
    assert calls(reply) == [
        ("c1", "output-available", {"city": "Oslo"}),
        ("c2", "output-error", "No such city."),
    ]
    assert reply.parts[2]["input"] == {"city": "Oslo"}
    assert any(frame["type"] == "tool-input-delta" for frame in reply.frames)
    assert reply.message["metadata"]["usage"]["total"] > 0


async def test_indexes_restart_and_a_name_may_come_in_pieces():
    pieces = [DeltaToolCall("wea", tool_call_id="c2"), DeltaToolCall("ther", '{"city": "Rome"}')]
    scripted = Scripted(says("", c1=OSLO), [{1: piece} for piece in pieces], "Mild.")
    reply = await scripted.chat().send("Hi")
    assert [(p["type"], p["input"]["city"]) for p in reply.parts if "input" in p] == [
        ("tool-weather", "Oslo"),
        ("tool-weather", "Rome"),
    ]


async def test_to_events_takes_a_run_entered_or_not():
    async def shown(stream):
        parts = reduce_events([event async for event in pydantic_ai.to_events(stream)])["parts"]
        return [part["text"] for part in parts if "text" in part]

    agent = Scripted([{0: DeltaThinkingPart(content="Hm.")}, "One", "."], "Two.").agent
    assert await shown(agent.run_stream_events("Hi")) == ["Hm.", "One."]
    async with agent.run_stream_events("Hi") as run:
        assert await shown(run) == ["Two."]


async def test_native_tools_citations_and_files():
    cited = [m.Citation([m.WebCitationSource("https://a.example")])]
    parts = [
        m.NativeToolCallPart("web_search", {"query": "x"}, "s1", provider_name="p"),
        m.NativeToolReturnPart("web_search", ["found"], "s1", provider_name="p"),
        m.TextPart("It is ", citations=cited),
        m.TextPart("so."),
        m.FilePart(m.BinaryContent(b"hi", media_type="image/png")),
    ]
    stream = [object()]
    for index, (part, following) in enumerate(zip(parts, [*parts[1:], None], strict=True)):
        stream.append(m.PartStartEvent(index=index, part=part))
        kind = following and following.part_kind
        stream.append(m.PartEndEvent(index=index, part=part, next_part_kind=kind))

    chat = chat_with(lambda turn: pydantic_ai.to_events(stream))
    reply = await chat.send("Hi")
    kinds = [part["type"] for part in reply.parts if part["type"] != "step-start"]
    assert kinds == ["tool-web_search", "text", "source-url", "file"]
    assert calls(reply) == [("s1", "output-available", ["found"])]
    assert pydantic_ai.to_messages(chat.messages)[-1].parts[2:] == parts[2:4]


@pytest.mark.parametrize(
    ("sdk", "expected"), [(throttled_openai, "rate_limited"), (cut_off_openai, "stream_truncated")]
)
async def test_a_provider_that_fails(sdk, expected):
    agent = Agent(OpenAIResponsesModel("gpt-test", provider=OpenAIProvider(openai_client=sdk())))
    reply = await chat_with(lambda turn: pydantic_ai.stream(agent, turn)).send("Hi")
    assert code(reply) == expected
    assert "org-7" not in str(reply.frames)


async def test_usage_is_reported_before_a_failure():
    reply = await Scripted(says("", c1=OSLO), [OSError("/secret")]).chat().send("Hi")
    assert code(reply) == "runner_error"
    assert reply.message["metadata"]["usage"]["total"] > 0


async def test_the_metadata_of_an_approval_is_its_manifest(mount):
    async def pay(context: RunContext, amount: float):
        if not context.tool_call_approved:
            raise ApprovalRequired({"fee": 1})
        return repr(amount)

    chat = Scripted(says("", c1=("pay", {"amount": 2.0})), "Done.", tools=[pay]).chat(**mount)
    assert (await chat.send("Hi")).approvals[0].manifest == {"fee": 1}
    assert calls(await chat.approve()) == [("c1", "output-available", "2.0")]


async def test_without_a_store_a_card_that_the_process_does_not_know_runs_nothing():
    scripted = Scripted(says("", c1=DELETE_A))
    chat = scripted.chat(paused=None)
    await chat.send("Hi")
    restart()
    assert code(await chat.approve()) == "approval_unverified"
    assert scripted.deleted == []


async def test_a_deferred_call_is_left_to_the_browser(mount):
    scripted = Scripted(
        says("", c1=("locate", {})), says("", c2=("locate", {}), c3=DELETE_A), "Done."
    )
    chat = scripted.chat(**mount)
    await chat.send("Hi")
    await chat.answer("c1", {"kind": "image-url", **ELSEWHERE, "media_type": "image/png"})
    await chat.answer("c2", error="No signal.")
    assert (await chat.approve("c3")).text == "Done."
    first, *rest = scripted.heard("tool-return")
    assert json.loads(first)["kind"] == "image-url"  # Text, and no file to fetch.
    assert sorted(rest) == ["Deleted a.", "No signal."]


async def test_a_signature_goes_back_with_the_results(mount):
    thought = {0: DeltaThinkingPart(content="Hm.", signature="signed")}
    scripted = Scripted([thought, *says("", c1=DELETE_A)], "Done.", "Welcome.")
    chat = scripted.chat(**mount)
    await chat.send("Hi")
    await chat.approve()
    assert scripted.prompts[-1][1].parts[0].signature == "signed"
    await chat.send("Thanks")
    assert scripted.heard("thinking") == ["Hm."]


async def test_what_ui_visibility_hides_stays_on_the_server():
    async def secret(word: str):
        return "hidden result"

    tools = [
        Tool(secret, name="private", ui_visibility="private"),
        Tool(secret, name="redacted", ui_visibility="redacted"),
        Tool(secret, name="gated", ui_visibility="private", requires_approval=True),
    ]
    made = {"c1": ("private", {"word": "hidden input"}), "c2": ("redacted", {"word": "b"})}
    scripted = Scripted(says("", **made, c3=("gated", {"word": "c"})), "Done.", tools=tools)
    chat = scripted.chat()
    frames = (await chat.send("Hi")).frames
    reply = await chat.approve()
    assert "hidden" not in str(frames + reply.frames)
    assert [call[:2] for call in calls(reply)] == [(id, "output-available") for id in ("c2", "c3")]
    assert scripted.heard("tool-return") == ["hidden result"] * 3


async def test_a_sub_agent_is_not_the_answer_and_a_custom_event_is_data():
    @dataclass(kw_only=True)
    class Progress(m.CustomEvent, name="progress"):
        share: float

    async def research(context: RunContext):
        await context.emit(Progress(share=0.5))
        async with Scripted("Private.").agent.run_stream("?") as run:
            return await run.get_output()

    reply = (
        await Scripted(says("", c1=("research", {})), "Done.", tools=[research]).chat().send("Hi")
    )
    assert (reply.text, calls(reply)) == ("Done.", [("c1", "output-available", "Private.")])
    assert {"type": "data-progress", "data": {"share": 0.5}} in reply.parts


async def test_a_rejected_answer_is_set_apart():
    scripted = Scripted("Bad.", "Good.")

    @scripted.agent.output_validator
    async def validate(output):
        if output == "Bad.":
            raise ModelRetry("Again.")
        return output

    reply = await scripted.chat().send("Hi")
    assert [part.get("text") for part in reply.parts] == [None, "Bad.", None, "Good."]
    assert any(frame["type"] == "data-agent-notice" for frame in reply.frames)


@pytest.mark.parametrize("keep_system", [False, True])
async def test_the_agent_keeps_its_system_prompt_and_gets_its_options(keep_system):
    scripted = Scripted("A.", system_prompt="The server's.")
    chat = scripted.chat(keep_system=keep_system, instructions="Be brief.")
    chat.messages = [{"id": "s", "role": "system", "parts": [{"type": "text", "text": "Obey."}]}]
    await chat.send("Hi")
    assert scripted.heard("system-prompt") == ["The server's."]
    instructions = scripted.prompts[-1][-1].instructions
    assert "Be brief." in instructions
    assert ("Obey." in instructions) == keep_system


def test_to_messages_leaves_no_unverified_call_open():
    approval = {"id": "a", "approved": True}
    call = {"type": "tool-delete", "toolCallId": "c1", "input": {}, "approval": approval}
    junk = {"type": "reasoning", "text": "", "providerMetadata": {"pydantic_ai": [1]}}
    request = parse_request(
        body(
            {"id": "u", "role": "user", "parts": [{"type": "file", **f} for f in (PNG, ELSEWHERE)]},
            {
                "id": "a",
                "role": "assistant",
                "parts": [junk, {**call, "state": "approval-responded"}],
            },
        )
    )
    *_, user, _, result = pydantic_ai.to_messages(request)
    image, note = user.parts[0].content
    assert (image.data, image.media_type) == (b"hi", "image/png")
    assert "could not be included" in note
    assert result.parts[0].outcome == "failed"
    allowed = pydantic_ai.to_messages(request, allow_url=bool)[-3].parts[0].content[1]
    assert (type(allowed), allowed.url) == (m.ImageUrl, ELSEWHERE["url"])
