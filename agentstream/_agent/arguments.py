"""A tool's arguments, however they are described: their check, and their way to its functions."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import Parameter
from itertools import islice
from types import NoneType, UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

from .._base.errors import ToolError
from .notes import Notes

_MOST_PROBLEMS = 20

T = TypeVar("T")


class GivenToTools:
    """The base of `Run`. A parameter of this type is filled in, and hidden from the model."""


@dataclass(frozen=True)
class Preview(Generic[T]):
    """A manifest, and the data that it was built from. A tool's `manifest` function may return one.

    A parameter of the tool with this type is hidden from the model. It gets the `Preview` whose
    manifest was just found equal to the approved one, so the tool need not read anything again.
    """

    manifest: Any
    data: T
    """It stays on the server, and is never stored."""


class Arguments:
    def __init__(
        self, tool_name: str, schema: dict[str, Any], hints: dict[str, Any], note: bool | str
    ) -> None:
        """`hints` are the types of the function's parameters."""
        self.schema = schema
        self.names = list(schema.get("properties", ()))
        self.for_run = [name for name, hint in hints.items() if _is_a(hint, GivenToTools)]
        self.for_preview = [name for name, hint in hints.items() if _is_a(hint, Preview)]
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


def is_filled_in(hint: Any) -> bool:
    return _is_a(hint, GivenToTools) or _is_a(hint, Preview)


def _is_a(hint: Any, base: type) -> bool:
    """Also with type arguments, and with `| None`."""
    kinds = set(get_args(hint)) - {NoneType} if get_origin(hint) in (Union, UnionType) else [hint]
    classes = (get_origin(kind) or kind for kind in kinds)
    return all(isinstance(each, type) and issubclass(each, base) for each in classes)
