"""A chat's history as a model sees it. Each source respells this as its own messages."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ..._base.json import dumps
from ..._wire.messages import ShownCall, as_object, shown_calls
from ..._wire.parts import UIMessage
from ..._wire.repair import repair_history
from ..._wire.request import ChatRequest

History = ChatRequest | Iterable[UIMessage]
ProviderMetadata = dict[str, Any]
Message = TypeVar("Message")


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    provider_metadata: ProviderMetadata


@dataclass(frozen=True, slots=True)
class File:
    url: str
    media_type: str
    filename: str | None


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
        return as_text(self.output)


Item = Text | Reasoning | File | PastCall


@dataclass(frozen=True, slots=True)
class Step:
    """A user's or system message, or what one model call produced. Never empty."""

    role: Literal["system", "user", "assistant"]
    items: list[Item]

    @property
    def calls(self) -> list[PastCall]:
        return [item for item in self.items if isinstance(item, PastCall)]

    @property
    def content(self) -> list[Text | File]:
        return [item for item in self.items if isinstance(item, Text | File)]

    @property
    def text(self) -> str:
        return "".join(item.text for item in self.items if isinstance(item, Text))


def as_text(output: Any) -> str:
    return output if isinstance(output, str) else dumps(output).decode()


def read_steps(history: History, *, keep_system: bool = False) -> list[Step]:
    """Anyone can post a system message, so those are dropped unless `keep_system`."""
    messages = repair_history(history.messages if isinstance(history, ChatRequest) else history)
    return [
        Step(message["role"], items)
        for message in messages
        if keep_system or message["role"] != "system"
        for items in _items_by_step(message, is_last=message is messages[-1])
        if items
    ]


def spell(
    steps: Iterable[Step],
    *,
    system: Callable[[str], Message],
    user: Callable[[Step], Message],
    assistant: Callable[[Step], Iterable[Message]],
) -> list[Message]:
    """Steps as a provider's messages. A model call gives several: its own, and its results."""
    messages: list[Message] = []
    for step in steps:
        if step.role == "assistant":
            messages += assistant(step)
        elif step.role == "user":
            messages.append(user(step))
        elif step.text:
            messages.append(system(step.text))
    return messages


def _items_by_step(message: UIMessage, *, is_last: bool) -> Iterator[list[Item]]:
    by_model = message["role"] == "assistant"
    calls = {id(call.part): call for call in shown_calls(message)} if by_model else {}
    items: list[Item] = []
    for part in message["parts"]:
        if part["type"] == "step-start" and by_model:
            yield items
            items = []
        elif part["type"] == "text" and part["text"]:
            items.append(Text(part["text"]))
        elif part["type"] == "reasoning" and by_model:
            items.append(Reasoning(part["text"], as_object(part.get("providerMetadata"))))
        elif part["type"] == "file":
            name = part.get("filename")
            items.append(
                File(part["url"], part["mediaType"], name if isinstance(name, str) else None)
            )
        elif (call := calls.get(id(part))) is not None:
            items.append(_call(call, pending=is_last and call.is_card))
    yield items


def _call(shown: ShownCall, *, pending: bool) -> PastCall:
    part = shown.part
    status: Literal["pending", "succeeded", "failed", "denied"]
    if pending:
        status, output = "pending", None
    elif shown.status == "succeeded":
        status, output = "succeeded", shown.output
    else:
        status, output = "denied" if shown.status == "denied" else "failed", shown.error
    return PastCall(
        id=shown.id if pending else shown.wire_id,
        name=shown.name,
        input={} if part.get("input") is None else part["input"],
        status=status,
        output=output,
        provider_executed=part.get("providerExecuted") is True,
        provider_metadata=as_object(part.get("callProviderMetadata")),
    )
