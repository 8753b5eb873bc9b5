"""An agent's name, and the mark by which it knows the cards of its own tools."""

import functools
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._approvals.record import new_approval_id

_OWN_CARD = re.compile(r"approval-[0-9a-f]{24}\.(?:(?P<mark>[0-9a-f]{12})|[0-9a-f]{32})")
"""An earlier release put a receipt of 32 digits in the mark's place."""
_FRAMEWORKS_CARD = re.compile(r"approval-[0-9a-f]{24}|[0-9a-f]{32}-\d+")


def name_of(function: Callable[..., Any]) -> str:
    """The same in each process and after a deploy, so it leaves out the module and the line."""
    if isinstance(function, functools.partial):
        given = (*function.args, *function.keywords.values())
        return f"{name_of(function.func)}({', '.join(a for a in given if isinstance(a, str))})"
    name: str = getattr(function, "__qualname__", type(function).__qualname__)
    if name.endswith("<lambda>"):  # All have that name, so what each refers to must tell.
        code = function.__code__
        return f"{name}({', '.join((*code.co_names, *code.co_freevars))})"
    return name


def texts_in_closure(function: Callable[..., Any]) -> list[str]:
    """Tools that one factory has made differ only in what it was given, such as a tenant."""
    texts = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # A variable that is assigned further down.
            texts += [cell.cell_contents] if isinstance(cell.cell_contents, str) else []
    return texts


def mark_of_names(*names: str) -> str:
    return hashlib.sha256(repr(names).encode()).hexdigest()[:12]


def marked_approval_id(mark: str) -> str:
    return f"{new_approval_id()}.{mark}"


def is_tools_card(approval_id: str) -> bool:
    """Whether some agent's `@tool` asked, and not a framework or the agent's own code."""
    return _OWN_CARD.fullmatch(approval_id) is not None


def is_frameworks_card(approval_id: str) -> bool:
    return _FRAMEWORKS_CARD.fullmatch(approval_id) is not None


def has_mark(approval_id: str, mark: str) -> bool:
    found = _OWN_CARD.fullmatch(approval_id)
    return found is None or found["mark"] in (None, mark)
