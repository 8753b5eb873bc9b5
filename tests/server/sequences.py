"""A person with two tabs, who does things at random."""

import random
import time

import httpx

from agentstream._wire.messages import shown_calls

from .ledger_agent import paid

QUESTIONS = ["hello", "hello fail", "pay", "pay", "pay two", "pay fail", "pay hang"]


class Person:
    """`load(chat_id)` gives what the server has saved. Each tab talks to one of `urls`."""

    def __init__(self, client, release, urls, folder, load, seed):
        self.rng = random.Random(seed)
        self.client, self.release, self.urls = client, release, urls
        self.folder, self.load = folder, load
        self.id = f"chat-{seed}"
        self.approved, self.outcomes, self.asked = set(), {}, []
        self.tabs, self.shown = {}, {}
        self.reload(0), self.reload(1)

    def reload(self, n):
        self.shown[n] = self.load(self.id)
        url = self.rng.choice(self.urls)
        self.tabs[n] = self.client.chat(self.release, url, id=self.id, messages=self.shown[n])

    def act(self):
        """Returns the tab's result and its last request's status, if it made one."""
        n = self.rng.choice([0, 0, 1])
        tab, last = self.tabs[n], (self.shown[n] or [None])[-1]
        is_answer = last is not None and last["role"] == "assistant"
        cards = [c for c in shown_calls(last) if c.status == "asking"] if is_answer else []
        choices = ["send", "reload"] + ["regenerate"] * bool(last) + ["retry"] * is_answer
        self.action = self.rng.choice(
            choices + ["approve", "approve", "approve", "deny"] * bool(cards)
        )
        if self.action == "reload":
            return self.reload(n)
        before = len(tab.wait().requests)
        if self.action == "send":
            result = tab.send(self.rng.choice(QUESTIONS))
        elif self.action == "regenerate":
            result = tab.regenerate()
        elif self.action == "retry":
            result = self._stopping(tab, last, tab.send)
        elif self.action == "deny":
            result = self._stopping(tab, last, lambda: tab.deny(cards[0].wire_id))
        else:
            self.approved.add(cards[0].input["token"])
            result = self._stopping(tab, last, lambda: tab.approve(cards[0].wire_id))
        self.shown[n] = result.messages
        assert result.refusal is None
        # 5.0.0 sends an answer again after any HTTP error.
        assert not result.looped or self.release == "5-first"
        self._check_runs()
        return (result, result.requests[-1].status) if len(result.requests) > before else None

    def _stopping(self, tab, message, action):
        """A tool that hangs is stopped once it has begun."""
        if not any(call.input["hang"] for call in shown_calls(message)):
            return action()
        runs, before = len(paid(self.folder)), len(tab.wait().requests)
        tab.hold(frames=1)
        requests = action().requests
        if len(requests) > before and requests[-1].status == 200:
            url, deadline = f"{self.rng.choice(self.urls)}/{self.id}", time.monotonic() + 30
            with httpx.Client(verify=False, trust_env=False, timeout=30) as http:
                while len(paid(self.folder)) == runs and _is_running(http, url):
                    assert time.monotonic() < deadline, "the tool neither began nor was passed over"
                    time.sleep(0.01)
                http.post(f"{url}/stop")
        return tab.wait()

    def _check_runs(self):
        calls = {c.input["token"]: c for m in self.load(self.id) for c in shown_calls(m)}
        ran = [token for token in paid(self.folder) if token in calls or token in self.approved]
        assert len(ran) == len(set(ran)) and set(ran) <= self.approved
        for token, call in calls.items():
            assert token not in ran or call.status in ("succeeded", "interrupted")
            if not call.is_card:
                # A tab that missed a result, and posts its own copy, is told "may have run".
                status = "ran" if call.status in ("succeeded", "interrupted") else call.status
                assert self.outcomes.setdefault(token, status) == status


def _is_running(http, url):
    with http.stream("GET", f"{url}/stream") as response:
        return response.status_code == 200


def essence(message):
    """What every release agrees on."""
    calls = [(c.wire_id, c.status, c.input, c.output) for c in shown_calls(message)]
    return message["id"], [p["text"] for p in message["parts"] if "text" in p], calls
