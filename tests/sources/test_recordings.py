"""`agentstream convert --from`."""

import json

import pytest

from agentstream._cli import main
from agentstream.testing import assert_conforms
from tests.client import frames
from tests.sources.providers import ANTHROPIC, CHAT, PROVIDERS, as_sse, chunk
from tests.support import error_code, of_type, text_in


def ndjson(chunks):
    return "\n".join(json.dumps(chunk, ensure_ascii=False) for chunk in chunks)


def over_lines(chunks):
    events = (json.dumps(chunk, indent=1).replace("\n", "\ndata: ") for chunk in chunks)
    return "\n\n".join(f"data: {event}" for event in events)


FORMS = {
    "ndjson": lambda chunks: ndjson(chunks).encode(),
    "array": lambda chunks: json.dumps(chunks, indent=2).encode(),
    "sse": lambda chunks: f": hello\n\n{as_sse(chunks)}data: [DONE]\n\n".encode(),
    "sse on Windows": lambda chunks: as_sse(chunks).replace("\n", "\r\n").encode("utf-16"),
    "no blank lines": lambda chunks: as_sse(chunks).replace("\n\n", "\n").encode(),
    "data over lines": lambda chunks: over_lines(chunks).encode(),
    "curl -i": lambda chunks: f"HTTP/2 200\r\ndate: today\r\n\r\n{as_sse(chunks)}".encode(),
}


@pytest.fixture
def convert(tmp_path, capsysbinary):
    def run(provider, recording):
        (tmp_path / "recording").write_bytes(recording)
        status = main(["convert", "--from", provider.name, str(tmp_path / "recording")])
        out, err = capsysbinary.readouterr()
        assert_conforms(out)
        return status, frames(out), err.decode()

    return run


@pytest.mark.parametrize("provider", PROVIDERS, ids=str)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_two_model_calls_in_every_form(convert, provider, form):
    first = provider.reply("Grüße\u2028", [("c1", "f", {"n": 1})], "Hm")
    status, parts, err = convert(provider, form(first + provider.reply("😀")))
    assert (status, err, error_code(parts)) == (0, "", None)
    assert (text_in(parts), text_in(parts, "reasoning")) == ("Grüße\u2028😀", "Hm")
    assert of_type(parts, "tool-input-available")[-1]["input"] == {"n": 1}
    assert parts[-1]["messageMetadata"]["usage"]["total"] == 30


@pytest.mark.parametrize(("end", "code"), [("data: [DONE]", None), ("", "stream_truncated")])
def test_done_stands_in_for_a_finish_reason(convert, end, code):
    status, parts, _ = convert(CHAT, (as_sse([chunk(content="Hi")]) + end).encode())
    assert (status, text_in(parts), error_code(parts)) == (0, "Hi", code)


def test_a_broken_event_is_named_by_its_line(convert):
    status, parts, err = convert(CHAT, as_sse([chunk(content="Hi")]).encode() + b'data: {"cho\n\n')
    assert (status, text_in(parts), error_code(parts)) == (1, "Hi", "invalid_input")
    assert "line 3" in err


def test_the_wrong_api_is_named(convert):
    status, parts, err = convert(CHAT, as_sse(ANTHROPIC.reply("Hi")).encode())
    assert (status, error_code(parts)) == (1, "invalid_input")
    assert "try --from anthropic" in err
