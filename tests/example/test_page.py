"""Each scene of the example, in Chromium. `make setup` builds the page."""

import os
import re
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from examples.chat.app import WORKSPACE, create_app
from examples.chat.models import model_from
from examples.chat.scripted import REPORT
from tests.example.models import HeldModel, Provider, commit, reply, throttled
from tests.servers import serve

pytestmark = pytest.mark.programs

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=20_000)


# For this module only: while Playwright's loop runs, no async test can start one of its own.
@pytest.fixture(scope="module")
def tab():
    """One for all tests, as a new one is slow to open."""
    chromium = shutil.which(os.environ.get("CHROMIUM") or "chromium")
    assert chromium, "Chromium was not found: run `make programs`, or set CHROMIUM"
    arguments = [*QUIET, "--disable-quic", "--disable-gpu", "--no-proxy-server"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=arguments) as browser,
    ):
        yield browser.new_page(reduced_motion="reduce")


@pytest.fixture
def open_chat(tab):
    """Serves the example and opens it. The page may neither throw nor ask another host."""
    with ExitStack() as stack:

        def open_chat(model, workspace=WORKSPACE, width=1000):
            url = stack.enter_context(serve(create_app(model, workspace)))
            stack.callback(tab.unroute_all)
            listeners = {
                "pageerror": lambda error: faults.append(error),
                "request": lambda sent: sent.url.startswith(url) or faults.append(sent.url),
            }
            tab.set_viewport_size({"width": width, "height": 640})
            for event, listener in listeners.items():
                tab.on(event, listener)
                stack.callback(tab.remove_listener, event, listener)
            stack.callback(tab.goto, "about:blank")
            tab.goto(url)
            return tab

        faults = []
        yield open_chat
    assert faults == []


@pytest.fixture
def model():
    return HeldModel()


@pytest.fixture
def page(open_chat, model):
    return open_chat(model)


@pytest.fixture
def provider():
    with serve(provider := Provider()) as url:
        settings = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "mine", "OPENAI_MODEL": "m1"}
        provider.model = model_from(settings)
        yield provider


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card(page):
    return page.get_by_role("region", name="Approval")


def answers(page):
    return page.get_by_role("article", name="Agent")


def config(page):
    return page.get_by_role("complementary")


