"""A tool's parameters: their JSON Schema, and the validation of what a model wrote."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from inspect import Parameter
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import pydantic

from .._base.errors import ToolError
from .given import GivenToTools
from .notes import Notes

_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_MOST_PROBLEMS = 20


class Arguments:
    def __init__(self, tool_name: str, function: Callable[..., Any], note: bool | str) -> None:
        self._tool_name = tool_name
        self._for_run: list[str] = []
        self._names: dict[str, str] = {}
        fields: dict[str, Any] = {}
        for name, parameter, hint in _parameters(tool_name, function):
            if _is_run(hint):
                self._for_run.append(name)
                continue
            # Under an alias, since names such as `schema` and `json` are taken on a model.
            field = f"field_{len(fields)}"
            default = ... if parameter.default is Parameter.empty else parameter.default
            fields[field] = (Annotated[hint, pydantic.Field(alias=name)], default)
            self._names[field] = name
        config = pydantic.ConfigDict(extra="forbid")
        self._model: type[pydantic.BaseModel] = pydantic.create_model(
            tool_name, __config__=config, **fields
        )
        self.schema: dict[str, Any] = self._model.model_json_schema()
        self.notes = Notes(self.schema, note)

    def validate(self, input: Any, run: object) -> dict[str, Any]:
        """The function's keyword arguments, or a `ToolError` that a model can correct from."""
        if not isinstance(input, dict):
            raise ToolError(f"The arguments of {self._tool_name} must be one whole JSON object.")
        try:
            model = self._validated(self.notes.split(input)[1])
        except pydantic.ValidationError as error:
            problems = [
                {"path": ".".join(map(str, problem["loc"])), "message": problem["msg"]}
                for problem in error.errors()[:_MOST_PROBLEMS]
            ]
            message = f"Invalid arguments for {self._tool_name}."
            raise ToolError(message, problems=problems) from None
        arguments = {name: getattr(model, field) for field, name in self._names.items()}
        return arguments | dict.fromkeys(self._for_run, run)

    def _validated(self, input: dict[str, Any]) -> pydantic.BaseModel:
        try:
            # As the JSON that it was: a strict model takes a date as text only from JSON.
            text = json.dumps(input)
        except TypeError:  # A scripted agent may pass any value.
            return self._model.model_validate(input)
        return self._model.model_validate_json(text)

    def check_hook(self, hook: Callable[..., Any]) -> None:
        available = dict.fromkeys([*self._names.values(), *self._for_run])
        try:
            inspect.signature(hook).bind(**self.for_hook(hook, available))
        except TypeError as error:
            raise TypeError(
                f"{self._tool_name}: a hook may name only the tool's own parameters ({error})"
            ) from None

    @staticmethod
    def for_hook(hook: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
        parameters = inspect.signature(hook).parameters
        if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
            return arguments
        return {name: value for name, value in arguments.items() if name in parameters}


def _is_run(hint: Any) -> bool:
    """`Run`, or `Run | None`."""
    kinds = set(get_args(hint)) - {NoneType} if get_origin(hint) in (Union, UnionType) else [hint]
    return all(isinstance(kind, type) and issubclass(kind, GivenToTools) for kind in kinds)


def _parameters(
    tool_name: str, function: Callable[..., Any]
) -> Iterator[tuple[str, Parameter, Any]]:
    """Each with its type. What a `partial` binds is not the model's to see or to set."""
    is_partial = isinstance(function, functools.partial)
    inner: Any = function
    bound, owner = (inner.keywords, inner.func) if is_partial else ({}, inner)
    module = sys.modules.get(owner.__module__)
    names = getattr(inspect.unwrap(owner), "__globals__", vars(module) if module else {})
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self":
            raise TypeError(
                f"{tool_name} is a method: make the tool with tool(instance.{tool_name})"
            )
        if parameter.kind not in _BY_NAME:
            raise TypeError(f"{tool_name}: a model cannot pass `{parameter}` by name")
        if name in bound:
            continue
        written = Any if parameter.annotation is Parameter.empty else parameter.annotation
        try:
            holder = SimpleNamespace(__annotations__={name: written})
            yield name, parameter, get_type_hints(holder, names, include_extras=True)[name]
        except NameError as error:
            raise TypeError(
                f"{tool_name}: the type of `{name}` cannot be found ({error})"
            ) from None
