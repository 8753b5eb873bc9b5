"""A tool's arguments as its annotations describe them, checked by pydantic."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import pydantic

from .arguments import Arguments, is_filled_in

_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class TypedArguments(Arguments):
    def __init__(self, tool_name: str, function: Callable[..., Any], note: bool | str) -> None:
        filled_in: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        fields: dict[str, Any] = {}
        for name, parameter, hint in _parameters(tool_name, function):
            if is_filled_in(hint):
                filled_in[name] = hint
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
        super().__init__(tool_name, self._model.model_json_schema(), filled_in, note)

    def _checked(self, input: dict[str, Any]) -> dict[str, Any]:
        try:
            model = self._validated(input)
        except pydantic.ValidationError as error:
            raise self._invalid((each["loc"], each["msg"]) for each in error.errors()) from None
        return {name: getattr(model, field) for field, name in self._names.items()}

    def _validated(self, input: dict[str, Any]) -> pydantic.BaseModel:
        try:
            # As the JSON that it was: a strict model takes a date as text only from JSON.
            text = json.dumps(input)
        except TypeError:  # A scripted agent may pass any value.
            return self._model.model_validate(input)
        return self._model.model_validate_json(text)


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
