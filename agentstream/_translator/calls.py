"""Tool calls: one part each, from the first mention to the result."""

from dataclasses import dataclass, field
from typing import Any, cast

from .._base.json import dumps
from .._base.values import Copier, TooLarge, mend
from .._wire.arguments import input_of, is_placeholder, parse_arguments, unwrap
from .._wire.browser import large_numbers
from .._wire.messages import (
    DENIED_TEXT,
    NO_RESULT_TEXT,
    OWN_METADATA,
    UNKNOWN_OUTCOME_TEXT,
    MessagePart,
)
from .._wire.parts import Part, SdkVersion
from .blocks import Blocks
from .call import (
    ABANDONED,
    DENIED,
    DORMANT,
    DRAFT,
    GATED,
    RUNNING,
    SETTLED,
    STREAMING,
    UNKNOWN_TOOL,
    Call,
    State,
    as_data,
)
from .extras import Extras
from .ledger import Ledger
from .reading import Fields
from .steps import Steps

_FAILED = "The tool failed."


@dataclass(slots=True)
class Calls:
    _out: list[Part]
    _ledger: Ledger
    _steps: Steps
    _blocks: Blocks
    _extras: Extras
    _sdk_version: SdkVersion
    _copier: Copier
    active: bool = False
    """This turn made or settled a call."""
    _outputs: dict[str, Any] = field(default_factory=dict)
    _outputs_step: int = 0
    """Only the latest step's outputs are kept: a model has accepted the earlier ones."""

    def last_results(self) -> list[MessagePart]:
        """The calls that have succeeded since a model last wrote, as parts of a message."""
        outputs = self._outputs if self._outputs_step == self._steps.current else {}
        return [
            {
                "type": "tool-",
                "toolCallId": id,
                "state": "output-available",
                "output": as_data(output),
            }
            for id, output in outputs.items()
        ]

    def note_output(self, call: Call, output: Any) -> None:
        if self._outputs_step != self._steps.current:
            self._outputs, self._outputs_step = {}, self._steps.current
        self._outputs[call.wire_id] = output

    def stream_input(self, event: Fields) -> None:
        call = self._ledger.mention(event["id"], event.get("name"))
        if call.state is GATED:
            return
        if call.pieces is None:
            call.pieces, call.pieces_size = [], 0
            self.describe(call, event)
            earlier = call.earlier
            repeats = earlier is not None and (earlier.from_history or earlier.state in DORMANT)
            if call.state is not DRAFT or not (repeats or self._ledger.may_be_approved(call)):
                self._place(call)
                self._ledger.move(call, STREAMING)
                self._write(
                    call,
                    {"type": "tool-input-start", "toolCallId": call.wire_id, "toolName": call.name},
                    titled=True,
                )
        # They will be stated as one part.
        call.pieces_size += len(event["delta"])
        if call.pieces_size > self._copier.limits.event_bytes:
            raise TooLarge
        call.pieces.append(event["delta"])
        if call.state is STREAMING and event["delta"]:
            delta = mend(event["delta"])
            self._out.append(
                {"type": "tool-input-delta", "toolCallId": call.wire_id, "inputTextDelta": delta}
            )

    def announce(self, call: Call, event: Fields, *, may_hold: bool = False) -> None:
        """A `tool_call` event for a call that is not gated."""
        changed = self.describe(call, event)
        if call.state is DRAFT:
            original = self._ledger.original(call)
            vague = is_placeholder(call.input)
            if original is not None and original.state in DORMANT and not vague:
                self.send_render(self._ledger.merge(call, original))
            elif original is None:
                if not ((vague or may_hold) and self._ledger.may_be_approved(call)):
                    self.run(self.resumed(call))
                elif not vague:
                    self._ledger.held[call] = None
        elif changed or call.state is STREAMING:
            self.run(call)
        else:
            self.send_render(call)

    def release_held(self) -> None:
        """The runner has moved on, so the held drafts are calls of their own."""
        for draft in list(self._ledger.held):
            self.run(self.resumed(draft))

    def result(self, event: Fields) -> None:
        call = self._ledger.by_id.get(event["id"])
        if call is None:
            call = self._ledger.mention(event["id"], event.get("name") or UNKNOWN_TOOL)
        if call.state in (DRAFT, STREAMING):
            call = self._complete(call)
        self.active = True
        output = event.get("data", event.get("output"))
        if call.state is DENIED:
            pass  # Frameworks report a denial as an error or as an output. It stays a denial.
        elif event.get("denied"):
            self.deny(call)
        elif event.get("isError"):
            text = output if isinstance(output, str | None) else dumps(output).decode()
            self.fail(
                call, text or _FAILED, ABANDONED if text == NO_RESULT_TEXT else SETTLED, event
            )
        elif not event.get("preliminary"):
            self._settle(call, _output(call, output), event)
            self.note_output(call, output)
        elif self._can_show_progress(call):
            self._ledger.move(call, RUNNING)
            self._write(call, _output(call, output) | {"preliminary": True}, call.provider_executed)
        if "render" in event:
            call.render = event["render"]
            self.send_render(call)

    def deny(self, call: Call) -> None:
        self.active = self._steps.due = True
        if self._sdk_version == 5:
            self.fail(call, DENIED_TEXT, DENIED)
        else:
            self._ledger.move(call, DENIED)
            self._out.append({"type": "tool-output-denied", "toolCallId": call.wire_id})

    def park(self, call: Call) -> None:
        self._write(call, _output(call, {"status": "waiting"}), call.provider_executed)

    def abandon(self, call: Call, *, may_have_run: bool = False) -> None:
        """Close a call that has no result, or its part would spin for ever."""
        if call.state in (DRAFT, STREAMING):
            self.parse_pieces(call)
            self.run(call)
        self.fail(call, UNKNOWN_OUTCOME_TEXT if may_have_run else NO_RESULT_TEXT, ABANDONED)

    def fail(self, call: Call, text: str, state: State, event: Fields | None = None) -> None:
        part = {"type": "tool-output-error", "toolCallId": call.wire_id, "errorText": text}
        self._settle(call, part, event, state)

    def describe(self, call: Call, event: Fields) -> bool:
        """Take in what an event says of a call. True if its part is now out of date."""
        before = (call.input, call.title, call.provider_metadata)
        input = input_of(event)
        if not is_placeholder(input):
            self._ledger.set_input(call, input)
            call.pieces = None
        elif call.pieces:
            self.parse_pieces(call)
        call.title = event.get("title", call.title)
        call.provider_metadata = event.get("providerMetadata", call.provider_metadata)
        call.provider_executed = event.get("providerExecuted", call.provider_executed)
        call.render = event.get("render", call.render)
        if call.state is DRAFT:
            call.dynamic = event.get("dynamic", call.dynamic)
            return True
        # As JSON, since Python holds 1 and True to be equal.
        return dumps(before) != dumps((call.input, call.title, call.provider_metadata))

    def parse_pieces(self, call: Call) -> None:
        text, call.pieces = mend("".join(call.pieces or ())), None
        if text.strip():
            try:
                self._copier.room = self._copier.limits.event_bytes
                input = unwrap(self._copier.copy(parse_arguments(text)))
            except TooLarge:
                input = text
            self._ledger.set_input(call, input)

    def resumed(self, call: Call) -> Call:
        """A draft that follows up an abandoned call, as that call. Otherwise the call itself."""
        earlier = call.earlier
        if earlier and earlier.state is ABANDONED and earlier.step == self._steps.current:
            return self.take_over(call, earlier)
        return call

    def take_over(self, draft: Call, call: Call) -> Call:
        if not is_placeholder(draft.input):
            call.input = draft.input
        call.title = draft.title or call.title
        return self._ledger.merge(draft, call)

    def run(self, call: Call) -> None:
        # The flag keeps the page's `onToolCall` from running a call that is the server's, or whose
        # input may still change. The result, the gate or the hand-off takes it back.
        self.state_input(call, RUNNING, flag=True)

    def state_input(self, call: Call, state: State, *, flag: bool, name: str | None = None) -> None:
        self._place(call)
        self._ledger.move(call, state)
        call.pieces = None
        part = {
            "type": "tool-input-available",
            "toolCallId": call.wire_id,
            "toolName": name or call.name,
            "input": call.shown_input,
        }
        if call.asked_as or call.parent_id or call.editable is not None:
            ours = {OWN_METADATA: call.own_metadata}
            part["providerMetadata"] = (call.provider_metadata or {}) | ours
        elif call.provider_metadata:
            part["providerMetadata"] = call.provider_metadata
        self._write(call, part, flag, titled=True)
        if call.render is not None:
            self.send_render(call)

    def send_render(self, call: Call) -> None:
        if call.render is not None:
            hint = {"toolCallId": call.wire_id, "render": call.render}
            self._extras.put("render", hint, call.wire_id)
            call.render = None

    def _can_show_progress(self, call: Call) -> bool:
        # It opens the call again, and a call of an earlier step could not be restated.
        running = call.state in (RUNNING, *DORMANT)
        return running and self._sdk_version > 5 and call.step == self._steps.current

    def _complete(self, call: Call) -> Call:
        """The call that a result is for, with its input stated."""
        self.parse_pieces(call)
        if call.state is DRAFT:
            original = self._ledger.original(call)
            if original is not None and (original.from_history or original.state in DORMANT):
                return self._ledger.merge(call, original)
            call = self.resumed(call)
        self.run(call)
        return call

    def _place(self, call: Call) -> None:
        self.active = True
        if call.state is DRAFT:
            self._blocks.close()
            self._steps.before_call()
            self._ledger.admit(call, self._steps.current)

    def _settle(
        self, call: Call, part: dict[str, Any], event: Fields | None, state: State = SETTLED
    ) -> None:
        if event and self._sdk_version >= 7 and "providerMetadata" in event:
            part["providerMetadata"] = event["providerMetadata"]
        self._ledger.move(call, state)
        self._steps.due = True
        self._write(call, part, call.provider_executed)

    def _write(
        self, call: Call, part: dict[str, Any], flag: bool = False, *, titled: bool = False
    ) -> None:
        if titled and call.title and self._sdk_version > 5:
            part["title"] = call.title
        if flag or call.flagged:
            part["providerExecuted"] = call.flagged = flag
        if call.dynamic:
            part["dynamic"] = True
        if self._copier.saw_large_number:
            self._keep_large_numbers(part)
        self._out.append(cast(Part, part))

    def _keep_large_numbers(self, part: dict[str, Any]) -> None:
        """A page rounds them, yet the model must read the same in the next turn as in this one."""
        side = "input" if "input" in part else "output"
        if digits := large_numbers(part.get(side)):
            kept = {"largeNumbers": {f"{side}:{part['toolCallId']}": digits}}
            self._out.append({"type": "message-metadata", "messageMetadata": kept})


def _output(call: Call, output: Any) -> dict[str, Any]:
    return {"type": "tool-output-available", "toolCallId": call.wire_id, "output": output}
