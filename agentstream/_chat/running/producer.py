"""One run of `ChatApp`: its turn, written to a log, and its end, saved before anyone sees it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
import anyio.lowlevel
from orjson import dumps

from ..._agent.result import RunResult, result_of
from ..._agent.run import Run, run_events
from ..._base.detached import Background
from ..._base.errors import Failure
from ..._base.log import current_run, log
from ..._base.tasks import run_shielded
from ..._base.wakeup import Wakeup
from ..._turn.turn import TextWriter, Turn
from ..._wire.parts import Part
from ..._wire.sse import DONE, delta_template, encode_frames
from ..record import Claim, Frames
from ..settings import Settings
from .log import Log

_SECONDS_TO_CANCEL_AGAIN = 3.0
_SECONDS_FOR_CLEAN_UP = 4.0
"""After that, the turn ends without its agent, which can no longer change anything."""


def prepare(settings: Settings, claim: Claim) -> tuple[Run, Turn]:
    """It takes time in step with the chat, and may run in a thread."""
    translator = settings.translator(
        claim.request, message_id=claim.desk.answer_id, spent=claim.spent
    )
    run = Run(
        settings.config,
        translator,
        context=claim.asker.context,
        interaction=settings.interaction,
        owner=claim.asker.user,
        chat_owner=claim.asker.chat_owner,
    )
    return run, Turn(
        run_events(run, claim.first_events, starts_agent=claim.starts_agent), translator
    )


class Producer:
    def __init__(self, settings: Settings, claim: Claim, run: Run, turn: Turn) -> None:
        self.asker, self.id = claim.asker, claim.hold.id
        self.log = Log(claim.replay)
        self.translator = turn.translator
        self.ended = anyio.Event()
        """The end is saved or given up, and `on_finish` has returned."""
        self._settings, self._hold, self._run, self._turn = settings, claim.hold, run, turn
        self._first_chunk = encode_frames([turn.opening[0], *claim.for_sender])
        self._room = settings.config.limits.stream_bytes
        self._ending: list[Part] = []
        self._news = Wakeup()
        self._stop_was_asked = self._was_cancelled = self._hands_over = False
        self._not_saved: Failure | None = None
        turn.translator.context.before_call = self._save

    @property
    def result(self) -> RunResult:
        result = result_of(self.translator)
        if self._not_saved is None:
            return result
        return replace(result, outcome="failed", failure=self._not_saved)

    @property
    def is_superseded(self) -> bool:
        """The turn may be going on under another holder."""
        return self._hold.is_taken

    def read(self) -> Frames:
        return self.log.read(self._first_chunk)

    def stop(self) -> None:
        """The person asked."""
        self._stop_was_asked = True
        self._end(None)

    def lose(self) -> None:
        log.error("A turn was ended, since its lease ran out and someone else has taken the chat.")
        self._end("producer_lost")

    def cut_short(self, *, cancelled: bool = False) -> None:
        """This worker is going away. With `recover`, the turn stays open for another."""
        if not (self._turn.stopped or self.translator.ended):
            self._was_cancelled, self._hands_over = cancelled, self._settings.recover
            self._end("producer_lost")

    async def produce(self, agents: Background, on_end: Callable[[], object]) -> None:
        current_run.set((self.asker.chat_id, self._run.id))
        ending: bytes | None = None
        async with anyio.create_task_group() as group:
            group.start_soon(self._hold.keep, self)
            try:
                try:
                    await self._drive(agents)
                finally:
                    self.cut_short(cancelled=True)
                    await run_shielded(self._conclude)
                ending = encode_frames(self._ending) + DONE
            finally:
                await self._release(ending)
                self.translator.context.before_call = None  # A cycle would keep the whole chat.
                on_end()
                self.ended.set()
                group.cancel_scope.cancel()

    async def write(self, parts: list[Any]) -> None:
        if parts is self._turn.opening:
            parts = parts[1:]
        if self.translator.ended:
            # No `finish` goes out for an answer that is not saved. And the client stops reading at
            # `error`, and may retry at once, so the chat must be free by then.
            self._ending += parts
            self._news.set()
        elif parts:
            is_taken = self.log.append(encode_frames(parts))
            if self._hold.must_save(parts):
                await self._save()
            await self._after_append(is_taken)

    def text_writer(self, empty_delta: Part) -> TextWriter:
        template, log, room = delta_template(empty_delta), self.log, self._room

        async def write_text(text: str) -> None:
            if not log.append(template % dumps(text)) or log.size > room:
                await self._after_append(is_taken=False)

        return write_text

    async def _after_append(self, is_taken: bool) -> None:
        if self.log.size > self._room:
            self._end("stream_too_large")
        elif not is_taken:  # The agent may be one that never suspends.
            await anyio.lowlevel.checkpoint()

    async def _save(self) -> None:
        if not await self._hold.save():
            self._end("save_failed")

    def _end(self, code: str | None) -> None:
        self._turn.stop(None if code is None else self._settings.failure(code))
        self._news.set()

    async def _drive(self, agents: Background) -> None:
        """The agent has a task of its own, so that one which never ends can be left behind."""
        has_ended, at_its_end = False, Wakeup()

        async def run() -> None:
            nonlocal has_ended
            try:
                await self._turn.run(self)
            finally:
                has_ended = True
                at_its_end.set()
                self._news.set()

        async def insist() -> None:
            while not has_ended:
                await at_its_end.wait(_SECONDS_TO_CANCEL_AGAIN)
                if not has_ended:
                    self._turn.stop_again()

        agents.start(run)
        while not (has_ended or self._turn.stopped or self.translator.ended):
            await self._news.wait()
        if not has_ended and self._turn.stopped:
            agents.start(insist)
        deadline = anyio.current_time() + _SECONDS_FOR_CLEAN_UP
        while not has_ended and (left := deadline - anyio.current_time()) > 0:
            await self._news.wait(left)
        if not has_ended:
            log.warning("An agent is still cleaning up, or ignores its Stop. Its turn ends now.")

    async def _conclude(self) -> None:
        translator = self.translator
        await self._turn.end()
        self._ending += self._turn.undelivered
        if self._hold.is_taken:
            return
        if self._hands_over and not self._stop_was_asked:
            await self._hold.hand_over()
            return
        self._hands_over = False
        assert translator.outcome is not None
        outcome = "cancelled" if self._was_cancelled else translator.outcome
        report = partial(self._settings.report, translator.record().message, outcome, self._run)
        if not await self._hold.finish(encode_frames(self._ending) + DONE, report):
            self._not_saved = translator.failure or self._settings.failure("save_failed")
            if translator.failure is None:
                self._ending[-1:] = translator.in_place_of_finish()

    async def _release(self, ending: bytes | None) -> None:
        goes_on_elsewhere = not self._hold.has_ended
        for_followers = b"" if goes_on_elsewhere or ending is None else ending
        try:
            if self._hold.has_ended and self._hold.is_free:
                self.log.close(ending or b"", for_followers)
            await self._hold.release(None if ending is None else for_followers)
        finally:
            self.log.close(ending or b"", for_followers)
