"""Write `reference.md` from the signatures and docstrings of the public names: `make reference`.

The source is read and never imported, so the page is the same on every Python, with or without
the frameworks installed. A string under a field, a constant or an alias is its docstring.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path

PAGE = Path(__file__).with_name("reference.md")
ROOT = PAGE.parent.parent
LINE_WIDTH = 100
FENCE = "```python3"
"""Highlighted as Python, but not run as the docs' `python` blocks are."""

NOT_EXPORTED = {"agentstream": {"Chats": "agentstream/_chat/chats.py"}}
"""For each module, the classes that a user reaches through an attribute and never imports."""
MADE_BY_THE_LIBRARY = {"Action", "Chats", "HTTPError", "Reply", "Run"}
"""Their constructors are not for users, so the page leaves them out."""

INTRODUCTION = """\
# Reference

Every public name, with its signature and docstring. `make reference` writes this page from the
source, so change the docstring and not the page."""

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Definition:
    """The statement that gives a name its meaning."""

    name: str
    node: ast.stmt
    doc: str
    file: Path


@cache
def parse(file: Path) -> ast.Module:
    return ast.parse(file.read_text(encoding="utf-8"))


def module_file(path: Path) -> Path:
    """A stub comes first, since the package's own `__init__.py` imports names only on demand."""
    files = (path / "__init__.pyi", path / "__init__.py", path.with_suffix(".py"))
    return next(file for file in files if file.exists())


def public_modules(path: Path = ROOT / "agentstream") -> Iterator[Path]:
    yield path
    children = [*path.glob("[!_]*.py"), *(file.parent for file in path.glob("[!_]*/__init__.py"))]
    for child in sorted(children):
        yield from public_modules(child.with_suffix(""))


def exported_names(file: Path) -> list[str]:
    if file.suffix == ".pyi":
        imports = [node for node in parse(file).body if isinstance(node, ast.ImportFrom)]
        return [alias.name for node in imports if node.module for alias in node.names]
    [names] = [each.node for each in definitions(parse(file).body, file) if each.name == "__all__"]
    return list(ast.literal_eval(value_of(names)))


def definitions(body: list[ast.stmt], file: Path) -> Iterator[Definition]:
    """What these statements define. In `__init__`, that is the attributes of `self`."""
    for node, below in zip_longest(body, body[1:]):
        match node:
            case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                yield Definition(node.name, node, ast.get_docstring(node) or "", file)
            case ast.AnnAssign(target=target) | ast.Assign(targets=[target]):
                doc = ast.get_docstring(ast.Module([below], [])) if below else None
                yield Definition(ast.unparse(target), node, doc or "", file)


def find(name: str, file: Path) -> Definition | None:
    """Follow the package's own imports to a name's definition. Of overloads, it is the last."""
    own = {each.name: each for each in definitions(parse(file).body, file)}
    if name in own:
        return own[name]
    for node in ast.walk(parse(file)):
        if isinstance(node, ast.ImportFrom) and node.level and node.module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    path = file.parents[node.level - 1].joinpath(*node.module.split("."))
                    return find(alias.name, module_file(path))
    return None


def members(owner: Definition) -> dict[str, Definition]:
    """A class's methods, properties and fields, with those of its bases in the package."""
    if not isinstance(owner.node, ast.ClassDef):
        return {}
    found: dict[str, Definition] = {}
    for base in owner.node.bases:
        if parent := find(ast.unparse(base).partition("[")[0], owner.file):
            found |= members(parent)
    for member in definitions(owner.node.body, owner.file):
        if not any(each.endswith(".setter") for each in decorators(member.node)):
            found[member.name] = member
    if (init := found.get("__init__")) and isinstance(init.node, Function):
        for each in definitions(init.node.body, init.file):
            if each.name.startswith("self."):
                name = each.name.removeprefix("self.")
                found.setdefault(name, Definition(name, each.node, each.doc, each.file))
    return found


def decorators(node: ast.stmt) -> list[str]:
    return [ast.unparse(each) for each in getattr(node, "decorator_list", [])]


def is_dataclass(node: ast.stmt) -> bool:
    return any(each.startswith("dataclass") for each in decorators(node))


