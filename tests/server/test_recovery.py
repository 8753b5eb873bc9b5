"""A worker dies at a random point, and the real client still ends with the stored message."""

import asyncio
import random
from collections import Counter

import pytest

from agentstream._wire.messages import set_answer, shown_calls
from tests.simulation.world import LEASE, World, in_virtual_time

from .errand import TEXT, errand_config
from .owned import texts
from .sequences import essence


class Errand:
    """Workers on one errand. Each dies at a place with this name, or after so many steps."""

    def __init__(self, world, **options):
        self.world, self.options, self.notes = world, {"recover": True} | options, []

    def worker(self, dies_at=None, signal="KILL", **options):
        async def at(place):
            await asyncio.sleep(0.3)
            if isinstance(worker.dies_at, int):
                worker.dies_at -= 1
            if worker.dies_at in (0, place):
                worker.dies_at, worker.has_died = None, True
                worker.freeze() if signal == "KILL" else worker.start(worker.app.drain(0))
                await asyncio.sleep(0.3)

        config = errand_config(self.notes.append, at)
        worker = self.world.worker(config, **self.options | options)
        worker.dies_at, worker.has_died = dies_at, False
        return worker

    async def after_a_death(self, place, **options):
        """The next worker, once the lease of the dead one has run out."""
        self.worker(place).send("go")
        await asyncio.sleep(2 * LEASE)
        return self.worker(**options)


async def resumed(worker, **headers):
    return await worker.ask("GET", "/chat/stream", **headers)


async def death(world, version):
    """What two followers were sent, and the stored answer."""
    rng = world.rng
    errand = Errand(world, sdk_version=version, store=rng.choice([world.store, None]))
    doomed = errand.worker(signal=rng.choice(["KILL", "TERM"]))
    if rng.random() < 0.5:
        doomed.dies_at = rng.randrange(1, 20)
        sent = doomed.send("go")
    else:
        await doomed.send("gate").whole()
        paused = (await doomed.load())["messages"][-1]
        set_answer(list(shown_calls(paused))[-1], True)
        doomed.dies_at = rng.randrange(1, 8)
        sent = doomed.open("POST", "/", {"id": "chat", "message": paused})
    await sent.until("start")
    await asyncio.sleep(rng.choice([0, 0, 5, 2 * LEASE]))
    followers = await asyncio.gather(*(resumed(errand.worker()) for _ in range(2)))
    [_, answer] = (await errand.worker().load())["messages"]
    assert doomed.has_died
    return [each.body for each in followers if each.status == 200], answer, Counter(errand.notes)


def test_fifty_deaths(client):
    followed = unknown = 0
    for seed in range(50):
        world, version = World(seed), random.Random(seed).choice([5, 6, 7])
        bodies, answer, ran = world.run(death(world, version))
        assert (texts([answer]), answer.get("metadata", {}).get("error")) == ([TEXT], None), seed
        for result in client.read(f"{version}-last", bodies):
            assert (result.refusal, result.error) == (None, None), seed
            assert essence(result.message) == essence(answer), seed
            assert [p["type"] for p in result.parts] == [p["type"] for p in answer["parts"]], seed
        for call in shown_calls(answer):
            allowed = {"succeeded": [1], "interrupted": [0, 1], "abandoned": [0, 1]}[call.status]
            assert ran[f"ran:chat:{call.input['n']}"] in allowed, seed
            unknown += call.status == "interrupted"
        assert max(ran.values()) == 1, seed
        followed += bool(bodies)
    assert followed >= 45 and unknown >= 2


@in_virtual_time
async def test_a_call_in_flight_is_not_run_again_and_usage_carries_over(world):
    worker = await (errand := Errand(world)).after_a_death("after-2")
    loaded = await worker.load()
    assert (loaded["running"], texts(loaded["messages"])) == (True, ["go"])
    message = (await resumed(worker)).message
    assert [call.status for call in shown_calls(message)] == ["succeeded", "interrupted"]
    assert (texts([message]), message["metadata"]) == ([TEXT], {"usage": {"input": 20}})
    assert errand.notes == ["ran:chat:1", "ran:chat:2"]


@in_virtual_time
async def test_without_recover_the_chat_opens_with_nothing_spinning(world):
    worker = await Errand(world, recover=False).after_a_death("after-2")
    loaded = await worker.load()
    assert (loaded["running"], (await resumed(worker)).status) == (False, 204)
    [_, answer] = loaded["messages"]
    assert [call.status for call in shown_calls(answer)] == ["succeeded", "interrupted"]
    assert answer["metadata"]["error"]["code"] == "producer_lost"
    await worker.ask("POST", "/", {"id": "chat", "message": answer})
    assert texts((await worker.load())["messages"]) == ["go", TEXT]


@pytest.mark.parametrize("action", ["stop", "send"])
@in_virtual_time
async def test_a_lost_turn_that_is_stopped_or_passed_over_is_not_taken_up(world, action):
    worker = await (errand := Errand(world)).after_a_death("Then")
    await (worker.ask("POST", "/chat/stop") if action == "stop" else worker.send("next").whole())
    assert (await resumed(worker)).status == 204
    metadata = (await worker.load())["messages"][1]["metadata"]
    assert metadata.get("cancelled") if action == "stop" else metadata["error"]["retryable"]
    assert errand.notes.count("ran:chat:2") == (action == "send")


@in_virtual_time
async def test_a_stop_holds_while_the_dead_workers_lease_lasts(world):
    (doomed := (errand := Errand(world)).worker("Then")).send("go")
    while not doomed.has_died:
        await asyncio.sleep(0.1)
    await (worker := errand.worker()).ask("POST", "/chat/stop")
    await asyncio.sleep(LEASE)
    assert ((await resumed(worker)).status, errand.notes) == (204, ["ran:chat:1"])


@in_virtual_time
async def test_three_attempts_without_progress_end_the_turn(world):
    worker = await (errand := Errand(world)).after_a_death("Then")
    for _ in range(3):
        (doomed := errand.worker("Then")).open("GET", "/chat/stream")
        await asyncio.sleep(2 * LEASE)
        assert doomed.has_died
    message = (await resumed(worker)).message
    assert message["metadata"]["error"]["code"] == "producer_lost"
    assert (await worker.load())["messages"][1] == message


@in_virtual_time
async def test_a_takeover_keeps_the_user_who_asked_and_the_turns_id(world):
    seen = []

    async def agent(run):
        seen.append((run.owner, run.id))
        yield "Hi"
        await asyncio.sleep(3)

    first, second = (world.worker(agent, recover=True, share=lambda *_: True) for _ in range(2))
    await first.send("go").until("Hi")
    first.freeze()
    await resumed(second, user="viewer")
    assert seen == [("ann", seen[0][1])] * 2


@in_virtual_time
async def test_a_stop_for_another_message_spares_a_lost_turn(world):
    worker = await Errand(world).after_a_death("Then")
    await worker.ask("POST", "/chat/stop", {"messageId": "other"})
    assert texts([(await resumed(worker)).message]) == [TEXT]


@in_virtual_time
async def test_a_refused_send_leaves_a_lost_turn_to_be_recovered(world):
    worker = await Errand(world).after_a_death("Then")
    assert (await worker.send("next", after="nowhere").whole()).status == 409
    assert texts([(await resumed(worker)).message]) == [TEXT]
