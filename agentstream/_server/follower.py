"""A resumed reader: the stored log from its start, then live, and an ending whatever happens."""

import re
from collections.abc import AsyncGenerator
from typing import Any

import anyio

from .._agent.config import RunConfig
from .._base.json import loads
from .._classifier import ErrorPolicy, failure_for
from .._translator import Translator
from .._wire.parts import Part, SdkVersion
from .._wire.recorder import Recorder
from .._wire.request import ChatRequest
from .._wire.sse import DONE, encode_frames
from ..stores import Store, StoreError

# Polling shares one connection among all readers, where a blocking read would hold one each.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.04, 0.2
_NOT_A_DELTA = re.compile(rb'^data: (\{(?!"type":"[a-z-]+-delta","(?:id|toolCallId)").*)', re.M)


async def follow(
    store: Store, chat_id: str, run_id: str, sdk_version: SdkVersion, config: RunConfig
) -> AsyncGenerator[bytes, None]:
    index, pause, more = 0, 0.0, True
    last_reply = anyio.current_time()
    outline: list[bytes] = []
    while more:
        await anyio.sleep(pause)
        try:
            chunks, more = await store.read(chat_id, run_id, index)
            last_reply = anyio.current_time()
        except StoreError:
            chunks, more = [], anyio.current_time() - last_reply < store.lease
        index += len(chunks)
        if batch := b"".join(chunks):
            yield batch
            if batch.endswith(DONE):
                return
            outline += _NOT_A_DELTA.findall(batch)
        pause = _SHORTEST_PAUSE if batch else min(pause * 1.5 or _SHORTEST_PAUSE, _LONGEST_PAUSE)
    parts = [loads(frame, max_depth=2 * config.limits.json_depth) for frame in outline]
    yield encode_frames(_ending_of_lost_run(parts, sdk_version, config.errors)) + DONE


def _ending_of_lost_run(
    sent: list[Any], sdk_version: SdkVersion, errors: ErrorPolicy
) -> list[Part]:
    """A translator ends the message, as it would a continued one whose turn fails at once."""
    if sent and sent[-1]["type"] == "finish":
        return []
    recorder = Recorder(None, sdk_version)
    recorder.record(sent)
    request = ChatRequest(chat_id=None, messages=[recorder.message] if sent else [])
    translator = Translator(request=request, sdk_version=sdk_version, errors=errors, silent=True)
    start, *_ = translator.start()

    open_block: list[Any] = []
    for part in sent:
        kind, _, edge = part["type"].partition("-")
        if kind in ("text", "reasoning"):
            open_block = [{"type": f"{kind}-end", "id": part["id"]}] if edge == "start" else []
    ending = translator.interrupt(failure_for("producer_lost", errors))
    return [*open_block, *ending] if sent else [start, *ending]
