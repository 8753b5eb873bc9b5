"""Each of the SDK's types has a decided mapping. One that a new release adds fails here."""

import dataclasses
from typing import get_args

import claude_agent_sdk as sdk
import pytest
from claude_agent_sdk import types

from agentstream.sources import claude_agent
from tests.sources.chats import code
from tests.sources.claude_code import ClaudeCode, text
from tests.sources.harnesses import kinds_in, with_subclasses
from tests.sources.test_claude_agent import Backend

MESSAGES = {
    "AssistantMessage": ({"content": [sdk.TextBlock("Hi")]}, ["message"]),
    "UserMessage": ({"content": [sdk.ToolResultBlock("c")]}, ["tool_result"]),
    "StreamEvent": ({"event": {"type": "message_start"}}, ["step_start"]),
    "ResultMessage": ({"result": "Hi"}, ["message", "done"]),
    # The SDK waits for a task, and Claude then reports on it in a turn of its own.
    "TaskStartedMessage": ({}, []),
    "TaskProgressMessage": ({}, []),
    "TaskUpdatedMessage": ({}, []),
    "TaskNotificationMessage": ({}, []),
    # These are about the server's account and settings. A refused call also comes as an error.
    "SystemMessage": ({}, []),
    "HookEventMessage": ({}, []),
    "MirrorErrorMessage": ({}, []),
    "RateLimitEvent": ({}, []),
    # Later messages have the new session's id.
    "ConversationResetMessage": ({}, []),
}
BLOCKS = {
    "TextBlock": "message",
    "ThinkingBlock": "thought",
    "ToolUseBlock": "tool_call",
    "ServerToolUseBlock": "tool_call",
    "ToolResultBlock": "tool_result",
    "ServerToolResultBlock": "tool_result",
}
REFUSALS = {
    "authentication_failed": "auth_failed",
    "billing_error": "provider_billing",
    "rate_limit": "rate_limited",
    "server_error": "provider_unavailable",
    "invalid_request": "runner_error",
    "unknown": "runner_error",
}
ERRORS_AT_START = {
    "CLIConnectionError": (["private"], "runner_unavailable"),
    "CLINotFoundError": (["private"], "runner_unavailable"),
    "ProcessError": (["private"], "runner_unavailable"),
    "ResultError": (["private"], "runner_unavailable"),
    "ClaudeSDKError": (["private"], "runner_error"),
    "CLIJSONDecodeError": (["private", ValueError()], "runner_error"),
    "MessageParseError": (["private"], "runner_error"),
}


def names(classes):
    return sorted({each.__name__ for root in classes for each in with_subclasses(root)})


def made(name, blank, **given):
    kind = getattr(types, name)
    required = (f.name for f in dataclasses.fields(kind) if f.default is dataclasses.MISSING)
    return kind(**dict.fromkeys(required, blank) | given)


@pytest.mark.parametrize("name", names(get_args(types.Message)))
async def test_messages(name):
    fields, expected = MESSAGES[name]
    assert await kinds_in(claude_agent.to_events([made(name, "", **fields)])) == expected


@pytest.mark.parametrize("name", names(get_args(types.ContentBlock)))
async def test_blocks(name):
    message = sdk.AssistantMessage([made(name, "x")], "model")
    assert await kinds_in(claude_agent.to_events([message])) == [BLOCKS[name]]


@pytest.mark.parametrize("error", get_args(types.AssistantMessageError))
async def test_refusals(error):
    async def script(cli):
        cli.says(text("API Error"), partial=False, error=error)
        cli.result(is_error=True)

    assert code(await Backend(script).chat.send("Hi")) == REFUSALS[error]


@pytest.mark.parametrize("error", with_subclasses(sdk.ClaudeSDKError))
async def test_errors(error, monkeypatch):
    arguments, expected = ERRORS_AT_START[error.__name__]

    async def connect(self):
        raise error(*arguments)

    monkeypatch.setattr(ClaudeCode, "connect", connect)
    reply = await Backend(None).chat.send("Hi")
    assert code(reply) == expected and "private" not in str(reply.frames)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"stop_reason": "end_turn", "terminal_reason": "completed"}, "stop"),
        ({"stop_reason": "tool_use", "structured_output": {}}, "stop"),
        ({"stop_reason": "max_tokens"}, "length"),
        ({"stop_reason": "refusal"}, "content-filter"),
        ({"stop_reason": "tool_use", "terminal_reason": "tool_deferred"}, "other"),
        ({"stop_reason": "end_turn", "terminal_reason": "of_next_year"}, "other"),
        ({"stop_reason": "end_turn", "subtype": "of_next_year"}, "other"),
        ({"stop_reason": "of_next_year"}, "other"),
    ],
)
async def test_endings(fields, expected):
    """The SDK types these as any string, so there is no list to walk."""

    async def script(cli):
        cli.result(result="Hi", **fields)

    assert (await Backend(script).chat.send("Hi")).frames[-1]["finishReason"] == expected
