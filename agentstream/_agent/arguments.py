"""A tool's arguments, however they are described: their check, and their way to its functions."""

import inspect
from collections.abc import Callable, Iterable
from inspect import Parameter
from itertools import islice
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from .._base.errors import ToolError
from .notes import Notes

_MOST_PROBLEMS = 20


class GivenToTools:
    """The base of `Run`. A parameter of this type is filled in, and hidden from the model."""


class Arguments:
    def __init__(
        self, tool_name: str, schema: dict[str, Any], for_run: list[str], note: bool | str
    ) -> None:
        self.schema = schema
        self.names = list(schema.get("properties", ()))
        self.for_run = for_run
        self.notes = Notes(schema, note)
        self._tool_name = tool_name

    def validate(self, input: Any, run: object) -> dict[str, Any]:
        """The function's keyword arguments, or a `ToolError` that a model can correct from."""
        if not isinstance(input, dict):
            raise ToolError(f"The arguments of {self._tool_name} must be one whole JSON object.")
        return self._checked(self.notes.split(input)[1]) | dict.fromkeys(self.for_run, run)

    def _checked(self, input: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _invalid(self, problems: Iterable[tuple[Iterable[object], str]]) -> ToolError:
        listed = [
            {"path": ".".join(map(str, path)), "message": message}
            for path, message in islice(problems, _MOST_PROBLEMS)
        ]
        return ToolError(f"Invalid arguments for {self._tool_name}.", problems=listed)

    def check_hook(self, hook: Callable[..., Any]) -> None:
        available = dict.fromkeys([*self.names, *self.for_run])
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


def is_run(hint: Any) -> bool:
    """`Run`, or `Run | None`."""
    kinds = set(get_args(hint)) - {NoneType} if get_origin(hint) in (Union, UnionType) else [hint]
    return all(isinstance(kind, type) and issubclass(kind, GivenToTools) for kind in kinds)
