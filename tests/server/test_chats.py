"""Chats from Python: the inbox, export and erasure, versions and files."""

import asyncio
import json
from base64 import b64encode
from datetime import UTC, datetime

import pytest

from agentstream import Limits, RequestError, RunConfig
from agentstream.history import SqlHistory, metadata
from agentstream.testing import ChatClient, HTTPError
from tests.programs import sql
from tests.support import of_type

from .ledger_agent import ledger_config, paid
from .owned import http, owned, stored, tab, texts


def echo(run):
    return f"Re: {run.text}"


def file(content, kind="image/png"):
    return {"mediaType": kind, "url": f"data:{kind};base64,{b64encode(content).decode()}"}


async def waiting(app, **options):
    return (await app.pending(**options))["approvals"]


async def test_the_inbox_lists_this_agents_cards_oldest_first(any_history, tmp_path):
    app, other = owned(ledger_config(tmp_path), any_history), owned(echo, any_history)
    for id, owner in ("b", "ann"), ("a", "bob"), ("c", "ann"), ("passed", "ann"):
        await app.run(id, "pay", owner=owner)
    await app.run("passed", "never mind")
    first = await app.pending(limit=2)
    cards = first["approvals"] + await waiting(app, cursor=first["next"])
    assert [(card["chatId"], card["toolName"]) for card in cards] == [(id, "pay") for id in "bac"]
    assert (await waiting(app, owner="bob"), await waiting(other)) == ([cards[1]], [])


async def test_the_last_decision_lets_the_turn_go_on_for_the_user_who_asked(any_history, tmp_path):
    owners = []
    app = owned(
        ledger_config(tmp_path), any_history, on_finish=lambda *_, run: owners.append(run.owner)
    )
    await (chat := tab(app)).send("pay two")
    yes, no = await waiting(app)
    assert await app.decide("chat", yes["approvalId"], approved=True, by="boss") is None
    assert (await waiting(app), paid(tmp_path)) == ([no], [])
    result = await app.decide("chat", no["approvalId"], approved=False, by="cfo", reason="No.")
    assert (result.outcome, paid(tmp_path), owners) == (
        "success",
        [yes["input"]["token"]],
        ["ann"] * 2,
    )
    await chat.load()
    decided = chat.messages[1]["metadata"]["approvals"].values()
    assert {(each["by"], each["approved"]) for each in decided} == {("boss", True), ("cfo", False)}


async def test_who_decided_never_comes_from_the_browser(history, tmp_path):
    await (chat := tab(app := owned(ledger_config(tmp_path), history))).send("pay")
    chat.messages[1]["metadata"] = {"approvals": {"c1": {"by": "boss"}, "c9": {"by": "boss"}}}
    await chat.approve()
    approvals = (await stored(app))["messages"][1]["metadata"]["approvals"]
    assert {id: each["by"] for id, each in approvals.items()} == {"c1": "ann"}


async def test_a_decision_that_races_a_page_runs_the_tool_once(any_history, tmp_path):
    one, other = (owned(ledger_config(tmp_path), any_history) for _ in range(2))
    for number in range(5):
        await (chat := ChatClient(one, id=f"{number}")).send("pay")
        [card] = await waiting(other)

        async def decide(card=card, delay=number * 0.002):
            await asyncio.sleep(delay)
            return await other.decide(card["chatId"], card["approvalId"], approved=True, by="boss")

        results = await asyncio.gather(decide(), chat.approve(), return_exceptions=True)
        assert sum(isinstance(each, HTTPError | RequestError) for each in results) == 1
        assert len(paid(tmp_path)) == number + 1


async def test_bad_input_names_its_cause_and_changes_nothing(history, tmp_path):
    await (app := owned(ledger_config(tmp_path), history)).run("chat", "pay", owner="ann")
    [card], before = await waiting(app), await app.chats.load("chat")
    id, yes = card["approvalId"], {"approved": True, "by": "boss"}
    for named, call in {
        "no such chat": app.decide("other", id, **yes),
        "no such approval": app.decide("chat", "other", **yes),
        "True or False": app.decide("chat", id, approved="no", by="boss"),
        "by must": app.decide("chat", id, approved=True, by=""),
        "may be edited": app.decide("chat", id, edits={"token": "x"}, **yes),
        "cursor": app.pending(cursor="e30"),
        "limit": app.chats.list("ann", limit=0),
        "is no such chat": app.chats.delete("other"),
        "owner or before": app.chats.delete_all(),
        "time zone": app.chats.delete_all(before=datetime.max),
    }.items():
        with pytest.raises(RequestError, match=named):
            await call
    assert (await app.chats.load("chat"), await app.chats.load("other")) == (before, None)
    assert (await app.decide("chat", id, **yes)).outcome == "success"


