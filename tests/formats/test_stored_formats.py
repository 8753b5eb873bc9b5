"""What a release stored must open in every later one. Never regenerate these samples.

Redis keys are frozen in `tests/stores/test_stores.py`, and manifests in `tests/manifest/`.
"""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agentstream import (
    ChatApp,
    RunConfig,
    RunInput,
    accept_request,
    events,
    parse_request,
    reduce_events,
    run_agent,
    tool,
)
from agentstream._wire.messages import shown_calls
from agentstream.history import SqlHistory
from agentstream.stores import RedisStore
from agentstream.testing import ChatClient

FOLDER = Path(__file__).parent


@pytest.fixture
async def accept(redis_server):
    """Only a shared store can show that a signed card is unused."""
    store = RedisStore(redis_server.url, prefix=secrets.token_hex(4))
    yield lambda name: accept_request((FOLDER / name).read_bytes(), store=store, secret="frozen")
    await store.aclose()


def test_without_a_shared_store_a_signed_card_is_shown_again():
    request = parse_request((FOLDER / "approved-1.json").read_bytes(), secret="frozen")
    [card] = [c for c in shown_calls(request.continued) if c.status == "asking"]
    assert (request.decisions, card.manifest) == ([], {"rows": 1})


async def test_a_saved_message_with_a_signed_approval_in_format_1(accept):
    request = await accept("approved-1.json")
    [decision] = request.decisions
    assert (decision.approval_id, decision.verified, decision.manifest) == ("a1", True, {"rows": 1})
    assert repr(decision.input) == repr({"to": 2**63 + 1, "amount": 1.0})
    assert request.tool_outputs == []

    message = reduce_events([events.tool_result("c2", "paid")], request=request)
    outputs = [
        (part["toolCallId"], part["output"]) for part in message["parts"] if "output" in part
    ]
    assert outputs == [("c1", "first"), ("c1__use2", "second"), ("c2", "paid")]


async def test_an_approval_in_format_1_still_vouches_for_the_results_before_it(accept):
    async def agent(run):
        for id, name in (("c1", "look"), ("c2", "pay")):
            yield events.tool_call(id, name)
            async for event in run.call_tools():
                yield event
        yield str([run.results[id].output for id in ("c1", "c2")])

    look = tool(name="look")(lambda: "run again")
    pay = tool(name="pay", needs_approval=True)(lambda: "paid")
    request = await accept("receipt-1.json")
    result = await run_agent(RunConfig(agent, tools=[look, pay]), RunInput.from_request(request))
    assert result.text == "[{'balance': 1.0}, 'paid']"


async def test_sql_tables_in_format_1_with_a_card_in_format_2(tmp_path):
    with closing(sqlite3.connect(tmp_path / "chats.db")) as database:
        database.executescript((FOLDER / "tables-1.sql").read_text())
    history = SqlHistory(f"sqlite:///{tmp_path}/chats.db")
    pay = tool(name="pay", needs_approval=True)(lambda amount: repr(amount))
    app = ChatApp(
        RunConfig(lambda run: "Done.", tools=[pay]), history=history, owner=lambda _: "u7"
    )
    chat = ChatClient(app, id="frozen")
    assert (await chat.load())["title"] == "First try"
    assert [message["role"] for message in chat.messages] == ["user", "assistant"]
    assert (await chat.approve()).parts[1]["output"] == "20.0"
    assert await history.paused.take("key") == b"run"
    await history.aclose()
