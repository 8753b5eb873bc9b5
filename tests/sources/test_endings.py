"""A page is told how a model's reply really ended, and what it cost."""

from contextlib import aclosing

import pytest

from agentstream import reduce_events
from tests.sources.providers import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    chunk,
    fragment,
    message,
    response,
    show,
    thinking_block,
)

AT_THE_LIMIT = {"ending": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}


@pytest.mark.parametrize(
    ("provider", "stream", "code"),
    [
        (CHAT, [chunk("length", reasoning_content="Hm")], "limit_reached"),
        (RESPONSES, response(**AT_THE_LIMIT), "limit_reached"),
        (ANTHROPIC, message(thinking_block("Hm"), stop="max_tokens"), "limit_reached"),
        (ANTHROPIC, message(stop="model_context_window_exceeded"), "context_length_exceeded"),
        (ANTHROPIC, message(thinking_block("Hm")), "no_output"),
    ],
)
async def test_an_empty_answer_names_the_limit_that_it_met(provider, stream, code):
    assert (await show(provider, stream)).error == code


async def test_a_call_does_not_run_after_an_unknown_reason():
    shown = await show(CHAT, [chunk("unheard_of", tool_calls=[fragment("{}", "f", id="c1")])])
    assert not any(event["type"] == "tool_call" for event in shown.events)


async def test_a_proxys_closing_stop_does_not_hide_the_limit():
    shown = await show(CHAT, [chunk("length", content="Hi"), chunk("stop")])
    assert shown.message["metadata"]["incomplete"] == "length"


def counted(completion_tokens, finish=None):
    usage = {"prompt_tokens": 10, "completion_tokens": completion_tokens}
    return chunk(finish, content="Hi") | {"usage": usage}


@pytest.mark.parametrize(
    ("provider", "stream"),
    [(ANTHROPIC, ANTHROPIC.reply("Hi")), (CHAT, [counted(1), counted(3), counted(5, "stop")])],
)
async def test_usage_is_reported_as_it_comes_and_counted_once(provider, stream):
    events = []
    async with aclosing(provider.source.to_events(stream)) as stopped:
        while sum(event["type"] == "message_delta" for event in events) < 2:
            events.append(await anext(stopped))
    assert reduce_events(events)["metadata"]["usage"]["input"] == 10
    whole = (await show(provider, stream)).usage
    assert (whole["input"], whole["output"], whole["total"]) == (10, 5, 15)