def ask(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def settled(page, text):
    """The conversation's markup, once the turn has said `text` and ended."""
    expect(page.get_by_role("log")).to_contain_text(text)
    expect(button(page, "Send")).to_be_visible()
    return page.get_by_role("log").inner_html()


def assert_same_after_reload(page, text):
    before = settled(page, text)
    page.reload()
    assert settled(page, text) == before


def test_the_card_shows_files_and_diff_before_approval_and_after_a_reload(page):
    # With the saved chat out of reach, all that the card shows came from the stream.
    expect(config(page)).to_contain_text("rev-7")
    page.route("**/api/chat/*", lambda route: route.abort())
    button(page, "Import files").click()
    expect(card(page)).to_contain_text("Needs your approval")
    expect(card(page).get_by_role("listitem")).to_contain_text(["greeting.txt", "instructions.md"])
    expect(card(page).locator(".removed")).to_have_text(["-Hello.", "-Keep it short."])
    expect(card(page).locator(".added").last).to_have_text(
        "+Write plain text, never <b>markup</b>."
    )
    page.unroute("**/api/chat/*")

    assert_same_after_reload(page, "Needs your approval")
    expect(config(page)).to_contain_text(re.compile("rev-7.*Keep it short", re.S))

    button(page, "Approve").click()
    expect(card(page)).to_contain_text("Committed")
    expect(config(page)).to_contain_text(re.compile("rev-8.*Give the answer first", re.S))
    expect(answers(page)).to_have_count(1)
    assert_same_after_reload(page, "I am now on rev-8.")


def test_a_denial_by_keyboard_gives_the_model_its_reason_and_survives_a_reload(page, model):
    model.hold_at = "everything"
    button(page, "Import files").press("Enter")
    page.get_by_label("Reason for denying").fill("Too chatty")
    page.keyboard.press("Enter")
    expect(card(page)).to_be_focused()
    expect(answers(page)).to_contain_text("I left")

    page.reload()
    expect(card(page)).to_contain_text(re.compile("Denied.*Your reason: Too chatty", re.S))
    model.released.set()
    expect(answers(page).locator("> p").last).to_have_text(re.compile("^I left .*Too chatty"))
    assert_same_after_reload(page, "as it was")
    expect(config(page)).to_contain_text("rev-7")


def test_each_refusal_shows_its_fields_and_no_card(page):
    refusals = {
        "Stale revision": ["stale_revision", "rev-6", "rev-7"],
        "Forbidden write": ["outside_own_section", "platform.monthly_budget", "agent.tools"],
        "Platform tool": ["platform_tools", "commit_revision"],
    }
    for index, (chip, fields) in enumerate(refusals.items()):
        button(page, chip).click()
        error = page.get_by_role("group", name="Tool error").nth(index)
        expect(error.locator("dd")).to_contain_text(fields)
    expect(answers(page).last).to_contain_text("nothing has changed")
    expect(card(page)).to_have_count(0)
    expect(config(page)).to_contain_text(re.compile(r"rev-7.*\$50$", re.S))


def test_each_error_code_has_its_own_remedy(page):
    button(page, "No credits").click()
    page.get_by_text("Add your own key", exact=True).click()
    expect(page.get_by_text("OPENAI_API_KEY")).to_be_visible()
    settled(page, "starter_credits_exhausted")
    expect(button(page, "Retry")).to_have_count(0)

    status = page.get_by_role("status")
    status.evaluate("""(line) => {
        window.said = [];
        new MutationObserver(() => said.push(line.textContent))
            .observe(line, {childList: true, characterData: true, subtree: true});
    }""")
    button(page, "Rate limit").click()
    settled(page, "rate_limited")
    assert "The model is busy. Trying again (attempt 3 of 3)." in page.evaluate("said")
    expect(status).to_be_empty()

    page.reload()
    button(page, "Retry").click()
    expect(answers(page).last).to_contain_text("here I am")
    expect(answers(page)).to_have_count(2)
    expect(page.get_by_role("alert")).to_have_count(1)


def test_a_reload_mid_answer_shows_progress_and_all_the_text_once(page, model):
    model.hold_at = "stronger"
    button(page, "Long answer").click()
    expect(answers(page)).to_contain_text("They would be")
    page.reload()
    tasks = page.get_by_role("region", name="Tasks").locator("small")
    expect(tasks).to_have_text(["done", "done", "running"])
    expect(page.get_by_role("article", name="You")).to_have_count(1)

    model.released.set()
    expect(tasks).to_have_text(["done"] * 3)
    expect(answers(page).locator("> p").nth(1)).to_have_text(REPORT.format(revision="rev-7"))
    expect(answers(page)).to_contain_text(re.compile(r"\d+ tokens in · \d+ out"))
    assert_same_after_reload(page, "a better version.")


def test_a_reload_after_approval_shows_the_message_once(page, model):
    model.hold_at = "now"
    button(page, "Import files").click()
    button(page, "Approve").click()
    expect(answers(page)).to_contain_text("Done. I am")
    with page.expect_response(re.compile(r"/api/chat/\w+$")) as loaded:
        page.reload()
    assert [message["role"] for message in loaded.value.json()["messages"]] == ["user"]
    expect(card(page)).to_contain_text("Committed")
    model.released.set()
    assert_same_after_reload(page, "Done. I am now on rev-8.")
    expect(card(page)).to_have_count(1)


def test_an_answer_that_ends_between_load_and_resume_is_not_lost(page, model):
    def resume_late(route):
        model.released.set()
        page.request.get(route.request.url)  # This returns when the run has ended.
        route.continue_()

    model.hold_at = "know"
    ask(page, "Hello")
    expect(answers(page)).to_contain_text("I am a scripted model")
    page.route("**/stream", resume_late)
    with page.expect_response("**/stream") as resumed:
        page.reload()
    assert resumed.value.status == 204
    expect(answers(page)).to_contain_text("Pick one of those.")


def test_stop_ends_the_run_on_the_server(page, model):
    model.hold_at = "stronger"
    button(page, "Long answer").click()
    expect(answers(page)).to_contain_text("They would be")
    button(page, "Stop").click()
    expect(answers(page)).to_contain_text("Stopped.")
    assert model.closed_early.wait(20)
    expect(page.locator(".running")).to_have_count(0)
    assert_same_after_reload(page, "They would be")
    ask(page, "Hello")
    expect(answers(page).nth(1)).to_contain_text("Pick one of those.")


def test_a_request_that_fails_can_be_retried_and_a_passed_card_is_closed(page):
    button(page, "Import files").click()
    settled(page, "Needs your approval")
    page.route("**/api/chat", lambda route: route.fulfill(status=503, body=MARKUP), times=1)
    ask(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    button(page, "Retry").click()
    settled(page, "Pick one of those.")
    expect(card(page)).to_contain_text("Not answered")
    expect(button(page, "Approve")).to_have_count(0)


def test_a_provider_drives_the_same_agent_and_retry_keeps_its_commit(open_chat, provider):
    edit = {"field": "agent.instructions", "value": "Answer in French.\n"}
    tasks = {"tasks": [{"title": "Switch language", "status": "done"}]}
    provider.replies += [
        throttled(0.01),
        reply(read_config={}),
        reply(update_tasks=tasks, commit_revision=commit(edit)),
        throttled(60),
        reply("Voilà."),
    ]
    page = open_chat(provider.model)
    ask(page, "Speak French")
    settled(page, "2,400 tokens in · 68 out")
    expect(page.get_by_role("region", name="Tasks")).to_contain_text("Switch language")
    expect(button(page, "No credits")).to_have_count(0)
    button(page, "Approve").click()
    button(page, "Retry").click()
    assert_same_after_reload(page, "Voilà.")
    expect(card(page)).to_contain_text("Committed")
    expect(page.get_by_role("alert")).to_have_count(0)

    last = provider.requests[-1]
    assert (last["model"], last["key"]) == ("m1", "Bearer mine")
    assert last["messages"][0]["content"].endswith("Answer in French.\n")
    assert last["messages"][-1]["content"] == '{"revision_id":"rev-8"}'
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in last["tools"]}
    assert "base_revision_id" in schemas["commit_revision"]["required"]


def test_markup_stays_text_and_fits_a_narrow_screen(open_chat, provider, tmp_path):
    name = MARKUP + "w" * 200
    (tmp_path / name).write_text(f"{MARKUP}\n{'w' * 500}\n")
    edit = {"field": "agent.greeting", "from_file": name}
    provider.replies += [
        reply(MARKUP, commit_revision=commit(edit, base=name)),
        reply(commit_revision=commit(edit, description=MARKUP)),
        reply("Done."),
    ]
    page = open_chat(provider.model, tmp_path, width=320)
    ask(page, MARKUP)
    button(page, "Approve").click()
    settled(page, "Done.")

    places = [".question", ".answer > p", ".refusal", "h2", ".approval li", ".added", "aside dd"]
    for place in places:
        expect(page.locator(place).first).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
    too_wide = "(boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth).length"
    assert page.locator("html, .scroller, .card, aside").evaluate_all(too_wide) == 0
