"""The agent whose chats release `ec0936b` wrote into `shop-1.*.sql`."""

import anyio
import pydantic_ai as pai
from pydantic_ai.models.test import TestModel

from agentstream import RunConfig, events as e, tool
from agentstream.sources import pydantic_ai

PHOTO = "data:image/png;base64," + "aGVsbG8g" * 300


def shop(history, ran):
    """The question chooses the turn: `pay`, `wipe` through a framework, or `hang` in a tool."""

    @tool(needs_approval=True, editable=["amount"])
    def pay(amount: float):
        ran.append(amount)
        return "paid"

    @tool
    async def work(n: int):
        ran.append(n)
        await anyio.sleep(600 * (n == 2))
        return n

    def wipe() -> str:
        ran.append("wipe")
        return "wiped"

    framework = pai.Agent(
        TestModel(custom_output_text="Done."),
        name="wiper",
        tools=[pai.Tool(wipe, requires_approval=True)],
        output_type=[str, pai.DeferredToolRequests],
    )

    async def own(run):
        if not run.request.continued:
            yield f"About {run.text}. "
            calls = {
                "pay": [("pay", {"amount": 20.0})],
                "hang": [("work", {"n": n}) for n in (1, 2)],
            }
            for number, (name, input) in enumerate(calls.get(run.text, ())):
                yield e.tool_call(f"c{number}", name, input)
                yield e.usage(input=5, incremental=True)
                async for event in run.call_tools():
                    yield event
        yield "Done."

    def agent(run):
        if run.text == "wipe":
            return pydantic_ai.stream(framework, run.request, paused=history.paused)
        return own(run)

    return RunConfig(agent, tools=[pay, work])
