"""Pydantic AI runs a call that looks whole even if its reply was cut off or refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse

from ...events import Event
from .._shared.endings import cut_off, forbids_calls, stopped


class CutReply(Exception):
    def __init__(self, response: ModelResponse) -> None:
        super().__init__("The model's reply was cut off or refused, so its calls do not run.")
        self.response = response

    def ending(self) -> Iterator[Event]:
        for call in self.response.tool_calls:
            if call.ui_visibility != "private":
                yield cut_off(call.tool_call_id, call.tool_name)
        yield stopped(self.response.finish_reason or "", answered=bool(self.response.text))


@dataclass
class RefuseCutReplies(AbstractCapability[Any]):
    async def before_tool_validate(self, ctx: RunContext[Any], *, args: Any, **_: Any) -> Any:
        last = next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)
        if last and forbids_calls(last.finish_reason or ""):
            raise CutReply(last)
        return args
