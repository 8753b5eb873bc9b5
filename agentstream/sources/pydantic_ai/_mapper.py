"""A Pydantic AI run, event by event."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any

from pydantic_ai import (
    AgentRunResult,
    AgentRunResultEvent,
    DeferredToolRequests,
    RunUsage,
    UserError,
)
from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    BinaryContent,
    CompactionPart,
    CustomEvent,
    FilePart,
    ModelResponseRejectedEvent,
    NativeToolCallPart,
    NativeToolReturnPart,
    PartDeltaEvent,
    PartEndEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallEvent,
    ToolCallPartDelta,
    ToolResultEvent,
    WebCitationSource,
)

from ... import events
from ..._approvals.record import new_approval_id
from ..._wire.arguments import parse_arguments
from ...events import Event, ProviderMetadata
from .._shared.crashes import CRASHED, is_crash
from .._shared.endings import Citations, deferred, stopped, usage
from .._shared.errors import failed
from .._shared.fields import mapping, only
from .._shared.spellings import note_arguments, note_spelling
from .._shared.subagents import SubagentFilter, within
from ._cut_replies import stop_reason_of
from ._history import NAMESPACE, ORIGIN, WITHHELD, text_fields
from ._resuming import SUBAGENT, PausedRun, Resumed


@dataclass(kw_only=True)
class Relayed(CustomEvent, name="agentstream_subagent", ui=False):
    """The events of the sub-agent behind `tool_call_id`."""

    events: list[Any]
    agent: str | None


class RunMapper:
    """It leaves out what `ui_visibility` hides, but for a call that the page must answer."""

    def __init__(self, resumed: Resumed | None = None, *, subagents: bool = True) -> None:
        self._shows_subagents = subagents
        self._answers = resumed.answers if resumed else []
        self.editable: dict[str, list[str]] = {}
        """The fields that a person may edit, by tool."""
        self.new_approval_id: Callable[[], str] = new_approval_id
        self._approval_ids: list[str] = []
        self._subagents: dict[str, PausedRun] = {}
        self.result: AgentRunResult[Any] | None = None
        self.cards: list[Event] = []
        """A sub-agent's are wrapped."""
        self.run: Any = None
        """What `run_stream_events` gave, if it is known. It has the usage so far."""
        self._counted = RunUsage()
        self._approved = (
            {id: answer is True for id, answer in resumed.results.approvals.items()}
            if resumed
            else {}
        )
        self._origin: object = None
        self._calls: dict[int, BaseToolCallPart] = {}
        """Those of the current response, by index."""
        self._visibility: dict[str, str | None] = {}
        self._hosted: set[str] = set()
        """The provider's own calls that have no result yet."""
        self._texts: list[dict[str, Any]] = []
        """What the parts of the open text hold besides their words."""
        self._citations = Citations()

    def feed(self, chunk: Any) -> list[Event]:
        if isinstance(chunk, PartDeltaEvent):
            return list(self._map(chunk))
        return [*self.new_usage(), *self._map(chunk)]

    def new_usage(self) -> list[Event]:
        """Of the model calls that have ended since it was last asked, so that Stop loses none."""
        with suppress(UserError):  # The run never began.
            if isinstance(so_far := getattr(self.run, "usage", None), RunUsage):
                return list(self._count(so_far))
        return []

    def _count(self, so_far: RunUsage) -> Iterator[Event]:
        new, self._counted = so_far - self._counted, copy(so_far)
        if new.requests or new.total_tokens or new.cost:
            reasoning = new.output_reasoning_tokens or new.details.get("reasoning_tokens")
            yield from usage(
                new.input_tokens,
                new.output_tokens,
                cacheRead=new.cache_read_tokens or None,
                cacheWrite=new.cache_write_tokens or None,
                reasoning=reasoning or None,
                cost=None if new.cost is None else float(new.cost),
            )

    def paused_run(self) -> PausedRun:
        assert self.result is not None
        messages = self.result.all_messages_json().decode()
        return PausedRun(
            messages=messages, approval_ids=self._approval_ids, subagents=self._subagents
        )

    def finish(self) -> list[Event]:
        return self._citations.release()

    def _map(self, event: Any) -> Iterator[Event]:
        match event:
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                yield events.message_delta(text)
            case PartDeltaEvent(delta=ThinkingPartDelta(content_delta=str(text))):
                yield events.thought_delta(text)
            case PartDeltaEvent(delta=ToolCallPartDelta() as delta) if event.index in self._calls:
                yield from self._extend_call(event.index, delta)
            case PartStartEvent():
                yield from self._start(event)
            case PartEndEvent():
                yield from self._end(event)
            case ToolCallEvent(part=call):
                # A resumed run begins by repeating its calls, and a denied one is settled already.
                if self._calls or self._approved.get(call.tool_call_id, True):
                    yield from self._call(call)
            case ToolResultEvent(part=returned):
                yield from self._returned(returned)
            case ModelResponseRejectedEvent():
                yield events.notice("That answer was rejected. Another follows.", kind="retry")
            case Relayed(tool_call_id=str(id)):
                relayed = (within([id], each, event.agent) for each in event.events)
                yield from self._sift(id, relayed)
            case CustomEvent(ui=True):
                yield from self._custom(event)
            case AgentRunResultEvent(result=result):
                yield from self._conclude(result)

    def _is_public(self, call_id: str) -> bool:
        return self._visibility.get(call_id, "private") in (None, "public")

    def _sift(self, call_id: str, relayed: Iterable[Event]) -> Iterator[Event]:
        shown = self._shows_subagents and self._is_public(call_id)
        return SubagentFilter(shown, self._answers)(relayed)

    def _custom(self, event: CustomEvent) -> Iterator[Event]:
        payload = event.to_payload()
        id = mapping(payload).get("id")
        yield events.data(event.name, payload, id=id if isinstance(id, str) else None)
        if event.tool_call_id and self._is_public(event.tool_call_id):
            yield events.tool_result(event.tool_call_id, payload, preliminary=True)

    def _start(self, event: PartStartEvent) -> Iterator[Event]:
        if event.origin != self._origin:  # Another response, whose indexes start again.
            self._origin = event.origin
            self._calls.clear()
            self._texts = []
            yield events.step_start()
        match event.part:
            case TextPart(content=text):
                yield events.message_delta(text)
            case ThinkingPart(content=text):
                yield events.thought_delta(text)
            case FilePart(content=file):
                yield events.file(file.data_uri, file.media_type)
            case CompactionPart() as part:
                fields = only(vars(part), "content", "encrypted_content", *ORIGIN)
                yield events.thought("", provider_metadata={NAMESPACE: {"compaction": fields}})
            case NativeToolReturnPart() as returned:
                yield from self._place_result(event.index, returned)
                yield from self._returned(returned)
            case BaseToolReturnPart() as returned:
                yield from self._returned(returned)
            case BaseToolCallPart() as call:
                self._calls[event.index] = call
                yield from self._stream_input(call, call.args)

    def _end(self, event: PartEndEvent) -> Iterator[Event]:
        match part := event.part:
            case TextPart():
                for source in (s for citation in part.citations or () for s in citation.sources):
                    if isinstance(source, WebCitationSource):
                        self._citations.page(source.url, source.title)
                    else:
                        self._citations.document(source.title, "text/plain")
                # Providers cut a sentence into parts at each citation.
                self._texts.append(text_fields(part))
                if event.next_part_kind != "text":
                    parts, self._texts = self._texts, []
                    is_plain = len(parts) == 1 and len(parts[0]) == 1
                    metadata = None if is_plain else {NAMESPACE: {"parts": parts}}
                    yield events.message_end(provider_metadata=metadata)
                    yield from self._citations.release()
            case ThinkingPart():
                yield events.thought_end(provider_metadata=_metadata(part))
            case NativeToolCallPart():
                # Any other call's arguments may go on after its end, if the next has begun.
                self._calls[event.index] = part
                self._hosted.add(part.tool_call_id)
                yield from self._call(part)

    def _place_result(self, index: int, result: NativeToolReturnPart) -> Iterator[Event]:
        """A result has no metadata on older clients, so its call holds what it needs to go back."""
        self._hosted.discard(result.tool_call_id)
        for at, call in self._calls.items():
            gap, details = index - at - 1, result.provider_details
            if call.tool_call_id == result.tool_call_id and (gap or details):
                yield from self._call(call, result={"gap": gap, "provider_details": details})

    def _extend_call(self, index: int, delta: ToolCallPartDelta) -> Iterator[Event]:
        call = self._calls[index]
        if not call.args:  # Its name and id may grow until its arguments begin.
            call = self._calls[index] = delta.apply(call)  # type: ignore[call-overload]
        return self._stream_input(call, delta.args_delta)

    def _stream_input(self, call: BaseToolCallPart, piece: Any) -> Iterator[Event]:
        if piece and isinstance(piece, str) and call.ui_visibility != "private":
            yield events.tool_input_delta(call.tool_call_id, piece, name=call.tool_name)

    def _call(self, call: BaseToolCallPart, **more: Any) -> Iterator[Event]:
        self._visibility[call.tool_call_id] = call.ui_visibility
        if call.ui_visibility != "private":
            yield events.tool_call(
                call.tool_call_id,
                call.tool_name,
                _input(call),
                provider_executed=isinstance(call, NativeToolCallPart) or None,
                provider_metadata=_metadata(call, **more),
            )
            if not more:
                yield from note_arguments(call.tool_call_id, call.args_as_json_str(), "compact")

    def _returned(self, part: BaseToolReturnPart) -> Iterator[Event]:
        id = part.tool_call_id
        visibility = part.ui_visibility or self._visibility.get(id) or "public"
        if visibility == "private" and id not in self._approved:
            return
        is_error = part.outcome != "success"
        output = part.model_response_str(wrap_if_error=False) if is_error else part.content
        if is_error and is_crash(output):
            output = CRASHED
        result = events.tool_result(
            id,
            output if visibility == "public" else WITHHELD,
            is_error=is_error or None,
            denied=part.outcome == "denied" or None,
        )
        yield {**result, "name": part.tool_name}
        if visibility == "public" and not is_error and not part.files:
            yield from note_spelling(id, output, part.model_response_str(), "compact")

    def _conclude(self, result: AgentRunResult[Any]) -> Iterator[Event]:
        self.result = result
        yield from self._count(result.usage)
        yield from (deferred(id) for id in self._hosted if self._visibility[id] != "private")
        if result.response.state == "incomplete":
            yield failed("stream_truncated")
        elif reason := stop_reason_of(result.response):
            yield stopped(reason, answered=bool(result.response.text))
        if isinstance(result.output, DeferredToolRequests):
            yield from self._pause(result.output)
        elif not isinstance(result.output, str | BinaryContent | None) and all(
            call.ui_visibility in (None, "public") for call in result.response.tool_calls
        ):
            yield events.data("output", result.output)

    def _pause(self, waiting: DeferredToolRequests) -> Iterator[Event]:
        for call in waiting.calls:
            yield events.browser_call(call.tool_call_id, call.tool_name, _input(call))
        for call in waiting.approvals:
            id, name = call.tool_call_id, call.tool_name
            manifest = waiting.metadata.get(id) or None
            if subagent := mapping(manifest).get(SUBAGENT):
                self._subagents[id] = subagent["run"]
                if self._visibility.get(id) == "private":  # Its card needs a call to stand under.
                    yield events.tool_call(id, name, {})
                self.cards += self._sift(id, (within([id], card) for card in subagent["cards"]))
            else:
                self._approval_ids.append(approval_id := self.new_approval_id())
                card = events.approval_request(
                    id,
                    name,
                    _input(call),
                    approval_id=approval_id,
                    manifest=manifest,
                    editable=self.editable.get(name, ()),
                )
                self.cards.append(card)
        yield from self.cards


def _input(call: BaseToolCallPart) -> Any:
    return parse_arguments(call.args) if isinstance(call.args, str) else call.args or {}


def _metadata(part: ThinkingPart | BaseToolCallPart, **more: Any) -> ProviderMetadata | None:
    """What a provider wants back with this part."""
    fields = only(vars(part), "signature", *ORIGIN) if part.provider_name else {}
    if isinstance(part, NativeToolCallPart):
        fields |= {"native": True, **only(vars(part), "tool_kind"), **more}
    return {NAMESPACE: fields} if fields else None
