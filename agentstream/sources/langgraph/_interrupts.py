"""Interrupts as approval cards, and a person's answers as the value to resume with."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from jsonschema import Draft202012Validator
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.types import interrupt

from ... import events
from ..._approvals.errors import approval_expired
from ..._approvals.matching import is_about, is_unchanged, showed
from ..._base.limits import DEFAULT_LIMITS
from ..._base.values import plain
from ..._wire.answers import Decision, is_subagents
from ...events import ApprovalRequest, Event
from .._shared.edits import check_edits
from .._shared.fields import Json, mapping, mappings, only, string
from ._browser import BROWSER_CALL, resume_value
from ._history import NOT_THE_MODELS

OWN_CARD = "interrupt"
"""The tool name of an interrupt that is about no call."""

Resume = Callable[[Decision], Any]

_MANIFEST = "agentstream_manifest"
"""The key under which `ask_approval` interrupts, and under which its answer says what was shown."""
_EDIT_NOTICE = re.compile(
    r"\A.*? Executed instead: \S+ with arguments [^\n]*\.(\n\nTool response:\n?|\Z)", re.DOTALL
)


def ask_approval(manifest: Any) -> bool:
    """In a tool or a node, in place of `interrupt(manifest)`: did a person approve this manifest?

    The node runs again from its start after the answer. If the manifest that it builds then is
    another, the person is asked again. The graph must be run by `stream`.
    """
    while True:
        answer = interrupt({_MANIFEST: plain(manifest, DEFAULT_LIMITS)})
        if _MANIFEST not in mapping(answer):
            raise RuntimeError("ask_approval needs the answer to come by langgraph.stream")
        if not answer["approved"]:
            return False
        if not answer.get("outdated") and is_unchanged(answer[_MANIFEST], manifest):
            return True
        # LangGraph saves this answer and replays it. It must not count if the change is undone.
        answer["outdated"] = True


@dataclass(slots=True)
class Pause:
    """One interrupt."""

    id: str
    value: Any
    calls: list[ToolCall]
    """The unanswered calls that the interrupted node was given, if they are known."""
    response_schema: Any = None

    @property
    def browser_call(self) -> Json:
        return mapping(mapping(self.value).get(BROWSER_CALL))

    @property
    def shown(self) -> Any:
        return mapping(self.value).get(_MANIFEST, self.value)

    @property
    def is_batch(self) -> bool:
        return bool(_actions(mapping(self.value).get("action_requests")))

    @property
    def actions(self) -> list[Json]:
        """What the human-in-the-loop middleware asks about. Empty for a plain `interrupt()`."""
        value = mapping(self.value)
        per_call = value.get("type") == "tool_approval"
        return _actions([value] if per_call else value.get("action_requests"))

    def approval_id(self, index: int) -> str:
        return f"{self.id}-{index}"

    @property
    def _edit_schema(self) -> Json | None:
        """In its `per_call` mode, the middleware states each decision that it takes."""
        schema = mapping(self.response_schema)
        reference = mapping(mapping(schema.get("discriminator")).get("mapping")).get("edit")
        return {"$defs": schema["$defs"], "$ref": reference} if reference else None

    def invalid_edits(self, decision: Json, fields: Collection[str]) -> list[str]:
        """There, an invalid edit would fail the whole run, and not only its call."""
        errors = Draft202012Validator(self._edit_schema or {}).iter_errors(decision)
        return [e.message for e in errors if len(e.path) > 2 and e.path[2] in fields]

    def editable(self, index: int) -> list[str]:
        """The arguments of that action, if the middleware takes an `edit` decision for it."""
        if self.is_batch:
            configs = mappings(self.value.get("review_configs"))[index:]
            may_edit = bool(configs) and "edit" in configs[0].get("allowed_decisions", ())
        else:
            may_edit = self._edit_schema is not None
        return list(mapping(self.actions[index]["args"])) if may_edit else []


def _actions(requests: Any) -> list[Json]:
    actions = mappings(requests)
    return actions if all(isinstance(a.get("name"), str) and "args" in a for a in actions) else []


class Cards:
    """`seen` are the run's unanswered calls, and `shown` names those that have a part, by id."""

    def __init__(self, seen: list[ToolCall], shown: Mapping[str, str]) -> None:
        self._seen = seen
        self._shown = shown
        self._taken: set[str] = set()

    def of(self, pause: Pause) -> Iterator[ApprovalRequest]:
        for index, action in enumerate(pause.actions):
            name, input = action["name"], action["args"]
            if pause.is_batch:  # It names no call, so take the next one that looks like this.
                calls = pause.calls or self._seen
                ids = [
                    call["id"] for call in calls if (call["name"], call["args"]) == (name, input)
                ]
            else:
                ids = [action.get("tool_call_id")]
            manifest = only(action, "description") or None
            card = _card(pause.approval_id(index), self._claim(name, ids), name, input, manifest)
            yield {**card, "editable": fields} if (fields := pause.editable(index)) else card
        if not (pause.actions or pause.browser_call):
            call = pause.calls[0] if len(pause.calls) == 1 else None
            if call and (id := self._claim(call["name"], [call["id"]])):
                yield _card(pause.approval_id(0), id, call["name"], call["args"], pause.shown)
            else:
                yield _card(pause.approval_id(0), None, OWN_CARD, _as_input(pause.shown), None)

    def _claim(self, name: str, ids: list[str | None]) -> str | None:
        for id in ids:
            # A sub-agent's call may have the id of another agent's.
            if id and id not in self._taken and self._shown.get(id, name) == name:
                self._taken.add(id)
                return id
        return None


