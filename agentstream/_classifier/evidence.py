"""Collects what an error says about itself. Nothing here trusts the object it is given."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from .exceptions import types_of
from .figures import types_in_figures
from .retry_after import retry_after

_MAX_EXCEPTIONS = 1000
_MAX_FIELDS = 1000
_ATTRIBUTES = ("code", "type", "status", "body", "details")

# Found by pattern, not by parsing: bodies arrive as JSON, as Python reprs, nested and cut short.
_TYPE_FIELD = (
    r"""(?<![a-z])(?:code|type|status|reason|errortype|blockreason|finishreason)["']?"""
    r""" ?[:=] ?["']?([a-z][\w.]{0,80}+)"""
)
_WHOLE_MESSAGE = r"(?:^|error: )([a-z_]{1,80}+)\.? ?$"
_AWS_EXCEPTION = r"\b([a-z]{1,60}exception)\b"
# The LiteLLM library is not the proxy: its classes, files and notes must not count as naming it.
_LITELLM_CLASS = r"\blitellm\.(?:[\w.]{0,80}\.)?(\w{0,60}(?:error|exception)|timeout)\b"
_LITELLM_LIBRARY = r"/litellm/[\w/]{1,120}+\.py|\blitellm (?:max )?retrie[ds]\b"


@dataclass(frozen=True, slots=True)
class Evidence:
    """One error, in lower case with single spaces."""

    text: str
    types: frozenset[str]
    origin: str
    """The exception's module and the host that it called."""
    retry_after: float | None


def gather(error: object, limit: int) -> Evidence:
    """The evidence in one text, mapping or exception, leaving its causes aside."""
    origin = ""
    headers = None
    types: set[str] = set()
    if isinstance(error, BaseException):
        with suppress(Exception):
            types = types_of(error)
        response = attribute(error, "response")
        url = attribute(attribute(error, "request"), "url")
        origin = f"{type(error).__module__} {text_of(attribute(url, 'netloc') or '', limit)}"
        headers = attribute(error if response is None else response, "headers")
        error = {
            **{name: attribute(error, name) for name in _ATTRIBUTES},
            "response": response,
            # httpx and requests both keep a read body here; `.text` could block on the network.
            "content": attribute(response, "_content"),
            "text": f"{_class_name(error)}: {text_of(error, limit)}",
        }
    elif isinstance(error, Mapping) and isinstance(error.get("error"), Mapping):
        origin = '{"error":{'  # Flattening loses this shape, by which the rules know a model API.
    text = as_searchable_text(error, limit).lower()
    text = re.sub(r"\\[nrt]|\s", " ", text).replace("\\", "")
    text = re.sub(" ++", " ", text)
    types |= types_in_figures(text)
    types |= {
        name
        for pattern in (_TYPE_FIELD, _WHOLE_MESSAGE, _AWS_EXCEPTION)
        for name in re.findall(pattern, text)
    }
    types |= {f"litellm.{name}" for name in re.findall(_LITELLM_CLASS, text)}
    return Evidence(
        text=re.sub(f"{_LITELLM_CLASS}|{_LITELLM_LIBRARY}", "llm", text),
        types=frozenset(name.rstrip(".") for name in types),
        origin=re.sub(r"^litellm\b", "llm", origin.lower()),
        retry_after=retry_after(headers, text),
    )


def related(error: BaseException, *, handled: bool = False) -> list[BaseException]:
    """`error`, its causes and its group's members, outermost first.

    With `handled`, also the exceptions that were being handled when these were raised.
    """
    found: dict[int, BaseException] = {}
    queue: deque[object] = deque([error])
    while queue and len(found) < _MAX_EXCEPTIONS:
        current = queue.popleft()
        if not isinstance(current, BaseException) or id(current) in found:
            continue
        found[id(current)] = current
        if isinstance(current, BaseExceptionGroup):
            with suppress(Exception):
                queue.extend(current.exceptions[:_MAX_EXCEPTIONS])
        queue.append(attribute(current, "__cause__"))
        if handled and not attribute(current, "__suppress_context__"):
            queue.append(attribute(current, "__context__"))
    return list(found.values())


def as_searchable_text(value: object, limit: int) -> str:
    """Text as it is; a body as `key: value` lines, short ones first so that a cut spares codes."""
    if isinstance(value, str | bytes):
        return text_of(value, limit)
    fields = sorted(_fields(value, limit), key=len)
    return "\n".join(fields)[:limit]


def text_of(value: object, limit: int) -> str:
    try:
        if isinstance(value, bytes):
            return value[:limit].decode(errors="replace")
        # Unbound, so that a `str` subclass (an enum, say) gives its plain value.
        return str.__getitem__(value if isinstance(value, str) else str(value), slice(limit))
    except Exception:
        return ""


def attribute(owner: object, name: str) -> Any:
    try:
        return getattr(owner, name)
    except Exception:
        return None


def _class_name(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__name__}"


def _fields(body: object, limit: int) -> Iterator[str]:
    queue: deque[tuple[object, object]] = deque([("", body)])
    room = _MAX_FIELDS
    while queue:
        key, value = queue.popleft()
        if isinstance(value, str | bytes | int | float):
            yield f"{text_of(key, 80)}: {text_of(value, limit)}"
        elif isinstance(value, Mapping | list | tuple):
            with suppress(Exception):
                items = value.items() if isinstance(value, Mapping) else ((key, v) for v in value)
                children = list(islice(items, room))
                room -= len(children)
                queue.extend(children)
