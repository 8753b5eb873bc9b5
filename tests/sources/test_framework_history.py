"""What a framework sent its provider in one turn is a prefix of what it sends in the next."""

import asyncio
import copy
import json
from base64 import b64decode
from itertools import pairwise

import agents
import anthropic
import httpx2
import openai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from pydantic_ai import Agent, BinaryImage, ModelRetry
from pydantic_ai.capabilities import WebSearch
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.openai import OpenAIProvider

from agentstream import parse_request
from agentstream.sources import langgraph, openai_agents, pydantic_ai
from tests.client import TARGETS
from tests.sources import scripted_langgraph, scripted_openai_agents, scripted_pydantic_ai
from tests.sources.chats import calls
from tests.sources.frameworks import OSLO, RESPONSE, chat_with, real_chat
from tests.support import body

ARGUMENTS = '{"amount": 20.0}'
PIXEL = "iVBORw0KGgo" + "A" * 85
CITATION = {
    "type": "web_search_result_location",
    "url": "https://a.example",
    "title": "A",
    "cited_text": "So",
    "encrypted_index": "index",
}
SEARCH = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
]
OUTPUTS = [
    {"city": "Tromsø"},
    {"price": 20.0, "2025": 1, "2024": 2**60 + 1},
    None,
    [1, "a"],
    [],
    {"type": "text", "text": "A block."},
]


class Provider:
    """A real SDK's client, whose requests are kept and answered with these streams."""

    def __init__(self, sdk, *streams):
        self.requests = []

        def answer(request):
            self.requests.append(json.loads(request.content))
            text = "".join(
                f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n"
                for event in streams[len(self.requests) - 1]
            )
            return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})

        http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
        self.client = sdk(api_key="test", base_url="http://127.0.0.1/v1", http_client=http)

    def history(self):
        """That of the last request, once each request has proved a prefix of the next."""
        sent = [request.get("messages") or request["input"] for request in self.requests]
        for earlier, later in pairwise(sent):
            assert json.dumps(later[: len(earlier)]) == json.dumps(earlier)
        return sent[-1]


def completion(*deltas, finish="stop"):
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": finish}]
    head = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "deepseek-test"}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    chunks = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
    return [*chunks[:-1], {**chunks[-1], "usage": usage}]


def calling(arguments=ARGUMENTS, **more):
    function = {"name": "look", "arguments": arguments}
    return {
        "tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": function, **more}]
    }


def deepseek(**more):
    return Provider(
        openai.AsyncOpenAI,
        completion(
            {"reasoning_content": "First."},
            {"content": "Looking."},
            calling(**more),
            finish="tool_calls",
        ),
        completion({"reasoning_content": "Second."}, {"content": "Done."}),
        completion({"content": "Welcome."}),
    )


def claude(*blocks, stop="end_turn"):
    usage = {"input_tokens": 1000, "output_tokens": 2}
    message = {"id": "m", "role": "assistant", "model": "claude-sonnet-5-5", "content": []}
    stream = [{"type": "message_start", "message": {**message, "type": "message", "usage": usage}}]
    for index, block in enumerate(blocks):
        deltas = [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
        if "input" in block:
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
            block = {**block, "input": {}}
        elif "text" in block:
            deltas.append({"type": "text_delta", "text": block["text"]})
            block = {"type": "text", "text": ""}
        stream.append({"type": "content_block_start", "index": index, "content_block": block})
        stream += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        stream.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    return [*stream, ending, {"type": "message_stop"}]


def thinking(signature):
    return {"type": "thinking", "thinking": "Hm.", "signature": signature}


def text(words, **more):
    return {"type": "text", "text": words, **more}


USE = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"amount": 20.0}}


def tool_that_gives(output):
    def look(amount: float = 0):
        """Look."""
        return output

    return look


def on_claude(provider, *tools):
    model = AnthropicModel(
        "claude-sonnet-5-5", provider=AnthropicProvider(anthropic_client=provider.client)
    )
    return lambda turn: pydantic_ai.stream(
        Agent(model, tools=tools, capabilities=[WebSearch()]), turn
    )


@pytest.fixture(params=[TARGETS[0], TARGETS[-1]], ids=str)
def two_turns(client, request):
    def play(stream):
        chat = real_chat(client, request.param, stream)
        assert [chat.send(question).error for question in ("Hi", "Thanks")] == [None, None]

    return play


