"""One seed: pages do things at random, while the workers, the database and the store fail."""

import asyncio
import itertools
import logging
from collections import Counter

from agentstream import RequestError, RunConfig, events as e, reduce_parts, tool
from agentstream._wire.messages import set_answer, shown_calls, text_of
from agentstream.stores import StoreError
from tests.support import of_type

from .world import LEASE, World

CHATS = ("a", "b")


class Play:
    def __init__(self, seed):
        self.world = World(seed)
        self.rng, self.numbers = self.world.rng, itertools.count()
        self.options = {
            "recover": self.rng.random() < 0.5,
            "store": self.world.store if self.rng.random() < 0.5 else None,
            "when_busy": self.rng.choice(["refuse", "refuse", "interrupt"]),
            "on_finish": self.on_finish,
        }
        self.config = RunConfig(self.agent, tools=[self.tool("look"), self.tool("pay")])
        self.alive = [self.new_worker() for _ in range(3)]
        self.ran, self.approved, self.billed, self.turns = Counter(), set(), Counter(), {}
        self.acknowledged, self.seen_whole, self.finished = [], [], []
        self.responses, self.deletions, self.had_long_outage = [], Counter(), False
        self.regenerated = set()

    def new_worker(self):
        return self.world.worker(self.config, **self.options)

    def tool(self, name):
        @tool(name=name, needs_approval=name == "pay", editable=["token"] * (name == "pay"))
        async def run(token: str):
            self.ran[token] += 1
            await self.think()
            return token

        return run

    async def think(self):
        await asyncio.sleep(self.rng.choice((0, 0.05, 0.4, 1.5)))

    async def agent(self, run):
        """Like a model: it makes new calls, and goes on from whatever its history holds."""
        chat = run.request.chat_id
        if not (run.request.continued or run.request.trigger == "regenerate-message"):
            self.turns.setdefault((run.text, self.deletions[chat]), set()).add(run.id)
        for name in self.rng.choice([(), (), ("look",), ("pay",), ("look", "pay", "pay")]):
            yield f"w{next(self.numbers)} "
            await self.think()
            yield e.tool_call(
                f"c{next(self.numbers)}", name, {"token": f"{name}{next(self.numbers)}"}
            )
            yield e.usage(input=1, incremental=True)
        async for event in run.call_tools(concurrency=2):
            yield event
        await self.think()
        yield (last_word := f"end{next(self.numbers)} ")
        worker = asyncio.get_running_loop().owners[asyncio.current_task()]
        self.finished.append((chat, last_word, worker))

    async def on_finish(self, message, outcome, run):
        self.billed[run.id] += 1

    async def request(self, method, path, body=None):
        """A page gives up on a worker that is silent, and sometimes leaves early."""
        response = self.rng.choice(self.alive).open(method, path, body)
        self.responses.append(response)
        deadline = asyncio.get_running_loop().time() + self.rng.choice((0.3, 2, 40, 40))
        while not response.is_complete and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.15)
        response.has_left.set()
        return response

    async def post(self, chat, message, **fields):
        body = {"id": chat, "message": message, **fields}
        posts = [self.request("POST", "/", body)]
        if self.rng.random() < 0.3:
            posts.append(self.later(self.request("POST", "/", body)))
        for response in await asyncio.gather(*posts):
            if response.status == 200 and message["role"] == "user":
                self.acknowledged.append((chat, message["id"]))
            self.note_if_whole(chat, response, message if message["role"] == "assistant" else None)

    async def later(self, action):
        await asyncio.sleep(self.rng.choice((0, 0, 0.01, 1, 8)))
        return await action

    def note_if_whole(self, chat, response, continued=None):
        if response.status == 200 and response.is_complete:
            message = reduce_parts(response.parts, continued)  # It raises if they are out of order.
            assert response.parts[-1]["type"] == "finish"
            must_reload = continued and of_type(response.parts, "data-chat-changed")
            if response.parts[-1].get("finishReason") != "error" and not must_reload:
                self.seen_whole.append((chat, message["id"], text_of(message)))

    async def page(self, chat):
        rng = self.rng
        for _ in range(4):
            await self.think()
            loaded = await self.request("GET", f"/{chat}")
            messages = (
                loaded.json()["messages"] if loaded.is_complete and loaded.status == 200 else []
            )
            answer = messages[-1] if messages and messages[-1]["role"] == "assistant" else None
            cards = (
                [call for call in shown_calls(answer) if call.status == "asking"] if answer else []
            )
            choices = ["send"] * 4 + ["resume", "resume", "stop", "retry", "regenerate"]
            action = rng.choice(
                choices + ["answer"] * 9 * bool(cards) + ["decide"] * 4 * bool(cards)
            )
            if rng.random() < 0.03:
                self.deletions[chat] += 1
                await self.request("DELETE", f"/{chat}")
            elif action == "resume":
                self.note_if_whole(chat, await self.request("GET", f"/{chat}/stream"))
            elif action == "stop":
                await self.request("POST", f"/{chat}/stop")
            elif action == "answer":
                await self.post(chat, answer, edits=self.answer(cards))
            elif action == "decide":
                self.approved.add(cards[0].input["token"])
                worker = rng.choice(self.alive)
                worker.start(self.decide(worker, chat, cards[0].approval_id))
            elif action == "retry" and answer:
                await self.post(chat, answer)
            elif action == "regenerate" and answer:
                self.regenerated.add(messages[-2]["id"])
                await self.post(
                    chat, messages[-2], trigger="regenerate-message", messageId=answer["id"]
                )
            else:
                text = f"q{next(self.numbers)}"
                await self.post(
                    chat, {"id": text, "role": "user", "parts": [{"type": "text", "text": text}]}
                )

    def answer(self, cards):
        edits = {}
        for card in cards:
            choice, token = (
                self.rng.choice(["approve", "approve", "edit", "deny"]),
                card.input["token"],
            )
            set_answer(card, choice != "deny")
            if choice == "edit":
                edits[card.approval_id] = {"token": (token := f"{token}/edited")}
            if choice != "deny":
                self.approved.add(token)
        return edits

    async def decide(self, worker, chat, approval_id):
        try:
            await worker.app.decide(chat, approval_id, approved=True, by="manager")
        except (RequestError, StoreError):
            return

    async def mishaps(self):
        rng, world = self.rng, self.world
        for _ in range(rng.randrange(5)):
            await asyncio.sleep(rng.uniform(0, 4))
            seconds, index = rng.choice((0.5, 3, LEASE + 5)), rng.randrange(len(self.alive))
            mishap = rng.choice(["kill", "freeze", "drain", "database", "flaky", "redis", "flush"])
            worker = self.alive[index]
            if mishap in ("kill", "drain"):
                self.alive[index], worker.was_hurt = self.new_worker(), True
                worker.freeze() if mishap == "kill" else worker.start(worker.app.drain(0.2))
            elif mishap == "freeze":
                worker.freeze()
                await asyncio.sleep(seconds)
                worker.thaw()
            elif mishap == "flush":
                world.store.flush()
            else:
                part = world.redis if mishap == "redis" else world.database
                self.had_long_outage |= part is world.database and seconds > LEASE
                part.is_flaky = mishap == "flaky" or (mishap == "redis" and rng.random() < 0.5)
                part.is_down = not part.is_flaky
                await asyncio.sleep(seconds)
                part.is_flaky = part.is_down = False

    async def play(self):
        await asyncio.gather(self.mishaps(), *(self.page(chat) for chat in (*CHATS, "a")))
        await asyncio.sleep(LEASE + 5)
        last = self.alive[0]
        for chat in CHATS:
            await last.ask("GET", f"/{chat}/stream")
            status = (await last.send("at last", chat).whole()).status
            assert status == 200, f"chat {chat} stays busy: {status}"
        self.check({item["id"]: item async for item in last.app.chats.export("ann")})

    def check(self, chats):
        for response in self.responses:
            assert not response.task.done() or response.task.result() is None
        twice = [token for token, count in self.ran.items() if count > 1]
        assert not twice, f"ran twice: {twice}"
        paid = [token for token in self.ran if token.startswith("pay")]
        assert set(paid) <= self.approved, f"ran unapproved: {set(paid) - self.approved}"
        assert len({token.partition("/")[0] for token in paid}) == len(paid), "a card ran twice"
        assert max(self.billed.values()) == 1, "a turn was reported twice"
        for id in (chat for chat in CHATS if not self.deletions[chat]):
            stored = {each["message"]["id"]: each["message"] for each in chats[id]["versions"]}
            texts = "".join(map(text_of, stored.values()))
            for question in (question for chat, question in self.acknowledged if chat == id):
                assert question in stored, f"{question} was acknowledged, and is not stored"
                turns = self.turns.get((question, 0), ())
                assert len(turns) <= 1 or question in self.regenerated, f"{question} ran twice"
            for chat, message_id, text in self.seen_whole:
                kept = text_of(stored[message_id]) if chat == id and message_id in stored else None
                assert chat != id or (kept or "").startswith(text), (
                    f"{text!r} was seen, {kept!r} kept"
                )
            for chat, last_word, worker in self.finished:
                is_owed = chat == id and not (worker.was_hurt or self.had_long_outage)
                assert not is_owed or last_word in texts, f"{last_word} was finished, and is lost"
            for call in (call for message in stored.values() for call in shown_calls(message)):
                is_untrue = (
                    call.status in ("abandoned", "denied", "asking")
                    and self.ran[call.input["token"]]
                )
                assert not is_untrue, f"{call.input} ran, and is shown as {call.status}"


class _Crashes(logging.Handler):
    def __init__(self):
        super().__init__()
        self.seen = []

    def emit(self, record):
        if record.exc_info:
            self.seen.append(record.exc_info[1])


def play(seed):
    """Raises an error that names the seed. Returns the play, for what happened in it."""
    played, crashes, log = Play(seed), _Crashes(), logging.getLogger("agentstream")
    log.addHandler(crashes)
    propagates, log.propagate = log.propagate, False

    async def until_the_end():
        await played.play()
        if crashes.seen:  # What is logged later comes from the closing of the loop.
            raise crashes.seen[0]

    try:
        played.world.run(until_the_end())
    except Exception as error:
        raise AssertionError(f"Seed {seed} fails: {error!r}") from error
    finally:
        log.removeHandler(crashes)
        log.propagate = propagates
    return played
