"""The pytest plugin. Every run loads it, so only its fixtures import the rest of the package."""

import re
import zlib
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .testing import ChatClient

_LONGEST_NAME = 120


def pytest_addoption(parser: "pytest.Parser") -> None:
    parser.getgroup("agentstream").addoption(
        "--agentstream-update",
        action="store_true",
        help="Write the files of the agentstream_golden fixture instead of comparing with them.",
    )
    parser.addini("agentstream_sdk_version", "sdk_version for agentstream_client.", default="6")


@pytest.fixture
def agentstream_client(pytestconfig: "pytest.Config") -> Callable[..., "ChatClient"]:
    """Makes an `agentstream.testing.ChatClient` for this project's version of the AI SDK."""
    from .testing import ChatClient

    version = str(pytestconfig.getini("agentstream_sdk_version"))
    if version not in ("5", "6", "7"):
        raise pytest.UsageError(f"agentstream_sdk_version must be 5, 6 or 7, not {version!r}")
    options: dict[str, Any] = {"sdk_version": int(version)}
    return partial(ChatClient, **options)


@pytest.fixture
def agentstream_golden(request: "pytest.FixtureRequest") -> Callable[..., None]:
    """Compares a reply, or any JSON data, with `golden/<module>/<test>.json` beside the test."""
    from .testing._golden import compare

    directory = request.path.parent / "golden" / request.path.stem
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    update = request.config.getoption("agentstream_update")
    calls = 0

    def golden(value: Any, *, volatile: Collection[str] = ()) -> None:
        __tracebackhide__ = True
        nonlocal calls
        calls += 1
        path = directory / f"{_file_name(test)}{f'.{calls}' if calls > 1 else ''}.json"
        keys = [volatile] if isinstance(volatile, str) else volatile
        compare(value, path, volatile=keys, update=update)

    return golden


def _file_name(test: str) -> str:
    """Safe on any file system, and different for each test."""
    safe = re.sub(r"[^A-Za-z0-9_.\[\]-]", "_", test)[:_LONGEST_NAME]
    return safe if safe == test else f"{safe}-{zlib.crc32(test.encode()):08x}"
