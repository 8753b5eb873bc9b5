import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from agentstream import events
from agentstream._wire.schemas import load_schema
from schemas.generate import generate

ROOT = Path(__file__).parents[2]
NAMES = ["data-parts", "events", "manifest", "parts-5", "parts-6", "parts-7"]


def accepts(name, value):
    return Draft202012Validator(load_schema(name)).is_valid(value)


def test_the_files_match_the_types():
    on_disk = {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")}
    assert on_disk == generate(), "run `make schemas`"


@pytest.mark.parametrize("name", NAMES)
def test_each_is_a_valid_schema(name):
    Draft202012Validator.check_schema(load_schema(name))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'parts-4'.*parts-5"):
        load_schema("parts-4")


def spellings(event):
    fields = {key: value for key, value in event.items() if key != "type"}
    return [
        event,
        {"type": event["type"], "data": fields},
        {"kind": "event", "event": event},
        {"kind": "result", "result": {"ok": True, "events": [event]}},
    ]


@pytest.mark.parametrize(
    ("event", "valid"),
    [
        (events.message("Hi"), True),
        (events.tool_call(7, "search", {"q": "x"}), True),
        (events.browser_call("c1", "locate"), True),
        (events.data("row", {"n": 1}), True),
        (events.notice("Slow"), True),
        (events.step_start(), True),
        ({"type": "message_delta", "delta": "x", "id": None, "unknown": 1}, True),
        ({"type": "message"}, False),
        ({"type": "message", "text": None}, False),
        ({"type": "tool_result", "id": "c1", "isError": "yes"}, False),
        ({"type": "message", "text": "Hi", "providerMetadata": {"openai": 1}}, False),
        ({"type": "mesage", "text": "Hi"}, False),
    ],
)
def test_events_in_every_spelling(event, valid):
    assert [accepts("events", item) for item in spellings(event)] == [valid] * 4


def test_what_is_not_an_event():
    assert accepts("events", "a text delta")
    for item in [1, None, [], {}, {"kind": "event"}, {"kind": "log"}]:
        assert not accepts("events", item), item


@pytest.mark.parametrize(
    ("part", "majors"),
    [
        ({"type": "text-delta", "id": "t", "delta": "x"}, [5, 6, 7]),
        ({"type": "data-row", "data": None}, [5, 6, 7]),
        ({"type": "finish", "finishReason": "stop"}, [6, 7]),
        ({"type": "tool-output-denied", "toolCallId": "c"}, [6, 7]),
        ({"type": "abort", "reason": "stopped"}, [7]),
        ({"type": "finish", "finishReason": "unknown"}, []),
        ({"type": "error", "errorText": "x", "code": "y"}, []),
        ({"type": "tool-output-available", "toolCallId": "c"}, []),
        ({"type": "start", "messageId": None}, []),
        ({"type": "reasoning", "text": "accepted by 5.0.0, fatal later"}, []),
        ({"type": "data-row"}, []),
        ({"type": 1}, []),
        ({}, []),
    ],
)
def test_parts_by_major(part, majors):
    assert [major for major in (5, 6, 7) if accepts(f"parts-{major}", part)] == majors


def test_a_sub_schema_stands_alone_and_names_the_fault():
    validator = Draft202012Validator(load_schema("parts-6")["$defs"]["text-delta"])
    [error] = validator.iter_errors({"type": "text-delta", "id": "t"})
    assert "'delta'" in error.message


@pytest.mark.parametrize(
    ("part", "valid"),
    [
        ({"type": "data-agent-error", "data": {"code": "x", "errorText": "y"}}, True),
        ({"type": "data-agent-error", "data": {"errorText": "y"}}, False),
        ({"type": "data-yours", "data": 1}, True),
        ({"type": "finish", "messageMetadata": {"error": None, "yours": 1}}, True),
        ({"type": "finish", "messageMetadata": {"error": {"code": "x"}}}, False),
    ],
)
def test_our_data_parts_and_metadata(part, valid):
    assert accepts("data-parts", part) is valid


def test_a_wheel_built_from_the_sdist_holds_and_finds_them(tmp_path):
    def build(target, project):
        command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", tmp_path]
        subprocess.run(command, cwd=project, check=True)

    build("sdist", ROOT)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    build("wheel", next((tmp_path / "source").iterdir()))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if "schemas/" in name}
        wheel.extractall(tmp_path / "site")

    assert shipped == {f"agentstream/schemas/{name}" for name in [*generate(), "agentstream.d.ts"]}
    script = (
        "import agentstream._wire.schemas as s; print(s.__file__, s.load_schema('events')['title'])"
    )
    found = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path / "site", text=True
    )
    assert found.startswith(str(tmp_path / "site"))
    assert load_schema("events")["title"] in found
