"""What a model's stop reason means. Only a reason that is listed here proves that it finished."""

from .parts import FinishReason

_FINISH_REASONS: dict[str, FinishReason] = {
    "stop": "stop",
    "endturn": "stop",
    "stopsequence": "stop",
    "complete": "stop",
    "completed": "stop",
    "eos": "stop",
    "eostoken": "stop",
    "length": "length",
    "maxtokens": "length",
    "maxoutputtokens": "length",
    "modellength": "length",
    "modelcontextwindowexceeded": "length",
    "toolcalls": "tool-calls",
    "toolcall": "tool-calls",
    "tooluse": "tool-calls",
    "functioncall": "tool-calls",
    "error": "error",
}
# Matched at the start of a reason, since Gemini adds the cause: `content_filter: OTHER`.
_FILTERS = (
    "refusal",
    "contentfilter",
    "guardrailintervened",
    "safety",
    "recitation",
    "prohibitedcontent",
    "blocklist",
)


def normalised(stop_reason: str) -> str:
    """Without case or separators: providers write `end_turn`, `endTurn` and `END_TURN`."""
    return "".join(filter(str.isalnum, stop_reason.lower()))


def finish_reason_of(stop_reason: str) -> FinishReason:
    reason = normalised(stop_reason)
    if reason.startswith(_FILTERS):
        return "content-filter"
    return _FINISH_REASONS.get(reason, "other")
