"""Which run a Stop means."""

import hashlib
import secrets

SECONDS_A_STOP_WAITS = 60.0
"""For a send that it has overtaken."""


def new_holder(question_id: str, answer_id: str) -> str:
    """A run's id. It names the turn's messages, so that any worker can tell which a Stop means."""
    return "-".join([secrets.token_hex(12), _tag(question_id), _tag(answer_id)])


def successor_of(holder: str) -> str:
    return "-".join([secrets.token_hex(12), *holder.split("-")[1:]])


def is_meant(holder: str | None, message_id: str | None) -> bool:
    return holder is not None and (message_id is None or _tag(message_id) in holder.split("-"))


def early_stop(chat_id: str, user: str | None, question_id: str) -> str:
    """The key of a Stop that waits. Only the user who will send the question can leave one."""
    return f"stop:{_tag(repr((chat_id, user, question_id)), 32)}"


def _tag(text: str, digits: int = 12) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:digits]
