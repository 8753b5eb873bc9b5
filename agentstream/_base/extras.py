"""Says what to install when an optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put the imports of an optional dependency inside it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. Install agentstream with its `{extra}` extra: "
            f"in a clone, pip install '.[{extra}]'",
            name=error.name,
        ) from None
