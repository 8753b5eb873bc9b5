"""What `useChat` posts: the history, and a person's answers to the last pause."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .._base.errors import RequestError
from .._base.json import TooManyValues, loads
from .._base.limits import DEFAULT_LIMITS, Limits
from .answers import Decision, ToolOutput
from .context import TurnContext
from .messages import ShownCall, as_object, is_tool, new_message_id, shown_calls, text_of
from .parts import UIMessage

_TRIGGERS = ("submit-message", "regenerate-message")
_ROLES = ("user", "assistant", "system")
_STANDARD_FIELDS = ("id", "messages", "trigger", "messageId")
_TYPE_NAMES = {str: "a string", list: "an array", dict: "an object", bool: "true or false"}
# Once parsed, even `{}` takes 70 bytes, so a body's size alone does not bound what it costs.
_BYTES_PER_VALUE = 32


@dataclass(frozen=True, slots=True, kw_only=True)
class ChatRequest:
    """One request of `useChat`. Get it from `parse_request`, or as `run.request`."""

    chat_id: str | None
    messages: list[UIMessage]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    decisions: list[Decision] = field(default_factory=list)
    """A person's answers to the cards of the continued message."""
    tool_outputs: list[ToolOutput] = field(default_factory=list)
    """The page's answers to its browser tools."""
    extra: dict[str, Any] = field(default_factory=dict)
    """The fields that the page added to the body."""
    _context: TurnContext = field(default_factory=TurnContext, repr=False, compare=False)
    _original: "ChatRequest | None" = field(default=None, repr=False, compare=False)
    _calls: list[ShownCall] = field(default_factory=list, init=False, repr=False, compare=False)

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

    def with_messages(self, messages: Iterable[Mapping[str, Any]]) -> "ChatRequest":
        """The same request with another history, trimmed or summarised, to hand to any source.

        Each is a UI message or a `{"role", "content"}` pair. No stored chat is changed. An answer
        that this turn continues must stay the last message.
        """
        given = [ui_message(message, index) for index, message in enumerate(messages)]
        answers = [each["id"] for each in given[-1:] if each["role"] == "assistant"]
        if not given or answers != ([self.continued["id"]] if self.continued else []):
            raise ValueError("messages must end with the question, or with the continued answer")
        return replace(self, messages=given, _original=original_of(self))


def server_request(chat_id: str | None, messages: list[UIMessage], **fields: Any) -> ChatRequest:
    """A request whose messages are the server's own."""
    context = TurnContext(is_trusted=True)
    return ChatRequest(chat_id=chat_id, messages=messages, _context=context, **fields)


def context_of(request: ChatRequest) -> TurnContext:
    return request._context


def original_of(request: ChatRequest) -> ChatRequest:
    """The request before any `with_messages`. If there was none, it is the same object."""
    return request._original or request


def calls_of(request: ChatRequest) -> list[ShownCall]:
    """The calls of the continued message, which is walked once."""
    if request.continued is not None and not request._calls:
        request._calls.extend(shown_calls(request.continued))
    return request._calls


def ui_message(given: Any, index: int) -> UIMessage:
    message = given
    if isinstance(given, Mapping):
        message = {"id": new_message_id(), **given}
        if "parts" not in message and isinstance(message.get("content"), str):
            message["parts"] = [{"type": "text", "text": message.pop("content")}]
    check_message(message, f"messages[{index}]")
    return dict(message)


def read_body(
    body: bytes | str | Mapping[str, Any], limits: Limits = DEFAULT_LIMITS
) -> ChatRequest:
    """The request as it was posted. Its answers are not yet held against any record."""
    return read_fields(decode_body(body, limits), needs_id=False)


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


def answers_a_call(request: ChatRequest) -> bool:
    """Whether it continues an answer with a decision, or with an output from the browser."""
    calls = calls_of(request) if request.trigger == "submit-message" else ()
    return any(call.in_pause and (call.status == "answered" or call.has_result) for call in calls)


def question_id(request: ChatRequest) -> str:
    return next((str(m.get("id")) for m in reversed(request.messages) if m["role"] == "user"), "")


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
    request = read_fields(rest | {"messages": last}, needs_id=True)
    if where != "message" and isinstance(posted, list):
        context_of(request).follows = str(as_object(posted[-2]).get("id")) if posted[1:] else ""
    return request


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
        messages=messages[:end],
        trigger=trigger,
        message_id=message_id,
        _context=TurnContext(later=messages[end:]),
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
