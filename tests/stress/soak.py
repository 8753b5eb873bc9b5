"""Four uvicorn workers on PostgreSQL, with no Redis, and pages that resume, stop and see them die.

python -m tests.stress.soak 300        # so many turns
"""

import asyncio
import os
import random
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from agentstream import ChatApp, RunConfig, events as e, tool
from agentstream._wire.messages import text_of
from agentstream.history import SqlHistory
from tests.client import frames
from tests.programs import PostgresServer
from tests.servers import serve_process
from tests.support import error_code, text_in

WORDS = [f"w{n} " for n in range(20)]
CHATS, WORKERS, SECONDS_BETWEEN_KILLS = 20, 4, 6


def create_app():
    def note(line):
        with open(os.environ["SOAK_NOTES"], "a") as notes:
            print(line, file=notes)

    @tool
    def work(question: str):
        note(f"ran:{question}")

    async def agent(run):
        for number, word in enumerate(WORDS):
            await asyncio.sleep(0.1)
            yield word
            if number == 5:
                yield e.tool_call("c", "work", {"question": run.text})
                async for event in run.call_tools():
                    yield event

    return ChatApp(
        RunConfig(agent, tools=[work]),
        history=SqlHistory(os.environ["SOAK_URL"]),
        owner=lambda _: "ann",
        on_finish=lambda message, outcome, run: note(f"billed:{run.id}"),
    )


class Soak:
    def __init__(self, start_worker, http):
        self.start_worker, self.http, self.rng = start_worker, http, random.Random(0)
        self.workers = [start_worker() for _ in range(WORKERS)]
        self.counts, self.killed = Counter(), set()

    def url(self):
        return self.rng.choice([each.url for each in self.workers if each.url not in self.killed])

    async def kill(self):
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_KILLS)
            doomed = self.workers[index := self.rng.randrange(WORKERS)]
            self.killed.add(doomed.url), doomed.process.kill()
            self.workers[index] = await asyncio.to_thread(self.start_worker)

    async def persist(self, method, path):
        while True:
            with suppress(httpx.TransportError):
                if (response := await self.http.request(method, self.url() + path)).is_success:
                    return response

    async def turn(self, chat, question):
        message = {"id": question, "role": "user", "parts": [{"type": "text", "text": question}]}
        action, seen, status = self.rng.choice(["read", "resume", "stop"]), b"", None
        urls = set()
        while status not in (200, 409):
            urls.add(url := self.url())
            with suppress(httpx.TransportError):
                async with self.http.stream(
                    "POST", url, json={"id": chat, "message": message}
                ) as r:
                    status = r.status_code
                    async for piece in r.aiter_bytes():
                        if b"w3" in (seen := seen + piece) and action != "read":
                            break
        if action == "stop":
            await self.persist("POST", f"/{chat}/stop")
        while (loaded := (await self.persist("GET", f"/{chat}")).json())["running"]:
            seen = (await self.persist("GET", f"/{chat}/stream")).content or seen
        asked, answer = loaded["messages"][-2:]
        error = answer.get("metadata", {}).get("error")
        assert asked["id"] == question and "".join(WORDS).startswith(text_of(answer))
        assert not error or urls & self.killed, f"{question} failed on a living worker"
        assert error or action == "stop" or text_of(answer) == "".join(WORDS)
        if seen.endswith(b"[DONE]\n\n") and not error_code(parts := frames(seen)):
            assert text_in(parts) == text_of(answer), f"{question} is not stored as it was seen"
        self.counts["killed" if error else action] += 1

    async def run(self, turns):
        async def page(chat):
            for number in range(turns // CHATS):
                await self.turn(chat, f"{chat}-{number}")

        killing = asyncio.create_task(self.kill())
        await asyncio.gather(*(page(f"chat{n}") for n in range(CHATS)))
        killing.cancel()


def main(turns):
    with PostgresServer() as server, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        env = {"SOAK_URL": server.new_database(), "SOAK_NOTES": f"{folder}/notes"}
        soak = Soak(
            lambda: stack.enter_context(
                serve_process("tests.stress.soak:create_app", "--factory", env=env)
            ),
            httpx.AsyncClient(trust_env=False, timeout=60),
        )
        asyncio.run(soak.run(turns))
        notes = Counter(Path(env["SOAK_NOTES"]).read_text().split())
    assert max(notes.values()) == 1, notes.most_common(1)
    billed = sum(note.startswith("billed") for note in notes)
    print(f"Nothing lost in {dict(soak.counts)}, with {len(soak.killed)} kills. {billed} billed.")


if __name__ == "__main__":
    main(int(sys.argv[1]))
