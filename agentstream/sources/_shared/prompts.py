"""A chat for an agent that takes no model's history: as plain messages, or as one prompt.

Such an agent runs on the server, so it never gets a URL that the browser named.
"""

from collections.abc import Iterator
from typing import Any

from ..._base.json import dumps
from ..._wire.request import ChatRequest, original_of
from .attachments import Attachment, read_file
from .conversation import File, History, PastCall, Step, Text, read_steps
from .tool_media import split_media

Piece = str | Attachment

_PREFACE = (
    "This conversation began elsewhere. Its earlier messages follow as JSON, one a line. "
    "Continue it by answering the user's message that comes after them."
)


def plain_messages(history: History, *, keep_system: bool) -> list[dict[str, Any]]:
    steps = read_steps(history, keep_system=keep_system)
    messages = (_message(step, with_data=True) for step in steps)
    return [message for message in messages if message["content"]]


def prompt(history: History, *, keep_system: bool = False) -> list[Piece]:
    """The last user message, after a transcript of all that came before it."""
    steps = read_steps(history, keep_system=keep_system)
    last = max((i for i, step in enumerate(steps) if step.role == "user"), default=None)
    if last is None:
        return []
    pieces: list[Piece] = []
    if earlier := steps[:last]:
        lines = (dumps(_message(step, with_data=False)).decode() for step in earlier)
        pieces.append("\n".join([_PREFACE, *lines]))
        items = (item for step in earlier for item in step.items)
        files = (read_file(item) for item in items if isinstance(item, File))
        pieces += (file for file in files if file.content)
    for item in steps[last].items:
        if isinstance(item, File):
            pieces.append(read_file(item))
        elif isinstance(item, Text) and item.text.strip():
            pieces.append(item.text)
    return pieces


def has_other_history(request: ChatRequest) -> bool:
    """Whether `with_messages` changed the earlier messages, which a session or thread cannot do."""
    return request.messages[:-1] != original_of(request).messages[:-1]


def _message(step: Step, *, with_data: bool) -> dict[str, Any]:
    return {"role": step.role, "content": list(_content(step, with_data))}


def _content(step: Step, with_data: bool) -> Iterator[dict[str, Any]]:
    for item in step.items:
        if isinstance(item, Text):
            yield {"type": "text", "text": item.text}
        elif isinstance(item, File):
            file = read_file(item)
            if file.content is None:
                yield {"type": "text", "text": file.as_text()}
            else:
                data = {"data": file.base64} if with_data else {}
                yield {"type": "file", "filename": file.name, "mediaType": file.media_type, **data}
        elif isinstance(item, PastCall) and item.status != "pending":
            yield {"type": "tool_call", "id": item.id, "name": item.name, "input": item.input}
            flags = {"isError": item.status == "failed", "denied": item.status == "denied"}
            output = item.output if with_data else split_media(item.output)[0]
            yield {"type": "tool_result", "id": item.id, "output": output, **flags}
