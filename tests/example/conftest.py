"""The example in Chromium. `make setup` builds the page."""

import os
import shutil
from contextlib import ExitStack
from functools import partial

import pytest
from playwright.sync_api import sync_playwright

from examples.chat.app import WORKSPACE, create_app
from examples.chat.models import model_from
from tests.example.models import HeldModel, Provider
from tests.example.relay import Relay
from tests.servers import serve

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


# For one module only: while Playwright's loop runs, no async test can start one of its own.
@pytest.fixture(scope="module")
def tabs():
    """The same two for all tests, as a new one is slow to open."""
    chromium = shutil.which(os.environ.get("CHROMIUM") or "chromium")
    assert chromium, "Chromium was not found: run `make programs`, or set CHROMIUM"
    arguments = [*QUIET, "--disable-quic", "--disable-gpu", "--no-proxy-server"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=arguments) as browser,
    ):
        # Each in a window of its own: a tab in the background draws only once a second.
        yield [browser.new_page(reduced_motion="reduce") for _ in range(2)]


class Site:
    """The example behind a relay, so that its address outlives a server."""

    def __init__(self, relay, data, workspace):
        self.relay, self.data, self._workspace = relay, data, workspace
        self._server = ExitStack()

    def start(self, model):
        self.stop()
        app = create_app(model, self.data, self._workspace)
        self._url = self._server.enter_context(serve(app, timeout_graceful_shutdown=0.1))
        self.reconnect()

    def reconnect(self):
        self.relay.connect(self._url)

    def stop(self):
        self._server.close()
        self.relay.cut()


@pytest.fixture
def workspace(tmp_path):
    return shutil.copytree(WORKSPACE, tmp_path / "workspace")


@pytest.fixture
def site(tabs, tmp_path, workspace):
    """No tab may throw, or ask another host."""
    faults = []
    with Relay() as relay, ExitStack() as stack:
        site = Site(relay, tmp_path, workspace)
        stack.callback(site.stop)

        def is_own(url):
            return url.removeprefix("blob:").startswith(relay.url)

        listeners = {
            "pageerror": lambda error: faults.append(error),
            "request": lambda sent: is_own(sent.url) or faults.append(sent.url),
        }
        for tab in tabs:
            stack.callback(tab.unroute_all)
            for event, listener in listeners.items():
                tab.on(event, listener)
                stack.callback(tab.remove_listener, event, listener)
            stack.callback(tab.goto, "about:blank")
        yield site
    assert faults == []


@pytest.fixture
def open_chat(tabs, site):
    def open_chat(model, width=1200):
        site.start(model)
        tabs[0].set_viewport_size({"width": width, "height": 640})
        tabs[0].goto(site.relay.url)
        return tabs[0]

    return open_chat


@pytest.fixture
def model():
    return HeldModel()


@pytest.fixture
def page(open_chat, model):
    return open_chat(model)


@pytest.fixture
def other_tab(tabs):
    return tabs[1]


@pytest.fixture
def provider():
    with serve(provider := Provider()) as url:
        settings = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "mine", "OPENAI_MODEL": "m1"}
        provider.new_model = partial(model_from, settings)
        provider.model = provider.new_model()
        yield provider
