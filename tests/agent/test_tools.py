import datetime
import functools
import json
import threading
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from agentstream import Abort, Run, RunConfig, RunInput, ToolError, events as e, run_agent, tool


async def call(function, *events, input=None, context=None):
    """The tool's part, and the result that the agent was given."""
    results = {}

    async def agent(run):
        for event in events or [e.tool_call("c1", function.name, input)]:
            yield event
        async for event in run.call_tools():
            yield event
        results.update(run.results)

    result = await run_agent(RunConfig(agent, tools=[function]), RunInput("Hi", context=context))
    [part] = [part for part in result.message["parts"] if "toolCallId" in part]
    return part, results.get("c1")


@tool
def book(
    day: datetime.date, schema: Annotated[int, Field(gt=0, description="Seats")] = 1, *, run: Run
):
    """Book a table."""
    return [day.year, schema, run.context, threading.current_thread() is threading.main_thread()]


def test_the_schema_comes_from_the_signature():
    schema = book.input_schema
    assert (book.name, book.description, schema["required"]) == ("book", "Book a table.", ["day"])
    assert list(schema["properties"]) == ["day", "schema"]
    assert schema["properties"]["schema"]["description"] == "Seats"


async def test_a_sync_tool_gets_validated_arguments_and_the_run_off_the_loop():
    part, result = await call(book, input={"day": "2030-01-02"}, context="user-1")
    assert part["output"] == result.output == [2030, 1, "user-1", False]


async def test_streamed_arguments():
    pieces = [
        e.tool_input_delta("c1", piece, name="book") for piece in ('{"day":"20', '30-01-02"}')
    ]
    assert (await call(book, *pieces))[0]["output"][0] == 2030
    assert "whole JSON object" in (await call(book, pieces[0]))[1].error


async def test_invalid_arguments_say_what_to_correct():
    part, _ = await call(book, input={"schema": 0, "run": "forged"})
    problems = json.loads(part["errorText"])["problems"]
    assert [problem["path"] for problem in problems] == ["day", "schema", "run"]
    assert "greater than 0" in problems[1]["message"]


async def test_an_unknown_tool_lists_the_known_ones():
    _, result = await call(book, e.tool_call("c1", "bok"))
    assert json.loads(result.error)["tools"] == ["book"]


async def test_a_hosted_call_is_not_run():
    assert (await call(book, e.tool_call("c1", "book", provider_executed=True)))[1] is None


async def test_what_a_partial_binds_stays_hidden():
    def orders(user: str, since: "list[Day]"):
        return [user, since[0].day.year]

    bound = tool(functools.partial(orders, user="u7"))
    assert (bound.name, "u7" in str(bound.input_schema)) == ("orders", False)
    since = [{"day": "2030-01-02"}]
    assert (await call(bound, input={"since": since}))[1].output == ["u7", 2030]
    assert "user" in (await call(bound, input={"since": since, "user": "u8"}))[1].error


class Day(BaseModel, strict=True):
    day: datetime.date


def raising(error):
    async def fail():
        raise error

    return tool(fail)


async def test_a_tool_error_reaches_the_model_and_the_page(caplog):
    part, result = await call(raising(ToolError("Stale.", head=7, message="x")))
    expected = '{"success": false, "error": "Stale.", "head": 7, "message": "x"}'
    assert part["errorText"] == result.error == expected
    assert [(record.levelname, record.exc_info) for record in caplog.records] == [("WARNING", None)]


@pytest.mark.parametrize("name", ["success", "error"])
def test_a_tool_error_keeps_its_own_keys(name):
    with pytest.raises(ValueError, match=name):
        ToolError("No.", **{name: 1})


@pytest.mark.parametrize("kind", [KeyError, SystemExit])
async def test_any_other_exception_is_masked(kind, caplog):
    part, _ = await call(raising(kind("hunter2")))
    assert list(json.loads(part["errorText"])) == ["success", "error"]
    assert "hunter2" not in part["errorText"]
    assert "Traceback" in caplog.text


async def test_abort_in_a_tool_ends_the_run():
    part, result = await call(raising(Abort()))
    assert (part["state"], result) == ("output-error", None)


class Revision(BaseModel, extra="forbid"):
    text: str


class Issue(BaseModel):
    description: str


def commit(revision: Revision):
    return revision.model_dump()


@pytest.mark.parametrize("note", [True, "revision"])
@pytest.mark.parametrize(
    "input",
    [
        {"description": "Fix a typo", "revision": {"text": "a"}},
        {"revision": {"text": "a", "description": "Fix a typo"}},
    ],
)
async def test_a_note_is_the_title_and_no_argument(note, input):
    part, result = await call(tool(note=note)(commit), input=input)
    assert (part["title"], part["input"], result.output) == ("Fix a typo", input, {"text": "a"})


def test_the_schema_offers_the_note_in_one_place():
    top, inside = (tool(note=note)(commit).input_schema for note in (True, "revision"))
    assert top["properties"]["description"]["x-ephemeral"]
    assert inside["properties"]["revision"]["properties"]["description"]["x-ephemeral"]
    assert str(top).count("x-ephemeral") == str(inside).count("x-ephemeral") == 1


async def test_a_real_description_is_left_alone():
    @tool(note=True)
    def file(description: str, issue: Issue, labels: dict):
        return [description, issue.description, labels]

    input = {"description": "a", "issue": {"description": "b"}, "labels": {"description": "c"}}
    part, _ = await call(file, input=input)
    assert part["output"] == ["a", "b", {"description": "c"}]
    assert "title" not in part
    assert "x-ephemeral" not in str(file.input_schema)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: tool(lambda *paths: 0), "paths"),
        (lambda: tool(lambda self: 0), "is a method"),
        (lambda: tool(note="other")(commit), "other"),
        (lambda: tool(manifest=lambda path: 0)(commit), "path"),
    ],
)
def test_a_wrong_tool_is_refused_when_it_is_defined(make, named):
    with pytest.raises((TypeError, ValueError), match=named):
        make()
