"""A tool loop around a scripted model, which goes on from whatever its history says."""

from agentstream import Run, RunConfig, events as e, tool
from agentstream._wire.messages import shown_calls, text_of

WORDS = [
    "First ",
    "I ",
    "look. ",
    "step:1",
    "Then ",
    "I ",
    "act. ",
    "step:2",
    "All ",
    "is ",
    "done.",
]
TEXT = "".join(word for word in WORDS if ":" not in word)


def errand_config(note, at):
    """`note(text)` records each run of a tool. `await at(place)` marks each point on the way."""

    async def work(run, n):
        await at(f"before-{n}")
        note(f"ran:{run.request.chat_id}:{n}")
        await at(f"after-{n}")
        return {"n": n}

    async def is_gated(n, run):  # A sync one would get a thread, which virtual time outruns.
        return n == 2 and "gate" in run.text

    @tool(needs_approval=is_gated)
    async def step(n: int, run: Run):
        return await work(run, n)

    async def agent(run):
        answer, said = run.request.continued or {"parts": []}, ""
        ended = {
            c.input["n"]
            for c in shown_calls(run.messages[-1])
            if c.status not in ("running", "abandoned")
        }
        for word in WORDS:
            await at(word.strip(" .").replace(":", "-"))
            if ":" not in word:
                if len(said := said + word) > len(text_of(answer)):
                    yield word
            elif (n := int(word[-1])) not in ended:
                yield e.tool_input_delta(f"c{n}", f'{{"n": {n}}}', name="step")
                await at(f"streamed-{n}")
                yield e.tool_call(f"c{n}", "step")
                yield e.usage(input=10, incremental=True)
                await at(f"announced-{n}")
                async for event in run.call_tools():
                    yield event

    return RunConfig(agent, tools=[step])
