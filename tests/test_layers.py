"""Imports point down."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "agentstream"

# Each layer's modules, and what it adds to the outside packages that those below it may use.
LAYERS = {
    "data": ("events _parts _errors _limits _json _values _log _extras", "orjson"),
    "logic": (
        "_translator _classifier _request _signing _browser _messages _reducer _recorder _history "
        "_sse _sse_decoder _ndjson _text",
        "",
    ),
    "async": ("_turn _stream _iterate _tasks _keepalive _agent manifest", "asyncio anyio pydantic"),
    "delivery": ("_response _connection _chat stores", "starlette redis"),
    "leaves": (
        "sources testing _checker _schemas _cli _pytest_plugin _api __init__ __main__",
        None,
    ),
}
LEVEL = {name: n for n, (names, _) in enumerate(LAYERS.values()) for name in names.split()}
STANDARD = sys.stdlib_module_names - {"asyncio", "socket", "subprocess"}


def imports(file):
    package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_of(unit):
    files = [*(PACKAGE / unit).rglob("*.py"), *PACKAGE.glob(f"{unit}.py")]
    return {tuple(name.split(".")[:2]) for file in files for name in imports(file)}


def test_every_module_has_a_layer():
    units = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert {unit.removesuffix(".py") for unit in units} == set(LEVEL)


@pytest.mark.parametrize("unit", [unit for unit in LEVEL if LEVEL[unit] < len(LAYERS) - 1])
def test_imports_point_down(unit):
    below = list(LAYERS.values())[: LEVEL[unit] + 1]
    outside = STANDARD.union(*(packages.split() for _, packages in below))
    for name in imports_of(unit):
        assert LEVEL[name[1]] <= LEVEL[unit] if name[0] == "agentstream" else name[0] in outside


def test_the_reducer_shares_no_logic_with_the_translator():
    ours = {name[1] for name in imports_of("_reducer") if name[0] == "agentstream"}
    assert ours <= {"_reducer", "_parts"}


def test_a_usable_response_loads_nothing_heavy():
    code = "import sys; from agentstream import *; UIMessageStreamResponse([]); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    loaded = set(output.decode().split())
    assert "starlette" in loaded
    assert not loaded & {"pydantic", "jsonschema", "redis", "httpx", "agentstream.sources"}
