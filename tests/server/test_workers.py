"""Two uvicorn workers, one Redis and the real client."""

import json
import random
import re
import signal
import time

import httpx
import pytest
import redis

from tests.client import frames
from tests.programs import RedisServer
from tests.servers import serve_process
from tests.support import JSON, body, error_code, text_in

APP = "tests.server.worker:app"


def worker(redis_url, **env):
    return serve_process(APP, env={"TEST_REDIS_URL": redis_url, **env})


@pytest.fixture(scope="module")
def workers(redis_server):
    with worker(redis_server.url) as one, worker(redis_server.url) as two:
        yield one.url, two.url


@pytest.fixture
def records(redis_server):
    with redis.from_url(redis_server.url) as client:
        yield client


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False, verify=False, timeout=20, headers=JSON) as client:
        yield client


def comparable(result, chat, *, without=()):
    """The message, without what differs from run to run."""
    assert (result.refusal, result.error, len(result.messages)) == (None, None, 2)
    parts = [{k: v for k, v in part.items() if k not in without} for part in result.parts]
    text = json.dumps([parts, result.message["metadata"]]).replace(chat.id, "chat")
    return json.loads(re.sub(r"approval-\w{24}", "approval", text))


def reload(client, target, url, chat, history, records):
    """A new tab resumes while the run is held, and then follows it to its end."""
    tab = client.chat(target.release, f"{url}/{target.sdk_version}", id=chat.id, messages=history)
    assert tab.hold(frames=1).resume().requests[0].status == 200
    records.delete(f"hold:{chat.id}")
    return tab, tab.wait()


def test_cut_off_at_random_and_resumed_on_the_other_worker(client, target, workers, records):
    rng, version = random.Random(str(target)), target.sdk_version
    # Before 7 a stream cannot state an answered approval.
    without = ["approval"] if version == 6 else []
    whole = client.chat(target.release, f"{workers[0]}/{version}")
    paused = comparable(whole.send("Go"), whole)
    finished = comparable(whole.approve(), whole, without=without)

    for _ in range(2):
        chat = client.chat(target.release, f"{workers[0]}/{version}", auto_send=False)
        records.set(f"hold:{chat.id}", 1)
        history = chat.cut(bytes=rng.randrange(1, 1200)).send("Go").messages[:1]
        tab, result = reload(client, target, workers[1], chat, history, records)
        assert comparable(result, chat) == paused

        records.set(f"hold:{chat.id}", 1)
        tab.cut(bytes=rng.randrange(1, 300)).approve()
        tab.close()
        _, result = reload(client, target, workers[0], chat, history, records)
        assert comparable(result, chat, without=without) == finished
        assert (result.tool_calls, len(result.requests)) == ([], 1)
        assert records.get(f"dropped:{chat.id}") == b"1"


def test_a_resume_does_not_run_a_browser_tool_again(client, target, workers, records):
    url = f"{workers[0]}/{target.sdk_version}"
    whole, chat = client.chat(target.release, url), client.chat(target.release, url)
    whole.send("browser")
    history = chat.send("browser").messages[:1]
    finished = comparable(whole.answer("c3", "here"), whole)

    records.set(f"hold:{chat.id}", 1)
    chat.hold(frames=2).answer("c3", "here")
    chat.close()
    _, result = reload(client, target, workers[1], chat, history, records)
    assert (comparable(result, chat), result.tool_calls) == (finished, [])


def hanging(client, url):
    chat = client.chat("6-last", f"{url}/6")
    chat.hold(frames=20).send("hang")
    return chat


def assert_at_rest(result):
    assert (result.refusal, result.wants_to_send) == (None, False)
    states = {part.get("state") for part in result.parts}
    assert states == {None, "done", "output-available", "output-error"}


def test_stop_on_another_worker(client, workers, records, http):
    chat = hanging(client, workers[0])
    assert http.post(f"{workers[1]}/6", content=body(id=chat.id)).status_code == 409
    assert http.post(f"{workers[1]}/6/{chat.id}/stop").status_code == 204
    [saved] = records.lrange(f"saved:{chat.id}", 0, -1)
    result = chat.wait()
    assert_at_rest(result)
    assert json.loads(saved) == [result.message, "cancelled"]
    assert http.get(f"{workers[1]}/6/{chat.id}/stream").status_code == 204


def test_an_approval_runs_once_on_any_worker(client, workers, records, http):
    chat = client.chat("6-last", f"{workers[0]}/6")
    chat.send("Go")
    posted = chat.approve().requests[-1].body
    assert [http.post(f"{url}/6", json=posted).status_code for url in workers] == [409, 409]
    assert records.get(f"dropped:{chat.id}") == b"1"


def until_stored(records, text):
    deadline = time.monotonic() + 20
    while not any(text in str(records.xrange(key)) for key in records.keys("*:log:*")):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "shut down"])
def test_a_lost_producer(client, workers, redis_server, records, death):
    records.flushall()
    with worker(redis_server.url) as doomed:
        chat = hanging(client, doomed.url)
        until_stored(records, "Thinking")
        readers = [client.chat(r, f"{workers[0]}/6", id=chat.id) for r in ("6-first", "7-last")]
        for reader in readers:
            reader.hold(frames=1).resume()
        doomed.process.send_signal(death), doomed.process.wait(20)
        redis_server.expire_leases()
        for reader in readers:
            result = reader.wait()
            assert result.message["metadata"]["error"]["code"] == "producer_lost"
            assert result.text == "Looking é😀Now.Thinking"
            assert_at_rest(result)
    assert not records.keys("*:lease")


def test_redis_going_away(redis_server, records, http):
    with RedisServer() as own, worker(own.url, TEST_RECORDS_URL=redis_server.url) as alone:
        records.set("hold:chat", 1)
        with http.stream("POST", f"{alone.url}/6", content=body()) as response:
            own.stop()
            records.delete("hold:chat")
            parts = frames(response.read())
        assert (text_in(parts), error_code(parts)) == ("Looking é😀Now.", None)
        assert parts[-1]["type"] == "finish"

        refused = http.post(f"{alone.url}/6", content=body(id="next"))
        assert (refused.status_code, str(own.port) in refused.text) == (503, False)
        assert http.get(f"{alone.url}/6/next/stream").status_code == 503
        own.start()
        assert http.post(f"{alone.url}/6", content=body(id="next")).status_code == 200
