"""Comparing a reply with a JSON file, whatever ids this run happened to draw."""

import difflib
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ._reply import Reply

UPDATE_FLAG = "--agentstream-update"

_ID_KEYS = {"id", "messageId", "toolCallId", "approvalId", "sourceId", "traceId", "sessionId"}
# Under these, `id` is the app's own data, such as an order's: a change there must show.
_APP_DATA_KEYS = {"input", "rawInput", "output", "data", "metadata", "messageMetadata"}


def compare(value: Any, path: Path, *, volatile: Collection[str], update: bool) -> None:
    __tracebackhide__ = True
    value = json.loads(json.dumps(value, sort_keys=True, default=_as_data))
    names = {id: f"<id-{n}>" for n, id in enumerate(dict.fromkeys(_ids(value)), start=1)}
    actual = _render(_mask(value, "", names, volatile))
    if update:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(actual, encoding="utf-8", newline="\n")
        return
    try:
        expected = _render(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise AssertionError(f"{path} is missing. Write it with: pytest {UPDATE_FLAG}") from None
    except (ValueError, RecursionError) as error:
        raise AssertionError(
            f"{path} is not JSON ({error}). Rewrite it with: pytest {UPDATE_FLAG}"
        ) from None
    if actual != expected:
        diff = difflib.unified_diff(
            expected.splitlines(True), actual.splitlines(True), "golden", "this run"
        )
        raise AssertionError(
            f"{path} differs. To accept the change: pytest {UPDATE_FLAG}\n{''.join(diff)}"
        )


def _as_data(value: Any) -> Any:
    if isinstance(value, Reply):
        return {"message": value.message, "error": value.error}
    raise TypeError(f"A golden file holds replies and JSON data, not a {type(value).__name__}")


def _ids(value: Any, in_app_data: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _ids(item, in_app_data)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in _ID_KEYS and isinstance(item, str) and not (in_app_data and key == "id"):
                yield item
            yield from _ids(item, in_app_data or key in _APP_DATA_KEYS)


def _mask(value: Any, key: str, names: dict[str, str], volatile: Collection[str]) -> Any:
    if key in volatile:
        return "<volatile>"
    if isinstance(value, dict):
        return {name: _mask(item, name, names, volatile) for name, item in value.items()}
    if isinstance(value, list):
        return [_mask(item, key, names, volatile) for item in value]
    if isinstance(value, str) and (key in _ID_KEYS or key == "settledCalls"):
        return names.get(value, value)
    return value


def _render(value: Any) -> str:
    """Any script stays readable; what a terminal would act on, or hide, is escaped."""
    text = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    return "".join(c if c == "\n" or c.isprintable() else json.dumps(c)[1:-1] for c in text) + "\n"
