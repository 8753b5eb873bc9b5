"""A sub-agent, run from a tool. Pydantic AI itself tells a run nothing of one inside it."""

from typing import Any

from pydantic_ai import ApprovalRequired, DeferredToolRequests, RunContext, ToolFailed
from pydantic_ai.agent import AbstractAgent

from .._shared.fields import mapping
from ._approval import SHOWN
from ._cut_replies import CutReply, RefuseCutReplies
from ._mapper import Relayed, RunMapper
from ._resuming import SUBAGENT, EditableFields, Resumed, Waiting


async def delegate(
    context: RunContext[Any], agent: AbstractAgent[Any, Any], prompt: Any, **options: Any
) -> Any:
    """In a tool: run a sub-agent under this call, and return its output.

    If the sub-agent asks for approval, the tool runs again from its start after the answer, and
    the sub-agent goes on from its card. So delegate once in a tool. `options` go to
    `agent.run_stream_events`.
    """
    metadata = mapping(context.tool_call_metadata)
    # The answers are for one run of one agent, even if the tool delegates again.
    task = f"{agent.name}: {prompt if isinstance(prompt, str) else ''}"
    waiting: dict[str, Resumed] = metadata.get(SUBAGENT, {})
    resumed = waiting.pop(task, None)
    mapper = RunMapper(resumed)
    if resumed:
        prompt = None
        options |= {"message_history": resumed.messages, "deferred_tool_results": resumed.results}
    ours = [RefuseCutReplies(), EditableFields(mapper.editable)]
    options["capabilities"] = [*ours, *(options.get("capabilities") or ())]
    options = {"infer_name": False, **options, "usage": context.usage}

    try:
        async with agent.run_stream_events(prompt, **options) as run:
            async for item in run:
                # The usage is shared with the main run, which counts it.
                mapped = [event for event in mapper.feed(item) if event["type"] != "usage"]
                if not mapper.cards:
                    await context.emit(Relayed(events=mapped, agent=agent.name))
    except CutReply as cut:
        raise ToolFailed(str(cut)) from None

    assert mapper.result is not None
    output = mapper.result.output
    if not isinstance(output, DeferredToolRequests):
        return output
    if output.calls:
        raise RuntimeError("A sub-agent's call cannot be left to the browser")
    paused = mapper.paused_run()
    paused["task"] = task
    paused["approved"] = {SHOWN: metadata[SHOWN]} if SHOWN in metadata else {}
    raise ApprovalRequired({SUBAGENT: Waiting(run=paused, cards=mapper.cards)})
