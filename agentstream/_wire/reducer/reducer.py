"""The message, and what each kind of part does to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..parts import UIMessage, check_version
from .metadata import Metadata
from .order import OrderError
from .pieces import join, resolve
from .tools import Incoming, Tools, pick

_KEPT_KEYS = {
    "file": ("mediaType", "url", "providerMetadata"),
    "reasoning-file": ("mediaType", "url", "providerMetadata"),
    "source-url": ("sourceId", "url", "title", "providerMetadata"),
    "source-document": ("sourceId", "mediaType", "title", "filename", "providerMetadata"),
    "custom": ("kind", "providerMetadata"),
    "steering-message": ("id", "parts"),
}
_TOOL_HANDLERS: dict[str, Callable[[Tools, Incoming], None]] = {
    "tool-input-start": Tools.input_start,
    "tool-input-delta": Tools.input_delta,
    "tool-input-available": Tools.input_available,
    "tool-input-error": Tools.input_error,
    "tool-approval-request": Tools.approval_request,
    "tool-approval-response": Tools.approval_response,
    "tool-output-available": Tools.output_available,
    "tool-output-error": Tools.output_error,
    "tool-output-denied": Tools.output_denied,
}


class Reducer:
    """Follows a stream as the last release of a major does. Parts must have a valid shape.

    `message` is the assistant's message that the stream continues. With `first_release`, parts are
    matched to calls and blocks as N.0.0 matches them; their keys are still the last release's.
    """

    def __init__(
        self,
        message: Mapping[str, Any] | None = None,
        *,
        sdk_version: int = 6,
        first_release: bool = False,
    ) -> None:
        check_version(sdk_version)
        if message is not None and message.get("role") != "assistant":
            message = None
        self.error: str | None = None
        """The text of the `error` part at which the client stopped reading."""
        self.copies = 0
        """How often a change of id has left a copy of the message behind in the chat."""
        self._major = sdk_version
        self._steps_close_blocks = first_release or sdk_version < 7
        self._head: UIMessage = {"id": "", "role": "assistant", **(message or {})}
        self._metadata = Metadata(
            self._head.get("metadata"), reads_every_key=first_release and sdk_version < 7
        )
        self._parts: list[dict[str, Any]] = [dict(part) for part in self._head.pop("parts", ())]
        self.tools = Tools(self._parts, sdk_version, by_step=not first_release)
        self._texts: dict[int, list[str]] = {}
        self._open: dict[str, dict[str, tuple[dict[str, Any], list[str]]]] = {
            "text": {},
            "reasoning": {},
        }
        self._data = {
            (part["type"], part["id"]): part
            for part in reversed(self._parts)
            if isinstance(part.get("id"), str)
        }
        # The page gets a copy at each write, so it misses the steps opened since. But the write
        # that adds the message to the chat hands over the message itself.
        self._unwritten_steps = 0
        self._in_chat = message is not None
        self._page_holds_original = False

    @property
    def id(self) -> str:
        return str(self._head["id"])

    @property
    def live_parts(self) -> Sequence[Incoming]:
        """The parts as they change, for their ids and states: only `message` has their text."""
        return self._parts

    @property
    def hidden_steps(self) -> int:
        """How many steps at the end of `live_parts` the page has not been shown."""
        return 0 if self._page_holds_original else self._unwritten_steps

    @property
    def message(self) -> UIMessage:
        """What the page holds now. Its `id` is empty until the stream gives one."""
        shown = self._parts[: len(self._parts) - self.hidden_steps]
        parts = [resolve(part, self._major) for part in shown]
        for position, pieces in self._texts.items():
            parts[position]["text"] = join(pieces)
        metadata = self._metadata.read()
        return {
            **self._head,
            **({} if metadata is None else {"metadata": metadata}),
            "parts": parts,
        }

    def feed(self, part: Incoming) -> None:
        """Raises `OrderError`, and changes nothing, if the client would refuse the part here."""
        if self.error is not None:
            return
        kind = part["type"]
        if handler := _HANDLERS.get(kind):
            wrote = handler(self, part)
        elif tool_handler := _TOOL_HANDLERS.get(kind):
            tool_handler(self.tools, part)
            wrote = True
        else:
            wrote = kind.startswith("data-") and self._put_data(part)
        if wrote:
            self._unwritten_steps = 0
            self._page_holds_original = not self._in_chat
            self._in_chat = True

    # Each handler returns whether the client writes the message to the page.

    def _start(self, part: Incoming) -> bool:
        merged = self._merge_metadata(part)
        if "messageId" not in part:
            return merged
        if self._in_chat and not self._page_holds_original and part["messageId"] != self.id:
            self._in_chat = False
            self.copies += 1
        self._head["id"] = part["messageId"]
        return True

    def _merge_metadata(self, part: Incoming) -> bool:
        update = part.get("messageMetadata")
        if update is None:
            return False
        if not self._metadata.accepts(update):
            raise OrderError(part, "messageMetadata", "object to merge it into")
        self._metadata.merge(update)
        return True

    def _stop(self, part: Incoming) -> bool:
        self.error = part["errorText"]
        return False

    def _start_step(self, part: Incoming) -> bool:
        self._parts.append({"type": "step-start"})
        self._unwritten_steps += 1
        self.tools.start_step()
        return False

    def _finish_step(self, part: Incoming) -> bool:
        if self._steps_close_blocks:
            self._open = {"text": {}, "reasoning": {}}
        return False

    def _reset_step(self, part: Incoming) -> bool:
        removed = []
        while self._parts and self._parts[-1]["type"] != "step-start":
            removed.append(last := self._parts.pop())
            self._texts.pop(len(self._parts), None)
            if self._data.get(key := (last["type"], str(last.get("id")))) is last:
                del self._data[key]
        self.tools.forget(removed)
        self._open = {"text": {}, "reasoning": {}}
        return bool(removed)

    def _start_block(self, part: Incoming) -> bool:
        kind = part["type"].removesuffix("-start")
        block = {"type": kind, "text": "", **pick(part, "providerMetadata"), "state": "streaming"}
        if kind == "reasoning":
            block["id"] = part["id"]
        pieces = self._texts[len(self._parts)] = []
        self._open[kind][part["id"]] = block, pieces
        self._parts.append(block)
        return True

    def _extend_block(self, part: Incoming) -> bool:
        _, pieces = self._block(part, "text" if part["type"] == "text-delta" else "reasoning")
        pieces.append(part["delta"])
        return True

    def _end_block(self, part: Incoming) -> bool:
        kind = part["type"].removesuffix("-end")
        block, _ = self._block(part, kind)
        block["state"] = "done"
        if self._major == 7 and kind == "text":
            block.update(pick(part, "citations"))
        del self._open[kind][part["id"]]
        return True

    def _block(self, part: Incoming, kind: str) -> tuple[dict[str, Any], list[str]]:
        found = self._open[kind].get(part["id"])
        if found is None:
            raise OrderError(part, "id", f"open {kind} block with it")
        if "providerMetadata" in part:
            found[0]["providerMetadata"] = part["providerMetadata"]
        return found

    def _append(self, part: Incoming) -> bool:
        kept = pick(part, "type", *_KEPT_KEYS[part["type"]])
        if self._major == 5 and part["type"] == "file":
            kept.pop("providerMetadata", None)
        self._parts.append(kept)
        return True

    def _put_data(self, part: Incoming) -> bool:
        if part.get("transient"):
            return False
        new = dict(part)
        held = self._data.setdefault((part["type"], part["id"]), new) if "id" in part else new
        if held is new:
            self._parts.append(new)
        else:
            held["data"] = part["data"]
        return True


_HANDLERS: dict[str, Callable[[Reducer, Incoming], bool]] = {
    "start": Reducer._start,
    "message-metadata": Reducer._merge_metadata,
    "finish": Reducer._merge_metadata,
    "error": Reducer._stop,
    "start-step": Reducer._start_step,
    "finish-step": Reducer._finish_step,
    "reset-step": Reducer._reset_step,
    "text-start": Reducer._start_block,
    "text-delta": Reducer._extend_block,
    "text-end": Reducer._end_block,
    "reasoning-start": Reducer._start_block,
    "reasoning-delta": Reducer._extend_block,
    "reasoning-end": Reducer._end_block,
    **dict.fromkeys(_KEPT_KEYS, Reducer._append),
}


def reduce_parts(
    parts: Iterable[Mapping[str, Any]],
    message: Mapping[str, Any] | None = None,
    *,
    sdk_version: int = 6,
) -> UIMessage:
    """The message that `useChat` holds after these parts. `message` is the one they continue.

    Raises `ValueError` for a part that the client would refuse for its order. The inputs are never
    changed, though the result shares values such as a tool's `input` with them.
    """
    reducer = Reducer(message, sdk_version=sdk_version)
    for part in parts:
        reducer.feed(part)
    return reducer.message