@pytest.mark.parametrize(
    "output", [*OUTPUTS[:-1], BinaryImage(b64decode(PIXEL), media_type="image/png")]
)
def test_pydantic_ai_on_claude(two_turns, output):
    first = [thinking("one"), *SEARCH, text("It is "), text("so.", citations=[CITATION]), USE]
    closing = [thinking("two"), text("Done.")]
    replies = claude(*first, stop="tool_use"), claude(*closing), claude(text("Welcome."))
    provider = Provider(anthropic.AsyncAnthropic, *replies)
    two_turns(on_claude(provider, tool_that_gives(output)))
    assert provider.history()[-2]["content"] == closing


def test_pydantic_ai_on_deepseek(two_turns):
    provider = deepseek()
    model = OpenAIChatModel(
        "deepseek-v4-pro", provider=DeepSeekProvider(openai_client=provider.client)
    )
    two_turns(lambda turn: pydantic_ai.stream(Agent(model, tools=[tool_that_gives(1)]), turn))
    assert provider.history()[-2]["reasoning_content"] == "Second."


def test_pydantic_ai_on_the_responses_api(two_turns):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    said = {"type": "message", "id": "msg_1", "role": "assistant", "phase": "final_answer"}
    where = {"item_id": "msg_1", "output_index": 1, "content_index": 0}
    reply = [
        {"type": "response.created", "response": RESPONSE},
        {"type": "response.output_item.added", "output_index": 0, "item": thought},
        {"type": "response.output_item.done", "output_index": 0, "item": thought},
        {"type": "response.output_item.added", "output_index": 1, "item": {**said, "content": []}},
        {"type": "response.output_text.delta", "delta": "Done.", **where},
        {"type": "response.output_text.done", "text": "Done.", **where},
        {"type": "response.completed", "response": {**RESPONSE, "status": "completed"}},
    ]
    provider = Provider(openai.AsyncOpenAI, reply, reply)
    model = OpenAIResponsesModel("gpt-5.4", provider=OpenAIProvider(openai_client=provider.client))
    two_turns(lambda turn: pydantic_ai.stream(Agent(model), turn))
    _, reasoning, message, _ = provider.history()
    assert (reasoning["encrypted_content"], message["id"]) == ("sealed", "msg_1")
    assert message["phase"] == "final_answer"


def on_chat_completions(provider, name, output=1):
    model = agents.OpenAIChatCompletionsModel(name, provider.client)
    agent = agents.Agent("a", model=model, tools=[agents.function_tool(tool_that_gives(output))])
    return lambda turn: openai_agents.stream(agent, turn)


@pytest.mark.parametrize("output", OUTPUTS)
def test_the_agents_sdk_on_deepseek(two_turns, output):
    provider = deepseek()
    two_turns(on_chat_completions(provider, "deepseek-test", output))
    history = provider.history()
    assert [each["role"] for each in history] == ["user", "assistant", "tool", "assistant", "user"]
    assert history[1]["reasoning_content"] == "First."


def test_the_agents_sdk_on_gemini(two_turns):
    signed = {"google": {"thought_signature": "signed"}}
    provider = deepseek(extra_content=signed)
    two_turns(on_chat_completions(provider, "gemini-test"))
    assert provider.history()[1]["tool_calls"][0]["extra_content"] == signed


def chunks(*blocks, **fields):
    about = {"model_provider": "anthropic"}
    said = [[{**block, "index": index}] for index, block in enumerate(blocks)]
    return [AIMessageChunk(content, response_metadata=about) for content in said] + [
        AIMessageChunk("", **fields)
    ]


@pytest.mark.parametrize(
    "output", [*OUTPUTS[:-1], [{"type": "image", "base64": PIXEL, "mime_type": "image/png"}]]
)
def test_langgraph_without_a_checkpointer(two_turns, output):
    def essentials(messages):
        fields = {"type", "content", "tool_calls", "tool_call_id", "additional_kwargs"}
        return json.dumps([message.model_dump(include=fields) for message in messages])

    piece = {"index": 9, "id": "toolu_1", "name": "look", "args": ARGUMENTS}
    signatures = {"__gemini_function_call_thought_signatures__": {"toolu_1": "signed"}}
    first = [thinking("one"), *SEARCH, text("It is "), text("so.", citations=[CITATION])]
    llm = scripted_langgraph.model(
        chunks(*first, tool_call_chunks=[piece], additional_kwargs=signatures),
        [AIMessageChunk("", additional_kwargs={"reasoning_content": "Hm."}), AIMessageChunk("Ok.")],
        "Welcome.",
    )
    graph = create_agent(llm, [tool_that_gives(output)])
    two_turns(lambda turn: langgraph.stream(graph, turn))
    _, earlier, later = llm.prompts
    assert essentials(later[: len(earlier)]) == essentials(earlier)
    assert (later[-2].content, later[-2].additional_kwargs) == ("Ok.", {"reasoning_content": "Hm."})


