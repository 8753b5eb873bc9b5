"""A model's message in its provider's own form: signatures, citations and the like.

It is kept in the provider metadata of one part, as JSON text, which a browser leaves as it is.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage

from ..._base.json import dumps, loads
from ..._base.limits import DEFAULT_LIMITS
from ..._base.values import plain
from ...events import ProviderMetadata
from .._shared.conversation import File, Step
from .._shared.fields import Json, integer, mapping, only, string
from .._shared.tool_media import names_a_location

_SIGNATURES_BY_CALL = "__gemini_function_call_thought_signatures__"
# An application may keep private data beside these, so nothing else is sent to the page.
_KWARGS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_ABOUT = ("model_provider", "output_version")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content", "compaction")
_CALLS = ("tool_use", "tool_call", "function_call")
_HOSTED_WITH_RESULT = ("web_search_call", "file_search_call", "code_interpreter_call")
_HOSTED = ("server_tool_use", "server_tool_call")


def has_extras(message: AIMessage) -> bool:
    return not isinstance(message.content, str) or bool(_kwargs(message.additional_kwargs))


def record_of(message: AIMessage) -> ProviderMetadata | None:
    """None if its text and calls say it all. A text block gives its length in place of its text."""
    blocks = [] if isinstance(message.content, str) else list(_usable(message.content))
    kwargs = _kwargs(message.additional_kwargs)
    texts = [block for block in blocks if block["type"] == "text"]
    is_plain = all(block["type"] in ("text", *_CALLS) for block in blocks) and len(texts) < 2
    if is_plain and not kwargs and all(t.keys() <= {"type", "text", "index"} for t in texts):
        return None
    record = {
        "content": [
            {**block, "text": len(string(block.get("text")))} if block["type"] == "text" else block
            for block in blocks
        ],
        "kwargs": kwargs,
        "about": only(message.response_metadata, *_ABOUT),
    }
    return {"langgraph": {"message": dumps(plain(record, DEFAULT_LIMITS)).decode()}}


def restore(step: Step, ids: Mapping[str, str]) -> dict[str, Any]:
    """The fields of a step's message. `ids` has the new id of each of its calls, by the old."""
    record = _record(step)
    kwargs = _kwargs(mapping(record.get("kwargs")))
    if signatures := mapping(kwargs.get(_SIGNATURES_BY_CALL)):
        kwargs[_SIGNATURES_BY_CALL] = {ids[id]: signatures[id] for id in ids if id in signatures}
    about = only(mapping(record.get("about")), *_ABOUT)
    blocks = _blocks(record.get("content"), step.text, ids)
    if not blocks:
        about.pop("output_version", None)
    return {"content": blocks or step.text, "additional_kwargs": kwargs, "response_metadata": about}


def _kwargs(given: Json) -> dict[str, Any]:
    return only(given, *_KWARGS, _SIGNATURES_BY_CALL)


def _record(step: Step) -> Json:
    for item in step.items:
        metadata = {} if isinstance(item, File) else item.provider_metadata.get("langgraph")
        if text := string(mapping(metadata).get("message")):
            try:
                return mapping(loads(text))
            except ValueError:
                break
    return {}


def _blocks(recorded: Any, text: str, ids: Mapping[str, str]) -> list[Json]:
    """None of them, if the application has changed the text."""
    blocks: list[Json] = []
    start = 0
    for block in _usable(recorded if isinstance(recorded, list) else []):
        if block["type"] == "text":
            end = start + max(integer(block.get("text")) or 0, 0)
            blocks.append({**block, "text": text[start:end]})
            start = end
        elif block["type"] not in _CALLS:
            blocks.append(block)
        elif id := ids.get(string(block.get(field := "call_id" if "call_id" in block else "id"))):
            blocks.append({**block, field: id})
    return blocks if start == len(text) else []


def _usable(content: list[Any]) -> Iterator[Json]:
    """The browser posts these, so none may make a provider run a call or fetch a file."""
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else mapping(b) for b in content]
    hosted = {string(block.get("id")) for block in blocks if block.get("type") in _HOSTED}
    paired = hosted & {_answers(b) for b in blocks if _answers(b) and not names_a_location(b)}
    for block in blocks:
        if block.get("type") in _HOSTED:
            if string(block.get("id")) in paired:
                yield block
        elif _answers(block):
            if _answers(block) in paired and not names_a_location(block):
                yield block
        elif block.get("type") in ("text", *_THOUGHTS, *_CALLS, *_HOSTED_WITH_RESULT):
            yield block


def _answers(block: Json) -> str:
    """The id of the hosted call that this block is the result of, if it is one."""
    if not string(block.get("type")).endswith("_tool_result"):
        return ""
    return string(block.get("tool_use_id") or block.get("tool_call_id"))
