"""Put any Python agent behind the Vercel AI SDK's `useChat`.

PYTEST_DONT_REWRITE: pytest would warn that it came too late to rewrite this plugin's package.
"""

from importlib import import_module

# A name loads only its own layer and those below it. pytest loads none to find its plugin.
_NAMES = {
    "_base.errors": "Abort AgentError EventError Failure RequestError ToolError",
    "_base.limits": "Limits",
    "_wire.parts": "Part SdkVersion UIMessage",
    "_wire.reducer": "reduce_parts",
    "_wire.repair": "repair_history",
    "_wire.answers": "Decision PendingApproval ToolOutput",
    "_wire.request": "ChatRequest",
    "_wire.sse": "SSE_HEADERS",
    "_approvals.parsing": "accept_request parse_request",
    "_approvals.released": "Secret",
    "_classifier": "ErrorPolicy ErrorRule classify_error",
    "_translator": "Outcome reduce_events",
    "_turn.streams": "sse_stream ui_message_stream",
    "_turn.turn": "OnFinish",
    "_agent.arguments": "Preview",
    "_agent.config": "Agent RunConfig",
    "_agent.input": "RunInput",
    "_agent.interaction": "Answer Interaction Question ask_in_page",
    "_agent.open_calls": "ToolCall",
    "_agent.result": "RunResult Snapshot",
    "_agent.run": "Run",
    "_agent.run_agent": "run_agent",
    "_agent.source": "agent_events",
    "_agent.tools": "Tool tool",
    "_response.response": "UIMessageStreamResponse",
    "_chat.access": "Authorize Owner allow_all",
    "_chat.app": "ChatApp",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted([*_HOMES, "events"])


def __getattr__(name):
    if name in ("events", "history", "manifest", "sources", "stores", "testing"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = import_module(f"{__name__}.{_HOMES[name]}")
    return globals().setdefault(name, getattr(home, name))


def __dir__():
    return __all__
