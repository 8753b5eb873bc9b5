"""The async rules: one task owns the source, and every ending closes it."""

import asyncio
import contextlib
import contextvars
import itertools
import threading

import anyio
import pytest
from starlette.background import BackgroundTask

from agentstream import (
    SSE_HEADERS,
    EventError,
    UIMessageStreamResponse,
    sse_stream,
    ui_message_stream,
)
from agentstream.testing import assert_conforms
from tests.support import Browser, error_code, on_each_backend, text_in


class Endless:
    """A source that says one thing and then thinks for ever."""

    def __init__(self):
        self.closed = False

    async def __call__(self):
        try:
            yield "first"
            await anyio.sleep_forever()
        finally:
            self.closed = True


@on_each_backend
async def test_a_whole_response():
    after = []
    response = UIMessageStreamResponse(
        ["Hel", "lo"], headers={"X-Run": "7"}, background=BackgroundTask(after.append, "ran")
    )
    browser = await Browser().get(response)
    headers = {name.decode(): value.decode() for name, value in browser.start["headers"]}
    assert headers == {**SSE_HEADERS, "x-run": "7"}
    assert b"".join(browser.chunks).endswith(b"data: [DONE]\n\n")
    assert (text_in(browser.parts), browser.complete, after) == ("Hello", True, ["ran"])


@on_each_backend
async def test_the_response_and_the_generators_give_the_same_bytes():
    events = ["100%", ' "b" %s', "é\n", "\ud83d", "\ude00", {"type": "thought_delta", "delta": "x"}]
    browser = await Browser().get(UIMessageStreamResponse(events, message_id="m"))
    chunks = [chunk async for chunk in sse_stream(ui_message_stream(events, message_id="m"))]
    assert b"".join(browser.chunks) == b"".join(chunks)
    assert text_in(browser.parts) == '100% "b" %sé\n😀'


@on_each_backend
async def test_the_first_bytes_and_each_token_go_out_before_the_source_goes_on():
    browser = Browser()

    async def source():
        assert [part["type"] for part in browser.parts] == ["start"]
        for count in range(1, 4):
            yield "x"
            assert text_in(browser.parts) == "x" * count

    await browser.get(UIMessageStreamResponse(source()))
    assert (text_in(browser.parts), error_code(browser.parts)) == ("xxx", None)


@on_each_backend
async def test_context_and_cancel_scopes_work_across_yields():
    variable, tasks = contextvars.ContextVar("variable"), set()

    async def source():
        token = variable.set("kept")
        with anyio.move_on_after(0.01):
            yield "a "
            tasks.add(anyio.get_current_task().id)
            await anyio.sleep_forever()
        yield variable.get()
        tasks.add(anyio.get_current_task().id)
        variable.reset(token)

    browser = await Browser().get(UIMessageStreamResponse(source()))
    assert (text_in(browser.parts), error_code(browser.parts), len(tasks)) == ("a kept", None, 1)


@pytest.mark.parametrize("spec_version", ["2.3", "2.4"])
@on_each_backend
async def test_a_disconnect_cancels_an_idle_source(spec_version):
    source = Endless()
    browser = Browser(leave_at=b"first", spec_version=spec_version)
    await browser.get(UIMessageStreamResponse(source()))
    assert source.closed


@on_each_backend
async def test_a_disconnect_stops_a_source_that_never_waits():
    async def source():
        while True:
            yield "x"

    browser = await Browser(leave_at=b"delta").get(UIMessageStreamResponse(source()))
    assert not browser.complete


async def test_on_asyncio_a_cancelled_source_can_await_in_its_finally():
    saved = []

    async def source():
        try:
            yield "first"
            await anyio.sleep_forever()
        finally:
            await anyio.sleep(0.01)
            saved.append(True)

    await Browser(leave_at=b"first").get(UIMessageStreamResponse(source()))
    assert saved


@on_each_backend
async def test_keepalives_flow_while_the_source_is_idle():
    browser = Browser()

    async def source():
        while browser.chunks.count(b": keepalive\n\n") < 2:
            await anyio.sleep(0.005)
        yield "done"

    await browser.get(UIMessageStreamResponse(source(), keepalive=0.02))
    assert text_in(browser.parts) == "done"


@on_each_backend
async def test_a_stalled_reader_stalls_the_source_and_is_dropped(caplog):
    counter = itertools.count()

    async def source():
        while True:
            yield f"{next(counter)} "

    await Browser(stall_at=b'"3 "').get(UIMessageStreamResponse(source(), send_timeout=0.03))
    assert next(counter) == 4
    assert "send_timeout" in caplog.text


