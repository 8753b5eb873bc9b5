"""Pydantic AI runs a call that looks whole even if its reply was cut off or refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelResponse

from ..._wire.arguments import is_whole
from ...events import Event
from .._shared.endings import cut_off, forbids_calls, stopped
from .._shared.errors import failed
from .._shared.fields import mapping, string


class CutReply(Exception):
    def __init__(self, response: ModelResponse) -> None:
        super().__init__("The model's reply was cut off or refused, so its calls do not run.")
        self.response = response

    def ending(self) -> Iterator[Event]:
        for call in self.response.tool_calls:
            if call.ui_visibility != "private":
                yield cut_off(call.tool_call_id, call.tool_name)
        if _broke_off(self.response):
            yield failed("stream_truncated")
        else:
            yield stopped(stop_reason_of(self.response), answered=bool(self.response.text))


@dataclass
class RefuseCutReplies(AbstractCapability[Any]):
    async def before_tool_validate(self, ctx: RunContext[Any], *, args: Any, **_: Any) -> Any:
        last = next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)
        if last and (_broke_off(last) or _was_stopped(last)):
            raise CutReply(last)
        return args


def stop_reason_of(response: ModelResponse) -> str:
    """Pydantic AI gives none for a reason of the provider's that it does not know."""
    return response.finish_reason or _providers_reason(response)


def _providers_reason(response: ModelResponse) -> str:
    return string(mapping(response.provider_details).get("finish_reason"))


def _was_stopped(response: ModelResponse) -> bool:
    reason = stop_reason_of(response)
    return reason == "error" or bool(reason and forbids_calls(reason))


def _broke_off(response: ModelResponse) -> bool:
    if response.state == "incomplete":
        return True
    # A Chat Completions stream that ends without a reason is given "stop". Some compatible servers
    # never send one, so there the arguments must tell.
    is_assumed = response.finish_reason == "stop" and not _providers_reason(response)
    return is_assumed and not all(is_whole(call.args) for call in response.tool_calls)
