"""One run of `ChatApp`: its turn, written to a log, to the store and to the conversation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
import anyio.lowlevel
from orjson import dumps

from .._agent.result import RunResult
from .._agent.source import run_events
from .._base.errors import Failure, RequestError
from .._base.log import current_run, log
from .._base.tasks import call, logged, run_shielded
from .._classifier import failure_for
from .._turn.turn import TextWriter, Turn
from .._wire.messages import NO_RESULT_TEXT, UNKNOWN_OUTCOME_TEXT, agent_id
from .._wire.parts import Part
from .._wire.restate import restated
from .._wire.sse import DONE, delta_template, encode_frames
from ..stores import StoreError
from .conversation import Conversation, Plan, Progress, Requester
from .log import Log
from .mirror import Mirror
from .settings import Settings

_SECONDS_TO_CANCEL_AGAIN = 3.0
_RESULTS = ("tool-output-available", "tool-output-error", "tool-output-denied")


class Opening:
    """A turn that is ready to run. Making one takes time in step with the continued message."""

    def __init__(
        self, settings: Settings, plan: Plan, answer_id: str, requester: Requester
    ) -> None:
        config, continued = settings.config, plan.request.continued
        translator = settings.translator(plan.request, message_id=answer_id, spent=plan.spent)
        self.run = config._run(
            plan.for_agent, requester.context, settings.interaction, translator, requester.owner
        )
        self.run.chat_owner = requester.chat_owner
        events = run_events(config, self.run, plan.first_events, starts_agent=plan.starts_agent)
        self.turn = Turn(events, translator)
        self.for_sender = encode_frames(self.turn.opening[:1])
        self.for_followers = self.for_sender + encode_frames(
            restated(continued, settings.sdk_version, config.limits)
        )
        if len(self.for_followers) > config.limits.stream_bytes:
            limit = f"{config.limits.stream_bytes} bytes (stream_bytes)"
            raise RequestError(f"The message is over the limit of {limit}.", status_code=413)


class Producer:
    def __init__(
        self, settings: Settings, conversation: Conversation, mirror: Mirror, opening: Opening
    ) -> None:
        self.chat_id, self.run_id = mirror.chat_id, mirror.run_id
        self.ended = anyio.Event()
        """All is saved, and the chat is free."""
        self._settings = settings
        self._conversation = conversation
        self._mirror = mirror
        self._opening = opening
        self._turn, self._translator = opening.turn, opening.turn.translator
        self._log = Log()
        self._room = settings.config.limits.stream_bytes - len(opening.for_followers)
        self._ending: list[Part] = []
        self._stopping = anyio.Event()
        self._stop_was_asked = self._was_cancelled = False
        self._left_for_another: Progress | None = None
        self._started: dict[str, None] = {}
        self._saving = anyio.Lock()
        self.read = partial(self._log.read, opening.for_sender)
        if settings.recover:
            opening.run._caller.before_call = self._before_call

    @property
    def result(self) -> RunResult:
        return RunResult._of(self._translator, self._opening.run.messages)

    def stop(self) -> None:
        """The person asked."""
        self._stop_was_asked = True
        self._end(None)

    def cut_short(self, *, cancelled: bool = False) -> None:
        """This worker is going away. With `recover`, the turn stays open for another."""
        if not (self._turn.stopped or self._translator.ended):
            self._was_cancelled = cancelled
            self._left_for_another = self._progress() if self._settings.recover else None
            self._end("producer_lost")

    async def produce(self, on_end: Callable[[], object]) -> None:
        current_run.set((self.chat_id, self.run_id))
        last_chunk = b""
        async with anyio.create_task_group() as group:
            group.start_soon(self._mirror.copy, self._log, self._opening.for_followers, self.stop)
            try:
                try:
                    await self._turn.run(self, self._insist_on_stop)
                finally:
                    await run_shielded(self._conclude)
                last_chunk = encode_frames(self._ending) + DONE
                await self._mirror.finish(b"" if self._left_for_another else last_chunk)
            except BaseException:
                await self._mirror.give_up()
                raise
            finally:
                on_end()
                self._log.close(last_chunk)
                self.ended.set()

    async def write(self, parts: list[Any]) -> None:
        translator = self._translator
        if parts is self._turn.opening:
            parts = parts[1:]
        # The client stops reading at `error` and may retry at once, so the chat must be free by
        # then. And no `finish` goes out for an answer that is not stored.
        if translator.failure or (translator.ended and self._conversation.is_stored):
            self._ending += parts
        elif parts:
            is_taken = self._log.append(encode_frames(parts))
            if self._conversation.is_stored:
                await self._save_calls(parts)
            await self._after_append(is_taken)

    def text_writer(self, empty_delta: Part) -> TextWriter:
        template, log, room = delta_template(empty_delta), self._log, self._room

        async def write_text(text: str) -> None:
            if not log.append(template % dumps(text)) or log.size > room:
                await self._after_append(is_taken=False)

        return write_text

    async def _after_append(self, is_taken: bool) -> None:
        if self._log.size > self._room:
            self._end("stream_too_large")
        elif not is_taken:  # The agent may be one that never suspends.
            await anyio.lowlevel.checkpoint()

    def _end(self, code: str | None) -> None:
        self._turn.stop(None if code is None else self._failure(code))
        self._stopping.set()

    async def _insist_on_stop(self) -> None:
        await self._stopping.wait()
        if self._stop_was_asked and self._settings.recover:
            await self._checkpoint()  # So that it stays stopped, even if this worker dies now.
        while True:
            await anyio.sleep(_SECONDS_TO_CANCEL_AGAIN)
            self._turn.stop_again()

    async def _save_calls(self, parts: list[Any]) -> None:
        """A call is stored before it runs, and its result before the agent goes on."""
        results = [
            part for part in parts if part["type"] in _RESULTS and not part.get("preliminary")
        ]
        for part in results:
            self._started.pop(agent_id(part["toolCallId"]), None)
        if results or any(part["type"] == "tool-input-available" for part in parts):
            lost = (NO_RESULT_TEXT, UNKNOWN_OUTCOME_TEXT)
            is_new = parts[0] not in self._turn.opening and any(
                part.get("errorText") not in lost for part in results
            )
            await self._checkpoint(has_new_result=is_new)

    async def _before_call(self, call_id: str) -> None:
        self._started[call_id] = None
        await self._checkpoint()
        if self._turn.stopped:  # The write failed, so nothing would show that the tool had begun.
            raise RuntimeError("The turn has ended, so the tool was not started")

    async def _checkpoint(self, *, has_new_result: bool = False) -> None:
        async def save() -> None:
            async with self._saving:
                if not self._translator.ended:
                    progress = replace(self._progress(), has_new_result=has_new_result)
                    if not await self._save(progress):
                        self._end("save_failed")

        await run_shielded(save)

    async def _save(self, progress: Progress) -> bool:
        if self._settings.recover:
            await self._mirror.catch_up(progress.logged_bytes)
        try:
            await self._conversation.save(progress)
        except StoreError as error:
            log.error("An answer could not be saved: %s", error)
            return False
        return True

    async def _conclude(self) -> None:
        translator, settings = self._translator, self._settings
        self._ending += self._turn.undelivered
        async with self._saving:
            if self._left_for_another and not self._stop_was_asked:
                await self._save(self._left_for_another)
                return
            self._left_for_another = None
            progress = replace(
                self._progress(), outcome=translator.outcome, ending=encode_frames(self._ending)
            )
            if not await self._save(progress) and translator.failure is None:
                self._ending[-1:] = translator.fail_after_all(self._failure("save_failed"))
                progress = self._progress()
        if settings.on_finish is not None:
            outcome = "cancelled" if self._was_cancelled else translator.outcome
            run = {"run": self._opening.run} if settings.wants_run else {}
            with logged("on_finish"):
                await call(settings.on_finish, progress.message, outcome, **run)

    def _progress(self) -> Progress:
        return Progress(
            self._translator.record().message,
            self._translator.usage,
            logged_bytes=len(self._opening.for_followers) + self._log.size,
            started=list(self._started),
            is_stopping=self._stop_was_asked,
        )

    def _failure(self, code: str) -> Failure:
        return failure_for(code, self._settings.config.errors)
