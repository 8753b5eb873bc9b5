"""A worker dies at a random point, and the real client still ends with the stored message."""

import asyncio
import random
import time
from collections import Counter

import httpx
import pytest
from starlette.applications import Starlette

from agentstream._wire.messages import shown_calls
from agentstream.history import SqlHistory
from agentstream.stores import MemoryStore, RedisStore
from tests.servers import serve

from .errand import TEXT, errand_config
from .owned import Faulty, http, owned, stored, tab, texts
from .sequences import essence


class Doomed:
    """A worker that dies at one of its steps: after that, nothing that it does has any effect.

    Its lease ends `lapse` seconds after it is killed. A store with a lease that short would also
    take it from a living worker on a busy machine.
    """

    def __init__(self, history, store, notes, *, at, signal="KILL", id="chat", lapse=0, **options):
        self.steps_left, self.signal, self.is_dead = at, signal, False
        self.store, self.id, self.lapse, self.has_lapsed = store, id, lapse, False
        self.ending = None
        config = errand_config(lambda text: self.is_dead or notes.append(text), self._place)
        history, store = Faulty(history, self._fault), Faulty(store, self._fault)
        self.app = owned(config, history, store=store, **{"recover": True} | options)

    def _fault(self, method):
        if self.steps_left is not None and "save" in method:
            self._step()
        # Without a lease these change nothing, and their replies end the worker's retries.
        return self.is_dead and not (self.has_lapsed and method.endswith(("append", "read")))

    async def _place(self, place):
        await asyncio.sleep(0.02)
        if self.steps_left == place:
            self.steps_left = 1
        self._step()
        if self.is_dead:
            raise RuntimeError("killed")

    def _step(self):
        if isinstance(self.steps_left, int):
            self.steps_left -= 1
            if self.steps_left == 0 and self.signal == "KILL":
                self.is_dead = True
                self.ending = asyncio.create_task(self._lose_lease())
            elif self.steps_left == 0:
                self.ending = asyncio.create_task(self.app.drain(0))

    async def _lose_lease(self):
        run_id = await self.store.running(self.id)
        await asyncio.sleep(self.lapse)
        if run_id:
            await self.store.append(self.id, run_id, 0, b"", last=True)
        self.has_lapsed = True


async def _no_wait(place):
    pass


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr("agentstream._server.stored_chat._SECONDS_BEFORE_RETRIES", ())
    monkeypatch.setattr("agentstream._server.mirror._SECONDS_FOR_STORE", 30)


def test_fifty_deaths(client, postgres_server, redis_server):
    history, store = (
        SqlHistory(postgres_server.new_database(), timeout=30),
        RedisStore(redis_server.url, lease=60, timeout=30),
    )
    rng, notes, api = random.Random(15), [], Starlette()
    releases = {5: "5-last", 6: "6-last", 7: "7-last"}
    cases = []
    for n in range(50):
        version, signal = rng.choice([5, 6, 7]), rng.choice(["KILL", "TERM"])
        # Most tabs then attach while the lease lasts, and the rest after it. Both must work.
        death = {"at": None, "signal": signal, "id": f"death-{n}", "lapse": 1.5}
        doomed = Doomed(history, store, notes, sdk_version=version, **death)
        doomed.app.add_to(api, f"/doomed/{n}")
        cases.append((doomed.id, doomed, version, rng.choice(["go", "gate"])))
    for version in releases:
        for worker in "ab":
            config = errand_config(notes.append, _no_wait)
            owned(config, history, store=store, recover=True, sdk_version=version).add_to(
                api, f"/{worker}/{version}"
            )

    options = {"verify": False, "trust_env": False, "timeout": 30}
    with serve(api) as url, httpx.Client(base_url=url, **options) as http:
        readers = []
        for n, (id, doomed, version, text) in enumerate(cases):
            sender = client.chat(releases[version], f"{url}/doomed/{n}", id=id)
            if text == "gate":
                sender.send(text)
            # From its third step on: before that, the request itself is refused.
            doomed.steps_left = rng.randrange(3, 14 if text == "gate" else 37)
            held = sender.hold(frames=1)
            question = (held.approve() if text == "gate" else held.send(text)).messages[:1]
            sender.close()
            tabs = [
                client.chat(releases[version], f"{url}/{w}/{version}", id=id, messages=question)
                for w in "ab"
            ]
            readers.append([(tab, tab.hold(frames=1).resume().requests[-1].status) for tab in tabs])

        followed, unknown = 0, 0
        for (id, doomed, _, _), tabs in zip(cases, readers, strict=True):
            results = [tab.wait() for tab, status in tabs if status == 200]
            while (chat := http.get(f"/a/6/{id}").json())["running"]:
                time.sleep(0.05)
            [_, answer] = chat["messages"]
            assert (texts([answer]), answer.get("metadata", {}).get("error")) == ([TEXT], None)
            for result in results:
                assert (result.refusal, result.error, len(result.messages)) == (None, None, 2)
                assert essence(result.message) == essence(answer)
                assert [p["type"] for p in result.parts] == [p["type"] for p in answer["parts"]]
            for call in shown_calls(answer):
                ran = notes.count(f"ran:{id}:{call.input['n']}")
                assert (
                    ran
                    in {"succeeded": [1], "interrupted": [0, 1], "abandoned": [0, 1]}[call.status]
                )
                unknown += call.status == "interrupted"
            followed += bool(results) and doomed.steps_left <= 0
    assert max(Counter(notes).values()) == 1
    assert followed >= 35 and unknown >= 2


