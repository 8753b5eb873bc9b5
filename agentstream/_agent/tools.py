"""`@tool`: a function that a model may call."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar, overload

from .arguments import Arguments
from .names import name_of, texts_in_closure

P = ParamSpec("P")
R = TypeVar("R")

Hook = Callable[..., Any]
"""Sync or async. It gets those of the tool's validated arguments that it names."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolSpec:
    """What it takes to gate and run a tool."""

    function: Callable[..., Any]
    needs_approval: bool | Hook
    manifest: Hook | None
    arguments: Arguments
    editable: list[str]
    identity: tuple[str, ...]
    """Tells it from another tool of its name, for an agent that has no name."""

    @property
    def yields_progress(self) -> bool:
        """A function that only returns a generator, such as `Path.glob`'s, has a lazy result."""
        spellings = (inspect.unwrap(self.function), type(self.function).__call__)
        return any(map(inspect.isgeneratorfunction, spellings))

    @property
    def is_in_browser(self) -> bool:
        return self.function is _in_browser


class _SignatureUnlessGated:
    """Every framework reads a signature to make a tool of its own, which would run with no card."""

    def __get__(self, tool: "Tool[..., Any] | None", _: type) -> inspect.Signature | None:
        if tool is None:
            return None
        refuse_if_gated(tool)
        return inspect.signature(tool._spec.function)


class Tool(Generic[P, R]):
    """A function that a model may call. `tool` makes one, and explains the options.

    Called directly, a `Tool` is the plain function, with no approval.
    """

    __signature__ = _SignatureUnlessGated()

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        needs_approval: bool | Hook | None = None,
        manifest: Hook | None = None,
        note: bool | str = False,
        editable: Iterable[str] = (),
        _input_schema: Mapping[str, Any] | None = None,
    ) -> None:
        if not (manifest is None or callable(manifest)):
            raise TypeError("manifest must be a function of the tool's arguments")
        named = function.func if isinstance(function, functools.partial) else function
        functools.update_wrapper(self, named, updated=())
        self.name: str = name or getattr(named, "__name__", type(named).__name__)
        """The name that the model calls. By default, the function's."""
        self.description: str = description or inspect.getdoc(named) or ""
        """What the model reads about the tool. By default, the function's docstring."""
        self._function = function
        self._spec = spec = ToolSpec(
            function=function,
            needs_approval=manifest is not None if needs_approval is None else needs_approval,
            manifest=manifest,
            arguments=_arguments(self.name, function, _input_schema, note),
            editable=[editable] if isinstance(editable, str) else list(editable),
            identity=(name_of(function), *texts_in_closure(function)),
        )
        if unknown := set(spec.editable).difference(spec.arguments.names):
            raise ValueError(f"{self.name} has no argument {min(unknown)!r} to make editable")
        if spec.arguments.for_preview and manifest is None:
            raise TypeError(f"{self.name} takes a Preview, so it needs a manifest function")
        for hook in filter(callable, (spec.needs_approval, manifest)):
            spec.arguments.check_hook(hook)

    @staticmethod
    def from_schema(
        name: str,
        function: Callable[..., Any],
        *,
        input_schema: Mapping[str, Any],
        description: str | None = None,
        needs_approval: bool | Hook | None = None,
        manifest: Hook | None = None,
        note: bool | str = False,
        editable: Iterable[str] = (),
    ) -> "Tool[..., Any]":
        """A tool that a JSON Schema describes, such as an MCP server's.

        `function` gets the call's input as keyword arguments. The options are those of `tool`.
        """
        return Tool(
            function,
            name=name,
            description=description,
            needs_approval=needs_approval,
            manifest=manifest,
            note=note,
            editable=editable,
            _input_schema=input_schema,
        )

    @staticmethod
    def in_browser(
        name: str, *, input_schema: Mapping[str, Any], description: str | None = None
    ) -> "Tool[..., Any]":
        """A tool that the page answers with `addToolOutput`. It pauses the run, as a card does."""
        return Tool(_in_browser, name=name, description=description, _input_schema=input_schema)

    @property
    def input_schema(self) -> dict[str, Any]:
        """The JSON Schema of the tool's arguments, for the model."""
        return self._spec.arguments.schema

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


def refuse_if_gated(function: object) -> None:
    """For a function that a framework is about to make a tool of."""
    if isinstance(function, Tool) and function._spec.needs_approval:
        raise TypeError(
            f"{function.name} needs approval, and a framework's agent would run it without asking. "
            "List it in RunConfig(tools=...) and run it with run.call_tools(). Or give the "
            "framework the plain function, with its own approval: HumanInTheLoopMiddleware in "
            "LangChain, or Tool(requires_approval=True) in Pydantic AI."
        )


def specs_of(tools: Iterable[Tool[..., Any]]) -> dict[str, ToolSpec]:
    return {tool.name: tool._spec for tool in tools}


def _in_browser(**arguments: Any) -> None:
    raise RuntimeError("Only the page can run this tool")


def _arguments(
    name: str, function: Callable[..., Any], schema: Mapping[str, Any] | None, note: bool | str
) -> Arguments:
    """pydantic and jsonschema are slow to import, so each is loaded when a tool needs it."""
    if schema is not None:
        from .schema_arguments import SchemaArguments

        return SchemaArguments(name, function, schema, note)
    from .typed_arguments import TypedArguments

    return TypedArguments(name, function, note)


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
    editable: Iterable[str] = (),
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Make a sync or async function a tool. Its annotations give its schema.

    `needs_approval` pauses a call until a person answers, and is on by default if there is a
    `manifest` to show them. `note` lets the model describe each call: `True` adds the field
    `description` at the top level, and a parameter's name adds it inside that object. `editable`
    names the arguments that a person may change before approving. If `manifest` returns a
    `Preview`, a parameter of that type gets it.

    Of a generator, each value is a preliminary output, and the last is the result.
    """
    return functools.partial(Tool, **options) if function is None else Tool(function, **options)
