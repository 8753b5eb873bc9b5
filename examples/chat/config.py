"""Each chat's configuration, kept in SQLite."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

ToolName = Annotated[str, Field(pattern=r"^[\w-]+$")]
Value = str | list[ToolName]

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


@dataclass(frozen=True)
class Config:
    number: int = 7
    fields: dict[str, Value] = field(default_factory=FIRST_REVISION.copy)

    @property
    def revision_id(self) -> str:
        return f"rev-{self.number}"


class Configs:
    """Its methods block, so async code calls them in a thread."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._execute(
            "CREATE TABLE IF NOT EXISTS revisions"
            " (chat_id TEXT, number INTEGER, fields TEXT, PRIMARY KEY (chat_id, number))"
        )

    def current(self, chat_id: str | None) -> Config:
        latest = "SELECT number, fields FROM revisions WHERE chat_id = ? ORDER BY number DESC"
        row = self._execute(latest, chat_id)
        return Config(row[0], json.loads(row[1])) if row else Config()

    def commit(self, chat_id: str | None, base: Config, changes: dict[str, Value]) -> Config:
        """The primary key refuses a second commit on the same base."""
        new = Config(base.number + 1, base.fields | changes)
        insert = "INSERT INTO revisions VALUES (?, ?, ?)"
        self._execute(insert, chat_id, new.number, json.dumps(new.fields))
        return new

    def delete(self, chat_id: str) -> None:
        self._execute("DELETE FROM revisions WHERE chat_id = ?", chat_id)

    def _execute(self, statement: str, *values: object) -> Any:
        with closing(sqlite3.connect(self._path)) as database, database:
            return database.execute(statement, values).fetchone()


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else "".join(f"{item}\n" for item in value)
