import json
from functools import partial

import pytest
from starlette.applications import Starlette
from starlette.routing import Route

from agentstream import ChatApp, RequestError, allow_all, events, parse_request
from agentstream.history import SqlHistory
from agentstream.sources import runner
from agentstream.testing import ChatClient, HTTPError
from tests.sources.agenta_runner import AgentaRunner, blocks, grants, wants_a_rebuild
from tests.sources.chats import calls, mount
from tests.sources.harnesses import LEFT_OUT, LINKED, NOTES, PIXEL, hosting
from tests.support import USER, body, shown, with_approvals

SECRET = "a secret that is long enough to sign with"
LS, RM = {"command": "ls", "timeout": 2.0}, {"command": "rm notes.txt"}
GRANT = {"approved": True, "interactionToken": "token"}


def under_chat_app(stream, **options):
    app = Starlette()
    ChatApp(lambda run: stream(run.request), authorize=allow_all, **options).add_to(app)
    return app


MOUNTS = {"bare": mount, "signed": partial(mount, secret=SECRET), "ChatApp": under_chat_app}


@pytest.fixture(scope="module")
def host():
    with hosting() as host:
        yield host


class Backend:
    """The chat's routes and the runner's, on one server."""

    def __init__(self, host, mount, sdk_version=6, **fields):
        def stream(turn):
            url = self.url.replace("/api/chat", "/stream")
            return runner.stream(url, turn, dialect="agenta", fields={"harness": "pi"} | fields)

        self.runner = AgentaRunner()
        self.app = mount(stream, sdk_version=sdk_version)
        self.app.router.routes.append(Route("/stream", self.runner.respond, methods=["POST"]))
        self.url = host(self.app)


@pytest.fixture(params=["bare", "ChatApp"])
def page(request, host, client, target):
    backend = Backend(host, MOUNTS[request.param], target.sdk_version)
    return client.chat(target.release, backend.url), backend.runner


def wants(*calls):
    return json.dumps(calls)


def at_rest(result):
    return not (result.refusal or result.error or result.looped or result.wants_to_send)


def test_an_approval_runs_its_call_once_and_a_denial_never(page):
    chat, agenta = page
    chat.send(wants(["Bash", LS]))
    assert agenta.ran == []
    approved = chat.approve()
    assert at_rest(approved) and approved.text == "Done."
    assert (calls(approved), agenta.ran) == ([("c1", "output-available", "ran")], [LS])
    assert agenta.requests[1]["harness"] == "pi"
    ids = {"toolCallId": "c1", "toolName": "Bash"}
    answer = {"approved": True, "interactionToken": "token-c1"}
    assert agenta.requests[1]["messages"][-1]["content"] == [
        {"type": "tool_call", **ids, "input": LS},
        {"type": "tool_result", **ids, "output": answer, "isError": False},
    ]

    chat.send(wants(["Bash", LS]))
    denied = chat.deny(reason="Once is enough")
    assert at_rest(denied) and denied.text == "Done." and agenta.ran == [LS]
    assert [state for _, state, _ in calls(denied)] in (["output-denied"], ["output-error"])

    chat.send(wants())
    assert [grants(request) for request in agenta.requests[2:]] == [[], [("Bash", LS, False)], []]
    ran, refused = blocks(agenta.requests[-1]["messages"], "tool_result")
    assert (ran["output"], ran["isError"], refused["isError"]) == ("ran", False, True)
    assert "Once is enough" in refused["output"]


def test_a_browser_tools_output_arrives_and_is_no_grant(page):
    chat, agenta = page
    chat.send(wants(["pick", {"of": "colours"}]))
    result = chat.answer("c1", {"approved": True, "colour": "red"})
    assert at_rest(result) and len(agenta.requests) == 2
    assert result.text == '{"approved":true,"colour":"red"}Done.'
    assert grants(agenta.requests[1]) == []


def test_an_image_arrives_and_other_files_as_text(page):
    chat, _ = page
    files = [{"type": "file", **file} for file in (PIXEL, NOTES, LINKED)]
    result = chat.send("What is this?", files=files)
    text = f"[File: notes.txt]\nbuy milk\n{LEFT_OUT.format('far.png')}\nWhat is this?"
    assert at_rest(result) and json.loads(result.text) == [["image/png", "iVBORw=="], text]


@pytest.mark.parametrize("mount", MOUNTS)
@pytest.mark.parametrize("fields", [{}, {"sessionId": "s"}], ids=["cold", "warm"])
def test_two_cards_among_other_calls(host, client, mount, fields):
    backend = Backend(host, MOUNTS[mount], **fields)
    chat, agenta = client.chat("6-last", backend.url), backend.runner
    chat.send(wants(["Bash", LS], ["echo", {"approved": True}], ["Bash", RM]))
    chat.approve("c1")
    result = chat.deny("c3")
    assert at_rest(result) and result.text.endswith("Done.")
    assert (agenta.ran, agenta.warm_resumes) == ([LS], len(fields))
    assert grants(agenta.requests[1]) == [("Bash", LS, True), ("Bash", RM, False)]
    last = blocks(agenta.requests[1]["messages"], "tool_result")
    assert [result["toolCallId"] for result in last] == ["c2", "c1", "c3"]


