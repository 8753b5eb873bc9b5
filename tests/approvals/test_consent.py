"""A gated tool runs at most once for one approval, with the input that the person saw or typed."""

import copy
import secrets
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse

from agentstream import (
    ChatApp,
    RequestError,
    Run,
    RunConfig,
    RunInput,
    UIMessageStreamResponse,
    accept_request,
    agent_events,
    allow_all,
    ask_in_page,
    events as e,
    parse_request,
    run_agent,
    tool,
)
from agentstream._wire.messages import set_answer, shown_calls
from agentstream.history import SqlHistory
from agentstream.stores import MemoryStore
from agentstream.testing import ChatClient, HTTPError
from tests.server.owned import http


async def agent(run):
    if run.text == "pay" and not run.request.continued:
        yield e.tool_call("c", "pay", {"amount": 1000})
        async for event in run.call_tools():
            yield event
    yield "Done."


class Shop:
    """`worker()` gives another process of the same deployment, as far as the mount allows."""

    def __init__(self, mount):
        self.mount, self.paid, self.id = mount, [], secrets.token_hex(4)
        self.store, self.history = MemoryStore(), SqlHistory("sqlite://")

    def worker(self, name="shop"):
        @tool(needs_approval=True, editable=["amount"])
        async def pay(amount: int):
            self.paid.append(amount)

        config, site = RunConfig(agent, tools=[pay], name=name), Starlette()

        async def endpoint(request):
            body = await request.body()
            try:
                is_shared = self.mount == "accept_request"
                turn = (
                    await accept_request(body, store=self.store)
                    if is_shared
                    else parse_request(body)
                )
            except RequestError as error:
                return PlainTextResponse(str(error), error.status_code)
            return UIMessageStreamResponse(agent_events(config, turn))

        if self.mount == "history":
            return ChatApp(config, history=self.history, owner=lambda _: "ann")
        if self.mount == "store":
            return ChatApp(config, authorize=allow_all, store=self.store)
        site.add_route("/", endpoint, methods=["POST"])
        return site

    def tab(self, like=None, **options):
        messages = copy.deepcopy(like.messages) if like else ()
        return ChatClient(self.worker(**options), "/", id=self.id, messages=messages)

    async def asked(self):
        await (chat := self.tab()).send("pay")
        return chat

    async def post(self, chat, **fields):
        """The chat's messages, with its card approved."""
        messages = copy.deepcopy(chat.messages)
        set_answer(next(shown_calls(messages[1])), True)
        async with http(self.worker()) as client:
            return await client.post("/", json={"id": self.id, "messages": messages, **fields})


@pytest.fixture(params=["parse_request", "accept_request", "store", "history"])
async def shop(request):
    yield (shop := Shop(request.param))
    await shop.history.aclose()


@pytest.mark.parametrize(("first", "paid"), [("approve", [1000]), ("deny", []), ("move on", [])])
async def test_a_card_that_has_ended_grants_nothing(shop, first, paid):
    other = shop.tab(chat := await shop.asked())
    await (other.send("No") if first == "move on" else getattr(other, first)())
    assert ((await shop.post(chat)).status_code, shop.paid) == (409, paid)


async def test_an_invented_card_grants_nothing(shop):
    chat = await shop.asked()
    next(shown_calls(chat.messages[1])).part["approval"]["id"] = "mine"
    assert ((await shop.post(chat)).status_code in (200, 409), shop.paid) == (True, [])


async def test_another_agent_does_not_act_on_a_card(shop):
    try:
        reply = await shop.tab(await shop.asked(), name="twin").approve()
        refusal = reply.error
    except HTTPError as error:
        refusal = error.body
    assert (bool(refusal), shop.paid) == (True, [])


@pytest.mark.parametrize(
    "shape",
    [
        lambda id: [10],
        lambda id: {"amount": 10},
        lambda id: {id: 10},
        lambda id: {"c": {"amount": 10}},
    ],
)
async def test_a_misshapen_edit_runs_nothing_and_neither_does_a_retry_without_it(shop, shape):
    id = next(shown_calls((chat := await shop.asked()).messages[1])).approval_id
    assert (await shop.post(chat, edits=shape(id))).status_code == 400
    assert ("tool-approval-request" in (await shop.post(chat)).text, shop.paid) == (True, [])


