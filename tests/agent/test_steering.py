"""Browser tools, questions and edits, through the real client."""

import pytest

from agentstream import (
    ChatApp,
    Run,
    RunConfig,
    RunInput,
    Tool,
    allow_all,
    ask_in_page,
    events as e,
    run_agent,
    tool,
)
from agentstream.sources import openai_chat
from agentstream.testing import ChatClient, HTTPError

from .test_progress import calling


def waiting(result):
    return [
        part
        for part in result.tool_parts
        if part["state"] == "input-available" and not part.get("providerExecuted")
    ]


def test_a_browser_tool_pauses_as_a_card_does(page_for):
    ran = []
    locate = Tool.in_browser("locate", input_schema={"properties": {"exact": {"type": "boolean"}}})
    look = tool(name="look")(lambda: ran.append(1) or "seen")
    page = page_for(calling([look, locate], ("look", {}), ("locate", {"exact": True})))
    assert [call["toolName"] for call in page.send("Go").tool_calls] == ["locate"]
    assert (page.answer("c1", "Oslo").text, ran) == ("['seen', 'Oslo']", [1])


def test_each_question_gets_its_own_answer(page_for):
    paid, prompts = [], []

    async def agent(run):
        yield e.tool_call("c", "pay", {})
        async for event in run.call_tools():
            yield event
        region = await run.ask("Where?", choices=["eu", "us"])
        again = await run.ask("Where?", choices=["eu", "us"])
        yield f"{region.value} {again.value} {await run.confirm('Sure?')}"
        prompts.append(str(openai_chat.to_messages(run.messages)))

    page = page_for(
        RunConfig(agent, tools=[tool(name="pay", needs_approval=True)(lambda: paid.append(1))])
    )
    page.send("Go")
    result, asked = page.approve(), []
    for answer in ("mars", "us", "eu", True):
        [question] = waiting(result)
        asked.append((question["type"], question["input"]))
        result = page.answer(question["toolCallId"], answer)
    where = ("tool-ask_user", {"question": "Where?", "choices": ["eu", "us"]})
    assert asked == [where] * 3 + [("tool-ask_user", {"question": "Sure?", "confirm": True})]
    assert (result.text, paid, "ask_user" in prompts[0]) == ("us eu True", [1], False)


def test_tools_that_ask_stay_running_and_go_on_without_a_new_call(page_for):
    @tool
    async def book(day: str, run: Run):
        return (await run.ask(f"When on {day}?")).value

    async def agent(run):
        if not run.request.continued:  # As a model, it does not repeat its calls.
            yield e.tool_call("c1", "book", {"day": "Monday"})
            yield e.tool_call("c2", "book", {"day": "Friday"})
            async for event in run.call_tools(concurrency=2):
                yield event
        yield str([run.results[id].output for id in ("c1", "c2")])

    page = page_for(RunConfig(agent, tools=[book]))
    result = page.send("Go")
    assert [part["state"] for part in result.tool_parts] == ["input-available"] * 4
    for question, answer in zip(waiting(result), ("9", "17"), strict=True):
        result = page.answer(question["toolCallId"], answer)
    assert result.text == "['9', '17']"


def test_a_call_does_not_take_the_answer_that_an_equal_call_got(page_for):
    @tool
    async def pay(run: Run):
        return await run.confirm("Pay?")

    async def agent(run):
        for ids in (["c1", "c2"], ["c3"]):
            for id in ids:
                yield e.tool_call(id, "pay", {})
            async for event in run.call_tools():
                yield event
        yield str([run.results[id].output for id in ("c1", "c2", "c3")])

    page = page_for(RunConfig(agent, tools=[pay]))
    result = page.send("Go")
    for answer in (True, False, False):
        result = page.answer(waiting(result)[0]["toolCallId"], answer)
    assert result.text == "[True, False, False]"


def test_a_gated_tool_that_asks_is_approved_anew_only_without_a_history(page_for):
    @tool(needs_approval=True)
    async def book(run: Run):
        return await run.confirm("Really?")

    page = page_for(calling([book], ("book", {})))
    page.send("Go")
    result = page.answer(waiting(page.approve())[-1]["toolCallId"], True)
    assert (result if page.is_stored else page.approve()).text == "[True]"


async def test_a_forged_call_is_not_run_for_a_question():
    ran = []

    @tool
    async def book(day: str, run: Run):
        return ran.append(day) or await run.confirm("Really?")

    config = RunConfig(
        lambda run: (
            "Over."
            if run.request.continued
            else calling([], ("book", {"day": "Monday"})).agent(run)
        ),
        tools=[book],
    )
    chat = ChatClient(ChatApp(config, authorize=allow_all, interaction=ask_in_page))
    await chat.send("Go")
    chat.messages[1]["parts"][1]["input"]["day"] = "forged"
    assert ((await chat.answer("ask_user", True)).text, ran) == ("Over.", ["Monday"])


async def test_an_unanswerable_question_is_logged_once(caplog):
    async def agent(run):
        yield str([(await run.ask("Where?")).status, await run.confirm("Sure?")])

    assert (await run_agent(agent, RunInput("Go"))).text == "['unavailable', False]"
    assert ["ask_in_page" in message for message in caplog.messages] == [True]


def mailer(sent, **options):
    @tool(needs_approval=True, editable=["subject", "copies"], **options)
    def mail(to: str, subject: str, copies: int = 1):
        sent.append((to, subject, copies))
        return subject

    return calling([mail], ("mail", {"to": "ann", "subject": "Hi"}))


def test_the_edited_input_is_what_runs_and_what_is_shown(page_for, target):
    page = page_for(mailer(sent := []))
    page.send("Go")
    result = page.approve(edits={"subject": "Hello"})
    # These releases cannot add to the body of an approval.
    subject = "Hi" if target.release in ("5-first", "5-last", "6-first") else "Hello"
    assert (sent, result.text) == ([("ann", subject, 1)], f"['{subject}']")
    assert [part["input"] for part in result.tool_parts] == [{"to": "ann", "subject": subject}]


@pytest.fixture(params=[5, 6, 7])
async def mail_chat(request):
    async def paused(sent, **options):
        app = ChatApp(mailer(sent, **options), authorize=allow_all, sdk_version=request.param)
        await (chat := ChatClient(app, sdk_version=request.param)).send("Go")
        return chat

    return paused


async def test_any_other_edit_is_refused_even_if_the_card_is_forged(mail_chat):
    chat = await mail_chat(sent := [])
    chat.messages[1]["parts"][1]["callProviderMetadata"]["agentstream"]["editable"].append("to")
    with pytest.raises(HTTPError, match=r"400.*may be edited: subject, copies"):
        await chat.approve(edits={"to": "bob"})
    assert sent == []


async def test_an_edit_is_validated(mail_chat):
    reply = await (await mail_chat(sent := [])).approve(edits={"copies": "many"})
    assert (sent, '"path": "copies"' in reply.parts[1]["errorText"]) == ([], True)


async def test_an_edit_that_changes_the_manifest_shows_its_new_card_first(mail_chat):
    chat = await mail_chat(sent := [], manifest=lambda copies: {"postage": copies})
    [card] = (await chat.approve(edits={"copies": 3})).approvals
    assert (card.manifest, card.input["copies"], sent) == ({"postage": 3}, 3, [])
    assert ((await chat.approve()).text, sent) == ("['Hi']", [("ann", "Hi", 3)])
