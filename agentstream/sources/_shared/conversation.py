"""A chat's history as a model sees it. Each source respells this as its own messages."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from ..._base.json import dumps
from ..._wire.messages import ShownCall, as_object, shown_calls
from ..._wire.parts import UIMessage
from ..._wire.repair import as_ongoing, repair_history
from ..._wire.request import ChatRequest, context_of
from .left_out import without_refused
from .tool_media import Image, split_media

History = ChatRequest | Iterable[UIMessage]
ProviderMetadata = dict[str, Any]
Message = TypeVar("Message")


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    provider_metadata: ProviderMetadata = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    provider_metadata: ProviderMetadata


@dataclass(frozen=True, slots=True)
class File:
    url: str
    media_type: str
    filename: str | None
    provider_metadata: ProviderMetadata = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PastCall:
    id: str
    """Unique in its message. For a pending call, the id that the agent gave."""
    name: str
    input: Any
    status: Literal["pending", "succeeded", "failed", "denied"]
    """Only the last step has pending calls: the cards that `ChatRequest.decisions` answer."""
    output: Any
    """What the model is told: the output, the error text, or the denial with its reason."""
    provider_executed: bool
    provider_metadata: ProviderMetadata

    @property
    def output_text(self) -> str:
        """With a placeholder for each file in it."""
        return as_text(split_media(self.output)[0])

    @property
    def output_images(self) -> list[Image]:
        return split_media(self.output)[1]


Item = Text | Reasoning | File | PastCall


@dataclass(frozen=True, slots=True)
class Step:
    """A user's or system message, or what one model call produced. Never empty."""

    role: Literal["system", "user", "assistant"]
    items: list[Item]
    adjoins: bool = False
    """It follows the step before it in one message, and no turn is known to have ended between."""
    awaits_user: bool = False
    """It ends a finished answer at the end of a list, to which the caller adds the next prompt."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The metadata of the message that holds this step."""

    @property
    def calls(self) -> list[PastCall]:
        return [item for item in self.items if isinstance(item, PastCall)]

    @property
    def content(self) -> list[Text | File]:
        return [item for item in self.items if isinstance(item, Text | File)]

    @property
    def text(self) -> str:
        return "".join(item.text for item in self.items if isinstance(item, Text))


# What is put in where a chat lacks a message that providers require.
OPENING = Step("user", [Text("[The conversation begins.]")])
GO_ON = Step("user", [Text("[Continue.]")])
NO_REPLY = Step("assistant", [Text("[No reply was given.]")])


def as_text(output: Any) -> str:
    return output if isinstance(output, str) else dumps(output).decode()


def messages_of(history: History) -> list[UIMessage]:
    if isinstance(history, ChatRequest):
        return as_ongoing(history.messages, context_of(history).unconfirmed)
    return list(history)


def read_steps(history: History, *, keep_system: bool = False) -> list[Step]:
    """Anyone can post a system message, so those are dropped unless `keep_system`."""
    given = messages_of(history)
    messages = repair_history(without_refused(given))
    steps = [
        step
        for message in messages
        if keep_system or message["role"] != "system"
        for step in _steps(message, is_last=message is messages[-1])
    ]
    if steps and _is_finished(given[-1]):
        steps[-1] = replace(steps[-1], awaits_user=True)
    return steps


def _is_finished(message: UIMessage) -> bool:
    metadata = as_object(message.get("metadata"))
    is_cut = any(part.get("state") == "streaming" for part in message["parts"])
    return message["role"] == "assistant" and not (
        is_cut or metadata.get("error") or metadata.get("cancelled")
    )


def spell(
    steps: Iterable[Step],
    *,
    system: Callable[[str], Message],
    user: Callable[[Step], Message],
    assistant: Callable[[Step], Iterable[Message]],
    is_answered: Callable[[PastCall], bool] = lambda call: not call.provider_executed,
) -> list[Message]:
    """Steps as a provider's messages. A model call gives several: its own, and its results.

    The messages begin with the user, alternate, and end where the model is to speak. A gap is
    filled, never closed by merging, so that each request is a prefix of the next.

    `is_answered` says whether `assistant` follows a call with a message that holds its result.
    """
    messages: list[Message] = []
    last: Literal["user", "reply", "results"] | None = None
    steps = list(steps)
    for step in _whole_replies(steps, is_answered):
        if step.role == "assistant":
            if said := list(assistant(step)):
                if last in (None, "reply"):
                    messages.append(user(GO_ON if last else OPENING))
                messages += said
                last = "results" if any(map(is_answered, step.calls)) else "reply"
        elif step.text.strip() or (step.role == "user" and _has_file(step)):
            if last == "results" or last == step.role:
                messages += assistant(NO_REPLY)
                last = "reply"
            if step.role == "user":
                messages.append(user(step))
                last = "user"
            else:
                messages.append(system(step.text))
    return [*messages, user(GO_ON)] if last == "reply" and not steps[-1].awaits_user else messages


def _has_file(step: Step) -> bool:
    return any(isinstance(item, File) for item in step.items)


def _whole_replies(steps: Iterable[Step], is_answered: Callable[[PastCall], bool]) -> list[Step]:
    """A hosted tool's result begins a step on the page, though the model's reply goes on."""
    replies: list[Step] = []
    calls: list[PastCall] = []
    for step in steps:
        if (
            step.adjoins
            and calls
            and all(c.provider_executed and not is_answered(c) for c in calls)
        ):
            replies[-1] = Step("assistant", replies[-1].items + step.items)
        else:
            replies.append(step)
        calls = step.calls
    return replies


def _steps(message: UIMessage, *, is_last: bool) -> Iterator[Step]:
    """A turn that ends on a call leaves an empty step after it."""
    adjoins = False
    for items in _items_by_step(message, is_last=is_last):
        if items:
            yield Step(message["role"], items, adjoins, metadata=as_object(message.get("metadata")))
        adjoins = bool(items)


def _items_by_step(message: UIMessage, *, is_last: bool) -> Iterator[list[Item]]:
    by_model = message["role"] == "assistant"
    calls = {id(call.part): call for call in shown_calls(message)} if by_model else {}
    items: list[Item] = []
    for part in message["parts"]:
        if part["type"] == "step-start" and by_model:
            yield items
            items = []
        elif part["type"] == "text" and part["text"]:
            items.append(Text(part["text"], as_object(part.get("providerMetadata"))))
        elif part["type"] == "reasoning" and by_model:
            items.append(Reasoning(part["text"], as_object(part.get("providerMetadata"))))
        elif part["type"] == "file":
            name = part["filename"] if isinstance(part.get("filename"), str) else None
            items.append(
                File(part["url"], part["mediaType"], name, as_object(part.get("providerMetadata")))
            )
        elif (call := calls.get(id(part))) and not (call.parent_id or call.is_question):
            items.append(_call(call, pending=is_last and call.is_card))
    yield items


def _call(shown: ShownCall, *, pending: bool) -> PastCall:
    part = shown.part
    status: Literal["pending", "succeeded", "failed", "denied"]
    if pending:
        status, output = "pending", None
    elif shown.status == "succeeded":
        status, output = "succeeded", shown.exact_output
    else:
        status, output = "denied" if shown.status == "denied" else "failed", shown.error
    return PastCall(
        id=shown.id if pending else shown.wire_id,
        name=shown.name,
        input={} if shown.input is None else shown.exact_input,
        status=status,
        output=output,
        provider_executed=part.get("providerExecuted") is True,
        provider_metadata=as_object(part.get("callProviderMetadata")),
    )