@on_each_backend
async def test_an_error_event_closes_the_source_at_once():
    reached = []

    async def source():
        try:
            yield {"type": "error", "message": "No."}
            reached.append("after the error")
        finally:
            reached.append("finally")

    await Browser().get(UIMessageStreamResponse(source()))
    assert reached == ["finally"]


@on_each_backend
async def test_closing_the_outer_layer_closes_the_source():
    source = Endless()
    stream = sse_stream(ui_message_stream(source()))
    async for chunk in stream:
        if b"first" in chunk:
            break
    await stream.aclose()
    assert source.closed


@on_each_backend
async def test_a_stream_that_never_began_still_closes_its_source():
    async def source():
        yield "never"

    events = source()
    await sse_stream(ui_message_stream(events)).aclose()
    assert await anext(events, "closed") == "closed"


@on_each_backend
async def test_a_sync_source_runs_in_one_thread_off_the_loop():
    threads = set()

    def source():
        for word in ("a", "b"):
            threads.add(threading.get_ident())
            yield word

    assert text_in([part async for part in ui_message_stream(source())]) == "ab"
    assert len(threads) == 1
    assert threading.get_ident() not in threads


@on_each_backend
async def test_an_exception_is_masked_and_logged(caplog):
    async def source():
        yield "So far"
        raise KeyError("hunter2")

    browser = await Browser().get(UIMessageStreamResponse(source()))
    assert error_code(browser.parts) == "runner_error"
    assert b"hunter2" not in b"".join(browser.chunks)
    assert "hunter2" in caplog.text


@on_each_backend
async def test_strict_raises_after_a_whole_stream():
    browser = Browser()
    with pytest.raises(EventError, match="`text` must be a string"):
        await browser.get(UIMessageStreamResponse([{"type": "message", "text": 1}], strict=True))
    assert browser.parts[-1]["type"] == "finish"


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (Endless(), {}, "called generator function"),
        ("text", {}, "but got str"),
        ([], {"sdk_version": 4}, "sdk_version"),
        ([], {"request": {}}, "parse_request"),
        ([], {"keepalive": 0}, "keepalive"),
        ([], {"on_finish": "save"}, "on_finish"),
    ],
)
def test_a_wrong_argument_is_named_at_once(events, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        UIMessageStreamResponse(events, **options)


async def test_sse_stream_sends_keepalives_and_closes_its_source():
    source, seen = Endless(), []
    stream = sse_stream(ui_message_stream(source()), keepalive=0.01)
    while seen.count(b": keepalive\n\n") < 2:
        seen.append(await anext(stream))
    await stream.aclose()
    assert (b"first" in b"".join(seen), source.closed) == (True, True)


async def test_sse_stream_with_keepalive_ends_as_its_source_does():
    parts = ui_message_stream(["a", "b"])
    assert [chunk async for chunk in sse_stream(parts, keepalive=9)][-1] == b"data: [DONE]\n\n"
    with pytest.raises(EventError):
        [chunk async for chunk in sse_stream(ui_message_stream([1], strict=True), keepalive=9)]


@contextlib.asynccontextmanager
async def anyio_timeout(seconds):
    with anyio.move_on_after(seconds):
        yield


@pytest.mark.parametrize("timeout", [anyio_timeout, asyncio.timeout])
async def test_a_timeout_that_fires_during_a_send_still_ends_the_stream(timeout):
    async def source():
        async with timeout(0.02):
            yield "kept"

    class Slow(Browser):
        async def send(self, message):
            if b"kept" in message.get("body", b"") and b"error" not in message["body"]:
                await anyio.sleep_forever()
            await super().send(message)

    browser = await Slow().get(UIMessageStreamResponse(source()))
    assert (text_in(browser.parts), error_code(browser.parts)) == ("kept", "runner_error")
    assert browser.complete


@pytest.mark.parametrize("mount", ["response", "generator"])
@pytest.mark.parametrize("is_saved", [True, False])
async def test_the_page_sees_success_only_once_on_finish_has_saved(mount, is_saved):
    browser = Browser()

    async def save(message, outcome):
        assert is_saved and b"finish" not in b"".join(browser.chunks).replace(b"finish-step", b"")

    if mount == "response":
        await browser.get(UIMessageStreamResponse(["Hi"], on_finish=save))
    else:
        async for chunk in sse_stream(ui_message_stream(["Hi"], on_finish=save)):
            browser.chunks.append(chunk)
    assert_conforms(b"".join(browser.chunks))
    assert error_code(browser.parts) == (None if is_saved else "save_failed")
