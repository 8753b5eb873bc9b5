"""What `useChat` posts: the history, and a person's answers to the last pause."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from .._base.errors import RequestError
from .._base.json import TooManyValues, loads
from .._base.limits import DEFAULT_LIMITS, Limits
from .browser import as_given
from .messages import Ongoing, ShownCall, is_tool, shown_calls, text_of
from .parts import UIMessage

_TRIGGERS = ("submit-message", "regenerate-message")
_ROLES = ("user", "assistant", "system")
_STANDARD_FIELDS = ("id", "messages", "trigger", "messageId")
_TYPE_NAMES = {str: "a string", list: "an array", dict: "an object", bool: "true or false"}
# Once parsed, even `{}` takes 70 bytes, so a body's size alone does not bound what it costs.
_BYTES_PER_VALUE = 32


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's answer to an approval request. The ids are the ones that the agent gave."""

    call_id: str
    approval_id: str
    name: str
    input: Any
    approved: bool
    reason: str | None = None
    manifest: Any = None
    verified: bool = False
    """The name, input and manifest are the ones that this server showed in this chat."""
    edits: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """New values for fields of `input`, which the person changed before approving."""
    _signed_id: str | None = field(default=None, repr=False, compare=False)
    _wire_id: str | None = field(default=None, repr=False, compare=False)
    _is_subagents: bool = field(default=False, repr=False, compare=False)

    @property
    def _edited_input(self) -> Any:
        return {**self.input, **self.edits} if self.edits else self.input


@dataclass(frozen=True, slots=True)
class PendingApproval:
    """A call that waits for a person's answer. The ids are the ones that the agent gave."""

    call_id: str
    approval_id: str
    name: str
    input: Any
    manifest: Any = None

    def approve(self) -> Decision:
        return self._decision(True, None)

    def deny(self, reason: str | None = None) -> Decision:
        return self._decision(False, reason)

    def _decision(self, approved: bool, reason: str | None) -> Decision:
        # Made on the server, so there is nothing to verify.
        ids, input = (self.call_id, self.approval_id), as_given(self.input)
        return Decision(*ids, self.name, input, approved, reason, self.manifest, verified=True)


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """What came of a call: in the browser, or in `Run.call_tools`."""

    call_id: str
    name: str
    input: Any
    output: Any = None
    error: str | None = None


class Card(NamedTuple):
    """What a person is asked to approve."""

    call_id: str
    name: str
    input: Any
    manifest: Any


class CardSigner(Protocol):
    def sign(self, approval_id: str, card: Card, editable: Sequence[str] = ()) -> str: ...

    def verify(self, signed_id: str, card: Card) -> Any: ...


@dataclass(slots=True)
class _Notes:
    """What the layers that share a request have found out about it."""

    calls: tuple[UIMessage, list[ShownCall]] | None = None
    answer_id: str | None = None
    """The id of the message that the page is being sent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatRequest:
    """One request of `useChat`. Get it from `parse_request`."""

    chat_id: str | None
    messages: list[UIMessage]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    decisions: list[Decision] = field(default_factory=list)
    tool_outputs: list[ToolOutput] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    """The fields that the page added to the body."""
    _signer: CardSigner | None = field(default=None, repr=False, compare=False)
    _later: Sequence[UIMessage] = field(default=(), repr=False, compare=False)
    """What the page holds after the continued message."""
    _trusted: bool = field(default=False, repr=False, compare=False)
    """Its messages come from the server, so none of them is forged."""
    _notes: _Notes = field(default_factory=_Notes, init=False, repr=False, compare=False)

    @property
    def continued(self) -> UIMessage | None:
        """The assistant's message that this turn continues, if it is the last one."""
        if self.messages and self.messages[-1]["role"] == "assistant":
            return self.messages[-1]
        return None

    @property
    def history(self) -> list[UIMessage]:
        """The messages before the one that this turn writes or continues."""
        return self.messages[:-1] if self.continued else self.messages

    @property
    def text(self) -> str:
        """The text of the last user message."""
        return next((text_of(m) for m in reversed(self.messages) if m["role"] == "user"), "")

    @property
    def _calls(self) -> list[ShownCall]:
        """The calls of the continued message, which is walked once."""
        notes, message = self._notes, self.continued
        if message is None:
            return []
        if notes.calls is None or notes.calls[0] is not message:
            notes.calls = message, list(shown_calls(message))
        return notes.calls[1]


