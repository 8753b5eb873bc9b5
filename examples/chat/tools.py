"""The agent's configuration, and the tools with which it reads and edits that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from agentstream import Run, Tool, ToolError, manifest, tool

ToolName = Annotated[str, Field(pattern=r"^[\w-]+$")]
Value = str | list[ToolName]

OWN_SECTION = "agent."
PLATFORM_TOOLS = ("read_config", "commit_revision", "update_tasks")
FIRST_REVISION: dict[str, Value] = {
    "agent.greeting": "Hello.\n",
    "agent.instructions": (
        "You answer questions about orders and returns.\n"
        "Keep it short.\n"
        "Never promise a delivery date.\n"
    ),
    "agent.tools": ["search_orders"],
    "platform.monthly_budget": "$50",
}


@dataclass
class Config:
    number: int = 7
    fields: dict[str, Value] = field(default_factory=FIRST_REVISION.copy)

    @property
    def revision_id(self) -> str:
        return f"rev-{self.number}"


class Edit(BaseModel, extra="forbid"):
    field: str = Field(description="Such as agent.instructions.")
    value: Value | None = None
    from_file: str | None = Field(None, description="A workspace file, in place of `value`.")


class Task(BaseModel):
    title: str = Field(min_length=1)
    status: Literal["pending", "running", "done", "failed"]


def create_tools(config_of: Callable[[Run], Config], workspace: Path) -> list[Tool[..., Any]]:
    @tool
    def read_config(run: Run) -> dict[str, Any]:
        """Read your configuration and its revision id, and list the files in your workspace."""
        config = config_of(run)
        files = [file["path"] for file in manifest.build(root=workspace, files=["."])["files"]]
        return {"revision_id": config.revision_id, "fields": config.fields, "workspace": files}

    # It runs before the card is shown, so nobody is asked to approve what would be refused.
    def preview(base_revision_id: str, edits: list[Edit], run: Run) -> manifest.Manifest:
        config = config_of(run)
        changes = [
            manifest.Change(name, as_text(config.fields[name]), as_text(value), base_revision_id)
            for name, value in changed_fields(config, base_revision_id, edits, workspace).items()
        ]
        files = [edit.from_file for edit in edits if edit.from_file is not None]
        return manifest.build(root=workspace, files=files, changes=changes)

    @tool(manifest=preview, note=True)
    def commit_revision(base_revision_id: str, edits: list[Edit], run: Run) -> dict[str, str]:
        """Change fields under `agent.`, starting from the revision that read_config gave."""
        config = config_of(run)
        config.fields |= changed_fields(config, base_revision_id, edits, workspace)
        config.number += 1
        return {"revision_id": config.revision_id}

    @tool
    def update_tasks(tasks: list[Task]) -> list[Task]:
        """Show the person your tasks. To update a task, give its title again."""
        return tasks

    return [read_config, commit_revision, update_tasks]


def changed_fields(
    config: Config, base_revision_id: str, edits: list[Edit], workspace: Path
) -> dict[str, Value]:
    if base_revision_id != config.revision_id:
        raise ToolError(
            "That revision is no longer the current one. Read the configuration again.",
            code="stale_revision",
            base_revision_id=base_revision_id,
            current_revision_id=config.revision_id,
        )
    values = {edit.field: new_value(config, edit, workspace) for edit in edits}
    if reserved := [name for name in values.get("agent.tools", ()) if name in PLATFORM_TOOLS]:
        raise ToolError(
            "The platform's own tools cannot be in an agent's tool list.",
            code="platform_tools",
            tools=reserved,
        )
    if changed := {name: value for name, value in values.items() if value != config.fields[name]}:
        return changed
    raise ToolError("The configuration already says this.", code="no_change")


def new_value(config: Config, edit: Edit, workspace: Path) -> Value:
    writable = [name for name in config.fields if name.startswith(OWN_SECTION)]
    if edit.field not in writable:
        raise ToolError(
            "An agent may write only to the fields of its own section.",
            code="outside_own_section",
            field=edit.field,
            writable=writable,
        )
    if (edit.value is None) == (edit.from_file is None):
        raise ToolError("Give either value or from_file.", code="invalid_edit", field=edit.field)
    value = edit.value if edit.from_file is None else read_text(workspace, edit.from_file)
    kind = type(config.fields[edit.field])
    if not isinstance(value, kind):
        expected = "text" if kind is str else "a list of names"
        raise ToolError(f"This field holds {expected}.", code="invalid_edit", field=edit.field)
    return value


def read_text(workspace: Path, path: str) -> str:
    try:
        return manifest.read_file(workspace, path, max_bytes=100_000).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError("That file is not UTF-8 text.", code="invalid_edit", file=path) from None


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else "".join(f"{item}\n" for item in value)