def value_of(node: ast.stmt) -> ast.expr:
    assert isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None
    return node.value


def code(node: ast.expr) -> str:
    """On one line, with the project's double quotes."""
    return ast.unparse(node).replace("'", '"')


def annotation(node: ast.expr) -> str:
    """A forward reference loses its quotes."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return code(node)


def default(node: ast.expr | None, file: Path) -> str:
    """A private constant's name would tell the reader nothing, so show its value."""
    if node is None:
        return ""
    if isinstance(node, ast.Name) and node.id.isupper() and (constant := find(node.id, file)):
        return default(value_of(constant.node), constant.file)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return f"{default(node.left, file)} * {default(node.right, file)}"
    if isinstance(node, ast.Call) and code(node.func) == "field":
        options = {option.arg: option.value for option in node.keywords}
        if "default_factory" in options:
            factory = code(options["default_factory"])
            return {"list": "[]", "dict": "{}"}.get(factory, f"{factory}()")
        return default(options.get("default"), file)
    return code(node)


def parameter(name: str, hint: ast.expr | None, value: ast.expr | None, file: Path) -> str:
    text = name if hint is None else f"{name}: {annotation(hint)}"
    return f"{text} = {shown}" if (shown := default(value, file)) else text


def parameters(function: Function, file: Path) -> list[str]:
    given, shown = function.args, []
    positional = [*given.posonlyargs, *given.args]
    values = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    for each, value in zip(positional, values, strict=True):
        shown.append(parameter(each.arg, each.annotation, value, file))
        shown += ["/"] if each in given.posonlyargs[-1:] else []
    if given.vararg:
        shown.append(parameter(f"*{given.vararg.arg}", given.vararg.annotation, None, file))
    elif given.kwonlyargs:
        shown.append("*")
    for each, value in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        shown.append(parameter(each.arg, each.annotation, value, file))
    if given.kwarg:
        shown.append(parameter(f"**{given.kwarg.arg}", given.kwarg.annotation, None, file))
    return [each for each in shown if each not in ("self", "cls") and not each.startswith("_")]


def call(start: str, arguments: list[str], end: str = "") -> str:
    line = f"{start}({', '.join(arguments)}){end}"
    if len(line) <= LINE_WIDTH:
        return line
    return "".join([f"{start}(\n", *(f"    {each},\n" for each in arguments), f"){end}"])


def function_signature(function: Function, file: Path) -> str:
    keyword = "async def" if isinstance(function, ast.AsyncFunctionDef) else "def"
    returns = f" -> {annotation(function.returns)}" if function.returns else ""
    marks = [f"@{each}\n" for each in decorators(function) if each.endswith("method")]
    return "".join(marks) + call(f"{keyword} {function.name}", parameters(function, file), returns)


def public_bases(owner: Definition) -> Iterator[str]:
    for base in map(code, getattr(owner.node, "bases", [])):
        private = find(base, owner.file) if base.startswith("_") else None
        yield from public_bases(private) if private else [base]


def class_signature(owner: Definition, node: ast.ClassDef) -> str:
    """How to call the class, or else what kind of class it is."""
    found, start = members(owner), f"class {owner.name}"
    if owner.name in MADE_BY_THE_LIBRARY:
        return start
    if (init := found.get("__init__")) and isinstance(init.node, Function):
        return call(start, parameters(init.node, init.file))
    if is_dataclass(node):
        arguments = ["*"] if "kw_only=True" in "".join(decorators(node)) else []
        for name, member in found.items():
            if name == "_":  # `_: KW_ONLY`
                arguments.append("*")
            elif isinstance(member.node, ast.AnnAssign) and not name.startswith("_"):
                field = member.node
                arguments.append(parameter(name, field.annotation, field.value, member.file))
        return call(start, arguments)
    return call(start, list(public_bases(owner)))


