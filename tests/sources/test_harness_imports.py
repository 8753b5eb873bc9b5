"""These sources use nothing private of their SDKs, which a patch release could take away."""

import ast
from pathlib import Path

import pytest

from agentstream import sources


def private_names(tree):
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                continue
            case ast.Attribute(attr=name):
                names = [name]
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(name), *_]
            ):
                names = [name]
            case ast.Import() | ast.ImportFrom(level=0):
                paths = (getattr(node, "module", ""), *(each.name for each in node.names))
                names = ".".join(paths).split(".")
            case _:
                continue
        yield from (name for name in names if name.startswith("_") and not name.endswith("__"))


@pytest.mark.parametrize("source", ["acp", "ag_ui", "claude_agent", "runner"])
def test_nothing_private_is_read(source):
    files = list((Path(sources.__file__).parent / source).glob("*.py"))
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in files)
    assert files and not [name for tree in trees for name in private_names(tree)]
