"""A continued message is the browser's word. However it is forged, its replay must be readable."""

import asyncio
import json
import random

from agentstream import ChatApp, Limits, RunConfig, allow_all, events as e
from benchmarks.fuzz import forgery
from tests.support import body

from .puppet import Puppet, agent, soon
from .tab import Tab, status

# Without a card that is answered, since that would need a signature.
HONEST = [data for data in forgery.honest_bodies() if b'"approved"' not in data]
STORY = json.loads(next(forgery.honest_bodies()))["messages"][1]["parts"][:-5]


async def replay(content, sdk_version):
    """What a reader gets who resumes, or None if the request is refused."""
    resumed = asyncio.Event()

    async def agent(run):
        await resumed.wait()
        yield e.tool_result("c1", "dropped")
        yield "Done."

    app = ChatApp(agent, authorize=allow_all, sdk_version=sdk_version)
    sender = Tab(app, "/", content)
    await soon(lambda: sender.status or sender.call.done())
    follower = Tab(app, "/chat/stream")
    await soon(lambda: follower.status)
    resumed.set()
    await asyncio.gather(sender.to_the_end(), follower.to_the_end())
    assert sender.status in (200, 400)
    return follower.body if follower.status == 200 else None


def forged(rng, sdk_version):
    message = json.loads(HONEST[sdk_version > 5])["messages"][1]
    message["parts"][:0] = STORY
    data = json.dumps(message).encode()
    for _ in range(3):
        data = forgery.mutate(data, rng)
    return body(json.loads(data.decode(errors="surrogatepass")))


def refusals(client, target, contents):
    async def replays():
        return await asyncio.gather(*(replay(content, target.sdk_version) for content in contents))

    streams = list(filter(None, asyncio.run(replays())))
    results = client.read(target.release, streams)
    assert all(result.refusal or result.text.endswith("Done.") for result in results)
    return [result.refusal for result in results]


def test_the_real_client_reads_the_replay_of_any_forgery(client, target):
    rng = random.Random(str(target))
    found = refusals(client, target, [forged(rng, target.sdk_version) for _ in range(40)])
    assert (set(found), len(found) > 10) == ({None}, True)


def continued(*parts, **fields):
    return body({"id": "m1", "role": "assistant", "parts": list(parts), **fields})


def test_the_real_client_reads_the_replays_that_fuzzing_broke(client, target):
    denied = {"state": "output-error", "errorText": "The call was denied."}
    contents = [
        continued({"type": "tool-drop", "toolCallId": "\ud83d", "input": {}, **denied}),
        continued(metadata="text"),
    ]
    assert refusals(client, target, contents) == [None] * len(contents)


async def test_a_message_too_large_to_replay_is_refused_and_frees_the_chat():
    puppet = Puppet()
    app = ChatApp(RunConfig(agent, limits=Limits(stream_bytes=2000)), authorize=allow_all)
    message = {"id": "m1", "role": "assistant", "parts": [{"type": "text", "text": "x" * 2000}]}
    puppet.say("a")
    puppet.end()
    await (tab := Tab(app, "/", body(message, id=puppet.id))).to_the_end()
    assert (tab.status, b"stream_bytes" in tab.body, puppet.runs) == (413, True, 0)
    assert await status(app, puppet) == 200