@pytest.fixture
async def history():
    yield (history := SqlHistory("sqlite://"))
    await history.aclose()


async def died(history, notes, at, **options):
    """A single process, which is killed. Returns the app of the next one."""
    await Doomed(history, MemoryStore(), notes, at=at, **options).app.run("chat", "go", owner="ann")
    return owned(errand_config(notes.append, _no_wait), history, **{"recover": True} | options)


async def test_a_call_in_flight_is_not_run_again_and_usage_carries_over(history):
    chat = tab(await died(history, notes := [], "after-2"))
    assert ((await chat.load())["running"], texts(chat.messages)) == (True, ["go"])
    reply = await chat.resume()
    assert [call.status for call in shown_calls(reply.message)] == ["succeeded", "interrupted"]
    assert (reply.text, reply.message["metadata"]) == (TEXT, {"usage": {"input": 20}})
    assert notes == ["ran:chat:1", "ran:chat:2"]


async def test_without_recover_the_chat_opens_with_nothing_spinning(history):
    chat = tab(await died(history, [], "after-2", recover=False))
    assert ((await chat.load())["running"], (await chat.resume()).status) == (False, 204)
    assert [call.status for call in shown_calls(chat.messages[1])] == ["succeeded", "interrupted"]
    assert chat.messages[1]["metadata"]["error"]["code"] == "producer_lost"
    assert (await chat.send()).text == TEXT


@pytest.mark.parametrize("action", ["stop", "send"])
async def test_a_lost_turn_that_is_stopped_or_passed_over_is_not_taken_up(history, action):
    chat = tab(app := await died(history, notes := [], "Then"))
    await (chat.stop(on_server=True) if action == "stop" else chat.send("next"))
    assert (await chat.resume()).status == 204
    metadata = (await stored(app))["messages"][1]["metadata"]
    assert metadata.get("cancelled") if action == "stop" else metadata["error"]["retryable"]
    assert notes.count("ran:chat:2") == (action == "send")


async def test_a_stop_holds_while_the_dead_workers_lease_lasts(history, monkeypatch):
    monkeypatch.setattr("agentstream._server.runs._SECONDS_TO_END", 0.01)
    doomed = Doomed(history, store := MemoryStore(), notes := [], at="Then", lapse=60)
    job = asyncio.create_task(doomed.app.run("chat", "go", owner="ann"))
    while not doomed.is_dead:
        await asyncio.sleep(0.01)
    chat = tab(owned(errand_config(notes.append, _no_wait), history, store=store, recover=True))
    await chat.stop(on_server=True)
    await store.append("chat", await store.running("chat"), 0, b"", last=True)
    assert ((await chat.resume()).status, notes) == (204, ["ran:chat:1"])
    job.cancel(), doomed.ending.cancel()
    doomed.has_lapsed = True


async def test_three_attempts_without_progress_end_the_turn(history):
    app = await died(history, notes := [], "Then")
    for _ in range(3):
        doomed = Doomed(history, MemoryStore(), notes, at="Then")
        await tab(doomed.app).resume()
        assert doomed.is_dead
    reply = await tab(app).resume()
    assert reply.message["metadata"]["error"]["code"] == "producer_lost"
    assert (await stored(app))["messages"][1] == reply.message


async def test_a_takeover_keeps_the_user_who_asked(history):
    await died(history, [], "Then")
    app = owned(lambda run: run.owner, history, recover=True, share=lambda *_: True)
    assert (await tab(app, headers={"user": "viewer"}).resume()).text.endswith("ann")


async def test_a_turn_whose_last_write_failed_is_not_run_again(history):
    writes, outcomes = [], []
    faulty = Faulty(history, lambda name: name == "save" and (writes.append(1) or len(writes) == 2))
    app = owned(
        lambda run: "Hi",
        faulty,
        recover=True,
        on_finish=lambda _, outcome: outcomes.append(outcome),
    )
    await (chat := tab(app)).send("Go")
    assert ((await tab(app).resume()).status, outcomes) == (204, ["failed"])
    assert (await stored(app))["messages"] == chat.messages


async def test_a_stop_for_another_message_spares_a_lost_turn(history):
    async with http(app := await died(history, [], "Then")) as client:
        await client.post("/chat/stop", json={"messageId": "other"})
    assert (await tab(app).resume()).text == TEXT
