import gc
import os

import pytest

from agentstream._approvals.keepers import in_process
from tests.client import TARGETS, Client
from tests.programs import PostgresServer, RedisServer

os.environ |= {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "CLAUDE_AGENT_SDK_SKIP_VERSION_CHECK": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


def pytest_configure():
    gc.set_threshold(50_000)  # Importing the SDKs would otherwise start thousands of collections.


def pytest_collection_finish():
    gc.freeze()  # Or each collection would walk all the imported SDKs.


@pytest.fixture(scope="module", autouse=True)
def no_earlier_garbage():
    """An SDK's client, when collected, starts a task on whichever event loop is running."""
    gc.collect()


@pytest.fixture(autouse=True)
def no_earlier_cards():
    """Many tests give their chat the same id."""
    in_process.clear()


@pytest.fixture(scope="session")
def client():
    """The real `useChat` client: see `tests.client`."""
    with Client() as client:
        yield client


@pytest.fixture(params=TARGETS, ids=str)
def target(request):
    """Each pair of a client release and an `sdk_version` that must suit it."""
    return request.param


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.programs)])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/chats.db"
    return request.getfixturevalue("postgres_server").new_database()


def pytest_itemcollected(item):
    if {"client", "redis_server", "postgres_server"} & set(item.fixturenames):
        item.add_marker("programs")
