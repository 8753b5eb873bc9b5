"""The one logger. What must not reach the wire goes here."""

import logging
from contextvars import ContextVar

current_run = ContextVar[tuple[str | None, str | None]]("agentstream_run", default=(None, None))
"""The chat id and the run id of the `ChatApp` run that this task works for."""


def _add_ids(record: logging.LogRecord) -> bool:
    record.chat_id, record.run_id = current_run.get()
    return True


log = logging.getLogger("agentstream")
log.addFilter(_add_ids)
