"""The Responses API's calls and their outputs, as events."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ... import events
from ..._base.json import dumps
from ..._wire.arguments import parse_arguments
from ...events import Event
from .._shared.fields import Json, mapping, only, string
from .._shared.tools import own_name

MCP_SERVER = "mcpServer"
"""The key, in an MCP approval's manifest, of the server's label. A manifest is signed."""

PROGRAM_OUTPUT_FIELDS = ("id", "call_id", "result", "status")


class _BuiltIn(NamedTuple):
    input: tuple[str, ...]
    output: tuple[str, ...] | None = None
    """None if the result is an item of its own, or the application's to give."""
    hosted: bool = False


_BUILT_IN = {
    "web_search_call": _BuiltIn(("action",), ("status", "results"), hosted=True),
    "x_search_call": _BuiltIn(("action", "arguments", "input"), ("status",), hosted=True),
    "file_search_call": _BuiltIn(("queries",), ("status", "results"), hosted=True),
    "code_interpreter_call": _BuiltIn(("code", "container_id"), ("status", "outputs"), hosted=True),
    "image_generation_call": _BuiltIn(("revised_prompt",), ("status", "size"), hosted=True),
    "clock_call": _BuiltIn((), hosted=True),
    "program": _BuiltIn(("code",), hosted=True),
    "tool_search_call": _BuiltIn(("arguments",)),
    "shell_call": _BuiltIn(("action",)),
    "local_shell_call": _BuiltIn(("action",)),
    "apply_patch_call": _BuiltIn(("operation",)),
    "computer_call": _BuiltIn(("action", "actions", "pending_safety_checks")),
    "video_metadata_call": _BuiltIn(("file_id", "video_id")),
    "video_read_call": _BuiltIn(
        ("file_id", "video_id", "start_seconds", "end_seconds", "frames", "modalities")
    ),
}
_NAMED = ("function_call", "custom_tool_call", "mcp_call", "mcp_approval_request")
CALLS = frozenset((*_NAMED, *_BUILT_IN))
OUTPUTS = {f"{type}_output": type for type in CALLS} | {"tool_search_output": "tool_search_call"}
"""The type of call that each type of output answers."""

# A page parses streamed input as JSON, so plain text is streamed as the inside of a string.
_TEXT_OPENINGS = {"custom_tool_call": '"', "code_interpreter_call": '{"code":"'}


def call_name(item: Json) -> str:
    type: str = item["type"]
    return own_name(string(item.get("name"))) if type in _NAMED else type.removesuffix("_call")


def call_id(item: Json) -> str:
    """An approved MCP call takes its request's id, and so its card's part."""
    return string(item.get("approval_request_id") or item.get("call_id") or item.get("id"))


def input_delta(type: str, text: str, *, first: bool) -> str:
    if type not in _TEXT_OPENINGS:
        return text
    return (_TEXT_OPENINGS[type] if first else "") + dumps(text).decode()[1:-1]


def _is_x_search(item: Json) -> bool:
    """xAI runs these itself, but reports them as calls of a custom tool."""
    return item["type"] == "custom_tool_call" and string(item.get("call_id")).startswith("xs_call")


def is_hosted(item: Json) -> bool:
    if item["type"] in _NAMED:
        return item["type"] in ("mcp_call", "mcp_approval_request") or _is_x_search(item)
    return (
        _BUILT_IN[item["type"]].hosted
        or item.get("execution") == "server"
        or mapping(item.get("environment")).get("type") == "container_reference"
    )


def finished_call(id: str, item: Json, streamed: str, context: Json) -> Iterator[Event]:
    """`context` is what an approval request needs to be sent back."""
    type, hosted = item["type"], is_hosted(item)
    name, input = call_name(item) or "unknown", _input(item, streamed)
    metadata = only(item, "namespace", "caller")
    if _is_x_search(item):
        type, input = "x_search_call", parse_arguments(input)
    elif type == "program":
        metadata |= only(item, "id", "fingerprint")
    if type == "mcp_approval_request":
        metadata = {"type": type, **context}
    elif type == "custom_tool_call" or (hosted and type != "mcp_call"):
        metadata["type"] = type
    yield events.tool_call(
        id,
        name,
        input,
        provider_executed=hosted or None,
        provider_metadata={"openai": metadata} if metadata else None,
    )
    if type == "mcp_approval_request":
        yield events.approval_request(id, name, input, manifest=_manifest(item))
    elif type == "mcp_call":
        yield _result(id, item, item.get("output"))
    elif type in _BUILT_IN and (fields := _BUILT_IN[type].output):
        yield _result(id, item, only(item, *fields) | only(mapping(item.get("action")), "sources"))
    if type == "image_generation_call" and string(item.get("result")):
        format = string(item.get("output_format")) or "png"
        media_type = "image/svg+xml" if format == "svg" else f"image/{format}"
        yield events.file(f"data:{media_type};base64,{item['result']}", media_type)


def call_output(id: str, item: Json) -> Event:
    output = next(iter(only(item, "output", "result", "tools").values()), None)
    name = string(item.get("name")) or OUTPUTS[item["type"]].removesuffix("_call")
    return {**_result(id, item, output), "name": name}


def program_output(item: Json) -> Event:
    """It comes in a later response than its program, so a part of its own keeps its place."""
    fields = only(item, *PROGRAM_OUTPUT_FIELDS)
    return events.thought("", provider_metadata={"openai": {"programOutput": fields}})


def _manifest(request: Json) -> Json:
    return {MCP_SERVER: string(request.get("server_label"))}


def _input(item: Json, streamed: str) -> Any:
    type = item["type"]
    if type == "custom_tool_call":
        return string(item.get("input")) or streamed
    if type in _NAMED:
        arguments = item.get("arguments")
        return mapping(arguments) or parse_arguments(string(arguments) or streamed)
    input = only(item, *_BUILT_IN[type].input)
    if type == "code_interpreter_call" and not input.get("code"):
        input["code"] = streamed
    if len(input) == 1 and isinstance(inner := next(iter(input.values())), dict):
        return {name: value for name, value in inner.items() if name != "sources"}
    return input


def _result(id: str, item: Json, output: Any) -> events.ToolResult:
    error = item.get("error")
    if error or item.get("status") in ("failed", "incomplete"):
        return events.tool_result(
            id, mapping(error).get("message") or error or output, is_error=True
        )
    return events.tool_result(id, output)