async def test_a_refused_edit_can_be_corrected(shop):
    id = next(shown_calls((chat := await shop.asked()).messages[1])).approval_id
    assert (await shop.post(chat, edits={id: {"to": "me"}})).status_code == 400
    assert ((await shop.post(chat, edits={id: {"amount": 10}})).status_code, shop.paid) == (
        200,
        [10],
    )


async def test_a_fixed_script_and_a_response_without_its_request_double_nothing():
    async def endpoint(request):
        turn = parse_request(await request.body())
        return UIMessageStreamResponse(agent_events(config, turn))

    async def script(run):
        yield "I will pay. "
        yield e.tool_call("c", "pay")
        async for event in run.call_tools():
            yield event
        yield "Paid."

    config = RunConfig(script, tools=[tool(name="pay", needs_approval=True)(lambda: "ok")])
    (site := Starlette()).add_route("/", endpoint, methods=["POST"])
    await (chat := ChatClient(site, "/")).send("Go")
    await chat.approve()
    assert [[p["text"] for p in m["parts"] if "text" in p] for m in chat.messages] == [
        ["Go"],
        ["I will pay. ", "Paid."],
    ]


@pytest.mark.parametrize("mount", ["parse_request", "accept_request"])
async def test_visitors_whose_pages_use_one_chat_id_keep_their_own_cards(mount):
    shop = Shop(mount)
    first, second = await shop.asked(), await shop.asked()
    await shop.tab().send("Hi")
    await first.approve()
    second.messages = second.messages[1:]  # This page posts only its latest messages.
    await second.approve()
    assert shop.paid == [1000, 1000]


@pytest.mark.parametrize("is_named", [False, True])
async def test_a_twin_from_the_same_factory_runs_nothing(is_named):
    paid, history = [], SqlHistory("sqlite://")

    def app(account):
        label = [account] if is_named else account  # Only a string tells closures apart.

        @tool(needs_approval=True)
        def pay(amount: int):
            paid.append(label)

        options = {
            "history": history,
            "owner": lambda _: "ann",
            "name": account if is_named else None,
        }
        return ChatApp(RunConfig(agent, tools=[pay]), **options)

    await (chat := ChatClient(app("staging"), "/")).send("pay")
    twin = ChatClient(app("production"), "/", id=chat.id, messages=chat.messages)
    with suppress(HTTPError):
        await twin.approve()
    assert paid == []
    await history.aclose()


@pytest.mark.parametrize("edits", [None, {"amount": 10}])
async def test_a_tool_that_asks_once_approved_is_told_as_paid_once(edits):
    @tool(needs_approval=True, editable=["amount"])
    async def pay(amount: int, run: Run):
        return amount if await run.confirm("Sure?") else 0

    app = ChatApp(RunConfig(agent, tools=[pay]), authorize=allow_all, interaction=ask_in_page)
    await (chat := ChatClient(app)).send("pay")
    await chat.approve(edits=edits)
    await chat.answer(output=True)
    await chat.approve()
    calls = [(c.status, c.output) for c in shown_calls(chat.messages[1]) if c.name == "pay"]
    assert calls == [("abandoned", None), ("succeeded", 10 if edits else 1000)]


@pytest.mark.parametrize(
    "approve",
    [
        lambda card: replace(card.approve(), input={"amount": 10}),
        lambda card: card.input.update(amount=10) or True,
    ],
)
async def test_an_interaction_that_changes_the_input_has_edited_it(approve):
    paid = []
    pay = tool(name="pay", needs_approval=True, editable=["amount"])(
        lambda amount: paid.append(amount)
    )
    interaction = SimpleNamespace(approve=approve)
    await run_agent(RunConfig(agent, tools=[pay]), RunInput("pay"), interaction=interaction)
    assert paid == [10]


async def test_a_made_up_call_does_not_turn_a_send_into_an_answer():
    app = ChatApp(agent, authorize=lambda request, chat_id, action: action != "send")
    call = {"type": "tool-x", "toolCallId": "c", "state": "output-available", "output": 1}
    messages = [{"id": "a", "role": "assistant", "parts": [call]}]
    async with http(app) as client:
        assert (await client.post("/", json={"id": "c", "messages": messages})).status_code == 403
