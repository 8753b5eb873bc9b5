"""Real processes: uvicorn, Granian and a task queue's worker, on Redis and PostgreSQL."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest
from taskiq_redis import ListQueueBroker

from agentstream._wire.messages import shown_calls
from tests.client import TARGETS
from tests.programs import free_port, sql, start
from tests.servers import ROOT, serve_process

from .errand import TEXT
from .ledger_agent import paid
from .owned import texts
from .sequences import Person, essence

APP = "tests.server.deployed:app"


class Deployment:
    def __init__(self, folder, **env):
        self.folder, self.env = folder, {"TEST_FOLDER": str(folder), **env}
        self.http = httpx.Client(verify=False, trust_env=False, timeout=20)
        (folder / "notes").touch()

    def worker(self):
        return serve_process(APP, "--timeout-graceful-shutdown=1", env=self.env)

    def load(self, url, id):
        response = self.http.get(f"{url}/{id}")
        return [] if response.status_code == 404 else response.json()["messages"]

    def expire_leases(self):
        """Spares a test the wait for a dead worker's lease."""
        sql(self.env["TEST_DATABASE_URL"], "UPDATE agentstream_chats SET lease_end = 1")

    @property
    def notes(self):
        return (self.folder / "notes").read_text().split()

    def until(self, note, count=1):
        deadline = time.monotonic() + 30
        while self.notes.count(note) < count:
            assert time.monotonic() < deadline, self.notes
            time.sleep(0.01)

    @contextmanager
    def holding(self, place):
        """Gives a function that waits until a run has come to that place."""
        (self.folder / place).touch()
        before = self.notes.count(f"held:{place}")
        try:
            yield lambda: self.until(f"held:{place}", before + 1)
        finally:
            (self.folder / place).unlink()


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres_server, redis_server):
    urls = {"TEST_DATABASE_URL": postgres_server.new_database(), "TEST_REDIS_URL": redis_server.url}
    site = Deployment(tmp_path_factory.mktemp("site"), **urls)
    with site.worker() as one, site.worker() as two:
        site.urls = one.url, two.url
        yield site


@pytest.mark.parametrize("target", [TARGETS[0], TARGETS[3], TARGETS[-1]], ids=str)
def test_random_sequences(client, target, site):
    urls, statuses = [f"{url}/ledger/{target.sdk_version}" for url in site.urls], set()

    def load(id):
        return site.load(urls[0], id)

    for seed in range(2):
        person = Person(client, target.release, urls, site.folder, load, f"stored-{target}-{seed}")
        for _ in range(20):
            before = load(person.id)
            result, status = person.act() or (None, None)
            after = load(person.id)
            statuses.add(status)
            if status != 200:
                assert after == before
                continue
            assert essence(after[-1]) == essence(result.message)
            if person.action == "send":
                assert (after[:-2], after[-2]) == (before, result.messages[-2])
            elif person.action != "regenerate":
                assert after[:-1] == before[:-1]
    assert {200, 409} <= statuses and paid(site.folder)


def test_send_now_and_a_cancel_that_only_disconnects(client, site):
    chat = client.chat("7-last", f"{site.urls[0]}/plain", queue=True)
    with site.holding("Then") as reached:
        chat.hold(frames=3).send("one"), reached()
        other = client.chat("6-last", f"{site.urls[1]}/plain", id=chat.id)
        chat.hold(frames=3).send_now("two")
        site.until(f"cancelled:{chat.id}")
        chat.stop()
        other.hold(frames=3).send("three")
        site.until(f"cancelled:{chat.id}", 2)
    assert other.wait().text == TEXT
    said = texts(site.load(f"{site.urls[0]}/plain", chat.id))
    assert (said[::2], said[1]) == (["one", "two", "three"], "First I look. ")


