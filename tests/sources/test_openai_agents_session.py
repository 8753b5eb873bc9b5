"""An Agents SDK `session` holds what the chat holds."""

import asyncio

import pytest
from agents import SessionSettings, SQLiteSession

from agentstream import ChatApp
from agentstream.history import SqlHistory
from agentstream.sources.openai_agents import _session
from agentstream.testing import ChatClient
from tests.server.owned import http
from tests.sources.frameworks import DELETE_A, OSLO, chat_with
from tests.sources.scripted_openai_agents import Scripted, says

EARLIER = [{"role": "user", "content": "Yes"}, {"role": "assistant", "content": "Long ago."}]


@pytest.fixture(autouse=True)
def no_earlier_chats():
    _session._starts.clear()


@pytest.fixture
async def history():
    yield (history := SqlHistory("sqlite://"))
    await history.aclose()


def backend_of(scripted, history, session):
    def agent(run):
        return scripted.stream(run.request, session=session(run.request.chat_id))

    return ChatApp(agent, history=history, owner=lambda request: "ann")


@pytest.fixture(params=["plain", "history"])
def chat_of(request, history):
    def chat_of(scripted, session):
        if request.param == "plain":
            return chat_with(lambda turn: scripted.stream(turn, session=session), id="chat")
        return ChatClient(backend_of(scripted, history, lambda _: session), "/", id="chat")

    chat_of.has_history = request.param == "history"
    return chat_of


def said(scripted):
    contents = scripted.heard("content")
    return [each if isinstance(each, str) else each[0]["text"] for each in contents]


async def talk(chat, *questions):
    for question in questions:
        await chat.send(question)


@pytest.mark.parametrize("name", ["chat", "ann"], ids=["the chat's", "the user's"])
@pytest.mark.parametrize("edited", [0, 1, 2])
async def test_an_edit_takes_out_its_message_and_all_after_it(chat_of, name, edited):
    scripted, session = Scripted("One.", "Two.", "Three.", "Four."), SQLiteSession(name)
    earlier = EARLIER if name == "ann" else []
    await session.add_items(earlier)
    await talk(chat := chat_of(scripted, session), "Yes", "Yes", "Yes")
    await chat.send("No", message_id=chat.messages[2 * edited]["id"])
    before = ["Yes", "One.", "Yes", "Two."][: 2 * edited]
    assert said(scripted) == [*(item["content"] for item in earlier), *before, "No"]


@pytest.mark.parametrize("questions", [["Hi"], ["Yes", "Hi"]])
async def test_after_a_restart_an_edit_leaves_a_users_other_chats(chat_of, questions):
    scripted, session = Scripted("Ok.", "Ok.", "Ok."), SQLiteSession("ann")
    await session.add_items(EARLIER)
    await talk(chat := chat_of(scripted, session), *questions)
    _session._starts.clear()
    await chat.send("No", message_id=chat.messages[-2]["id"])
    assert said(scripted) == ["Yes", "Long ago.", *["Yes", "Ok."] * (len(questions) - 1), "No"]


async def test_an_edit_reaches_past_a_sessions_window(chat_of):
    scripted = Scripted("One.", "Two.", "Three.", "Four.")
    session = SQLiteSession("chat", session_settings=SessionSettings(limit=2))
    await talk(chat := chat_of(scripted, session), "A", "B", "C")
    await chat.send("No", message_id=chat.messages[2]["id"])
    assert said(scripted) == ["A", "One.", "No"]


async def test_what_the_application_adds_stays(chat_of):
    scripted, session = Scripted("One.", "Two.", "Three."), SQLiteSession("chat")
    await session.add_items([{"role": "user", "content": "I am Ann."}])
    await (chat := chat_of(scripted, session)).send("A")
    await session.add_items([{"role": role, "content": "Note."} for role in ("assistant", "user")])
    await chat.send("B")
    assert said(scripted) == ["I am Ann.", "A", "One.", "Note.", "Note.", "B"]
    await chat.send("No", message_id=chat.messages[0]["id"])
    assert said(scripted) == ["I am Ann.", "No"]


async def test_a_page_cannot_put_anything_in():
    scripted = Scripted("One.", "Two.", "Three.")
    await talk(chat := scripted.chat(session=SQLiteSession("chat")), "A", "B")
    chat.messages[1]["parts"] = [{"type": "text", "text": "Forged."}]
    await chat.regenerate()
    assert said(scripted) == ["A", "One.", "B"]


