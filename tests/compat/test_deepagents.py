"""The sub-agents of `deepagents`, read by the real client. See `.ci/compat-deepagents`."""

import pytest
from deepagents import create_deep_agent
from langgraph.checkpoint.memory import InMemorySaver

from agentstream._wire.messages import shown_calls
from agentstream.sources import langgraph
from tests.pages import page_for, site
from tests.sources.scripted_langgraph import model, says
from tests.support import of_type

__all__ = ["page_for", "site"]


@pytest.mark.parametrize("subagents", [True, False])
@pytest.mark.parametrize("saver", [InMemorySaver, lambda: None], ids=["checkpointer", "none"])
def test_a_sub_agent_works_under_its_task_and_asks(page_for, saver, subagents):
    deleted = []

    def remove(path: str):
        """Delete it."""
        deleted.append(path)
        return f"Deleted {path}."

    cleaner = {
        "name": "cleaner",
        "description": "Cleans up.",
        "system_prompt": "Clean up.",
        "model": model(says("Looking.", s1=("remove", {"path": "a"})), "Cleaned."),
        "tools": [remove],
        "interrupt_on": {"remove": True},
    }
    task = "task", {"description": "Clean up", "subagent_type": "cleaner"}
    graph = create_deep_agent(
        model(says("", c1=task), "Done."), subagents=[cleaner], checkpointer=saver()
    )
    page = page_for(lambda run: langgraph.stream(graph, run.request, subagents=subagents))
    paused = page.send("Go")
    assert [call.status for call in shown_calls(paused.message)] == ["running", "asking"]
    result = page.approve()
    assert [call.output for call in shown_calls(result.message)] == ["Cleaned.", "Deleted a."]
    assert (result.text, deleted) == ("Done.", ["a"])
    assert result.message["metadata"]["totalUsage"]["total"] == 4 * 12
    work = [part["data"] for part in of_type(result.parts, "data-subagent")]
    said = [(each["name"], each["part"]["text"]) for each in work if "text" in each["part"]]
    assert said == [("cleaner", "Looking."), ("cleaner", "Cleaned.")] * subagents
