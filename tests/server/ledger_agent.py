"""An agent whose gated tool writes each of its runs to a file, which any process can read."""

import secrets
from pathlib import Path

import anyio

from agentstream import RunConfig, events as e, tool


def ledger_config(folder):
    """The question chooses the turn: `pay`, `two` cards, `fail` after them, `hang` in the tool."""

    @tool(needs_approval=True)
    async def pay(token: str, hang: bool):
        with Path(folder, "paid").open("a") as paid:
            print(token, file=paid)
        await anyio.sleep(30 * hang)
        return token

    async def agent(run):
        if not run.request.continued:
            yield f"About {run.text}. "
            for id in ("c1", "c2")[: ("pay" in run.text) + ("two" in run.text)]:
                yield e.tool_call(
                    id, "pay", {"token": secrets.token_hex(4), "hang": "hang" in run.text}
                )
            async for event in run.call_tools():
                yield event
        if "fail" in run.text and (run.decisions or not run.request.continued):
            yield e.error("It broke.")
        yield "Done."

    return RunConfig(agent, tools=[pay])


def paid(folder):
    file = Path(folder, "paid")
    return file.read_text().split() if file.exists() else []
