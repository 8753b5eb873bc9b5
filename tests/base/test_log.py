"""A key is masked in every record, and the failure stays readable."""

import logging
import traceback

import httpx
import pytest

from agentstream._base.log import log
from agentstream._base.redact import without_secrets

SECRET = "Made0Up1" * 4
KEY = f"sk-proj-{SECRET[:20]}"


@pytest.mark.parametrize(
    ("given", "logged"),
    [
        (f"Incorrect API key provided: {KEY}", "Incorrect API key provided: [redacted]"),
        (repr(f"first\n{KEY}"), "'first\\n[redacted]'"),
        (
            "postgresql://app:hunter@db/chats is down",
            "postgresql://app:[redacted]@db/chats is down",
        ),
        ("404 for https://llm.test/v1?key=abc", "404 for https://llm.test/v1?[redacted]"),
        (f"Authorization: Bearer {SECRET}\nNext", "Authorization: [redacted]\nNext"),
        ("a\n-----BEGIN PRIVATE KEY-----\nAbc\n-----END PRIVATE KEY-----\nb", "a\n[redacted]\nb"),
        ("100% of /srv/app/main.py failed", "100% of /srv/app/main.py failed"),
    ],
)
def test_a_message(caplog, given, logged):
    log.warning("%s", given)
    assert caplog.messages == [logged]


class OwnText(Exception):
    def __init__(self, *, key):
        self.key = key

    def __str__(self):
        return f"Refused {self.key}"


@pytest.mark.parametrize(
    "error",
    [
        KeyError(KEY),
        OSError(13, f"Refused {KEY}"),
        httpx.HTTPStatusError(f"Refused {KEY}", request=None, response=None),
        OwnText(key=KEY),
        ExceptionGroup("Several", [ValueError(KEY)]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_tracker_gets_the_type_and_frames_without_the_key(caplog, error):
    def fail():
        try:
            raise LookupError(f"No account has {KEY}")
        except LookupError as cause:
            error.add_note(f"Tried {KEY}")
            raise error from cause

    try:
        fail()
    except Exception:
        log.exception("It failed.")
    [record] = caplog.records
    kind, copy, frames = record.exc_info
    anew = "".join(traceback.format_exception(kind, copy, frames))
    for text in anew, logging.Formatter().format(record):
        assert "Made0Up1" not in text and "No account has [redacted]" in text and "in fail" in text
    assert (kind.__name__, frames) == (type(error).__name__, error.__traceback__)
    assert kind is type(error) or isinstance(error, OwnText)
    assert KEY in str(error.__cause__)


def test_an_exception_without_a_key_is_passed_on_as_it_is(caplog):
    log.error("It failed.", exc_info=(error := ValueError("Too long")))
    assert caplog.records[0].exc_info[1] is error


@pytest.mark.parametrize(
    "text",
    [
        "[(b'x-api-key', b'hunter99')]",
        "postgresql://app:a/hunter99@db/chats",
        "InvalidSignature for abcdeXYZhunter99/K7MDENG/bPxRfiCYMADEUP1",
    ],
)
def test_a_key_is_masked_in_other_shapes_too(text):
    assert "hunter" not in without_secrets(text)
