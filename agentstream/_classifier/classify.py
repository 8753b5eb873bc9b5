"""Decides the code and the line for each way in which an error can arrive."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from .._base.errors import AgentError, Failure
from .._base.redact import REDACTED
from .codes import LINES, RETRYABLE, UNCLASSIFIED, default_line, is_slug
from .evidence import Evidence, as_searchable_text, attribute, gather, related, text_of
from .message import own_message
from .policy import DEFAULT_POLICY, ErrorPolicy
from .retry_after import as_seconds
from .scrub import scrub

_MAX_EXAMINED = 32
# What a provider's body has and a line written for people lacks: fields, statuses, figures, ids.
_RAW_BODY = r"[{=_]|\b[45]\d\d\b|\d{4}|\d\.\d|: \d|\borg-|\barn:|(?:error|exception|budget)[:)]"


def classify_error(
    error: str | BaseException | Mapping[str, object], policy: ErrorPolicy = DEFAULT_POLICY
) -> Failure:
    """Say what an error text, body or exception means, in words that are safe to show.

    A known refusal gets its code and fixed line. Anything else is `runner_error`: text keeps its
    own words, scrubbed, and an exception gets the generic line. Never raises.
    """
    if not isinstance(error, BaseException):
        return classify_event(error, None, policy)
    failure = failure_for(UNCLASSIFIED, policy)
    # Reporting one failure must not cause another, whatever the object does when it is read.
    with suppress(Exception):
        causes = related(error)
        own = next((cause for cause in causes if isinstance(cause, AgentError)), None)
        failure = _of_exception(causes, policy) if own is None else _of_agent_error(own, policy)
    return replace(failure, error=error)


def classify_event(
    message: object, code: object, policy: ErrorPolicy = DEFAULT_POLICY, detail: object = None
) -> Failure:
    """The failure that an `error` event reports, whatever its fields hold. Never raises."""
    slug = UNCLASSIFIED
    with suppress(Exception):
        slug = text_of(code, 64) if is_slug(code) else UNCLASSIFIED
        if not isinstance(message, BaseException):
            return _of_message(message, slug, policy, detail)
        failure = classify_error(message, policy)
        if slug == UNCLASSIFIED:
            return failure
        return replace(failure, code=slug, retryable=slug in RETRYABLE)
    return failure_for(slug, policy)


def failure_for(code: str, policy: ErrorPolicy = DEFAULT_POLICY) -> Failure:
    """The failure with `code` and its fixed line; the generic line if it has none."""
    worded_as = code if code in policy.lines or code in LINES else UNCLASSIFIED
    line = policy.lines.get(worded_as) or default_line(worded_as, policy.product)
    return Failure(code, line, retryable=code in RETRYABLE)


def _of_message(message: object, code: str, policy: ErrorPolicy, detail: object) -> Failure:
    evidence = gather(message, policy.text_limit)
    refusal = _refusal([evidence], policy)
    if refusal is None and code == UNCLASSIFIED and isinstance(detail, Mapping):
        # A runner builds the detail from a provider's error body, which the rules may know.
        body = {"error": {name: detail.get(name) for name in ("code", "message")}}
        refusal = _refusal([gather(body, policy.text_limit)], policy)
        code = UNCLASSIFIED if refusal else _code_of(detail)
    own_line = scrub(own_message(message, policy.text_limit))
    if refusal and code in (UNCLASSIFIED, refusal.code):
        failure = refusal
    else:
        failure = failure_for(code, policy)
    if refusal and (code == UNCLASSIFIED or _is_raw(evidence, own_line)):
        own_line = refusal.message
    return replace(
        failure,
        message=own_line or failure.message,
        retry_after=evidence.retry_after,
        detail=as_searchable_text(message, policy.text_limit) or None,
    )


def _code_of(detail: Mapping[object, object]) -> str:
    """A provider wrote this code, and some keys have the form of a slug."""
    code = detail.get("code")
    return text_of(code, 64) if is_slug(code) and scrub(code) == code else UNCLASSIFIED


def _of_agent_error(error: AgentError, policy: ErrorPolicy) -> Failure:
    message = attribute(error, "message") or text_of(error, policy.text_limit)
    failure = classify_event(message, attribute(error, "code"), policy)
    retryable = attribute(error, "retryable")
    retry_after = as_seconds(attribute(error, "retry_after"))
    exit_code = attribute(error, "exit_code")
    return replace(
        failure,
        retryable=failure.retryable if retryable is None else bool(retryable),
        retry_after=failure.retry_after if retry_after is None else retry_after,
        detail=attribute(error, "detail") or failure.detail,
        exit_code=exit_code if isinstance(exit_code, int) else 1,
    )


def _of_exception(causes: list[BaseException], policy: ErrorPolicy) -> Failure:
    causes = causes[:_MAX_EXAMINED]
    seen = set(map(id, causes))
    handled = [one for one in related(causes[0], handled=True) if id(one) not in seen]
    evidence = _gather_all(causes, policy.text_limit)
    refusal = _refusal(evidence, policy)
    if refusal is None:
        # Only as a last resort: the code may have recovered from what it was handling.
        earlier = _gather_all(handled[:_MAX_EXAMINED], policy.text_limit)
        refusal = _refusal(earlier, policy)
        evidence += earlier
    described = (f"{type(one).__name__}: {text_of(one, policy.text_limit)}" for one in causes)
    return replace(
        refusal or failure_for(UNCLASSIFIED, policy),
        retry_after=next((e.retry_after for e in evidence if e.retry_after is not None), None),
        detail="\n".join(described)[: policy.text_limit],
    )


def _gather_all(errors: list[BaseException], limit: int) -> list[Evidence]:
    """Each gets an equal share of the limit, so that a long wrapper cannot hide its cause."""
    return [gather(error, limit // len(errors)) for error in errors]


def _refusal(evidence: list[Evidence], policy: ErrorPolicy) -> Failure | None:
    # Imported on the first failure, so that building the table is no cost of `import agentstream`.
    from .matching import first_match

    rule = first_match(evidence, policy)
    if rule is None:
        return None
    failure = failure_for(rule.code, policy)
    overridden = rule.code in policy.lines and rule not in policy.rules
    return replace(
        failure,
        message=failure.message if overridden or rule.line is None else rule.line,
        retryable=failure.retryable if rule.retryable is None else rule.retryable,
    )


def _is_raw(evidence: Evidence, scrubbed: str) -> bool:
    return bool(evidence.types or REDACTED in scrubbed or re.search(_RAW_BODY, evidence.text))
