"""What an application may change about classification."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .codes import LINES, SLUG, is_slug


@dataclass(frozen=True, slots=True, kw_only=True)
class ErrorRule:
    """Gives `code` to an error that has one of `types` or says one of `phrases`.

    Case is ignored. A phrase is literal and matches whole words; it may hold one `*`, which
    stands for up to 120 characters.
    """

    code: str
    types: Sequence[str] = ()
    """Values of a body's `code`, `type`, `status` or `reason` field, or an exception's
    `package.Class`."""
    phrases: Sequence[str] = ()
    requires: Sequence[str] = ()
    """One of these phrases must also be in the text, the exception's module or the host called."""
    unless: Sequence[str] = ()
    """None of these phrases may be in the text."""
    line: str | None = None
    """What the person reads. By default, the line of `code`."""
    retryable: bool | None = None
    """By default, that of `code`."""

    def __post_init__(self) -> None:
        _check_code("ErrorRule.code", self.code)
        for name in ("types", "phrases", "requires", "unless"):
            object.__setattr__(self, name, _phrases(f"ErrorRule.{name}", getattr(self, name)))
        if not self.types and not self.phrases:
            raise ValueError(f"ErrorRule {self.code!r} needs types or phrases to match")
        if self.line is not None:
            _check_text("ErrorRule.line", self.line)
        if self.retryable is not None and not isinstance(self.retryable, bool):
            raise ValueError(f"ErrorRule.retryable must be a bool or None, not {self.retryable!r}")


@dataclass(frozen=True, slots=True, kw_only=True)
class ErrorPolicy:
    """How errors are recognised and worded."""

    product: str | None = None
    """Named in the lines about credits: "Your free Acme credits are used up."."""
    lines: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Replaces the fixed line of a code."""
    rules: Sequence[ErrorRule] = ()
    """Tried in order, before the built-in ones."""
    proxy_names: Sequence[str] = ("litellm",)
    """Names or hosts of the credits proxy, by which a failed connection to it is recognised."""
    text_limit: int = 64 * 1024
    """How many characters of one error are examined."""
    recover: Callable[[], str | BaseException | None] | None = None
    """Called when a turn ends empty. An error that it returns is reported, not `no_output`."""

    def __post_init__(self) -> None:
        if self.product is not None:
            _check_text("ErrorPolicy.product", self.product)
        if not isinstance(self.lines, Mapping):
            raise ValueError(f"ErrorPolicy.lines must map codes to lines, not {self.lines!r}")
        for code, line in self.lines.items():
            _check_code("A key of ErrorPolicy.lines", code)
            _check_text(f"ErrorPolicy.lines[{code!r}]", line)
        object.__setattr__(self, "lines", dict(self.lines))
        object.__setattr__(self, "rules", _list_of(ErrorRule, "ErrorPolicy.rules", self.rules))
        for rule in self.rules:
            if rule.line is None and rule.code not in LINES and rule.code not in self.lines:
                raise ValueError(f"ErrorRule {rule.code!r} has a new code, so it needs a line")
        names = _phrases("ErrorPolicy.proxy_names", self.proxy_names)
        object.__setattr__(self, "proxy_names", names)
        if type(self.text_limit) is not int or self.text_limit < 1:
            raise ValueError(
                f"ErrorPolicy.text_limit must be a positive integer, not {self.text_limit!r}"
            )
        if self.recover is not None and (
            not callable(self.recover) or inspect.iscoroutinefunction(self.recover)
        ):
            raise ValueError(f"ErrorPolicy.recover must be a sync function, not {self.recover!r}")


def _check_code(option: str, code: object) -> None:
    if not is_slug(code):
        raise ValueError(f"{option} must match {SLUG}, not {code!r}")


def _check_text(option: str, text: object) -> None:
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{option} must be non-empty text, not {text!r}")


def _list_of(kind: type, option: str, items: object) -> tuple[Any, ...]:
    if isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items):
        return tuple(items)
    raise ValueError(f"{option} must be a list or tuple of {kind.__name__}, not {items!r}")


def _phrases(option: str, phrases: object) -> tuple[str, ...]:
    normal = tuple(" ".join(phrase.lower().split()) for phrase in _list_of(str, option, phrases))
    for phrase in normal:
        # A second gap would multiply the time that a match can take.
        if phrase.count("*") > 1 or not all(phrase.split("*")):
            raise ValueError(f"{option} needs text, with at most one * inside it, not {phrase!r}")
    return normal


DEFAULT_POLICY = ErrorPolicy()
