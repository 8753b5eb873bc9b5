import gzip
import json
import socket
import subprocess
import sys

import anyio
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from agentstream import SSE_HEADERS, UIMessageStreamResponse, parse_request
from agentstream._cli import main
from tests.servers import serve
from tests.support import body

SOUND = [
    {"type": "start"},
    {"type": "text-start", "id": "t"},
    {"type": "text-delta", "id": "t", "delta": "Grüße\u2028😀"},
    {"type": "text-end", "id": "t"},
    {"type": "finish"},
]
BROKEN = [*SOUND[:3], {"type": "finish", "finishReason": "arrêt"}]
HEAD = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\ndata: 1\r\n\r\n"


def lines(parts):
    return [json.dumps(part, ensure_ascii=False) for part in parts]


def sse(parts):
    return "".join(f"data: {line}\n\n" for line in lines(parts))


def ndjson(parts):
    return "\n".join(lines(parts))


CAPTURES = {
    "done": lambda parts: (sse(parts) + "data: [DONE]\n\n").encode(),
    "curl -i": lambda parts: (HEAD + sse(parts)).encode(),
    "curl -iL": lambda parts: (
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/2 307 \r\nlocation: /\r\n\r\n" + HEAD + sse(parts)
    ).encode(),
    "curl -i, then a BOM": lambda parts: HEAD.encode() + sse(parts).encode("utf-8-sig"),
    "crlf": lambda parts: sse(parts).replace("\n", "\r\n").encode(),
    "crlf saved as text": lambda parts: sse(parts).replace("\n", "\r\r\n").encode(),
    "cr": lambda parts: sse(parts).replace("\n", "\r").encode(),
    "bom": lambda parts: sse(parts).encode("utf-8-sig"),
    "utf-16": lambda parts: (HEAD + sse(parts).replace("\n", "\r\n")).encode("utf-16"),
    "utf-16 without a BOM": lambda parts: sse(parts).encode("utf-16-be"),
    "comments": lambda parts: sse(parts).replace("data:", ": ping\n\nevent: x\ndata:").encode(),
    "trimmed": lambda parts: sse(parts).strip().encode(),
    "ndjson": lambda parts: ndjson(parts).encode(),
    "ndjson with more": lambda parts: f"{HEAD}# Monday\n{ndjson(parts)}\n[DONE]".encode("utf-16"),
    "markdown": lambda parts: f"```json\n{ndjson(parts)}\n```\n".encode(),
    "array": lambda parts: json.dumps(parts, indent=2).encode(),
}


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(source, *options):
        if isinstance(source, bytes):
            (tmp_path / "capture").write_bytes(source)
            source = "capture"
        return main(["check", source, *options]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("form", CAPTURES)
def test_captures_give_the_same_verdict(check, form):
    assert check(CAPTURES[form](SOUND)) == (0, "Sound for AI SDK 6.\n", "")
    status, out, _ = check(CAPTURES[form](BROKEN))
    assert (status, out) == (1, check(sse(BROKEN).encode())[1])


def test_json_from_standard_input():
    command = [sys.executable, "-m", "agentstream", "check", "--json", "--sdk", "5"]
    run = subprocess.run(command, input=sse(BROKEN).encode(), capture_output=True)
    verdict = json.loads(run.stdout)
    assert (run.returncode, verdict["sound"], verdict["sdk"]) == (1, False, 5)
    assert [(one["rule"], one["frame"], one["refused"]) for one in verdict["violations"]] == [
        ("block-left-open", 2, False),
        ("unknown-key", 4, True),
    ]


def test_warnings_leave_the_status_at_zero(check):
    status, out, _ = check(sse(SOUND).encode()[:-6])
    assert status == 0
    assert "[unended-frame]" in out
    assert out.endswith("Sound for AI SDK 6: 0 errors, 2 warnings.\n")


@pytest.mark.parametrize(
    ("capture", "rule"),
    [
        (HEAD + '0:"Hi"\n', "old-protocol"),
        (sse(SOUND).replace("\n\n", "\n"), "no-blank-line"),
    ],
)
def test_a_servers_framing_is_not_mended(check, capture, rule):
    status, out, _ = check(capture.encode())
    assert status == 1
    assert f"[{rule}]" in out


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing", "No such file"),
        (".", "Is a directory"),
        (b"", "no frames"),
        (b": keepalive\n\n", "no frames"),
        (b"<html>", "neither SSE"),
        (bytes(range(1, 256)), "neither SSE"),
        ("data: 1".encode("utf-16")[:-1], "not valid utf-16"),
        (gzip.compress(b"data: {}\n\n"), "gzip"),
        (b'{"detail": "Not Found"}', "holds no part"),
        (HEAD.encode() + b'{"type": "start"}\n{"type": oops}', "line 6: it is not valid JSON"),
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\n<html>", "status 502"),
        (b"data: " + b"[" * 1_000_000 + b"\n\n", "nests deeper"),
        ("http://", "no host"),
        ("http://[", "not valid"),
        ("http://127.0.0.1:port/", "not valid"),
        ("http://me:secret@127.0.0.1:port/", "with --header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read(check, source, message):
    status, out, err = check(source)
    assert (status, out) == (2, "")
    assert message in err
    assert "secret" not in err


def test_request(check, tmp_path):
    call = {"type": "tool-rm", "toolCallId": "c1", "state": "input-available", "input": {}}
    request = body({"id": "m1", "role": "assistant", "parts": [call]})
    stream = sse([{"type": "tool-output-available", "toolCallId": "c1", "output": 1}]).encode()
    (tmp_path / "request").write_text(request.decode(), encoding="utf-16")
    assert check(stream)[0] == 1
    assert check(stream, "--request", "request")[0] == 0
    (tmp_path / "request").write_text("{}")
    assert check(stream, "--request", "request")[::2] == (
        2,
        "agentstream: --request request: messages must be an array.\n",
    )
    assert "cannot both" in check("-", "--request", "-")[2]


@pytest.mark.parametrize("option", ["--timeout=0", "--timeout=nan", "-Hsecret", "-Ha: secret\nb"])
def test_bad_options(check, capsys, option):
    with pytest.raises(SystemExit, match="2"):
        check(b"", option)
    assert "secret" not in capsys.readouterr().err


async def chat(request):
    if request.headers.get("authorization") != "Bearer key":
        return JSONResponse({"detail": "Who are you?"}, 401)
    turn = parse_request(await request.body())
    return UIMessageStreamResponse([f"You said {turn.text}"], request=turn)


async def pings():
    while True:
        yield b": ping\n\n"
        await anyio.sleep(0.01)


async def crash(request):
    async def half():
        yield sse(SOUND[:2])
        raise RuntimeError("The server broke.")

    await request.body()  # Left unread, it could turn the close into a reset.
    return StreamingResponse(half())


RESPONSES = {
    "/bare": lambda _: Response(sse(SOUND)),
    "/gzip": lambda _: Response(
        gzip.compress(sse(SOUND[:2] + SOUND[2:3] * 2000 + SOUND[3:]).encode()),
        headers={**SSE_HEADERS, "content-encoding": "gzip"},
    ),
    "/ndjson": lambda _: Response(ndjson(SOUND), headers=SSE_HEADERS),
    "/old": lambda _: Response('0:"Hi"\n', headers=SSE_HEADERS),
    "/moved": lambda _: RedirectResponse("/chat"),
    "/endless": lambda _: StreamingResponse(pings()),
    "/crash": crash,
    "/chat": chat,
}


@pytest.fixture(scope="module")
def base():
    routes = [Route(path, respond, methods=["POST"]) for path, respond in RESPONSES.items()]
    with serve(Starlette(routes=routes)) as url:
        yield url


@pytest.mark.parametrize(
    ("path", "options", "status", "said"),
    [
        ("/chat?q=é é", ["-H", "Authorization: Bearer key"], 0, "Sound for AI SDK 6.\n"),
        ("/bare", [], 0, "0 errors, 4 warnings"),
        ("/gzip", [], 0, "0 errors, 1 warning."),
        ("/ndjson", [], 1, "[not-sse]"),
        ("/old", [], 1, "[old-protocol]"),
        ("/chat?token=secret", [], 2, '/chat answered 401: {"detail":"Who are you?"}'),
        ("/moved", [], 2, "a redirect to /chat"),
        ("/endless", ["--timeout", "0.1"], 2, "did not end in 0.1 s (--timeout)"),
        ("/crash", [], 2, "broke in the middle"),
    ],
)
def test_url(check, base, path, options, status, said):
    code, out, err = check(base + path, *options)
    assert code == status
    assert said in out + err
    assert "secret" not in err


def test_the_request_is_posted(check, base, tmp_path):
    call = {"type": "tool-rm", "toolCallId": "c1", "state": "approval-responded", "input": {}}
    call["approval"] = {"id": "a1", "approved": False}
    (tmp_path / "request").write_bytes(body({"id": "m1", "role": "assistant", "parts": [call]}))
    options = "--request", "request", "-H", "authorization: Bearer key"
    assert check(f"{base}/chat", *options)[1] == "Sound for AI SDK 6.\n"


def test_a_port_that_takes_no_connection(check):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        status, _, err = check(f"http://127.0.0.1:{bound.getsockname()[1]}/")
    assert status == 2
    assert "refused" in err
