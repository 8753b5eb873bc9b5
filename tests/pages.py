"""Fixtures that put the real client on a `ChatApp`, with and without a history."""

import itertools

import pytest
from starlette.applications import Starlette

from agentstream import ChatApp, allow_all, ask_in_page
from agentstream.history import SqlHistory
from tests.client import TARGETS
from tests.servers import serve


@pytest.fixture(scope="module")
def site():
    with serve(api := Starlette()) as url:
        yield api, url, itertools.count()


class Page:
    """The real client on a `ChatApp`. It reloads before each thing that the person does."""

    def __init__(self, client, target, url, saved):
        self._open = lambda: client.chat(target.release, url, id="chat", messages=saved)
        self._saved = saved

    def __getattr__(self, action):
        def act(*arguments, **options):
            result = getattr(self._open(), action)(*arguments, **options)
            assert (result.refusal, result.looped) == (None, False)
            if result.requests and result.requests[-1].status == 200:
                kinds = [
                    [part["type"] for part in m["parts"]] for m in (result.message, self._saved[-1])
                ]
                assert kinds[0] == kinds[1]
            elif not result.requests:  # Not all is answered yet, which only the page knows.
                self._saved[:] = result.messages
            return result

        return act


@pytest.fixture(params=["posted", "stored"])
def page_for(request, site, client, target):
    api, url, numbers = site

    def page_for(config):
        saved, path = [], f"/{next(numbers)}"

        def save(message, outcome, run):
            saved[:] = [*run.request.history, message]

        stored = {"history": SqlHistory("sqlite://"), "owner": lambda _: "ann"}
        options = stored if request.param == "stored" else {"authorize": allow_all}
        ChatApp(
            config,
            on_finish=save,
            interaction=ask_in_page,
            sdk_version=target.sdk_version,
            **options,
        ).add_to(api, path)
        page = Page(client, target, url + path, saved)
        page.is_stored = request.param == "stored"
        return page

    return page_for


few_targets = pytest.mark.parametrize("target", [TARGETS[1], TARGETS[3], TARGETS[-1]], ids=str)
"""The last release of each major version, for a test that is slow to run on all."""
