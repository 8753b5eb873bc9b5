"""A runner: a program in any language that reads one JSON request and writes NDJSON records."""

from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Literal

from ..._base.errors import AgentError
from ..._base.iterate import AnyIterable, Closing, Source
from ..._base.json import dumps, loads
from ..._base.limits import DEFAULT_LIMITS, Limits
from ..._base.lines import InputError
from ..._base.ndjson import DocumentReader
from ..._wire.answers import Decision
from ..._wire.request import ChatRequest
from ...events import Event
from .._shared.conversation import History
from .._shared.edits import check_edits
from .._shared.errors import as_event, failed, runner_unavailable, unreadable
from .._shared.process import Command, Path, Process, check_command
from .._shared.prompts import plain_messages
from ._agenta import agenta_request, with_unused_approvals

if TYPE_CHECKING:
    import httpx

__all__ = ["stream", "to_events", "to_messages", "to_request"]


def stream(
    runner: str | Command,
    request: ChatRequest | Mapping[str, Any],
    *,
    dialect: Literal["agenta"] | None = None,
    fields: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    client: "httpx.AsyncClient | None" = None,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    keep_system: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> AsyncGenerator[Any, None]:
    """Post the request to a URL, or write it to a command's standard input, and read the records.

    A `ChatRequest` is sent as `to_request` spells it, and a mapping as it is, with `fields` added
    to either. `headers` and `client` go with a URL; `cwd` and `env`, which adds to a plain
    environment, with a command.
    """
    given, decisions = request, request.decisions if isinstance(request, ChatRequest) else []
    if isinstance(request, ChatRequest):
        try:
            request = to_request(request, dialect=dialect, keep_system=keep_system)
        except AgentError as error:
            return _refuse(error)
    body = dumps(_with_fields(request, fields))
    records = _ask(runner, body, headers, client, cwd, env, limits)
    if dialect and decisions:
        records = with_unused_approvals(records, decisions)
    return Closing(records, records.aclose, given)


def to_events(
    stream: AnyIterable[bytes], *, limits: Limits = DEFAULT_LIMITS
) -> AsyncGenerator[Any, None]:
    """Read a runner's output, in chunks that are cut anywhere."""
    chunks = Source(stream)
    return Closing(_read_and_close(chunks, limits), chunks.aclose)


def to_messages(history: History, *, keep_system: bool = False) -> list[dict[str, Any]]:
    """A `{role, content}` for each step, holding text, files, and calls with their results."""
    return plain_messages(history, keep_system=keep_system)


def to_request(
    request: ChatRequest,
    *,
    dialect: Literal["agenta"] | None = None,
    fields: Mapping[str, Any] | None = None,
    keep_system: bool = False,
) -> dict[str, Any]:
    """What a runner needs for a new turn, or to resume a paused one.

    `dialect="agenta"` spells it for Agenta's runner. `fields` is added at the top level.
    """
    if dialect not in (None, "agenta"):
        raise ValueError(f"dialect must be 'agenta' or None, not {dialect!r}")
    for decision in request.decisions:
        check_edits(decision)
    spell = agenta_request if dialect else _own_request
    return _with_fields(spell(request, keep_system=keep_system), fields)


def _ask(
    runner: str | Command,
    body: bytes,
    headers: Mapping[str, str] | None,
    client: "httpx.AsyncClient | None",
    cwd: Path | None,
    env: Mapping[str, str] | None,
    limits: Limits,
) -> AsyncGenerator[Any, None]:
    if not isinstance(runner, str):
        check_command(runner)
        if headers is not None or client is not None:
            raise TypeError("headers and client are for a URL, not a command")
        return _run(runner, body + b"\n", cwd, env or {}, limits)
    if not runner.lower().startswith(("http://", "https://")):
        raise ValueError("runner must be an http or https URL, or a command given as a list")
    if cwd is not None or env is not None:
        raise TypeError("cwd and env are for a command, not a URL")
    from .._shared.http import post

    return to_events(
        post(
            runner,
            body,
            headers,
            client,
            accept="application/x-ndjson",
            is_output=_is_failed_result,
        ),
        limits=limits,
    )


async def _refuse(error: AgentError) -> AsyncGenerator[Any, None]:
    yield as_event(error)


def _with_fields(request: Mapping[str, Any], fields: Mapping[str, Any] | None) -> dict[str, Any]:
    for name in fields or ():
        if name in request:
            raise ValueError(f"fields may not replace the request's own {name!r}")
    return {**request, **(fields or {})}


def _own_request(request: ChatRequest, *, keep_system: bool) -> dict[str, Any]:
    return {
        "chatId": request.chat_id,
        "trigger": request.trigger,
        "messages": to_messages(request, keep_system=keep_system),
        "decisions": [_decision(decision) for decision in request.decisions],
    }


def _decision(decision: Decision) -> dict[str, Any]:
    return {
        "toolCallId": decision.call_id,
        "approvalId": decision.approval_id,
        "approved": decision.approved,
        "reason": decision.reason,
        "verified": decision.verified,
        "name": decision.name,
        "input": decision.input,
    }


class _Output:
    """A runner's output, and how far it got."""

    def __init__(self, limits: Limits) -> None:
        self._reader = DocumentReader(limits)
        self._in_records = False
        self._said_done = False
        self.began = False
        self.has_result = False

    @property
    def complete(self) -> bool:
        """Records end with a result. Bare events have none, and end with `done`."""
        return self.has_result or (self._said_done and not self._in_records)

    async def read(self, chunks: AsyncIterable[bytes]) -> AsyncGenerator[Any, None]:
        try:
            async for chunk in chunks:
                for _, item in self._reader.feed(chunk):
                    yield self._note(item)
                    if self.has_result:
                        return
        except InputError as error:
            raise unreadable(error) from None
        try:
            for _, item in self._reader.close():
                yield self._note(item)
        except InputError:
            self.began, self._said_done = True, False  # It stopped in the middle of a record.

    def _note(self, item: Any) -> Any:
        self.began = True
        if isinstance(item, dict):
            if "type" in item:
                self._said_done = item["type"] == "done" or (
                    self._said_done and item["type"] in ("usage", "metadata")
                )
            elif item.get("kind") == "event":
                self._in_records = True
            elif item.get("kind") == "result":
                self.has_result = isinstance(item.get("result"), dict)
            else:
                self.has_result = "ok" in item and "kind" not in item
        return item

    def cut_off(self) -> Event:
        return failed("stream_truncated" if self.began else "no_output")


async def _read_and_close(chunks: Source[bytes], limits: Limits) -> AsyncGenerator[Any, None]:
    output = _Output(limits)
    async with aclosing(chunks), aclosing(output.read(chunks)) as items:
        async for item in items:
            yield item
    if not output.complete:
        yield output.cut_off()


async def _run(
    command: Command, body: bytes, cwd: Path | None, env: Mapping[str, str], limits: Limits
) -> AsyncGenerator[Any, None]:
    output, status, died = _Output(limits), None, False
    process = await Process.start(command, cwd=cwd, env=env, input=body)
    try:
        async with aclosing(_chunks(process)) as chunks, aclosing(output.read(chunks)) as items:
            async for item in items:
                yield item
        if not output.has_result:
            status = await process.exit_status()
            died = bool(status) or not output.complete
    except AgentError:
        died = True
        raise
    finally:
        # After its result it may have state to save, though a failed result closes us at once.
        await process.close(patient=output.has_result, failed=died)
    if status and not output.began:
        raise runner_unavailable(f"It exited with status {status}, and wrote nothing.")
    if died:
        yield output.cut_off()


async def _chunks(process: Process) -> AsyncGenerator[bytes, None]:
    while chunk := await process.read():
        yield chunk


def _is_failed_result(body: bytes) -> bool:
    try:
        record = loads(body)
    except ValueError:
        return False
    if isinstance(record, dict) and record.get("kind") == "result":
        record = record.get("result")
    return isinstance(record, dict) and record.get("ok") is False
