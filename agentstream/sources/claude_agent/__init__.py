"""The Claude Agent SDK, with its permission requests as approval cards."""

import dataclasses
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import partial
from typing import Any

from ..._base.extras import needs_extra
from ..._base.limits import DEFAULT_LIMITS
from ..._base.log import log
from ..._wire.messages import denial_text
from ..._wire.request import ChatRequest
from ...events import Event
from .._shared.conversation import History
from .._shared.driver import Stream, map_stream
from .._shared.environment import ENVIRONMENT_HINT
from .._shared.errors import failed, runner_unavailable
from .._shared.live_run import LiveRun
from .._shared.prompts import Piece, prompt
from .._shared.sessions import NewTurn, Sessions, answer_in
from .._shared.tools import new_call_id
from ._mapper import MessageMapper

with needs_extra("claude-agent"):
    from claude_agent_sdk import (
        ClaudeAgentOptions,
        ClaudeSDKClient,
        CLIConnectionError,
        PermissionResult,
        PermissionResultAllow,
        PermissionResultDeny,
        ProcessError,
        ToolPermissionContext,
        Transport,
    )

    from ._environment import in_plain_environment
    from ._questions import ASKING_TOOL, put_questions

__all__ = ["Sessions", "stream", "to_events", "to_messages"]

_SESSIONS = Sessions()
_UNANSWERED = "The call was not approved: the person gave no answer."

_MakeTransport = Callable[[ClaudeAgentOptions], Transport]


def stream(
    options: ClaudeAgentOptions,
    request: ChatRequest,
    *,
    name: str | None = None,
    sessions: Sessions = _SESSIONS,
    subagents: bool = False,
    keep_system: bool = False,
    transport: _MakeTransport | None = None,
    verbatim_prompts: bool = True,
) -> AsyncGenerator[Event, None]:
    """Answer a new message, or resume the run that waits in this process for its decisions.

    Your own `options.can_use_tool` is asked first, and returns None to ask the person.
    `transport` makes a `Transport` from a turn's final options. Without `verbatim_prompts`, a
    message may run slash commands, and read any file on the server by naming it as `@path`.
    With `subagents`, a sub-agent's text and calls are shown under the call that started it.
    Without a `name`, the agent is known by its system prompt and tools.
    """
    options = dataclasses.replace(
        in_plain_environment(options),
        include_partial_messages=True,
        verbatim_prompts=verbatim_prompts,
        wait_for_background_agents=True,
        # The SDK's own limit is 1 MiB, which one screenshot exceeds.
        max_buffer_size=options.max_buffer_size or DEFAULT_LIMITS.event_bytes,
    )
    if subagents:
        options = dataclasses.replace(options, forward_subagent_text=True)
    home = [str(options.cli_path), str(options.cwd), options.env.get("CLAUDE_CONFIG_DIR")]
    answer = partial(_answer, options, transport, subagents)
    return answer_in(sessions, request, [home, name or _makeup(options)], answer, keep_system)


def to_events(stream: Stream, *, subagents: bool = False) -> AsyncGenerator[Event, None]:
    """Map `query(...)` or `client.receive_response()`. For approvals, use `stream`."""
    return map_stream(stream, MessageMapper(subagents=subagents))


def to_messages(history: History, *, keep_system: bool = False) -> list[dict[str, Any]]:
    """The SDK takes only a user's messages, so this is one: a transcript, then the last message."""
    pieces = prompt(history, keep_system=keep_system)
    return [_user_message(pieces)] if pieces else []


def _makeup(options: ClaudeAgentOptions) -> list[object]:
    servers = options.mcp_servers
    return [
        str(options.system_prompt),
        options.tools,
        sorted(options.allowed_tools),
        sorted(options.disallowed_tools),
        sorted(servers) if isinstance(servers, dict) else str(servers),
        sorted(options.agents or ()),
    ]


async def _answer(
    options: ClaudeAgentOptions,
    transport: _MakeTransport | None,
    subagents: bool,
    run: LiveRun,
    turn: NewTurn,
) -> None:
    mapper = MessageMapper(subagents=subagents)
    run.place = mapper.subagents.place
    options = dataclasses.replace(options, can_use_tool=partial(_permit, options, run, mapper))
    try:
        client = await _connect(options, transport, turn.session_id)
    except (CLIConnectionError, ProcessError) as error:
        raise runner_unavailable(
            f"It could not be started: {error!r}. {ENVIRONMENT_HINT}"
        ) from None
    try:
        with run.answering(client.interrupt):
            resumed = bool(client.options.resume or options.continue_conversation)
            await client.query(_only(_user_message(turn.prompt(resumed=resumed))))
            await _relay(client, mapper, run, turn)
    finally:
        await client.disconnect()


async def _connect(
    options: ClaudeAgentOptions, transport: _MakeTransport | None, session_id: str | None
) -> ClaudeSDKClient:
    if session_id and not (options.resume or options.continue_conversation):
        resuming = dataclasses.replace(options, resume=session_id, session_id=None)
        try:
            return await _connect(resuming, transport, None)
        except ProcessError as error:
            log.warning("Starting a new session, since the last could not be resumed: %r", error)
    client = ClaudeSDKClient(options, transport(options) if transport else None)
    await client.connect()
    return client


async def _relay(
    client: ClaudeSDKClient, mapper: MessageMapper, run: LiveRun, turn: NewTurn
) -> None:
    known = None
    if turn.session_id and client.options.resume == turn.session_id:
        mapper.cost = turn.cost
    try:
        async for message in client.receive_response():
            run.emit(mapper.feed(message))
            run.mid_message = mapper.mid_message
            if (id := getattr(message, "session_id", None)) and (id, mapper.cost) != known:
                known = id, mapper.cost
                turn.remember(*known)
            await run.wait_for_room()
    except ProcessError as error:
        log.warning("Claude Code ended before its answer did: %r. %s", error, ENVIRONMENT_HINT)
        # Also after a result: the SDK was still reading, so background work was under way.
        run.emit(mapper.finish() or [failed("stream_truncated")])
    else:
        run.emit(mapper.finish())
    if mapper.was_refused:
        turn.forget()  # Resumed, it would send the API the same messages in every later turn.


async def _permit(
    options: ClaudeAgentOptions,
    run: LiveRun,
    mapper: MessageMapper,
    name: str,
    input: dict[str, Any],
    context: ToolPermissionContext,
) -> PermissionResult:
    if options.can_use_tool and (own := await options.can_use_tool(name, input, context)):
        return own
    id = context.tool_use_id or new_call_id()
    if name == ASKING_TOOL:
        return await put_questions(run, input, partial(mapper.subagents.question, id, name, input))
    answer = await run.ask(partial(mapper.card, id, name, input, context.title))
    if answer is None:
        return PermissionResultDeny(message=_UNANSWERED, interrupt=True)
    if answer.approved:
        return PermissionResultAllow()
    return PermissionResultDeny(message=denial_text(answer.reason))


async def _only(message: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
    yield message


def _user_message(pieces: list[Piece]) -> dict[str, Any]:
    message = {"role": "user", "content": [_block(piece) for piece in pieces]}
    return {"type": "user", "message": message, "parent_tool_use_id": None}


def _block(piece: Piece) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if not (piece.is_image or piece.is_pdf):
        return _block(piece.as_text())
    source = {"type": "base64", "media_type": piece.media_type, "data": piece.base64}
    return {"type": "image" if piece.is_image else "document", "source": source}
