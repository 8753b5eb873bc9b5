"""Schemas as MCP servers write them: what is checked, and what a provider is offered."""

import pytest
from jsonschema import Draft202012Validator

from agentstream import RunConfig, RunInput, Tool, events, run_agent
from agentstream.sources import anthropic

BY_ID = {
    "properties": {"in": {"type": "string"}, "id": {"type": "integer"}},
    "required": ["in", "id"],
}
BY_NAME = {"properties": {"id": {"type": "string"}, "name": {}}, "required": ["in", "name"]}


def tool_of(schema):
    return Tool.from_schema("open", lambda **arguments: "Ran", input_schema=schema)


async def runs(schema, *inputs):
    async def agent(run):
        for number, input in enumerate(inputs):
            yield events.tool_call(number, "open", input)
        async for event in run.call_tools():
            yield event

    result = await run_agent(RunConfig(agent, tools=[tool_of(schema)]), RunInput("Go"))
    return [p.get("output", p.get("errorText")) for p in result.message["parts"] if "input" in p]


def offered(schema):
    return anthropic.to_tools([tool_of(schema)])[0]["input_schema"]


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\p{L}\p{N}_ ]+$", "Größe 1", "a!"),
        (r"^\p{Lu}\P{Letter}$", "Ä1", "Äb"),
        (r"^(?!__)[^\p{Cc}./[\]]+$", "a b", "a\x07"),
        (r"^(?<quote>['x]).*\k<quote>$", "'a'", "'ax"),
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^\u{1F600}[^]\cJ", "😀a\n", "😀ab"),
    ],
)
async def test_a_javascript_pattern_is_checked(pattern, good, bad):
    schema = {"properties": {"pattern": {"type": "string", "pattern": pattern}}}
    ran, refused = await runs(schema, {"pattern": good}, {"pattern": bad})
    assert ran == "Ran"
    assert "does not match" in refused
    assert "U000" not in refused


async def test_a_javascript_pattern_for_keys_is_checked():
    schema = {"patternProperties": {r"^\p{Ll}$": {}}, "additionalProperties": False}
    assert [each == "Ran" for each in await runs(schema, {"é": 1}, {"É": 1})] == [True, False]
    assert offered(schema).keys() == {"type", "properties", "description"}


async def test_a_pattern_with_no_equivalent_is_logged_and_not_checked(caplog):
    assert await runs({"properties": {"a": {"pattern": r"\p{Script=Han}"}}}, {"a": "a"}) == ["Ran"]
    assert "not checked" in caplog.text


def test_a_malformed_pattern_is_refused():
    with pytest.raises(ValueError, match="not a JSON Schema"):
        tool_of({"properties": {"a": {"pattern": "("}}})


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf"])
async def test_forms_at_the_root_are_offered_as_one_and_checked_as_they_are(keyword):
    schema = {keyword: [BY_ID, {"$ref": "#/$defs/named"}], "$defs": {"named": BY_NAME}}
    offer = offered(schema)
    assert keyword not in offer
    assert keyword in offer["description"]
    assert (list(offer["properties"]), offer["required"]) == (["in", "id", "name"], ["in"])
    assert offer["properties"]["id"] == {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    ran = await runs(schema, {"in": "a", "id": 1}, {"in": "a"})
    assert [each == "Ran" for each in ran] == [True, False]


def test_a_reference_into_a_form_still_leads_somewhere():
    alike = {"properties": {"other": {"$ref": "#/allOf/0/properties/id"}}}
    validator = Draft202012Validator(offered({"allOf": [BY_ID, alike]}))
    assert [validator.is_valid({"in": "a", "id": 1, "other": o}) for o in (1, "a")] == [True, False]


def test_an_old_drafts_tuple_is_offered_in_the_current_one():
    pair = {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]}
    offer = offered(
        {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"a": pair}}
    )
    assert offer["properties"]["a"] == {"type": "array", "prefixItems": pair["items"], "items": {}}


def test_draft_4s_exclusive_bound_is_offered_as_a_number():
    bounds = {"minimum": 0, "exclusiveMinimum": True, "maximum": 9, "exclusiveMaximum": False}
    offer = offered(
        {"$schema": "http://json-schema.org/draft-04/schema#", "properties": {"a": bounds}}
    )
    assert offer == {"type": "object", "properties": {"a": {"exclusiveMinimum": 0, "maximum": 9}}}