async def test_an_export_has_every_version_and_file(any_history):
    await (chat := tab(app := owned(echo, any_history))).send("one", files=[photo := file(b"me")])
    await chat.send("uno", message_id=chat.messages[0]["id"])
    await app.run("other", "two", owner="bob")
    [item] = [json.loads(json.dumps(each)) async for each in app.chats.export("ann")]
    assert item["messages"] == chat.messages
    versions = [each["message"] for each in item["versions"]]
    assert texts(versions) == ["one", "uno", "Re: one", "Re: uno"]
    assert versions[0]["parts"][0]["url"] == photo["url"]


async def test_erasure_leaves_no_text_behind(database_url, tmp_path, monkeypatch):
    monkeypatch.setattr("agentstream._chat.chats._CHATS_PER_BATCH", 2)
    history, deleted = SqlHistory(database_url), []
    app = owned(ledger_config(tmp_path), history, on_delete=deleted.append)
    for number in range(5):
        await ChatClient(app, id=f"{number}").send("pay swordfish", files=[file(b"me")])
    then = datetime.now(UTC)
    await app.run("late", "swordfish", owner="ann")
    assert await app.chats.delete_all(owner="bob") == 0
    assert (await app.chats.delete_all(before=then), deleted) == (5, list("01234"))
    assert await app.chats.delete_all(owner="ann") == 1
    kept = [table for table in metadata.tables if sql(database_url, f"SELECT 1 FROM {table}")]
    assert kept == ["agentstream_format"]
    assert not any(b"swordfish" in each.read_bytes() for each in tmp_path.iterdir())
    await history.aclose()


async def test_a_chat_stays_if_on_delete_raises(history):
    await tab(app := owned(echo, history, on_delete=lambda chat_id: 1 / 0)).send("Hi")
    with pytest.raises(ZeroDivisionError):
        await app.chats.delete("chat")
    async with http(app) as client:
        assert (await client.delete("/chat")).status_code == 503
    assert len((await stored(app))["messages"]) == 2


async def test_a_person_goes_back_to_a_version_and_no_card_comes_back(any_history, tmp_path):
    chat = tab(app := owned(ledger_config(tmp_path), any_history))
    await chat.send("one"), await chat.send("pay")
    stale, question = tab(app, chat), chat.messages[0]["id"]
    await chat.send("uno", message_id=question)
    await app.run("other", "Hi", owner="ann")
    first, _ = (await stored(app))["details"][question]["versions"]
    foreign = next(iter((await stored(app, "other"))["details"].values()))["version"]
    async with http(app) as client:
        statuses = [
            (await client.patch("/chat", json={"version": version})).status_code
            for version in (foreign, 7, first)
        ]
    assert (statuses, texts((await stored(app))["messages"])[::2]) == (
        [404, 400, 204],
        ["one", "pay"],
    )
    with pytest.raises(HTTPError, match="409"):
        await stale.approve()
    assert (paid(tmp_path), await waiting(app)) == ([], [])


async def test_a_load_gives_a_files_address_and_the_agent_its_content(any_history):
    seen, photo = [], file(b"\x89PNG")
    app = owned(lambda run: seen.append(run.messages[0]["parts"][0]["url"]) or "Hi", any_history)
    await (chat := tab(app)).send("Look", files=[photo])
    await chat.load()
    part = chat.messages[0]["parts"][0]
    await chat.send("Look again", files=[part], message_id=chat.messages[0]["id"])
    async with http(app) as client:
        served, inline = await client.get(part["url"]), await client.get("/chat?files=inline")
        await app.run("other", "Hi", owner="ann")
        assert (await client.get(part["url"].replace("chat", "other"))).status_code == 404
    assert (served.content, served.headers["content-type"]) == (b"\x89PNG", "image/png")
    assert seen[:2] == [photo["url"]] * 2 == [inline.json()["messages"][0]["parts"][0]["url"]] * 2


