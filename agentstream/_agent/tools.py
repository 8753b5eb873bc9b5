"""`@tool`: a function that a model may call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
R = TypeVar("R")

Hook = Callable[..., Any]
"""Sync or async. It gets those of the tool's validated arguments that it names."""


class Tool(Generic[P, R]):
    """What `@tool` returns. Called directly, it is the plain function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        needs_approval: bool | Hook | None = None,
        manifest: Hook | None = None,
        note: bool | str = False,
    ) -> None:
        # pydantic is slow to import, so only a program with tools pays for it.
        from .arguments import Arguments

        if inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError("A tool must return its result, not yield it")
        if not (manifest is None or callable(manifest)):
            raise TypeError("manifest must be a function of the tool's arguments")
        named = function.func if isinstance(function, functools.partial) else function
        functools.update_wrapper(self, named, updated=())
        self.name: str = name or getattr(named, "__name__", type(named).__name__)
        self.description: str = description or inspect.getdoc(named) or ""
        self._function = function
        self._needs_approval = manifest is not None if needs_approval is None else needs_approval
        self._manifest = manifest
        self._arguments = Arguments(self.name, function, note)
        for hook in filter(callable, (self._needs_approval, manifest)):
            self._arguments.check_hook(hook)

    @property
    def input_schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments, for the model."""
        return self._arguments.schema

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    needs_approval: bool | Hook | None = None,
    manifest: Hook | None = None,
    note: bool | str = False,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Make a sync or async function a tool. Its annotations give its schema.

    `needs_approval` pauses a call until a person answers, and is on by default if there is a
    `manifest` to show them. `note` lets the model describe each call: `True` adds the field
    `description` at the top level, and a parameter's name adds it inside that object.
    """
    return functools.partial(Tool, **options) if function is None else Tool(function, **options)
