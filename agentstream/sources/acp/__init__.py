"""An agent that speaks the Agent Client Protocol, with its permission requests as cards."""

import os
from collections.abc import AsyncGenerator, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from ... import events
from ..._base.errors import AgentError
from ..._base.extras import needs_extra
from ..._base.limits import DEFAULT_LIMITS, Limits
from ..._base.log import log
from ..._wire.request import ChatRequest
from ...events import Event
from .._shared.conversation import History
from .._shared.driver import Stream, map_stream
from .._shared.environment import settings_in
from .._shared.errors import failed, runner_unavailable
from .._shared.fields import Json, mapping, string
from .._shared.live_run import LiveRun
from .._shared.process import Command, Path, Process, check_command
from .._shared.prompts import Piece, prompt
from .._shared.sessions import NewTurn, Sessions, answer_in
from ._client import Client
from ._mapper import UpdateMapper

with needs_extra("acp"):
    from acp import PROTOCOL_VERSION, RequestError
    from acp.schema import NewSessionRequest, PromptCapabilities

__all__ = ["Sessions", "stream", "to_events", "to_messages"]

_SESSIONS = Sessions()
# An agent sends `token_usage` updates only to a client that asks for them.
_CAPABILITIES: Json = {"session": {"tokenUsage": {}}}
# An agent may give these codes another meaning, so the protocol's own words must come with them.
_REFUSALS = {
    (-32000, "Authentication required"): "auth_failed",
    (-32003, "Quota exceeded"): "provider_billing",
    (-32004, "Overloaded"): "provider_unavailable",
    (-32800, "Request cancelled"): "aborted",
}


def stream(
    command: Command,
    request: ChatRequest,
    *,
    cwd: Path = ".",
    env: Mapping[str, str] | None = None,
    name: str | None = None,
    sessions: Sessions = _SESSIONS,
    keep_system: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    **options: Any,
) -> AsyncGenerator[Event, None]:
    """Answer a new message, or resume the run that waits in this process for its decisions.

    The agent gets `env` and a few basic variables, not the server's whole environment.
    `options` are those of `session/new`, such as `mcp_servers`.
    Without a `name`, the agent is known by `env`, apart from its keys, and by its MCP servers.
    """
    check_command(command)
    if unknown := options.keys() - NewSessionRequest.model_fields.keys():
        raise TypeError(f"session/new has no option {min(unknown)!r}")
    setup = NewSessionRequest(cwd=os.path.abspath(cwd), **{"mcp_servers": [], **options})
    answer = partial(_answer, command, env, _wire(setup), limits)
    makeup = [settings_in(env or {}), sorted(server.name for server in setup.mcp_servers)]
    agent = [[os.fspath(word) for word in command], setup.cwd, name or makeup]
    return answer_in(sessions, request, agent, answer, keep_system)


def to_events(stream: Stream) -> AsyncGenerator[Event, None]:
    """Map one turn's session updates, closed by the response to its prompt."""
    return map_stream(stream, UpdateMapper())


def to_messages(
    history: History, *, keep_system: bool = False, capabilities: PromptCapabilities | None = None
) -> list[dict[str, Any]]:
    """The content blocks of one prompt: a transcript, then the last message.

    A file that the agent's `capabilities` do not cover is given as text, or only named.
    """
    accepted = _wire(capabilities) if capabilities else {}
    return [_block(piece, accepted) for piece in prompt(history, keep_system=keep_system)]


async def _answer(
    command: Command,
    env: Mapping[str, str] | None,
    setup: Json,
    limits: Limits,
    run: LiveRun,
    turn: NewTurn,
) -> None:
    process = await Process.start(command, cwd=setup["cwd"], env=env)
    client, answered = Client(process, run, limits), False
    try:
        await _prompt(client, setup, run, turn)
        answered = True
    except RequestError as error:
        run.emit([_refusal(error)])
    except ConnectionError:
        if client.error is not None:
            raise client.error from None
        if client.mapper.session_id is None:
            raise runner_unavailable("It ended before its session began.") from None
        run.emit(client.mapper.finish())
    finally:
        run.protect()
        await client.connection.close()
        await process.close(patient=answered, failed=not (answered or run.stopped))


async def _prompt(client: Client, setup: Json, run: LiveRun, turn: NewTurn) -> None:
    agent = client.connection
    greeting = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": _CAPABILITIES}
    reply = mapping(await agent.send_request("initialize", greeting))
    if (version := reply.get("protocolVersion")) != PROTOCOL_VERSION:
        line = "The agent speaks another version of the Agent Client Protocol."
        raise AgentError(line, detail=f"It speaks version {version!r}, not {PROTOCOL_VERSION}.")
    capabilities = mapping(reply.get("agentCapabilities"))

    resumed = await _reopen(client, capabilities, setup, turn.session_id)
    id = resumed or string(mapping(await agent.send_request("session/new", setup)).get("sessionId"))
    accepted = mapping(capabilities.get("promptCapabilities"))
    blocks = [_block(piece, accepted) for piece in turn.prompt(resumed=bool(resumed))]

    client.mapper.session_id = id
    with run.answering(partial(agent.send_notification, "session/cancel", {"sessionId": id})):
        response = await agent.send_request("session/prompt", {"sessionId": id, "prompt": blocks})
    turn.remember(id)
    await client.wait_for_silence()  # OpenCode sends the end of its text after its response.
    if resumed and not (client.mapper.has_worked or run.stopped):
        turn.forget()  # Some agents load a session that they have lost, and then say nothing.
    run.emit(client.mapper.feed({"stopReason": None, **mapping(response)}))


async def _reopen(client: Client, capabilities: Json, setup: Json, id: str | None) -> str | None:
    """The chat's session, if the agent can take it up again."""
    resumes = mapping(capabilities.get("sessionCapabilities")).get("resume") is not None
    if id is None or not (resumes or capabilities.get("loadSession")):
        return None
    try:
        method = "session/resume" if resumes else "session/load"
        await client.connection.send_request(method, {**setup, "sessionId": id})
    except RequestError as error:
        log.warning("Starting a new session, since the last could not be resumed: %r", error)
        return None
    await client.wait_for_silence()  # Some agents replay the old turns after their response.
    return id


def _refusal(error: RequestError) -> Event:
    if code := _REFUSALS.get((error.code, str(error))):
        return failed(code)
    # As an exception, so that it is classified and never shown: `data` may be a traceback.
    cause = RuntimeError(f"The agent answered {error.code}: {error} {error.data!r}")
    return events.Error(type="error", message=cause)


def _block(piece: Piece, accepted: Json) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    kind, media_type = piece.kind, piece.media_type
    if piece.content and kind in ("image", "audio") and accepted.get(kind):
        return {"type": kind, "mimeType": media_type, "data": piece.base64}
    if piece.content and kind != "text" and accepted.get("embeddedContext"):
        uri = f"attachment:{quote(piece.name, safe='', errors='replace')}"
        resource = {"uri": uri, "mimeType": media_type, "blob": piece.base64}
        return {"type": "resource", "resource": resource}
    return _block(piece.as_text(), accepted)


def _wire(model: NewSessionRequest | PromptCapabilities) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
