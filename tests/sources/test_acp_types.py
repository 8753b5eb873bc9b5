"""Each of the protocol's types has a decided mapping. One that a new release adds fails here."""

import inspect
from typing import get_args

import pytest
from acp import RequestError, meta, schema

from agentstream.sources import acp
from agentstream.testing import ChatClient
from tests.sources.chats import calls, code, mount
from tests.sources.harnesses import kinds_in, tags_in
from tests.sources.test_acp_cases import chat_with

TEXT = {"type": "text", "text": "Hi"}
UPDATES = {
    "agent_message_chunk": ({"content": TEXT}, ["message_delta"]),
    "agent_thought_chunk": ({"content": TEXT}, ["thought_delta"]),
    "tool_call": ({"toolCallId": "a"}, ["tool_call"]),
    "tool_call_update": ({"toolCallId": "a"}, ["tool_call"]),
    "plan": ({"entries": [{"content": "Look"}]}, ["task"]),
    "notice": ({"title": "Slow"}, ["notice"]),
    "usage_update": ({"used": 1, "size": 2}, ["metadata"]),
    "token_usage": ({"usage": {"inputTokens": 1}}, ["usage"]),
}
NOT_SHOWN = {
    # The page has the user's message, and none of an editor's controls.
    *("user_message_chunk", "available_commands_update", "current_mode_update"),
    *("config_option_update", "session_info_update"),
    # These are for a client that has asked for them.
    *("plan_update", "plan_removed", "compaction_update", "compaction_summary_chunk"),
    *("prompt_suggestions_update", "cursor_update"),
    *("subagent_update", "session_message", "session_message_chunk"),
}
BLOCKS = {
    "text": (TEXT, "message_delta"),
    "image": ({"data": "QQ==", "mimeType": "image/png"}, "file"),
    "audio": ({"data": "QQ==", "mimeType": "audio/wav"}, "file"),
    "resource_link": ({"uri": "https://a.test"}, "source"),
    "resource": ({"resource": {"text": "Hi"}}, "message"),
}
CALL_CONTENT = {"content": "Hi", "diff": list, "terminal": list, "session": list}
STATUSES = {"pending": 0, "in_progress": 0, "completed": 1, "failed": 1}
"""How many results a call has."""
ENDINGS = {
    "end_turn": "stop",
    "max_tokens": "length",
    "refusal": "content-filter",
    "cancelled": "other",
    "max_turn_requests": "limit_reached",
}
ERRORS = {
    "auth_required": "auth_failed",
    "quota_exceeded": "provider_billing",
    "overloaded": "provider_unavailable",
    "request_cancelled": "aborted",
} | dict.fromkeys(
    (
        *("parse_error", "invalid_request", "method_not_found", "invalid_params"),
        *("internal_error", "resource_not_found", "session_not_found"),
        "unsupported_protocol_version",
    ),
    "runner_error",
)


def field(model, name):
    return model.model_fields[name].annotation


@pytest.mark.parametrize(
    "kind", tags_in(field(schema.SessionNotification, "update"), "session_update")
)
async def test_updates(kind):
    fields, expected = ({"content": TEXT}, []) if kind in NOT_SHOWN else UPDATES[kind]
    assert await kinds_in(acp.to_events([{"sessionUpdate": kind, **fields}])) == expected


@pytest.mark.parametrize("kind", tags_in(field(schema.AgentMessageChunk, "content"), "type"))
async def test_blocks(kind):
    fields, expected = BLOCKS[kind]
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": kind, **fields}}
    assert await kinds_in(acp.to_events([update, {"stopReason": "end_turn"}])) == [expected, "done"]


@pytest.mark.parametrize("kind", tags_in(field(schema.ToolCallStart, "content"), "type"))
async def test_a_calls_content(kind):
    content = [{"type": kind, **({"content": TEXT} if kind == "content" else {})}]
    call = {"sessionUpdate": "tool_call", "toolCallId": "a", "status": "completed"}
    [(_, _, output)] = calls(await read(call | {"content": content}, {"stopReason": "end_turn"}))
    assert output == (content if CALL_CONTENT[kind] is list else CALL_CONTENT[kind])


@pytest.mark.parametrize("status", tags_in(schema.ToolCallStart, "status"))
async def test_a_calls_status(status):
    call = {"sessionUpdate": "tool_call", "toolCallId": "a", "status": status}
    assert (await kinds_in(acp.to_events([call]))).count("tool_result") == STATUSES[status]


@pytest.mark.parametrize("reason", get_args(field(schema.PromptResponse, "stop_reason")))
async def test_endings(reason):
    said = {"sessionUpdate": "agent_message_chunk", "content": TEXT}
    reply = await read(said, {"stopReason": reason})
    assert (code(reply) or reply.frames[-1]["finishReason"]) == ENDINGS[reason]


@pytest.mark.parametrize(
    "name", [name for name, value in vars(RequestError).items() if isinstance(value, classmethod)]
)
async def test_errors(name):
    make = getattr(RequestError, name)
    required = [p for p in inspect.signature(make).parameters.values() if p.default is p.empty]
    error = make(*["x"] * len(required)).to_error_obj()
    assert code(await chat_with({"error": error}).send("Hi")) == ERRORS[name]


def test_what_an_agent_may_ask_of_a_client():
    served = {"session/update", "session/request_permission"}
    not_offered = ("fs/", "terminal/", "mcp/", "elicitation/", "auth/", "quota/")
    assert {m for m in meta.CLIENT_METHODS.values() if not m.startswith(not_offered)} == served
    kinds = {"allow_once", "allow_always", "reject_once", "reject_always"}
    assert set(tags_in(schema.PermissionOption, "kind")) == kinds


async def read(*stream):
    return await ChatClient(mount(lambda turn: acp.to_events(stream))).send("Hi")