def test_a_page_attaches_to_a_job_stops_it_and_approves_its_card(client, site, redis_server):
    async def enqueue(*arguments):
        broker = ListQueueBroker(redis_server.url)
        await broker.register_task(lambda *_: None, "ask").kiq("plain", *arguments)
        await broker.shutdown()

    command = ["worker", "tests.server.deployed:broker", "--workers=1", "--log-level=ERROR"]
    options = {"env": os.environ | site.env, "cwd": ROOT, "start_new_session": True}
    queue = subprocess.Popen([sys.executable, "-m", "taskiq", *command], **options)
    url = f"{site.urls[0]}/plain"
    try:
        with site.holding("Then") as reached:
            asyncio.run(enqueue("job", "go")), reached()
            chat = client.chat("6-last", url, id="job", messages=site.load(url, "job"))
            chat.hold(frames=3).resume()
            site.http.post(f"{url}/job/stop")
        assert chat.wait().messages == site.load(url, "job")
        site.until("job:job:cancelled")
        asyncio.run(enqueue("job", "gate")), site.until("job:job:paused")
    finally:
        os.killpg(queue.pid, signal.SIGKILL), queue.wait()
    assert (
        client.chat("6-last", url, id="job", messages=site.load(url, "job")).approve().text == TEXT
    )


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "shut down"])
def test_a_follower_sees_one_stream_when_its_producer_dies(client, site, redis_server, death):
    url = f"{site.urls[0]}/errand"
    with site.worker() as doomed, site.holding("after-2") as reached:
        sender = client.chat("6-last", f"{doomed.url}/errand")
        question = sender.hold(frames=1).send("go").messages[:1]
        reached()
        follower = client.chat("6-last", url, id=sender.id, messages=question)
        follower.hold(frames=1).resume()
        doomed.process.send_signal(death), doomed.process.wait(20)
        if death == signal.SIGKILL:
            site.expire_leases(), redis_server.expire_leases()
    result = follower.wait()
    assert (result.text, len(result.requests), result.messages) == (
        TEXT,
        1,
        site.load(url, sender.id),
    )
    assert site.notes.count(f"ran:{sender.id}:2") == 1


def test_a_single_process_on_sqlite_recovers_after_a_restart(client, tmp_path):
    site = Deployment(tmp_path, TEST_DATABASE_URL=f"sqlite:///{tmp_path}/chats.db")
    with site.worker() as first, site.holding("act") as reached:
        client.chat("7-last", f"{first.url}/errand", id="chat").hold(frames=1).send("go")
        reached(), first.process.kill(), first.process.wait()
    site.expire_leases()
    with site.worker() as second:
        url = f"{second.url}/errand"
        result = client.chat("7-last", url, id="chat", messages=site.load(url, "chat")).resume()
        assert (result.text, result.messages) == (TEXT, site.load(url, "chat"))
    assert [call.status for call in shown_calls(result.message)] == ["succeeded"] * 2
    assert site.notes.count("ran:chat:1") == 1


@contextmanager
def granian(site):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "granian",
        "--interface=asgi",
        f"--port={port}",
        "--no-log",
        APP,
    ]
    process = start(command, port, env=os.environ | site.env, cwd=ROOT, start_new_session=True)
    try:
        yield f"http://127.0.0.1:{port}", process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL), process.wait()


@pytest.mark.parametrize("server", [Deployment.worker, granian], ids=["uvicorn", "granian"])
def test_sigterm_loses_no_message_whose_reader_has_left(client, site, server):
    with server(site) as (url, process), site.holding("act") as reached:
        chat = client.chat("6-last", f"{url}/plain")
        chat.cut(frames=2).send("go"), reached()
        process.terminate(), process.wait(20)
    [_, answer] = site.load(f"{site.urls[0]}/plain", chat.id)
    assert (texts([answer]), answer["metadata"]["error"]["code"]) == (
        ["First I look. Then I "],
        "producer_lost",
    )
    assert f"failed:{chat.id}" in site.notes
