"""The JSON Schemas that ship with the package."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson


def load_schema(name: str) -> dict[str, Any]:
    """A fresh copy of `events`, `parts-5`, `parts-6`, `parts-7`, `data-parts` or `manifest`.

    Its `$defs` has a self-contained entry for each `type`; any data part is `data-*` in `parts-N`.
    """
    folder = files("agentstream") / "schemas"
    if not folder.is_dir():  # In a checkout they lie beside the package.
        folder = Path(__file__).parents[2] / "schemas"
    found = {f.name.removesuffix(".json"): f for f in folder.iterdir() if f.name.endswith(".json")}
    if name not in found:
        raise ValueError(f"No schema is named {name!r}. There are: {', '.join(sorted(found))}")
    schema: dict[str, Any] = orjson.loads(found[name].read_bytes())
    return schema