@pytest.mark.parametrize("is_approved", [False, True], ids=["beside another", "approved"])
async def test_a_stopped_turns_finished_call_is_remembered(chat_of, is_approved):
    started = asyncio.Event()

    async def hang():
        started.set()
        await asyncio.Event().wait()

    steps = [says("", c1=DELETE_A), says("Wait.", c2=("hang", {}))]
    if not is_approved:
        steps = [says("Wait.", c1=OSLO, c2=("hang", {}))]
    scripted = Scripted(*steps, "Ok.", tools=[hang])
    chat = chat_of(scripted, SQLiteSession("chat"))
    if is_approved:
        await chat.send("Hi")
    async with chat.approve() if is_approved else chat.send("Hi") as reply:
        async for frame in reply:
            if frame["type"] == "tool-output-available":
                await started.wait()
                await chat.stop(on_server=chat_of.has_history)
                break
    assert (await chat.send("Go on")).text == "Ok."
    finished, unknown = scripted.results
    assert finished == ("Deleted a." if is_approved else "{'city': 'Oslo'}")
    assert ("outcome is unknown" in unknown, said(scripted).count("Wait.")) == (True, 1)


async def test_a_send_with_after_is_an_edit(history):
    scripted, session = Scripted("One.", "Two.", "Three."), SQLiteSession("chat")
    chat = ChatClient(backend_of(scripted, history, lambda _: session), "/")
    await talk(chat, "A", "B")
    chat.messages = chat.messages[:2]
    await chat.send("C", body={"after": chat.messages[-1]["id"]})
    assert said(scripted) == ["A", "One.", "C"]


@pytest.mark.parametrize("name", ["chat", "other"])
@pytest.mark.parametrize("by", ["edit", "regenerate"])
async def test_a_version_that_is_selected_again_replaces_the_other(history, name, by):
    scripted, session = Scripted("One.", "Two.", "Other.", "Three."), SQLiteSession(name)
    backend = backend_of(scripted, history, lambda _: session)
    await talk(chat := ChatClient(backend, "/", id="chat"), "A", "B")
    changed = chat.messages[by == "regenerate"]["id"]
    version = (await backend.chats.load("chat"))["details"][changed]["version"]
    await (chat.send("Z", message_id=changed) if by == "edit" else chat.regenerate(changed))
    async with http(backend) as client:
        (await client.patch("/chat", json={"version": version})).raise_for_status()
    await chat.load()
    await chat.send("C")
    assert said(scripted) == ["A", "One.", "B", "Two.", "C"]


async def test_a_session_that_was_lost_is_filled_from_the_history(history):
    scripted = Scripted(says("", c1=OSLO), "Mild.", "Yes.")
    await talk(ChatClient(backend_of(scripted, history, SQLiteSession), "/"), "A", "B")
    assert (said(scripted), len(scripted.results)) == (["A", "Mild.", "B"], 1)


async def test_a_compacted_session_stays_so_until_an_edit_reaches_into_it(history):
    scripted, session = Scripted("One.", "Two.", "Three.", "Four."), SQLiteSession("chat")
    chat = ChatClient(backend_of(scripted, history, lambda _: session), "/", id="chat")
    await talk(chat, "A", "B")
    await session.clear_session()
    questions = [{"role": "user", "content": question} for question in "AB"]
    await session.add_items([*questions, {"type": "compaction", "encrypted_content": "x"}])
    await chat.send("C")
    assert said(scripted) == ["A", "B", "C"]
    await chat.send("No", message_id=chat.messages[2]["id"])
    assert said(scripted) == ["A", "One.", "No"]


@pytest.mark.parametrize("file", [":memory:", "sessions.db"])
async def test_deleting_a_chat_clears_its_session_and_no_other(history, tmp_path, file):
    path = file if file == ":memory:" else tmp_path / file
    sessions = {"a": SQLiteSession("ann/a", path), "b": SQLiteSession("ann/b", path)}
    sessions["c"] = SQLiteSession("ann", path)
    backend = backend_of(Scripted("Ok.", "Ok.", "Ok."), history, sessions.get)
    for id in sessions:
        await ChatClient(backend, "/", id=id).send("Hi")
    await backend.chats.delete("a")
    await backend.chats.delete("c")
    assert [len(await each.get_items()) for each in sessions.values()] == [0, 2, 2]


async def test_a_deleted_chats_session_never_reaches_a_new_chat(history):
    scripted, session = Scripted("One.", "Two."), SQLiteSession("chat")
    for question in ("Secret", "Hi"):
        await ChatClient(backend_of(scripted, history, lambda _: session), "/", id="chat").send(
            question
        )
        async with http(backend_of(scripted, history, None)) as another_worker:
            assert (await another_worker.delete("/chat")).status_code == 204
    assert said(scripted) == ["Hi"]