def decode_body(body: bytes | str | Mapping[str, Any], limits: Limits) -> dict[str, Any]:
    if not isinstance(body, bytes | bytearray | str):
        try:
            body = json.dumps(dict(body) if isinstance(body, Mapping) else body, ensure_ascii=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise RequestError(f"The request body is not JSON data: {error}.") from None
    raw = body.encode(errors="surrogatepass") if isinstance(body, str) else bytes(body)
    check_size(len(raw), limits)
    most = max(limits.request_bytes, DEFAULT_LIMITS.request_bytes) // _BYTES_PER_VALUE
    try:
        fields = loads(raw.removeprefix(BOM_UTF8), max_depth=limits.json_depth, max_values=most)
    except TooManyValues:
        raise RequestError(
            f"The request body is over the limit of {most} JSON values "
            f"(request_bytes / {_BYTES_PER_VALUE}).",
            status_code=413,
        ) from None
    except ValueError as error:
        raise RequestError(f"The request body cannot be read as JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise RequestError("The request body must be a JSON object.")
    return fields


def check_size(size: int, limits: Limits) -> None:
    if size > limits.request_bytes:
        raise RequestError(
            f"The request body is over the limit of {limits.request_bytes} bytes (request_bytes).",
            status_code=413,
        )


def check_media_type(content_type: str) -> None:
    """A form on another site can post text with the user's cookies. JSON needs a preflight."""
    media_type = content_type.partition(";")[0].strip().lower()
    if not re.fullmatch(r"application/([\w.-]+\+)?json", media_type):
        raise RequestError("Send the body with content-type: application/json.", status_code=415)


def answers_a_call(fields: dict[str, Any]) -> bool:
    """Whether a body continues an answer with a decision, or with an output from the browser."""
    is_alone = fields.get("message") is not None
    posted = [fields["message"]] if is_alone else fields.get("messages")
    if fields.get("trigger") == "regenerate-message" or not isinstance(posted, list):
        return False
    for message in posted[-1:]:
        check_message(message, "message" if is_alone else f"messages[{len(posted) - 1}]")
        calls = shown_calls(message) if message["role"] == "assistant" else ()
        return any(c.in_pause and (c.status == "answered" or c.has_result) for c in calls)
    return False


def read_last_message(fields: dict[str, Any]) -> ChatRequest:
    """For a server that has the rest. A request to regenerate need not have a message."""
    posted = fields.get("messages")
    if fields.get("message") is not None:
        where, last = "message", [fields["message"]]
    elif isinstance(posted, list) and posted:
        where, last = f"messages[{len(posted) - 1}]", posted[-1:]
    elif fields.get("trigger") == "regenerate-message":
        where, last = "", []
    else:
        raise RequestError("The request must have a `message`, or `messages` that end in one.")
    for message in last:
        check_message(message, where)
        _field(message, "id", str, f"{where}.")
    rest = {name: value for name, value in fields.items() if name != "message"}
    return read_fields(rest | {"messages": last}, needs_id=True)


def read_fields(fields: dict[str, Any], *, needs_id: bool) -> ChatRequest:
    """The request with its shape checked, and its answers not yet read."""
    chat_id = _field(fields, "id", str, required=needs_id)
    trigger: Any = _field(fields, "trigger", str, required=False) or "submit-message"
    if trigger not in _TRIGGERS:
        raise RequestError(f"trigger must be {' or '.join(_TRIGGERS)}.")
    if "message" in fields and "messages" not in fields:
        raise RequestError(
            "messages must be an array. This server keeps no history, so post the whole chat, "
            "or give ChatApp a history."
        )
    messages = _field(fields, "messages", list)
    for index, message in enumerate(messages):
        check_message(message, f"messages[{index}]")

    message_id = _field(fields, "messageId", str, required=False)
    end = _end_of_turn(messages, message_id) if trigger == "submit-message" else len(messages)
    request = ChatRequest(
        chat_id=chat_id,
        messages=Ongoing(messages[:end]),
        trigger=trigger,
        message_id=message_id,
        _later=messages[end:],
        extra={name: value for name, value in fields.items() if name not in _STANDARD_FIELDS},
    )
    if request.continued is not None:
        _field(request.continued, "id", str, f"messages[{len(messages) - 1}].")
    return request


def _end_of_turn(messages: list[UIMessage], message_id: str | None) -> int:
    """A page writes the stream into the answer that it names, even if others follow that one."""
    for end, message in enumerate(messages if message_id else (), 1):
        if message.get("id") == message_id:
            return end if message["role"] == "assistant" else len(messages)
    return len(messages)


def check_message(message: Any, where: str) -> None:
    if not isinstance(message, dict):
        raise RequestError(f"{where} must be an object.")
    if message.get("role") not in _ROLES:
        raise RequestError(f"{where}.role must be one of {', '.join(_ROLES)}.")
    for index, part in enumerate(_field(message, "parts", list, f"{where}.")):
        _check_part(part, f"{where}.parts[{index}]")


def _check_part(part: Any, where: str) -> None:
    if not isinstance(part, dict):
        raise RequestError(f"{where} must be an object.")
    where += "."
    type = _field(part, "type", str, where)
    if type in ("text", "reasoning"):
        _field(part, "text", str, where)
    elif type == "file":
        _field(part, "url", str, where)
        _field(part, "mediaType", str, where)
    elif is_tool(part):
        _field(part, "toolCallId", str, where)
        _field(part, "toolName", str, where, required=type == "dynamic-tool")
        _field(part, "errorText", str, where, required=False)
        if _field(part, "state", str, where) == "approval-responded":
            approval = _field(part, "approval", dict, where)
            _field(approval, "id", str, f"{where}approval.")
            _field(approval, "approved", bool, f"{where}approval.")


def _field(
    holder: dict[str, Any], name: str, kind: type, where: str = "", *, required: bool = True
) -> Any:
    value = holder.get(name)
    if isinstance(value, kind) or (value is None and not required):
        return value
    raise RequestError(f"{where}{name} must be {_TYPE_NAMES[kind]}.")
