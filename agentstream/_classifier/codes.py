"""The codes that the library itself reports, with their default lines."""

import re
from typing import TypeGuard

UNCLASSIFIED = "runner_error"
SLUG = "[a-z][a-z0-9_]{0,63}"

LINES = {
    "starter_credits_exhausted": (
        "Your free {credits} are used up. Add your own provider key to keep going."
    ),
    "starter_credits_program_paused": (
        "Free {credits} are paused right now. Add your own provider key to continue."
    ),
    "starter_credits_unavailable": "{Credits} are temporarily unavailable. Try again in a moment.",
    "rate_limited": "Too many requests to the model provider right now. Try again in a moment.",
    "provider_billing": (
        "The model provider refused the request for billing reasons. Check the account's plan."
    ),
    "auth_failed": "The model provider rejected the credentials. Check the key and its access.",
    "context_length_exceeded": (
        "This conversation is too long for the model. Shorten it or start a new one."
    ),
    "content_filtered": "The model provider's content filter blocked this. Try rephrasing it.",
    "provider_unavailable": "The model provider is unavailable right now. Try again in a moment.",
    "model_not_found": "The selected model is not available. Choose another one.",
    "invalid_image": "The model could not read an image. Try a smaller one or another format.",
    UNCLASSIFIED: "Something went wrong while running the agent.",
    "aborted": "The agent stopped before it finished.",
    "no_output": "The agent finished without an answer. Try again.",
    "stream_truncated": "The answer was cut off before it finished. Try again.",
    "producer_lost": "The server that was writing this answer went away. Try again.",
    "save_failed": "The answer could not be saved. Try again.",
    "event_too_large": "The agent sent an event larger than the event_bytes limit.",
    "stream_too_large": "The answer grew larger than the stream_bytes limit.",
}

RETRYABLE = frozenset(
    {
        "starter_credits_unavailable",
        "rate_limited",
        "provider_unavailable",
        "no_output",
        "stream_truncated",
        "producer_lost",
        "save_failed",
        "runner_unavailable",
        # Agenta's runner did not start the turn, and may once its session or platform is free.
        "session_turn_in_use",
        "session_admission_unconfirmed",
    }
)


def is_slug(code: object) -> TypeGuard[str]:
    return isinstance(code, str) and re.fullmatch(SLUG, code) is not None


def default_line(code: str, product: str | None) -> str:
    named = product and f"{product} credits"
    return LINES[code].format(credits=named or "credits", Credits=named or "Credits")
