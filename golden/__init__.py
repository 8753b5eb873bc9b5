"""Loads and plays the scenarios in this folder. README.md describes their files."""

import json
from dataclasses import dataclass
from pathlib import Path

from agentstream import parse_request, sse_stream, ui_message_stream

DEFAULT_VERSION = 6
VERSIONS = (DEFAULT_VERSION, 5, 7)


@dataclass(frozen=True)
class Scenario:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def turns(self) -> list[list]:
        """The events that answer each request."""
        files = sorted(self.folder.glob("turn-*.ndjson"))
        return [[json.loads(line) for line in file.read_bytes().splitlines()] for file in files]

    @property
    def actions(self) -> list[dict]:
        """What the person does after the first turn: `do` names a method of `tests.client.Chat`."""
        file = self.folder / "person.json"
        return json.loads(file.read_bytes()) if file.exists() else []

    def sse(self, sdk_version: int = DEFAULT_VERSION) -> list[bytes]:
        """The expected body of each response."""
        numbers = range(1, len(self.turns) + 1)
        return [self._expected(f"turn-{number}.sse", sdk_version) for number in numbers]

    def message(self, sdk_version: int = DEFAULT_VERSION) -> dict:
        """The message that the first release of this major ends with."""
        return json.loads(self._expected("message.json", sdk_version))

    def play(self, client, target) -> list:
        """Play this through a real client, and give its `Result` after each thing a person does."""
        turns = iter(self.turns)

        def server(body):
            request = parse_request(body)
            parts = ui_message_stream(
                next(turns, []),
                request=request,
                sdk_version=target.sdk_version,
                message_id=f"m{sum(message['role'] == 'user' for message in request.messages)}",
            )
            return sse_stream(parts)

        chat = client.chat(target.release, server, id="chat")
        results = [chat.send("Hi")]
        for arguments in self.actions:
            results.append(getattr(chat, arguments.pop("do"))(**arguments))
        return results

    def path(self, name: str, sdk_version: int) -> Path:
        """Where a version keeps its own copy of a file, if it differs from the default's."""
        file = self.folder / name
        return (
            file
            if sdk_version == DEFAULT_VERSION
            else file.with_stem(f"{file.stem}.v{sdk_version}")
        )

    def _expected(self, name, sdk_version):
        own = self.path(name, sdk_version)
        return (own if own.exists() else self.folder / name).read_bytes()


SCENARIOS = {
    file.parent.name: Scenario(file.parent)
    for file in sorted(Path(__file__).parent.glob("*/turn-1.ndjson"))
}