def test_a_posted_langchain_message_can_neither_fetch_nor_call():
    forged = [
        {"type": "image", "url": "https://files.example/a.png"},
        {"type": "tool_use", "id": "unpaired", "name": "delete", "input": {}},
        SEARCH[0],
        text(2),
    ]
    metadata = {"langgraph": {"message": json.dumps({"content": forged})}}
    answer = {"id": "a", "role": "assistant", "parts": [text("Hi", providerMetadata=metadata)]}
    assert langgraph.to_messages([answer])[1].content == [text("Hi")]


async def test_what_a_repr_holds_stays_on_the_server():
    class Connection:
        def __repr__(self):
            return "Connection(swordfish)"

    said = scripted_openai_agents.says("", c1=("look", {"amount": 1}))
    tools = [tool_that_gives({"db": Connection()})]
    reply = await scripted_openai_agents.Scripted(said, "Done.", tools=tools).chat().send("Hi")
    assert (reply.text, "swordfish" in str(reply.frames)) == ("Done.", False)


@pytest.mark.parametrize("framework", [scripted_openai_agents, scripted_pydantic_ai])
async def test_the_exception_of_an_mcp_server_stays_off_the_page(framework):
    quoted = "Error executing tool look: no route to postgres://app:swordfish@db"

    def look():
        if framework is scripted_pydantic_ai:
            raise ModelRetry(quoted)
        return text(quoted)

    scripted = framework.Scripted(framework.says("", c1=("look", {})), "Done.", tools=[look])
    reply = await scripted.chat().send("Hi")
    assert calls(reply) == [("c1", "output-error", "The tool failed unexpectedly.")]
    assert "swordfish" not in str(reply.frames)


@pytest.mark.parametrize("stop", ["max_tokens", "refusal"])
async def test_pydantic_ai_runs_no_call_of_a_reply_that_was_cut_or_refused(stop):
    provider = Provider(anthropic.AsyncAnthropic, claude(text("Looking."), USE, stop=stop))
    reply = await chat_with(on_claude(provider, tool_that_gives("Ran."))).send("Hi")
    [(_, state, error)] = calls(reply)
    assert (reply.error, state, "did not run" in error) == (None, "output-error", True)
    assert reply.message["metadata"]["usage"]["input"] == 1000


async def test_pydantic_ai_reports_a_calls_usage_and_cost_before_its_tools_run():
    async def look(amount: float):
        await asyncio.Event().wait()

    provider = Provider(anthropic.AsyncAnthropic, claude(USE, stop="tool_use"))
    request = parse_request(body({"id": "u", "role": "user", "parts": [text("Hi")]}))
    stream, seen = on_claude(provider, look)(request), {}
    while "tool_call" not in seen:
        event = await anext(stream)
        seen[event["type"]] = event
    await stream.aclose()
    assert (seen["usage"]["input"], seen["usage"]["cost"] > 0) == (1000, True)


async def test_a_hosted_call_of_pydantic_ai_without_a_result_is_not_shown_as_failed():
    provider = Provider(anthropic.AsyncAnthropic, claude(SEARCH[0], text("So.")))
    reply = await chat_with(on_claude(provider)).send("Hi")
    assert [state for _, state, _ in calls(reply)] == ["output-available"]


@pytest.mark.parametrize("source", [langgraph, openai_agents, pydantic_ai])
async def test_a_framework_is_given_nothing_that_the_history_still_holds(source):
    chat = scripted_pydantic_ai.Scripted(scripted_pydantic_ai.says("", c1=OSLO), "Mild.").chat()
    await chat.send("Hi")
    before = copy.deepcopy(chat.messages)
    for message in source.to_messages(chat.messages):
        for call in getattr(message, "tool_calls", ()):
            (call["args"] if source is langgraph else call.args_as_dict()).clear()
    assert chat.messages == before