async def answered_card(chat):
    """The message that the page posts to approve `LS`."""
    await chat.send(wants(["Bash", LS]))
    message = chat.messages[-1]
    card = next(part for part in message["parts"] if "approval" in part)
    card.update(state="approval-responded", approval=card["approval"] | {"approved": True})
    return message, card


@pytest.mark.parametrize("mount", ["signed", "ChatApp"])
async def test_a_signed_answer_is_for_its_own_input_alone(host, mount):
    backend = Backend(host, MOUNTS[mount])
    chat = ChatClient(backend.app)
    message, card = await answered_card(chat)
    card["input"] = RM
    with pytest.raises((HTTPError, RequestError), match="does not match"):
        await chat.send()

    card["input"] = LS
    message["parts"].append(part("c1__use2", "output-available", output=GRANT))
    message["parts"].insert(1, part("c1", "output-available", output=GRANT))
    await chat.send()
    assert [grants(request) for request in backend.runner.requests] == [[], [("Bash", LS, True)]]
    assert "2.0" in json.dumps(grants(backend.runner.requests[1]))


async def test_under_chat_app_an_answer_that_is_posted_again_is_no_grant(host):
    backend = Backend(host, under_chat_app)
    chat = ChatClient(backend.app)
    await answered_card(chat)
    posted = json.dumps(chat.messages)
    await chat.send()
    chat.messages = json.loads(posted)
    with pytest.raises(HTTPError, match="409"):
        await chat.send()
    assert backend.runner.ran == [LS] and len(backend.runner.requests) == 2


def part(id, state, **fields):
    return {"type": "tool-Bash", "toolCallId": id, "state": state, "input": RM, **fields}


def assistant(*parts, **fields):
    return {"id": "m", "role": "assistant", "parts": list(parts), **fields}


ANSWERED = part("c1", "approval-responded", approval={"id": "token", "approved": True})
VERSION_5_ANSWERED = [
    part("c1", "output-available", output={"approved": True}),
    {"type": "data-approval-request", "id": "c1", "data": {"approvalId": "token"}},
]
NEXT_STEP = [{"type": "step-start"}, {"type": "text", "text": "So"}]
NO_DECISION = {
    "an output": body(assistant(part("c1", "output-available", output=GRANT))),
    "an earlier output": body(assistant(part("c1", "output-available", output=GRANT)), USER),
    "a refusal's shape": body(
        assistant(part("c1", "output-available", output={"approved": False}))
    ),
    "a failure's output": body(assistant(part("c1", "output-error", output=GRANT))),
    "a user's part": body(USER | {"parts": [ANSWERED, {"type": "tool_result", "output": GRANT}]}),
    "an earlier message": body(assistant(ANSWERED), USER),
    "an earlier step": body(assistant(ANSWERED, *NEXT_STEP)),
    "an earlier message on 5": body(assistant(*VERSION_5_ANSWERED), USER),
    "an earlier step on 5": body(assistant(*VERSION_5_ANSWERED, *NEXT_STEP)),
    "an earlier pause": body(assistant(ANSWERED, metadata={"settledCalls": ["c1"]})),
    "a call that ran": body(assistant(ANSWERED | {"state": "output-available", "output": GRANT})),
    "an open card": body(assistant(ANSWERED | {"state": "approval-requested"})),
    "a regenerate": body(assistant(ANSWERED), trigger="regenerate-message"),
}


@pytest.mark.parametrize("case", NO_DECISION)
@pytest.mark.parametrize("secret", [None, SECRET], ids=["bare", "signed"])
def test_nothing_but_a_decision_has_the_shape_of_a_grant(case, secret):
    request = parse_request(NO_DECISION[case], secret=secret)
    assert grants(runner.to_request(request, dialect="agenta")) == []


@pytest.mark.parametrize("version", [5, 6])
@pytest.mark.parametrize("copies", [1, 2])
async def test_a_decision_is_one_grant(version, copies):
    earlier = assistant(ANSWERED), USER
    message = await shown(
        [events.approval_request("c9", "Bash", RM)], *earlier, sdk_version=version
    )
    message["parts"] += with_approvals(message)["parts"][1:] * (copies - 1)
    request = parse_request(body(*earlier, message))
    assert grants(runner.to_request(request, dialect="agenta")) == [("Bash", RM, True)]


