import pytest

from agentstream.history import SqlHistory


@pytest.fixture
async def history():
    yield (history := SqlHistory("sqlite://"))
    await history.aclose()


@pytest.fixture
async def any_history(database_url):
    """On SQLite, and on PostgreSQL."""
    yield (history := SqlHistory(database_url))
    await history.aclose()
