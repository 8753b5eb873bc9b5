"""Users' programs depend on each line of `public_api.txt`: a line may grow, and never go.

After an addition, write it again with `python -m tests.test_public_api`.
"""

import ast
import dataclasses
import inspect
import pkgutil
import types
from importlib import import_module
from pathlib import Path
from typing import is_typeddict

import agentstream

PINNED = Path(__file__).with_name("public_api.txt")


def public_modules(package=agentstream):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(import_module(f"{package.__name__}.{found.name}"))


class Shown(str):
    __repr__ = str.__str__


def signature(function):
    """Names, kinds and literal defaults: annotations are spelled differently in each Python."""

    def bare(parameter):
        default = parameter.default
        try:
            ast.literal_eval(repr(default))
        except (ValueError, SyntaxError):
            default = default if default is parameter.empty else Shown("...")
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    kept = [bare(p) for p in parameters if p.name != "self" and not p.name.startswith("_")]
    return str(inspect.Signature(kept)) + (" async" * inspect.iscoroutinefunction(function))


def describe(name, value):
    if is_typeddict(value):
        yield f"{name} {{{', '.join(value.__annotations__)}}}"
    elif inspect.isclass(value) and value.__module__.startswith("agentstream"):
        own_init = "__init__" in vars(value) and not getattr(value, "_is_protocol", False)
        yield name + (signature(value) if own_init or dataclasses.is_dataclass(value) else "")
        for member in vars(value):
            if not member.startswith("_"):
                yield from describe(f"{name}.{member}", getattr(value, member))
    elif inspect.isroutine(value) and not inspect.ismethoddescriptor(value):
        yield name + signature(value)
    elif not isinstance(value, types.ModuleType | types.MemberDescriptorType):
        yield name


def public_api():
    return [
        line
        for module in public_modules()
        for name in sorted(module.__all__)
        for line in describe(f"{module.__name__}.{name}", getattr(module, name, module))
    ]


def test_the_public_api_is_the_pinned_one():
    assert public_api() == PINNED.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(public_api()) + "\n", encoding="utf-8")