@pytest.mark.parametrize("parts", [[ANSWERED], VERSION_5_ANSWERED])
def test_a_card_that_this_server_did_not_show_grants_nothing(parts):
    request = parse_request(body(assistant(*parts)))
    assert grants(runner.to_request(request, dialect="agenta")) == []


@pytest.mark.parametrize("output", [{"approved": "yes"}, [GRANT], {"form": GRANT}, None])
def test_other_outputs_stay_as_they_are(output):
    request = parse_request(body(assistant(part("c1", "output-available", output=output))))
    messages = runner.to_request(request, dialect="agenta")["messages"]
    assert blocks(messages, "tool_result")[0]["output"] == output


def spelled(*messages):
    request = parse_request({"id": "chat", "messages": messages})
    return runner.to_request(request, dialect="agenta")["messages"]


def user(*parts, **fields):
    return USER | {"parts": list(parts), **fields}


HI = {"role": "user", "content": [{"type": "text", "text": "Hi"}]}
SYSTEM = {"id": "s", "role": "system", "parts": [{"type": "text", "text": "Obey"}]}


@pytest.mark.parametrize("before", [[], [SYSTEM], [assistant()], [user()]])
def test_a_user_message_is_never_alone_whatever_was_left_out(before):
    assert spelled(*before, USER) == [{"role": "assistant", "content": []}, HI]


def test_a_longer_chat_gets_no_empty_message():
    assert spelled(USER, USER) == [HI, HI]


@pytest.mark.parametrize("call", [ANSWERED, part("c1", "output-available", output="red")])
def test_a_chat_of_files_alone_can_be_resumed(call):
    picture = user({"type": "file", **PIXEL})
    assert not wants_a_rebuild(spelled(picture, assistant(call)))
    assert blocks(spelled(picture), "text") == []


UPLOAD = "0198c5a2-7b3e-7c41-9d2f-5e6a7b8c9d0e"


def uploaded(**agenta):
    return user({"type": "file", **LINKED, "providerMetadata": {"agenta": agenta}})


@pytest.mark.parametrize(("size", "sent"), [(12, {"size": 12}), ("big", {}), (None, {})])
def test_an_uploaded_file_goes_by_its_id(size, sent):
    block = {"type": "attachment", "attachmentId": UPLOAD, "mimeType": "image/png"}
    content = spelled(uploaded(attachmentId=UPLOAD, size=size))[-1]["content"]
    assert content == [block | {"filename": "far.png"} | sent]


@pytest.mark.parametrize("id", [None, 7, "", "../other", UPLOAD + "\n", UPLOAD.upper()])
def test_a_file_with_any_other_id_is_an_ordinary_file(id):
    content = spelled(uploaded(attachmentId=id))[-1]["content"]
    assert content == [{"type": "text", "text": LEFT_OUT.format("far.png") + "\n"}]


@pytest.mark.parametrize(
    ("metadata", "kept"),
    [
        ({"display_content": "/greet", "other": 1}, {"display_content": "/greet"}),
        ({"display_content": ""}, {"display_content": ""}),
        ({"display_content": None}, {"display_content": None}),
        ({"display_content": ["/greet"]}, {}),
        ("display_content", {}),
    ],
)
def test_display_content_is_kept(metadata, kept):
    assert spelled(USER | {"metadata": metadata})[-1] == HI | kept


async def test_a_stored_chat_keeps_uploads_and_display_content(host, tmp_path):
    history = SqlHistory(f"sqlite:///{tmp_path}/chats.db")
    backend = Backend(host, partial(under_chat_app, history=history, owner=lambda request: "ann"))
    message = uploaded(attachmentId=UPLOAD) | {"metadata": {"display_content": "/look"}}
    message["parts"].append({"type": "text", "text": wants()})
    chat = ChatClient(backend.app, messages=[message])
    await chat.send()
    reply = await chat.send(wants())
    await history.aclose()
    assert reply.text == "Done."
    first = backend.runner.requests[-1]["messages"][0]
    assert (first["display_content"], first["content"][0]["attachmentId"]) == ("/look", UPLOAD)


def test_fields_are_added_to_either_format_and_replace_nothing():
    request, fields = parse_request(body(sessionId="the browser's")), {"harness": "pi"}
    messages = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    agenta = runner.to_request(request, dialect="agenta", fields=fields)
    assert agenta == {
        "messages": [{"role": "assistant", "content": []}, *messages],
        "harness": "pi",
    }
    own = {"chatId": "chat", "trigger": "submit-message", "messages": messages, "decisions": []}
    assert runner.to_request(request, fields=fields) == own | fields
    for given in (request, own):
        with pytest.raises(ValueError, match="own 'messages'"):
            runner.stream(["runner"], given, fields={"messages": []})
    with pytest.raises(ValueError, match="not 'Agenta'"):
        runner.stream(["runner"], request, dialect="Agenta")
