"""The tools with which the agent reads and edits its configuration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from agentstream import Preview, Run, Tool, ToolError, manifest, tool

from .config import Config, Configs, Value, as_text

OWN_SECTION = "agent."
PLATFORM_TOOLS = ("read_config", "commit_revision", "update_tasks")


class Edit(BaseModel, extra="forbid"):
    field: str = Field(description="Such as agent.instructions.")
    value: Value | None = None
    from_file: str | None = Field(None, description="A workspace file, in place of `value`.")


@dataclass(frozen=True)
class Revision:
    base: Config
    changes: dict[str, Value]


def editing_tools(configs: Configs, workspace: Path) -> list[Tool[..., Any]]:
    @tool
    def read_config(run: Run) -> dict[str, Any]:
        """Read your configuration and its revision id, and list the files in your workspace."""
        config = configs.current(run.request.chat_id)
        files = [file["path"] for file in manifest.build(root=workspace, files=["."])["files"]]
        return {"revision_id": config.revision_id, "fields": config.fields, "workspace": files}

    # It runs before the card is shown, so nobody is asked to approve what would be refused.
    def preview(base_revision_id: str, edits: list[Edit], run: Run) -> Preview[Revision]:
        config = configs.current(run.request.chat_id)
        changed = changed_fields(config, base_revision_id, edits, workspace)
        texts = {
            name: {"before": as_text(config.fields[name]), "after": as_text(value)}
            for name, value in changed.items()
        }
        changes = [
            manifest.Change(name, text["before"], text["after"], base_revision_id)
            for name, text in texts.items()
        ]
        files = [edit.from_file for edit in edits if edit.from_file is not None]
        built = manifest.build(root=workspace, files=files, changes=changes)
        # A long diff is cut, so the card also gets both of its texts in full.
        cut = [diff["target"] for diff in built["diffs"] if diff["truncated"]]
        shown = {**built, "fullTexts": {name: texts[name] for name in cut}}
        return Preview(shown, Revision(config, changed))

    @tool(manifest=preview, note=True)
    def commit_revision(
        base_revision_id: str, edits: list[Edit], approved: Preview[Revision], run: Run
    ) -> dict[str, str]:
        """Change fields under `agent.`, starting from the revision that read_config gave."""
        # It reads no file again: one may have changed since the manifest was checked.
        new = configs.commit(run.request.chat_id, approved.data.base, approved.data.changes)
        return {"revision_id": new.revision_id}

    @tool(needs_approval=True, editable=["text"], note=True)
    def propose_text(
        field: Literal["agent.greeting", "agent.instructions"], text: str, run: Run
    ) -> dict[str, str]:
        """Replace a field with a draft, which the person may reword before they approve it."""
        config = configs.current(run.request.chat_id)
        new = configs.commit(run.request.chat_id, config, {field: text})
        return {"revision_id": new.revision_id}

    return [read_config, commit_revision, propose_text]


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
