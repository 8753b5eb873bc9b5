"""One model and its tools, for all the frameworks. The last question picks the reply."""

import asyncio
from typing import NamedTuple

CALLS = {
    "Weather?": [("weather", {"city": "Oslo"})],
    "Weather on Mars?": [("weather", {"city": "Mars"})],
    "Delete it": [("delete", {"path": "a.txt"})],
    "Delete both": [("delete", {"path": "a.txt"}), ("delete", {"path": "b.txt"})],
    "Look and delete": [("weather", {"city": "Oslo"}), ("delete", {"path": "a.txt"})],
    "Where am I?": [("locate", {})],
    "Locate and delete": [("locate", {}), ("delete", {"path": "a.txt"})],
    "Delete slowly": [("delete", {"path": "slow"})],
}
FAILURES = {
    "Fail": "429 RESOURCE_EXHAUSTED. Resource has been exhausted (e.g. check quota).",
    "Crash": "no column named salary in /srv/app/db.py",
}


class Thought(NamedTuple):
    text: str


class Call(NamedTuple):
    id: str
    name: str
    input: dict


class Script:
    def __init__(self):
        self.deleted = []
        self.seen = []
        """What the model was last given: `("user" | "assistant" | "result" | "file", text)`."""
        self.working = asyncio.Event()
        self.calls = 0

    async def weather(self, city: str) -> str:
        """Tell the weather."""
        if city == "Mars":
            raise LookupError("No station there")
        return "Sunny"

    async def delete(self, path: str) -> str:
        """Delete a file."""
        self.deleted.append(path)
        if path == "slow":
            self.working.set()
            await asyncio.Event().wait()
        return f"Deleted {path}"

    def reply(self, seen):
        self.seen = seen
        kind, question = next(item for item in reversed(seen) if item[0] != "file")
        if kind != "user":
            return ["Done."]
        if question in FAILURES:
            raise RuntimeError(FAILURES[question])
        if question in CALLS:
            return [self._call(name, input) for name, input in CALLS[question]]
        return [Thought("Easy."), "Hello", " there."]

    def _call(self, name, input):
        self.calls += 1
        return Call(f"c{self.calls}", name, input)
