import pytest

from tests.client import TARGETS, Client


@pytest.fixture(scope="session")
def client():
    """The real `useChat` client: see `tests.client`."""
    with Client() as client:
        yield client


@pytest.fixture(params=TARGETS, ids=str)
def target(request):
    """Each pair of a client release and an `sdk_version` that must suit it."""
    return request.param
