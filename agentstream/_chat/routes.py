"""The table of routes: HTTP in and out, and nothing else."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from .._base.errors import RequestError, StoreError
from .._base.json import dumps
from .._base.limits import Limits
from .._base.log import log
from .._base.tasks import logged, off_loop_if_large
from .._wire.request import answers_a_call, decode_body
from ..history import Chat
from .access import Access, ChatAction
from .chats import Chats, delete_found, rename, select
from .files import FILE_ID, file_response
from .http import NO_STORE, ChunkStream, checked_text, no_such_chat, read_body
from .in_history import InHistory
from .mounting import CHAT, Endpoint, or_refusal
from .record import Asker, Found, Frames, Repeat
from .running.stops import is_meant
from .running.worker import Visit, Worker
from .stored_chat import StoredChat, asking
from .view import BYTES_PER_BATCH, encoded, etag_of, view_of

_SMALL_BODY = Limits(request_bytes=16 * 1024)
_LONGEST_WAIT = 25
_SECONDS_FOR_A_RACING_SEND = 0.05
_WAIT = re.compile(r"(?:^|,)\s*wait\s*=\s*\"?(\d{1,9})", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class TurnRoutes:
    """Send, resume and stop, which every `ChatApp` has."""

    access: Access
    worker: Worker
    limits: Limits
    keepalive: float | None
    send_timeout: float | None

    def endpoints(self) -> list[Endpoint]:
        posted = {"id": "string", "messages": "array", "trigger": "string", "messageId": "string"}
        posted |= {"message": "object", "after": "string", "edits": "object"}
        named = {"messageId": "string"}
        return [
            Endpoint("POST", "", "Send a message, and stream its answer", self.send, body=posted),
            Endpoint("GET", f"{CHAT}/stream", "Replay and follow the running answer", self.resume),
            Endpoint("POST", f"{CHAT}/stop", "Stop the answer", self.stop, 204, body=named),
        ]

    async def send(self, http: Request) -> ASGIApp:
        arrived, records = time.monotonic(), self.worker.records
        body, http = await read_body(http, self.limits)
        size = len(body)
        fields = await off_loop_if_large(size, partial(decode_body, body, self.limits))
        posted = await off_loop_if_large(size, partial(records.read, fields))
        action: ChatAction = "answer" if answers_a_call(posted) else "send"
        asker = replace(await self.access.admit(http, posted.chat_id, action), arrived=arrived)
        if action == "answer" and not await records.is_awaited(posted):
            await self.access.admit(http, posted.chat_id, "send")  # A page can make a call up.
        found = await records.look(asker.chat_id, posted)
        asker = await self.access.admit_to(found.owner, asker, action)

        async def answer(visit: Visit) -> Frames | None:
            try:
                return (await self.worker.start(visit, found, asker, posted, size)).read()
            except Repeat as repeat:
                if repeat.turn_id is None:
                    raise
                return await records.follow(
                    await records.look(asker.chat_id), asker, visit, repeat.turn_id
                )

        return self._streaming(answer)

    async def resume(self, http: Request) -> ASGIApp:
        asker, found = await self.admitted(http, "read")
        return self._streaming(lambda visit: self.worker.records.follow(found, asker, visit, None))

    async def stop(self, http: Request) -> Response:
        arrived, worker = time.monotonic(), self.worker
        body, http = await read_body(http, self.limits)
        named = None
        with suppress(RequestError):  # A Stop that names nothing readable means whatever runs.
            named = checked_text("messageId", decode_body(body, _SMALL_BODY).get("messageId"))
        asker = replace(
            await self.access.admit(http, http.path_params["chat_id"], "stop"), arrived=arrived
        )
        # This worker knows whose chat its own run is in, also while the database is away.
        if producer := worker.producers.get(asker.chat_id):
            await self.access.admit_to(producer.asker.chat_owner, asker, "stop")
        if not await worker.stop_here(asker, named):
            await self._stop_elsewhere(asker, named)
        return Response(status_code=204)

    async def admitted(
        self, http: Request, action: ChatAction, chat_id: str = ""
    ) -> tuple[Asker, Any]:
        asker = await self.access.admit(http, chat_id or http.path_params["chat_id"], action)
        found = await self.worker.records.look(asker.chat_id)
        return await self.access.admit_to(found.owner, asker, action), found

    async def _stop_elsewhere(self, asker: Asker, named: str | None) -> None:
        records = self.worker.records

        async def look() -> Found:
            found: Found = await records.look(asker.chat_id)
            await self.access.admit_to(found.owner, asker, "stop")
            return found

        found = await look()
        if named is not None and not is_meant(found.holder, named):
            await records.stop_early(asker, named, is_met=False)
            # Its send may be taking the lease just now, too early to see the Stop.
            await anyio.sleep(_SECONDS_FOR_A_RACING_SEND)
            if is_meant((found := await look()).holder, named):
                await records.stop_early(asker, named, is_met=True)
        await self.worker.stop(found, asker, named)

    def _streaming(self, begin: Callable[[Visit], Awaitable[Frames | None]]) -> ASGIApp:
        """Nothing begins until the response is sent, since a framework may drop it unsent."""

        async def make(visit: Visit) -> ASGIApp:
            if (frames := await begin(visit)) is None:
                return Response(status_code=204, headers=NO_STORE)
            return ChunkStream(frames, self.keepalive, self.send_timeout)

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            async def work(visit: Visit) -> None:
                response = await or_refusal(make(visit))
                with logged("Sending to a reader"):
                    await response(scope, receive, send)

            await self.worker.host(work)

        return respond


@dataclass(frozen=True)
class ChatRoutes:
    """The routes that come with a history."""

    turns: TurnRoutes
    records: InHistory
    chats: Chats

    def endpoints(self) -> list[Endpoint]:
        changes = {"title": "string", "version": "string"}
        return [
            Endpoint("GET", "", "List the user's chats", self.list, query=("limit", "cursor")),
            Endpoint("GET", CHAT + "/files/{file_id}", "Get a file of a chat", self.file),
            Endpoint("GET", CHAT, "Load a chat", self.load, query=("files",)),
            Endpoint(
                "PATCH", CHAT, "Rename a chat, or select a version", self.change, 204, body=changes
            ),
            Endpoint("DELETE", CHAT, "Delete a chat", self.delete, 204),
        ]

    async def list(self, http: Request) -> Response:
        owner, text = await self.turns.access.user(http), http.query_params.get("limit") or "50"
        limit = int(text) if text.isdecimal() and len(text) < 20 else 0
        page = await self.chats.list(
            owner or "", limit=limit, cursor=http.query_params.get("cursor") or None
        )
        return Response(dumps(page), headers=NO_STORE, media_type="application/json")

    async def load(self, http: Request, chat_id: str = "") -> ASGIApp:
        if not (chat_id or http.path_params["chat_id"]):
            return await self.list(http)
        if (files := http.query_params.get("files")) not in (None, "inline"):
            raise RequestError("files must be inline, or left out.")
        asker, chat = await self._known(http, "read", chat_id)
        chat_path = None if files else _path_of(http)
        tags = [
            tag.strip().removeprefix("W/")
            for tag in http.headers.get("if-none-match", "").split(",")
        ]
        wait = _WAIT.search(http.headers.get("prefer", ""))
        seconds = min(int(wait[1]), _LONGEST_WAIT) if wait else 0

        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            loading = self._loaded(asker, chat, tags, seconds, chat_path)
            await (await or_refusal(loading))(scope, receive, send)

        return respond

    async def file(self, http: Request) -> ASGIApp:
        chat_id, file_id = http.path_params["chat_id"], http.path_params["file_id"]
        if not FILE_ID.fullmatch(file_id):  # A chat's own id may look like this path.
            return await self.load(http, f"{chat_id}/files/{file_id}")
        await self._known(http, "read")
        headers = {"etag": f'"{file_id}"'}
        if file_id in http.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if (
            url := (await asking(self.records.history.files(chat_id, [file_id]))).get(file_id)
        ) is None:
            raise RequestError("This chat has no such file.", status_code=404)
        response = await off_loop_if_large(len(url), partial(file_response, url))
        response.headers.update(headers)
        return response

    async def change(self, http: Request) -> Response:
        body, http = await read_body(http, _SMALL_BODY)
        fields = decode_body(body, _SMALL_BODY)
        asker, _ = await self._known(http, "send" if "version" in fields else "rename")
        if "version" not in fields:
            await rename(self.records, asker.chat_id, fields.get("title"))
        elif "title" in fields:
            raise RequestError("Give a title or a version, and not both.")
        else:
            await select(self.records, asker, fields["version"])
        return Response(status_code=204)

    async def delete(self, http: Request) -> Response:
        _, chat = await self._known(http, "delete")
        try:
            await delete_found(self.chats, chat)
        except (RequestError, StoreError):
            raise
        except Exception as error:
            log.exception("on_delete raised, so the chat stays.")
            raise StoreError("on_delete failed") from error
        return Response(status_code=204)

    async def _known(
        self, http: Request, action: ChatAction, chat_id: str = ""
    ) -> tuple[Asker, StoredChat]:
        asker, chat = await self.turns.admitted(http, action, chat_id)
        if chat.header is None:
            raise no_such_chat()
        return asker, chat

    async def _loaded(
        self,
        asker: Asker,
        chat: StoredChat,
        tags: Sequence[str],
        seconds: int,
        chat_path: str | None,
    ) -> ASGIApp:
        records, tag = self.records, etag_of(self.records, chat)

        def is_changed(header: Chat | None) -> bool:
            return header is None or etag_of(records, records.chat(chat.id, header)) != tag

        if tag in tags and not (
            seconds and await records.watcher.wait(chat.id, is_changed, seconds)
        ):
            return Response(status_code=304, headers=NO_STORE | {"etag": tag})
        view = await view_of(records, chat.id, asker)
        if view is None or view.chat.owner != asker.chat_owner:
            raise no_such_chat()
        headers = NO_STORE | {
            "etag": etag_of(records, view.chat),
            "content-type": "application/json",
        }
        is_small = sum(row.size for row in view.rows) <= BYTES_PER_BATCH and chat_path is not None
        if is_small:  # Then a failure of the database can still be a 503.
            return Response(
                b"".join([piece async for piece in encoded(view, chat_path)]), headers=headers
            )
        return ChunkStream(encoded(view, chat_path), None, self.turns.send_timeout, headers)


def _path_of(http: Request) -> str:
    """As the browser asked for it. Some servers leave a proxy's prefix out of `path`."""
    path, prefix = (
        http.scope["path"],
        http.scope.get("app_root_path", http.scope.get("root_path", "")),
    )
    return str(path if path.startswith(prefix) else prefix + path)
