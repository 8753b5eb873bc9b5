"""Every route, under each way of mounting, refuses each kind of stranger."""

import hashlib
import json

import httpx
import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.staticfiles import StaticFiles
from starlette.applications import Starlette

from agentstream import ChatApp, UIMessageStreamResponse, allow_all, events as e, parse_request
from agentstream.testing import ChatClient, HTTPError
from tests.support import USER, body

from .owned import http, owned, tab

PATH = "/api/chat"
MOUNTS = {
    "add_to": lambda site, chat: chat.add_to(site, PATH),
    "routes": lambda site, chat: site.router.routes.extend(chat.routes(PATH)),
    "router": lambda site, chat: site.include_router(chat.router(), prefix=PATH),
    "mount": lambda site, chat: site.mount(PATH, chat),
}
FILE = {"type": "file", "mediaType": "text/plain", "url": "data:text/plain,Mine"}
FILE_ID = hashlib.sha256(FILE["url"].encode()).hexdigest()
QUESTION = {"id": "chat", "message": USER | {"id": "u2", "parts": [FILE]}}
# The method, the path, the body, and the action that the app's checks are told.
ROUTES = [
    ("POST", "", QUESTION, "send"),
    ("GET", "/chat", None, "read"),
    ("GET", "/chat/stream", None, "read"),
    ("POST", "/chat/stop", {"messageId": "u1"}, "stop"),
    ("GET", f"/chat/files/{FILE_ID}", None, "read"),
    ("PATCH", "/chat", {"version": "first"}, "send"),
    ("PATCH", "/chat", {"title": "Mine"}, "rename"),
    ("DELETE", "/chat", None, "delete"),
]
STRANGERS = {
    "one whom the app's dependency refuses": ({"user": "ann", "banned": "yes"}, 418),
    "one who is not signed in": ({"user": ""}, 401),
    "one whom authorize refuses": ({"user": "ann", "quota": "spent"}, 403),
    "another user": ({"user": "bob"}, 403),
    "a guest whom authorize refuses": ({"user": "guest", "quota": "spent"}, 403),
    "a form on another site": ({"user": "ann", "content-type": "text/plain"}, 415),
}


def not_banned(request: Request):
    if "banned" in request.headers:
        raise HTTPException(418)


async def whose(run):
    yield f"{run.owner} in {run.chat_owner}'s chat"


class Site:
    def __init__(self, history, mount):
        self.runs, self.actions, self.slash = 0, [], "/" * (mount == "mount")
        self.chat = owned(self.agent, history, authorize=self.authorize, share=self.share)
        self.app = FastAPI(dependencies=[Depends(not_banned)])
        MOUNTS[mount](self.app, self.chat)

    def agent(self, run):
        self.runs += 1
        return whose(run)

    def authorize(self, request, chat_id, action):
        self.actions.append(action)
        return "quota" not in request.headers

    async def share(self, request, chat_id):
        return request.headers["user"] == "guest"

    async def ask(self, headers, method, path, fields):
        content = fields and json.dumps(fields)
        async with http(self.app) as client:
            url = PATH + (path or self.slash)
            return await client.request(method, url, content=content, headers=headers)


@pytest.mark.parametrize("stranger", STRANGERS)
@pytest.mark.parametrize("mount", MOUNTS)
async def test_a_stranger_is_refused_and_changes_nothing(history, mount, stranger):
    site, (headers, status) = Site(history, mount), STRANGERS[stranger]
    await tab(site.chat).send("Mine")
    before = await tab(site.chat).load()
    routes = [route for route in ROUTES if route[2] or status != 415]
    routes += [("GET", "", None, None)] * (status in (401, 418))
    statuses = [(await site.ask(headers, *route[:3])).status_code for route in routes]
    assert statuses == [status] * len(routes)
    assert (site.runs, await tab(site.chat).load()) == (1, before)


async def test_the_table_has_every_route(history):
    site = Site(history, "routes")
    scopes = [
        {"type": "http", "method": m, "path": PATH + p} for m, p, *_ in [*ROUTES, ("GET", "")]
    ]
    routes = site.chat.routes(PATH)
    first = {
        next(n for n, r in enumerate(routes) if r.matches(s)[0].name == "FULL") for s in scopes
    }
    assert first == set(range(len(routes)))


