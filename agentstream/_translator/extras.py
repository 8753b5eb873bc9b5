"""Parts that are neither text nor calls: data, files, sources and progress."""

from typing import Any, cast

from .._base.errors import EventError
from .._classifier import scrub
from .._wire.parts import Part, UIMessage
from .blocks import Blocks, notice_part
from .reading import Fields
from .steps import Steps

# A page trusts these to come from the translator: a card must show what was signed.
_RESERVED_NAMES = ("agent-error", "approval-manifest", "approval-request")


class Extras:
    def __init__(
        self, out: list[Part], steps: Steps, blocks: Blocks, continued: UIMessage | None
    ) -> None:
        self._out = out
        self._steps = steps
        self._blocks = blocks
        self._sources = 0
        self._placed: set[tuple[str, str]] = set()
        self._tasks: dict[str, Fields] = {}
        self.produced = False
        """There is something for the person here, even if the agent writes no text."""
        for part in continued["parts"] if continued else ():
            self._carry(part)

    def put(self, name: str, data: Any, id: str | None = None) -> None:
        """Add a data part to the message, or update the one with this id."""
        type = f"data-{name}"
        if (type, id) not in self._placed:
            self._blocks.close()
        if id is None:
            self._out.append({"type": type, "data": data})
        else:
            self._placed.add((type, id))
            self._out.append({"type": type, "id": id, "data": data})

    def has(self, name: str, id: str) -> bool:
        return (f"data-{name}", id) in self._placed

    def data(self, event: Fields) -> None:
        name = event["name"]
        if not name or name in _RESERVED_NAMES:
            raise EventError(f"`name` must not be empty, or one of {', '.join(_RESERVED_NAMES)}")
        if name == "agent-status":
            event["data"] = _with_text(event.get("data"))
        if event.get("transient"):
            part = {"type": f"data-{name}", **_only(event, "id"), "data": event.get("data")}
            self._out.append(cast(Part, {**part, "transient": True}))
        else:
            self.put(name, event.get("data"), event.get("id"))
            self.produced = True

    def interaction(self, event: Fields) -> None:
        kind, payload = event["kind"], event.get("payload")
        if kind == "user_input":
            self.put("input-request", payload, event.get("id"))
        else:
            self.put("interaction", {"kind": kind, "payload": payload}, event.get("id"))
        self.produced = True

    def file(self, event: Fields) -> None:
        self._add({"type": "file", "url": event["url"], "mediaType": event["mediaType"]})

    def source(self, event: Fields) -> None:
        if "url" in event:
            type, fields = "source-url", _only(event, "url", "title")
        elif "mediaType" in event:
            type = "source-document"
            fields = {"title": event.get("filename", "")}
            fields |= _only(event, "mediaType", "title", "filename")
        else:
            raise EventError("`url` or `mediaType` is missing")
        self._sources += 1
        self._add({"type": type, "sourceId": event.get("id", f"source-{self._sources}"), **fields})

    def attachment_delivery(self, event: Fields) -> None:
        self.put("attachment-delivery", event)

    def mcp_server_failed(self, event: Fields) -> None:
        # These lines may quote the server's address, or the credential that it refused.
        for fields in (event, event.get("detail", {})):
            if isinstance(fields.get("message"), str):
                fields["message"] = scrub(fields["message"])
        # By name, since a runner reports the server again in each turn of a message.
        self.put("mcp-server-failed", event, event.get("serverName") or None)

    def notice(self, event: Fields) -> None:
        self._out.append(notice_part(event.get("kind", "info"), event["text"]))

    def task(self, event: Fields) -> None:
        id = event["id"]
        self._tasks[id] = {"id": id, "title": id, "status": "running"} | self._tasks.get(id, {})
        self._tasks[id] |= event
        self.put("agent-task", self._tasks[id], id)

    def status(self, event: Fields) -> None:
        self.put("agent-status", {"text": event["text"]}, event.get("id", "status"))

    def stage(self, event: Fields) -> None:
        self.put("agent-stage", event, "stage")

    def link(self, event: Fields) -> None:
        self.put("agent-link", _only(event, "url", "title"), event.get("id", event["url"]))

    def _add(self, part: dict[str, Any]) -> None:
        self._blocks.close()
        self._steps.before_content()
        self._out.append(cast(Part, part))
        self.produced = True

    def _carry(self, part: dict[str, Any]) -> None:
        type, id, data = part["type"], part.get("id"), part.get("data")
        if type.startswith("source-"):
            self._sources += 1
        elif type.startswith("data-") and isinstance(id, str):
            self._placed.add((type, id))
            title = data.get("title") if isinstance(data, dict) else None
            if type == "data-agent-task" and isinstance(title, str):
                self._tasks[id] = {"title": title}


def _with_text(status: Any) -> Any:
    """Pages show a status's `text`, and Agenta's runner gives only a `phase`."""
    if isinstance(status, dict) and not status.get("text") and isinstance(status.get("phase"), str):
        return status | {"text": status["phase"].replace("_", " ").capitalize()}
    return status


def _only(fields: Fields, *names: str) -> Fields:
    return {name: fields[name] for name in names if name in fields}
