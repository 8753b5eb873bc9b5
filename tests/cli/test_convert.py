import json
import signal
import subprocess
import sys
from importlib.metadata import version
from subprocess import PIPE

import pytest

from agentstream import events
from agentstream._cli import main

EVENTS = [events.message("Grüße\u2028😀"), events.done("end_turn")]
RECORDS = [
    *({"kind": "event", "event": event} for event in EVENTS),
    {"kind": "result", "result": {"ok": True}},
]


def ndjson(items):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)


def parts_of(sse):
    *frames, done, rest = sse.split(b"\n\n")
    assert (done, rest) == (b"data: [DONE]", b"")
    return [json.loads(frame.removeprefix(b"data: ")) for frame in frames]


def types_of(parts):
    return [part["type"] for part in parts]


def text_of(parts):
    return "".join(part["delta"] for part in parts if part["type"] == "text-delta")


@pytest.fixture
def convert(tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, encoding="utf-8", file="events"):
        (tmp_path / "events").write_bytes(text.encode(encoding))
        status = main(["convert", file, *options])
        out, err = capsysbinary.readouterr()
        return status, out and parts_of(out), err.decode()

    return run


@pytest.fixture
def live():
    """A real process that has answered one line, and waits for the next."""
    command = [sys.executable, "-m", "agentstream", "convert"]
    # A run started in the background ignores SIGINT, and its children would too.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0) as process:
        signal.signal(signal.SIGINT, before)
        process.stdin.write(b'"first"\n')
        assert any(b'"delta":"first"' in line for line in process.stdout)
        assert process.stdout.readline() == b"\n"
        yield process
        process.kill()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        ndjson(EVENTS),
        ndjson(RECORDS).replace("\n", "\r\n\r\n"),
        json.dumps(EVENTS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"ok": True, "events": EVENTS}),
        json.dumps({"ok": True, "events": EVENTS}, indent=2),
    ],
    ids=["events", "records", "array", "pretty array", "result", "pretty result"],
)
def test_every_form_of_input(convert, text, encoding):
    status, parts, err = convert(text, encoding=encoding)
    assert (status, err) == (0, "")
    assert text_of(parts) == "Grüße\u2028😀"
    assert parts[-1]["finishReason"] == "stop"


def test_sdk_chooses_the_client(convert):
    _, parts, _ = convert(ndjson(EVENTS), "--sdk", "5")
    assert parts[-1]["type"] == "finish"
    assert "finishReason" not in parts[-1]


def test_a_request_continues_its_message(convert, tmp_path):
    message = {"id": "m7", "role": "assistant", "parts": [{"type": "text", "text": "So"}]}
    (tmp_path / "body").write_text(json.dumps({"id": "chat", "messages": [message]}), "utf-16")
    _, parts, _ = convert(ndjson(EVENTS), "--request", "body")
    assert parts[0]["messageId"] == "m7"


def test_a_broken_line_closes_the_stream(convert):
    status, parts, err = convert('"kept"\n\n{"password": hunter2}\n"unread"\n')
    assert status == 1
    assert err.count("line 3: it is not valid JSON") == 1
    assert text_of(parts) == "kept"
    assert "text-end" in types_of(parts)
    coded = parts[types_of(parts).index("error") - 1]["data"]
    assert coded["code"] == "invalid_input"
    assert "line 3" in coded["errorText"]
    assert "hunter2" not in repr(parts) + err


def test_a_skipped_event_is_reported_as_plain_text(convert):
    status, parts, err = convert(ndjson([{"type": "odd\x1b[2J"}, "Hi"]))
    assert (status, text_of(parts)) == (0, "Hi")
    assert "odd" in err
    assert "\x1b" not in err


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("gone\x1b", [], "cannot read gone\\x1b: No such file"),
        (".", [], "cannot read .: "),
        ("events", ["--request", "gone"], "cannot read gone: No such file"),
        ("events", ["--request", "events"], "--request events: "),
        ("-", ["--request", "-"], "cannot both"),
    ],
)
def test_what_cannot_run_writes_no_stream(convert, file, options, message):
    status, parts, err = convert(ndjson(EVENTS), *options, file=file)
    assert (status, parts) == (2, b"")
    assert message in err


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"agentstream {version('agentstream')}\n"


def test_an_error_event_ends_it_while_the_input_is_open(live):
    live.stdin.write(ndjson([events.error("Out of paper.", code="paper")]).encode())
    assert live.wait(30) == 0
    assert {"type": "error", "errorText": "Out of paper."} in parts_of(live.stdout.read())


def test_ctrl_c_closes_the_stream_quietly(live):
    live.send_signal(signal.SIGINT)
    assert (live.wait(30), live.stderr.read()) == (130, b"")
    assert "text-end" in types_of(parts_of(live.stdout.read()))


def test_a_closed_pipe_is_a_quiet_exit(live):
    live.stdout.close()
    live.stdin.write(b'"second"\n')
    assert (live.wait(30), live.stderr.read()) == (141, b"")
