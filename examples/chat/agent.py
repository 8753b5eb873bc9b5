"""The agent: ask the model, run the calls that it makes, and ask again."""

from collections.abc import AsyncIterator

import anyio

from agentstream import Abort, Run, classify_error, events
from agentstream.sources import openai_chat

from .models import Model

MAX_STEPS = 12
MAX_ATTEMPTS = 3
MAX_WAIT = 10

PROMPT = """\
You can edit your own configuration. Call read_config first, then commit_revision.
A person approves each commit, so do not ask first. If a call is refused, say why.
For work of several steps, keep update_tasks current. Write plain text, without Markdown.

"""


async def tool_loop(run: Run, model: Model, prompt: str) -> AsyncIterator[events.Event]:
    for _ in range(MAX_STEPS):
        async for event in ask(run, model, prompt):
            yield event
        if not run.open_calls:
            return
        # If a call needs approval, the run ends here. The answer starts the agent anew.
        async for event in run.call_tools(concurrency=3):
            yield event
    raise Abort(f"The model was still calling tools after {MAX_STEPS} steps.")


async def ask(run: Run, model: Model, prompt: str) -> AsyncIterator[events.Event]:
    """One model call. A refusal that may pass is tried again; any other ends the turn."""
    system = {"role": "system", "content": prompt}
    messages = [system, *openai_chat.to_messages(run.messages)]
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            stream = await model(messages, openai_chat.to_tools(run.tools), run.request.chat_id)
            break
        except Exception as error:
            failure = classify_error(error)
            wait = failure.retry_after or attempt
            if not failure.retryable or wait > MAX_WAIT or attempt == MAX_ATTEMPTS:
                raise
        text = f"The model did not answer. Trying again (attempt {attempt + 1} of {MAX_ATTEMPTS})."
        yield events.notice(text, kind="retry")
        await anyio.sleep(wait)
    if attempt > 1:
        yield events.notice(f"The model answered on attempt {attempt}.")
    async for event in openai_chat.to_events(stream):
        yield event
