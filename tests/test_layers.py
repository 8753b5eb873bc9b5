"""Imports point one way, and no module is part of a cycle."""

import ast
import graphlib
import importlib.util
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "agentstream"
FILES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}

# From the bottom up, each with the outside packages that it may import. None means any.
LAYERS = {
    "events": "",
    "_base": "anyio asyncio httpx orjson",
    "_wire": "orjson",
    "_approvals": "",
    "_classifier": "",
    "_translator": "orjson",
    "_turn": "anyio asyncio",
    "manifest": "anyio",
    "stores": "asyncio redis",
    "history": "asyncio orjson sqlalchemy",
    "_agent": "anyio jsonschema pydantic referencing",
    "_response": "anyio orjson starlette",
    "_chat": "anyio fastapi orjson starlette",
    "sources": None,
    "testing": "anyio asyncio httpx jsonschema pytest starlette",
    "_pytest_plugin": "pytest",
    "_cli": "anyio httpx",
    "__main__": "",
}
STANDARD = sys.stdlib_module_names - {"asyncio", "socket", "subprocess", "http"}


@cache
def nodes_of(module):
    return list(ast.walk(ast.parse(FILES[module].read_bytes())))


def imports(module):
    """Also those inside a function, or only for type checking."""
    file = FILES[module]
    package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
    for node in nodes_of(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield name if (name := f"{origin}.{alias.name}") in FILES else origin


def imports_under(package):
    inside = (module for module in FILES if f"{module}.".startswith(f"agentstream.{package}."))
    return {name for module in inside for name in imports(module)}


def test_every_folder_has_a_layer():
    assert {module.split(".")[1] for module in FILES if "." in module} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    below = list(LAYERS)[: list(LAYERS).index(layer) + 1]
    for name in imports_under(layer):
        top, *rest = name.split(".")
        if top == "agentstream":
            assert rest[0] in below, name
        elif LAYERS[layer] is not None:
            assert top in STANDARD.union(LAYERS[layer].split()), name


def test_there_is_no_cycle():
    graph = {module: set(imports(module)) & FILES.keys() for module in FILES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == FILES.keys()


def test_the_reducer_shares_no_logic_with_the_translator():
    ours = {name for name in imports_under("_wire.reducer") if name.startswith("agentstream")}
    assert {name for name in ours if ".reducer" not in name} == {"agentstream._wire.parts"}


def test_wrapping_and_mounting_load_nothing_else():
    code = (
        "import sys\n"
        "from agentstream import ErrorPolicy, RequestError, UIMessageStreamResponse, events\n"
        "from agentstream import parse_request, reduce_events, sse_stream, ui_message_stream\n"
        "UIMessageStreamResponse([]); print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    loaded = set(output.decode().split())
    assert "starlette" in loaded
    assert not loaded & {"pydantic", "jsonschema", "redis", "httpx", "sqlalchemy"}
    optional = ("_agent", "_chat", "stores", "history", "sources", "testing")
    assert not loaded & {f"agentstream.{name}" for name in optional}


@pytest.mark.parametrize("module", FILES)
def test_no_module_reaches_for_anothers_underscored_attribute(module):
    """A source keeps its reads of a framework's in `_internals.py`."""
    nodes = nodes_of(module)
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {
        node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls", "super()")
    }
    own |= {getattr(node, "name", None) or getattr(node, "id", None) for node in nodes}
    read = {node.attr for node in attributes if re.fullmatch(r"_[a-z]\w*", node.attr)}
    assert module.endswith("._internals") or not read - own - {
        "_asdict",
        "_replace",
        "_mapping",
    }