@pytest.mark.parametrize("kind", ["text/html", "image/svg+xml", "text/javascript"])
async def test_a_file_cannot_run_as_the_site(history, kind):
    await (chat := tab(app := owned(echo, history))).send("Look", files=[file(b"<script>", kind)])
    await chat.load()
    async with http(app) as client:
        headers = (await client.get(chat.messages[0]["parts"][0]["url"])).headers
    assert (headers["content-disposition"], "script" in headers["content-type"]) == (
        "attachment",
        False,
    )
    assert headers["content-security-policy"].startswith("sandbox")


async def test_files_have_a_limit_of_their_own(history):
    limits = Limits(chat_bytes=5000, chat_file_bytes=20_000)
    chat = tab(owned(RunConfig(echo, limits=limits), history), last_message_only=True)
    await chat.send("One", files=[file(b"1" * 9000)])
    with pytest.raises(HTTPError, match=r"413.*chat_file_bytes"):
        await chat.send("Two", files=[file(b"2" * 9000)])
    assert (await chat.send("Three")).text == "Re: Three"


async def test_after_names_the_message_that_a_question_follows(history):
    chat = tab(app := owned(echo, history))
    await chat.send("A"), await chat.send("B")
    await tab(app).send("b", body={"after": chat.messages[1]["id"]})
    assert texts((await stored(app))["messages"])[::2] == ["A", "b"]
    with pytest.raises(HTTPError, match="409"):
        await tab(app).send("C", body={"after": chat.messages[3]["id"]})
    await tab(app).send("a", body={"after": None})
    assert texts((await stored(app))["messages"])[::2] == ["a"]


async def test_only_a_page_that_is_behind_is_told_so(history):
    await (one := tab(app := owned(echo, history))).send("A")
    other = tab(app, one)
    replies = [await one.send("B"), await other.send("C")]
    assert [len(of_type(reply.frames, "data-chat-changed")) for reply in replies] == [0, 1]


async def test_a_page_cannot_deny_a_card_that_python_has_approved(any_history, tmp_path):
    app = owned(ledger_config(tmp_path), any_history)
    await (chat := tab(app)).send("pay two")
    cards = [card["approvalId"] for card in await waiting(app)]
    await app.decide("chat", cards[0], approved=True, by="boss")
    await chat.deny("c1")
    with pytest.raises(HTTPError, match="already answered"):
        await chat.deny("c2")
    assert paid(tmp_path) == []


async def test_a_chat_whose_on_delete_raises_does_not_keep_the_others(any_history):
    app = owned(echo, any_history, on_delete=lambda id: 1 / (id != "a"))
    for id in "abc":
        await app.run(id, "Hi", owner="ann")
    with pytest.raises(ZeroDivisionError):
        await app.chats.delete_all(owner="ann")
    assert [chat["id"] for chat in (await app.chats.list("ann"))["chats"]] == ["a"]


async def test_a_file_counts_once_and_an_unknown_one_is_refused(any_history):
    chat = tab(owned(RunConfig(echo, limits=Limits(chat_file_bytes=10_000)), any_history))
    for _ in range(3):
        await chat.send("Look", files=[file(b"x" * 4000)])
    with pytest.raises(HTTPError, match="does not have"):
        await chat.send(
            "Look", files=[{"mediaType": "image/png", "url": f"/chat/files/{'a' * 64}"}]
        )


async def test_a_question_cannot_say_who_decided(any_history):
    with pytest.raises(HTTPError, match="the server's to set"):
        await tab(owned(echo, any_history)).send("Hi", metadata={"approvals": {}})


async def test_a_job_is_the_same_with_its_keys_in_another_order(any_history):
    app, message = owned(echo, any_history), {"id": "job", "role": "user", "content": "Hi"}
    await app.run("chat", message, owner="ann")
    with pytest.raises(RequestError, match="sent already"):
        await app.run("chat", dict(sorted(message.items())))


async def test_a_large_field_of_the_request_does_not_cost_decide_the_others(any_history, tmp_path):
    seen = []
    app = owned(ledger_config(tmp_path), any_history, on_finish=lambda *_, run: seen.append(run))
    await tab(app, body={"model": "small", "notes": "x" * 70_000}).send("pay")
    [card] = await waiting(app)
    await app.decide("chat", card["approvalId"], approved=True, by="boss")
    assert (seen[-1].request.extra["model"], "notes" in seen[-1].request.extra) == ("small", False)
