"""A chat goes on when its thread or session holds a part that the provider refuses."""

import operator
from functools import partial
from typing import Annotated, TypedDict

import agents
import httpx2
import openai
import pytest
from langchain_core.messages import AIMessage, AIMessageChunk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState

from agentstream.history import SqlHistory
from agentstream.sources import langgraph, openai_agents, pydantic_ai
from agentstream.sources.openai_agents import _session
from tests.sources import scripted_langgraph as lc, scripted_openai_agents as oa
from tests.sources.chats import calls, code
from tests.sources.frameworks import chat_with
from tests.sources.test_framework_endings import on_chat_completions
from tests.sources.test_framework_history import PIXEL, calling, completion
from tests.sources.test_framework_homes import stored, tab
from tests.sources.test_langgraph import asking, chat_on, line

IMAGE = {"type": "file", "mediaType": "image/png", "url": f"data:image/png;base64,{PIXEL}"}
IN_FRONT = {"role": "user", "content": "I am Ann."}


class Counting(MessagesState):
    turns: Annotated[int, operator.add]


class Appending(TypedDict):
    messages: Annotated[list, operator.add]


class Picky:
    """A model that refuses each prompt with the image, once it has accepted `patience` of them."""

    def __init__(self, patience=0):
        self.patience, self.prompt, self.turns = patience, "", 0

    def answer(self, prompt):
        self.prompt = repr(prompt)
        self.patience -= PIXEL in self.prompt
        if PIXEL in self.prompt and self.patience < 0:
            response = httpx2.Response(400, request=httpx2.Request("POST", "http://127.0.0.1"))
            error = {"type": "invalid_request_error", "message": "Could not process image"}
            raise openai.BadRequestError(
                f"Error code: 400 - {error}", response=response, body=error
            )
        self.turns += 1
        return f"Answer {self.turns}."

    async def source(self, kind):
        if kind == "session":
            await (session := agents.SQLiteSession("chat")).add_items([IN_FRONT])

            def fit(data):
                scripted.model.enqueue(oa.says(self.answer(data.model_data.input)))
                return data.model_data

            scripted, config = oa.Scripted(), agents.RunConfig(call_model_input_filter=fit)
            return partial(scripted.stream, session=session, run_config=config)

        def node(state):
            self.state = state
            return {"messages": [AIMessage(self.answer(state["messages"]))], "turns": 1}

        state = Counting if kind == "thread" else Appending
        return partial(langgraph.stream, line(node, checkpointer=InMemorySaver(), state=state))


@pytest.fixture(params=["plain", "history"])
async def chat_of(request):
    _session._starts.clear()
    history = SqlHistory("sqlite://")
    if request.param == "plain":
        yield partial(chat_with, id="chat")
    else:
        yield lambda stream: tab(stored(stream, history))
    await history.aclose()


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("kind", ["thread", "appending thread", "session"])
async def test_a_refused_image_is_taken_out(chat_of, kind, is_first):
    chat = chat_of(await (model := Picky()).source(kind))
    if not is_first:
        await chat.send("Hello")
    assert code(await chat.send("Look", files=[IMAGE]))
    assert [code(await chat.send(question)) for question in ("Well?", "And?")] == [None, None]
    said = ["Hello"] * (not is_first) + ["Look", "was left out", "Well?", "Answer 1.", "And?"]
    assert [model.prompt.count(each) for each in said] == [1] * len(said)
    assert ("I am Ann." in model.prompt) is (kind == "session")


@pytest.mark.parametrize("kind", ["thread", "appending thread", "session"])
async def test_an_image_that_was_accepted_before_is_taken_out_and_the_answers_stay(chat_of, kind):
    chat = chat_of(await (model := Picky(patience=2)).source(kind))
    await chat.send("Look", files=[IMAGE])
    await chat.send("Again")
    assert code(await chat.send("Once more"))
    assert code(await chat.send("Well?")) is None
    said = ["Look", "was left out", "Answer 1.", "Again", "Answer 2.", "Once more", "Well?"]
    assert [model.prompt.count(each) for each in said] == [1] * len(said)
    if kind == "thread":
        assert model.state["turns"] == 2


@pytest.mark.parametrize("kind", ["thread", "appending thread", "session"])
async def test_a_retry_goes_without_the_image(chat_of, kind):
    chat = chat_of(await (model := Picky()).source(kind))
    await chat.send("Hello")
    await chat.send("Look", files=[IMAGE])
    assert (await chat.send()).text == "Answer 2."
    assert (await chat.send("And?")).text == "Answer 3."
    said = ["Hello", "Answer 1.", "Look", "was left out", "Answer 2.", "And?"]
    assert [model.prompt.count(each) for each in said] == [1] * len(said)


async def test_a_forged_mark_puts_no_answer_into_a_session():
    chat = chat_with(await (model := Picky()).source("session"))
    await chat.send("Hello")
    mark = {"kind": "text", "messageId": chat.messages[0]["id"], "part": 5}
    chat.messages[1] |= {"parts": [{"type": "text", "text": "Forged."}]}
    chat.messages[1]["metadata"]["leftOut"] = [mark]
    await chat.send("And?")
    assert ("Forged." in model.prompt, "Answer 1." in model.prompt) == (False, True)


@pytest.mark.parametrize("source", [langgraph, openai_agents, pydantic_ai])
@pytest.mark.parametrize("has_call", [False, True])
async def test_a_reply_with_an_unknown_stop_reason_is_incomplete(source, has_call):
    if source is langgraph:
        ran, ending = [], AIMessageChunk("", response_metadata={"finish_reason": "evicted"})
        reply = lc.says("So", **{"c1": ("look", {})} if has_call else {})
        chat = chat_on(line(asking(lc.model([*lc.chunks_of(reply), ending]))))
    else:
        deltas = [{"content": "So"}, *[calling()] * has_call]
        chat, _, ran = on_chat_completions(source, completion(*deltas, finish="evicted"))
    reply = await chat.send("Hi")
    assert (reply.text, ran, "incomplete" in reply.message["metadata"]) == ("So", [], True)
    assert ["did not run" in shown for *_, shown in calls(reply)] == [True] * has_call
