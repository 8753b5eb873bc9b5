"""The one logger. What must not reach the wire goes here, with any key in it masked."""

import logging
import traceback
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from .redact import without_secrets

current_run = ContextVar[tuple[str | None, str | None]]("agentstream_run", default=(None, None))
"""The chat id and the run id of the `ChatApp` run that this task works for."""


def _prepare(record: logging.LogRecord) -> bool:
    record.chat_id, record.run_id = current_run.get()
    message = record.getMessage()
    if (masked := without_secrets(message)) != message:
        record.msg, record.args = masked, ()
    if record.exc_info and (error := record.exc_info[1]):
        text = "".join(traceback.format_exception(error)).rstrip("\n")
        if (masked := without_secrets(text)) != text:
            # Error trackers and JSON formatters read the exception itself, and not `exc_text`.
            copy = _masked_copy(error, {})
            record.exc_info, record.exc_text = (type(copy), copy, error.__traceback__), masked
    return True


def _masked_copy(error: BaseException, copies: dict[int, BaseException]) -> BaseException:
    """An exception with the same type, frames and causes, whose text holds no key."""
    if id(error) in copies:
        return copies[id(error)]
    if isinstance(error, BaseExceptionGroup):
        members = [_masked_copy(member, copies) for member in error.exceptions]
        copy: BaseException = BaseExceptionGroup(without_secrets(error.message), members)
    else:
        copy = _with_text(type(error), without_secrets(_text_of(error)))
    copies[id(error)] = copy
    copy.__cause__ = error.__cause__ and _masked_copy(error.__cause__, copies)
    copy.__context__ = error.__context__ and _masked_copy(error.__context__, copies)
    copy.__suppress_context__ = error.__suppress_context__
    for note in getattr(error, "__notes__", ()):
        copy.add_note(without_secrets(str(note)))
    return copy.with_traceback(error.__traceback__)


def _with_text(kind: type[BaseException], text: str) -> BaseException:
    """Made without `__init__`, whose parameters could be anything."""
    with suppress(Exception):
        copy = kind.__new__(kind)
        copy.args = (text,)
        if text in str(copy):
            return copy
    # This type builds its text from other fields, so a namesake stands in.
    names: dict[str, Any] = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    namesake: type[BaseException] = type(kind.__name__, (Exception,), names)
    return namesake(text)


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<its text could not be read>"


log = logging.getLogger("agentstream")
log.addFilter(_prepare)