def signature(definition: Definition) -> str:
    """Empty for a constant or an alias whose value is long, or made of private names."""
    node, file = definition.node, definition.file
    if isinstance(node, ast.ClassDef):
        return class_signature(definition, node)
    if isinstance(node, Function):
        forms = [
            each.node
            for each in definitions(parse(file).body, file)
            if each.name == definition.name and "overload" in decorators(each.node)
        ]
        shown = [form for form in forms if isinstance(form, Function)] or [node]
        return "\n".join(function_signature(form, file) for form in shown)
    value = code(value_of(node))
    line = f"{definition.name} = {value}"
    is_readable = len(line) <= LINE_WIDTH and not re.search(r"\b_[A-Z]", value)
    return line if is_readable else ""


def signature_block(definition: Definition) -> str:
    text = signature(definition)
    return f"{FENCE}\n{text}\n```" if text else ""


def is_method(member: Definition) -> bool:
    return isinstance(member.node, Function) and "property" not in decorators(member.node)


def attribute_list(attributes: list[Definition]) -> str:
    """Fields and properties. Those with only a name share the last item."""
    items, bare = [], []
    for each in attributes:
        hint = getattr(each.node, "annotation", None) or getattr(each.node, "returns", None)
        label = f"`{parameter(each.name, hint, None, each.file)}`"
        if each.doc:
            items.append(f"- {label}: {' '.join(each.doc.split())}")
        elif hint:
            items.append(f"- {label}")
        else:
            bare.append(label)
    if bare:
        items.append(f"- {', '.join(bare)}")
    return "\n".join(["Attributes:", "", *items]) if items else ""


def public_members(owner: Definition) -> dict[str, Definition]:
    return {name: each for name, each in members(owner).items() if not name.startswith("_")}


def protocol_of(owner: Definition, neighbours: list[Definition]) -> Definition | None:
    """The protocol in the same module that this class implements, and that documents it."""
    for other in neighbours:
        is_protocol = "Protocol" in public_bases(other)
        if is_protocol and other != owner and public_members(other).keys() <= members(owner).keys():
            return other
    return None


def section(module: str, definition: Definition, neighbours: list[Definition]) -> Iterator[str]:
    # Each source has a `stream`, so a heading names its module, as a program would.
    prefix = f"{module.rpartition('.')[2]}." if "." in module else ""
    yield f"### `{prefix}{definition.name}`"
    yield signature_block(definition)
    yield definition.doc
    shown = list(public_members(definition).values())
    if protocol := protocol_of(definition, neighbours):
        yield f"It has the methods and attributes of `{protocol.name}`."
        shown = [each for each in shown if each.doc or each.name not in members(protocol)]
    if is_dataclass(definition.node):  # Its signature lists the fields already.
        shown = [each for each in shown if each.doc or isinstance(each.node, Function)]
    yield attribute_list([each for each in shown if not is_method(each)])
    for method in filter(is_method, shown):
        yield f"#### `{prefix}{definition.name}.{method.name}`"
        yield signature_block(method)
        yield method.doc


def public_names() -> dict[str, list[Definition]]:
    """What each public module exports, by the module's name."""
    modules = {}
    for path in public_modules():
        module, file = ".".join(path.relative_to(ROOT).parts), module_file(path)
        homes = dict.fromkeys(exported_names(file), file)
        homes |= {name: ROOT / home for name, home in NOT_EXPORTED.get(module, {}).items()}
        found = (find(name, homes[name]) for name in sorted(homes, key=str.lower))
        modules[module] = [each for each in found if each]
    return modules


def module_doc(module: str) -> str:
    file = module_file(ROOT.joinpath(*module.split("."))).with_suffix(".py")
    return ast.get_docstring(parse(file)) or ""


def generate() -> str:
    contents, blocks = ["| Module | Purpose |", "|---|---|"], []
    for module, names in public_names().items():
        doc = module_doc(module)
        summary = " ".join(doc.partition("\n\n")[0].split())
        contents.append(f"| [`{module}`](#{module.replace('.', '')}) | {summary} |")
        # In a module that exports names, what follows the summary is a guide to its source.
        blocks += [f"## `{module}`", summary if names else doc]
        blocks += [block for each in names for block in section(module, each, names)]
    return "\n\n".join(filter(None, [INTRODUCTION, "\n".join(contents), *blocks])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate(), encoding="utf-8", newline="\n")