def _card(id: str, call_id: str | None, name: str, input: Any, manifest: Any) -> ApprovalRequest:
    return events.approval_request(call_id or id, name, input, approval_id=id, manifest=manifest)


def show(card: ApprovalRequest) -> Iterator[Event]:
    if card["toolName"] == OWN_CARD and card["toolCallId"] == card["approvalId"]:
        id, input = card["toolCallId"], card["input"]
        yield events.tool_call(id, OWN_CARD, input, provider_metadata=NOT_THE_MODELS)
    yield card


def _as_input(value: Any) -> Any:
    return value if isinstance(value, Mapping) else {"value": value}


def resume_values(
    pauses: list[Pause],
    answers: Mapping[str, Decision],
    outputs: Mapping[str, tuple[str, bool]],
    resume: Resume,
) -> dict[str, Any]:
    """By interrupt id. Raises unless the answers are to exactly the cards of these interrupts."""
    values = {p.id: resume_value(p.browser_call, outputs) for p in pauses if p.browser_call}
    pauses = [pause for pause in pauses if not pause.browser_call]
    asked = {p.approval_id(index) for p in pauses for index in range(len(p.actions) or 1)}
    if asked != answers.keys():
        raise approval_expired()
    return values | {pause.id: _resume_value(pause, answers, resume) for pause in pauses}


def _resume_value(pause: Pause, answers: Mapping[str, Decision], resume: Resume) -> Any:
    decisions = []
    for index, action in enumerate(pause.actions):
        answer = _checked(answers[pause.approval_id(index)], action["name"], action["args"])
        check_edits(answer, pause.editable(index))
        decisions.append(_middleware_decision(pause, answer))
    if decisions:
        return {"decisions": decisions} if pause.is_batch else decisions[0]

    answer = _plain_answer(pause, answers[pause.approval_id(0)])
    check_edits(answer)
    if _MANIFEST in mapping(pause.value):
        return {"approved": answer.approved, _MANIFEST: pause.shown}
    return resume(answer)


def _middleware_decision(pause: Pause, answer: Decision) -> Json:
    if not answer.approved:
        return {"type": "reject", **({"message": answer.reason} if answer.reason else {})}
    if not answer.edits:
        return {"type": "approve"}
    edit = {"type": "edit", "edited_action": {"name": answer.name, "args": answer.edited_input}}
    if problems := pause.invalid_edits(edit, answer.edits):
        return {"type": "reject", "message": f"The edited input is invalid: {'; '.join(problems)}"}
    return edit


def without_edit_notice(message: ToolMessage) -> ToolMessage:
    """The middleware tells the model of an edit in the result. The page shows the input itself."""
    content: Any = message.content
    if isinstance(content, str):
        content = _EDIT_NOTICE.sub("", content)
    elif content and _EDIT_NOTICE.match(string(mapping(content[0]).get("text", content[0]))):
        content = content[1:]
    return message.model_copy(update={"content": content})


def _plain_answer(pause: Pause, answer: Decision) -> Decision:
    if is_own_card(answer):
        return _checked(answer, OWN_CARD, _as_input(pause.shown))
    if pause.shown is not None and not showed(answer, pause.shown):
        raise approval_expired()
    answer = replace(answer, manifest=pause.shown)
    # A sub-agent's call may have the id and the name of another agent's.
    same = [c for c in pause.calls if (c["id"], c["name"]) == (answer.call_id, answer.name)]
    if call := next((c for c in same if is_about(answer, c["name"], c["args"])), None):
        return replace(answer, input=call["args"])
    if same and not is_subagents(answer):
        raise approval_expired()
    # The thread does not show a sub-agent's calls, so nothing vouches for this input.
    return answer if answer.verified else replace(answer, input=None)


def _checked(answer: Decision, name: str, input: Any) -> Decision:
    if not is_about(answer, name, input):
        raise approval_expired()
    return replace(answer, input=input)


def is_own_card(answer: Decision) -> bool:
    return answer.name == OWN_CARD and answer.call_id == answer.approval_id