@pytest.mark.parametrize("user", ["ann", "guest"])
@pytest.mark.parametrize("mount", MOUNTS)
async def test_a_guest_may_do_all_but_rename_and_delete(history, mount, user):
    await tab((site := Site(history, mount)).chat).send("Mine")
    for *route, action in ROUTES:
        if "version" in (route[2] or ()):
            details = (await site.chat.chats.load("chat"))["details"]
            route[2] = {"version": details["u2"]["version"]}
        response = await site.ask({"user": user}, *route)
        assert site.actions[-1] == action
        assert response.is_success == (user == "ann" or action not in ("rename", "delete"))
        assert route[1] or f"{user} in ann's chat" in response.text


async def test_a_guest_who_may_send_but_not_answer_approves_nothing(history):
    def agent(run):
        return "Ran." if run.decisions else [e.approval_request("c", "pay", {})]

    app = owned(agent, history, share=lambda request, chat_id, action: action != "answer")
    await (owner := tab(app)).send("Mine")
    await (guest := tab(app, headers={"user": "bob"})).send("Pay")
    with pytest.raises(HTTPError, match="403"):
        await guest.approve()
    await owner.load()
    assert (await owner.approve()).text == "Ran."


async def test_an_authorize_that_used_to_share_is_told_what_does(history):
    await tab(app := owned(whose, history, authorize=allow_all)).send("Mine")
    with pytest.raises(HTTPError, match=r"403.*share="):
        await tab(app, headers={"user": "bob"}).load()
    with pytest.raises(ValueError, match="share needs a history"):
        ChatApp(whose, authorize=allow_all, share=allow_all)


@pytest.mark.parametrize("mount", ["add_to", "routes", "router"])
async def test_the_apps_own_routes_answer_and_its_catch_alls_hide_nothing(history, mount, tmp_path):
    (tmp_path / "index.html").write_text("page")
    site, included = FastAPI(), APIRouter()
    site.get(f"{PATH}/before")(lambda: "before")
    MOUNTS[mount](site, owned(whose, history))
    site.get(f"{PATH}/after")(lambda: "after")
    included.get("/prompts/{name}")(lambda name: name)
    included.get("/{anything:path}")(lambda: "lost")
    owned(lambda run: "Second.", history).add_to(site, f"{PATH}/v2")
    site.include_router(included, prefix=PATH)
    site.mount("/", StaticFiles(directory=tmp_path, html=True))

    chat = ChatClient(site, PATH, id="a/b")
    assert (await chat.send("Hi")).text == "ann in ann's chat"
    assert ((await chat.load())["title"], (await chat.resume()).status) == ("Hi", 204)
    assert (await (second := ChatClient(site, f"{PATH}/v2")).send("Hi")).text == "Second."
    assert (await second.load())["title"] == "Hi"
    async with http(site) as client:
        paths = [f"{PATH}/{name}" for name in ("before", "after", "prompts/stream")]
        assert [(await client.get(path)).json() for path in paths] == ["before", "after", "stream"]
        assert (await client.get("/")).text == "page"


async def test_a_dependency_that_a_test_overrides_is_overridden(history):
    (site := Site(history, "add_to")).app.dependency_overrides[not_banned] = lambda: None
    assert (await site.ask({"banned": "yes"}, "GET", "", None)).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "http://other.test", "content-type": "text/plain"}, 415),
        ({"origin": "http://other.test"}, 415),
        ({"origin": "http://other.test", "content-type": "text/plain; a=application/json"}, 415),
        ({"origin": "http://other.test", "content-type": "Application/JSON; charset=utf-8"}, 200),
        ({"origin": "http://test", "sec-fetch-site": "same-origin"}, 200),
        ({}, 200),
    ],
)
async def test_another_site_starts_no_turn_on_an_endpoint_of_ones_own(headers, status):
    ran = []

    async def agent():
        ran.append("agent")
        yield "Hi"

    async def chat(request):
        turn = parse_request(await request.body())
        return UIMessageStreamResponse(
            agent(), request=turn, on_finish=lambda *_: ran.append("end")
        )

    (site := Starlette()).add_route("/", chat, methods=["POST"])
    async with httpx.AsyncClient(transport=httpx.ASGITransport(site)) as client:
        response = await client.post("http://test/", content=body(), headers=headers)
    assert (response.status_code, ran) == (status, ["agent", "end"] * (status == 200))


async def test_routes_that_fastapi_has_copied_without_its_guards_serve_nothing():
    site, chat = FastAPI(), ChatApp(lambda run: "Hi", authorize=allow_all)
    site.include_router(APIRouter(routes=chat.routes(PATH)))
    with pytest.raises(TypeError, match=r"Include router\(\)"):
        await ChatClient(site, PATH).send("Hi")
