import asyncio
import json
from dataclasses import dataclass

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    Tool,
)
from pydantic_ai import messages as m
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentstream import parse_request, reduce_events
from agentstream.sources import pydantic_ai
from agentstream.sources.paused import InMemory
from tests.sources.frameworks import (
    ELSEWHERE,
    PNG,
    calls,
    chat_with,
    code,
    cut_off_openai,
    part_of,
    post_again,
    real_chat,
    stop_during_a_call,
    throttled_openai,
)
from tests.support import body

OSLO = ("weather", {"city": "Oslo"})
DELETE_A, DELETE_B = ("delete", {"path": "a"}), ("delete", {"path": "b"})


def says(text, **calls):
    """A response in pieces, with the arguments of its calls interleaved."""
    pieces = list(text)
    for index, (id, (name, _)) in enumerate(calls.items(), 1):
        pieces.append({index: DeltaToolCall(name, tool_call_id=id)})
    for half in (slice(5), slice(5, None)):
        for index, (_, args) in enumerate(calls.values(), 1):
            pieces.append({index: DeltaToolCall(json_args=json.dumps(args)[half])})
    return pieces


class Scripted:
    """An agent whose model plays these responses in turn."""

    def __init__(self, *responses, tools=(), **options):
        self.deleted = []
        self.prompts = []

        async def respond(messages, info):
            self.prompts.append(list(messages))
            for piece in responses[len(self.prompts) - 1]:
                if isinstance(piece, Exception):
                    raise piece
                yield piece

        async def weather(city: str):
            if city == "Atlantis":
                raise ModelRetry("No such city.")
            return {"city": city}

        async def delete(path: str):
            self.deleted.append(path)
            return f"Deleted {path}."

        async def locate():
            raise CallDeferred

        self.agent = Agent(
            FunctionModel(stream_function=respond),
            tools=[weather, Tool(delete, requires_approval=True), locate, *tools],
            output_type=[str, DeferredToolRequests],
            **options,
        )

    def chat(self, *, secret=None, tools=None, **options):
        def stream(turn):
            return pydantic_ai.stream(self.agent, turn, **options)

        return chat_with(stream, secret=secret, tools=tools)

    def heard(self, kind):
        """The content of each part of this kind in the last prompt."""
        parts = (part for message in self.prompts[-1] for part in message.parts)
        return [part.content for part in parts if part.part_kind == kind]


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
    assert "s1" not in str(pydantic_ai.to_messages(chat.messages))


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


async def test_approve_one_and_deny_one(mount):
    scripted = Scripted(says("Deleting.", c1=DELETE_A, c2=OSLO, c3=DELETE_B), "Done.")
    chat = scripted.chat(**mount)
    assert [card.call_id for card in (await chat.send("Hi")).approvals] == ["c1", "c3"]
    assert scripted.deleted == []
    await chat.deny("c1", reason="Keep it")
    reply = await chat.approve("c3")
    assert (reply.text, scripted.deleted) == ("Deleting.Done.", ["b"])
    assert calls(reply) == [
        ("c1", "output-denied", None),
        ("c2", "output-available", {"city": "Oslo"}),
        ("c3", "output-available", "Deleted b."),
    ]
    assert "The call was denied. Reason: Keep it" in scripted.heard("tool-return")


async def test_the_metadata_of_an_approval_is_its_manifest(mount):
    async def pay(context: RunContext, amount: float):
        if not context.tool_call_approved:
            raise ApprovalRequired({"fee": 1})
        return repr(amount)

    chat = Scripted(says("", c1=("pay", {"amount": 2.0})), "Done.", tools=[pay]).chat(**mount)
    assert (await chat.send("Hi")).approvals[0].manifest == {"fee": 1}
    assert calls(await chat.approve()) == [("c1", "output-available", "2.0")]


async def test_an_approval_posted_twice_does_not_answer_the_next(mount):
    scripted = Scripted(says("", c1=DELETE_A), says("", c1=DELETE_A), "Done.")
    chat = scripted.chat(**mount)
    await chat.send("Hi")
    reply = await chat.approve()
    second_pause = json.dumps(chat.messages)
    assert code(await post_again(chat, reply)) == "approval_expired"
    assert scripted.deleted == ["a"]
    chat.messages = json.loads(second_pause)
    assert (await chat.approve()).text == "Done."
    assert scripted.deleted == ["a", "a"]


async def test_a_changed_card_is_refused_and_the_real_one_still_works():
    scripted = Scripted(says("", c1=DELETE_A), "Done.")
    chat = scripted.chat()
    await chat.send("Hi")
    honest = json.dumps(chat.messages)
    part_of(chat, "c1")["input"] = {"path": "other"}
    assert code(await chat.approve()) == "approval_expired"
    chat.messages = json.loads(honest)
    await chat.approve()
    assert scripted.deleted == ["a"]


async def test_without_a_store_or_a_secret_nothing_is_approved():
    scripted = Scripted(says("", c1=DELETE_A))
    chat = scripted.chat(paused=None)
    await chat.send("Hi")
    assert code(await chat.approve()) == "approval_unverified"
    assert scripted.deleted == []


async def test_an_expired_run():
    chat = Scripted(says("", c1=DELETE_A)).chat(paused=InMemory(ttl=0))
    await chat.send("Hi")
    reply = await chat.approve()
    assert code(reply) == "approval_expired"
    assert "Ask for the action again" in reply.error


async def test_a_new_message_closes_a_pending_card():
    scripted = Scripted(says("", c1=DELETE_A), "Fine.")
    chat = scripted.chat()
    await chat.send("Hi")
    before = json.dumps(chat.messages)
    assert (await chat.send("Never mind")).text == "Fine."
    assert scripted.heard("tool-return") == ["The call ended without a result."]
    chat.messages = json.loads(before)
    assert code(await chat.approve()) == "approval_expired"


async def test_regenerate_while_a_card_is_pending(mount):
    scripted = Scripted(says("", c1=DELETE_A), says("", c2=DELETE_B), "Done.")
    chat = scripted.chat(**mount)
    await chat.send("Hi")
    await chat.regenerate()
    await chat.approve()
    assert (scripted.deleted, scripted.heard("tool-return")) == (["b"], ["Deleted b."])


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
    assert scripted.heard("thinking") == []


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


async def test_stop_ends_the_tool_and_the_chat_goes_on():
    started, ended = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    chat = Scripted(says("", c1=("wait", {})), "Fine.", tools=[wait]).chat()
    await stop_during_a_call(chat, started)
    assert ended.is_set()
    assert (await chat.send("Go on")).text == "Fine."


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
    _, user, _, result = pydantic_ai.to_messages(request)
    image, note = user.parts[0].content
    assert (image.data, image.media_type) == (b"hi", "image/png")
    assert "could not be included" in note
    assert result.parts[0].outcome == "failed"
    allowed = pydantic_ai.to_messages(request, allow_url=bool)[1].parts[0].content[1]
    assert (type(allowed), allowed.url) == (m.ImageUrl, ELSEWHERE["url"])


def test_the_real_client(client, target):
    scripted = Scripted(says("Deleting.", c1=DELETE_A, c2=OSLO, c3=DELETE_B), "Done.")
    chat = real_chat(client, target, lambda turn: pydantic_ai.stream(scripted.agent, turn))
    chat.send("Hi")
    chat.approve("c1")
    result = chat.deny("c3")
    assert (result.refusal, result.error, len(result.requests)) == (None, None, 2)
    assert (result.text, scripted.deleted) == ("Deleting.Done.", ["a"])
