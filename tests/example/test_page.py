"""Each scene of the example, in Chromium. `make setup` builds the page."""

import re
import threading

import anyio
import pytest
from playwright.sync_api import expect

from examples.chat import reviewing
from examples.chat.scripted import REPORT
from tests.example.models import commit, reply, throttled
from tests.example.page import (
    answers,
    ask,
    assert_same_after_reload,
    button,
    card,
    config,
    questions,
    settled,
)
from tests.servers import ROOT

pytestmark = pytest.mark.programs

PICTURE = ROOT / "docs/images/approval-card.png"
MARKUP = "<img src=x onerror=alert(1)>"


def test_the_card_shows_files_and_diff_before_approval_and_after_a_reload(page):
    button(page, "Import files").click()
    expect(card(page)).to_contain_text("Needs your approval")
    expect(card(page).get_by_role("listitem")).to_contain_text(["greeting.txt", "instructions.md"])
    expect(card(page).locator(".removed")).to_have_text(["-Hello.", "-Keep it short."])
    expect(card(page).locator(".added").last).to_have_text(
        "+Write plain text, never <b>markup</b>."
    )

    assert_same_after_reload(page, "Needs your approval")
    expect(config(page)).to_contain_text(re.compile("rev-7.*Keep it short", re.S))

    button(page, "Approve").click()
    expect(card(page)).to_contain_text("Committed")
    expect(config(page)).to_contain_text(re.compile("rev-8.*Give the answer first", re.S))
    expect(answers(page)).to_have_count(1)
    assert_same_after_reload(page, "I am now on rev-8.")


def test_a_denial_by_keyboard_gives_the_model_its_reason_and_survives_a_reload(page, model):
    model.hold_at = "everything"
    button(page, "Import files").click()
    page.get_by_label("Reason for denying").fill("Too chatty")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Message")).to_be_focused()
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
    assert "The model did not answer. Trying again (attempt 3 of 3)." in page.evaluate("said")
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
    with page.expect_request(re.compile(r"/api/chat/\w+$")) as load:
        page.reload()
    loaded = page.request.get(load.value.url).json()
    assert [message["role"] for message in loaded["messages"]] == ["user"]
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
    refusal = {"status": 503, "body": MARKUP, "content_type": "text/plain"}
    page.route("**/api/chat", lambda route: route.fulfill(**refusal), times=1)
    ask(page, "Hello")
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    button(page, "Retry").click()
    settled(page, "Pick one of those.")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(card(page)).to_contain_text("Did not run")
    expect(button(page, "Approve")).to_have_count(0)


def test_chats_are_listed_opened_renamed_and_deleted(page):
    chats = page.get_by_role("navigation").get_by_role("listitem")
    ask(page, "First")
    settled(page, "Pick one of those.")
    page.get_by_role("link", name="New chat").click()
    expect(answers(page)).to_have_count(0)
    ask(page, "Second")
    expect(chats).to_have_text(["Second", "First"])

    page.once("dialog", lambda dialog: dialog.accept(MARKUP))
    button(chats.last, "Rename").click()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("article", name="You")).to_have_text("First")
    page.once("dialog", lambda dialog: dialog.accept())
    button(chats.filter(has_text=MARKUP), "Delete").click()
    expect(chats).to_have_text(["Second"])
    expect(answers(page)).to_have_count(0)


def test_parallel_tools_each_show_their_progress(page, monkeypatch):
    async def linger(text):
        if text in begun:
            while not released.is_set():
                await anyio.sleep(0.01)
        begun.add(text)

    begun, released = set(), threading.Event()
    monkeypatch.setattr(reviewing, "linger", linger)
    button(page, "Parallel tools").click()
    expect(page.locator("progress[value='0.25']")).to_have_count(3)
    expect(page.locator(".call .done")).to_have_count(0)
    released.set()
    expect(page.locator(".call .done")).to_have_count(3)
    assert_same_after_reload(page, "I found no problem.")


def test_a_subagent_is_shown_under_its_call_while_it_works(page, model):
    model.hold_at = "Add"
    button(page, "Sub-agent").click()
    inner = page.get_by_role("region", name="Sub-agent")
    expect(inner).to_contain_text(re.compile("critic.*read_file.*done.*These", re.S))
    model.released.set()
    expect(inner).to_contain_text("but no example. Add one.")
    assert_same_after_reload(page, "The critic has spoken.")


def test_a_question_waits_for_a_choice_or_for_words(page, open_chat, provider):
    button(page, "Question").click()
    assert_same_after_reload(page, "Which tone should I take?")
    button(page, "Friendly").click()
    settled(page, "Friendly it is.")
    expect(page.get_by_role("region", name="Question").locator(".badge")).to_have_text("Friendly")

    provider.replies += [reply(ask_person={"question": "Who?", "choices": []}), reply("Hello.")]
    page = open_chat(provider.model)
    ask(page, "Greet someone")
    page.get_by_label("Your answer").fill("Ada")
    button(page, "Answer").click()
    settled(page, "Hello.")
    assert provider.requests[-1]["messages"][-1]["content"] == '{"answer":"Ada"}'


def test_the_edits_of_two_cards_are_what_is_committed(page):
    button(page, "Two cards").click()
    for index, text in enumerate(["Ahoy!", "Talk like a sailor."]):
        expect(card(page).nth(index)).to_contain_text("Needs your approval")
        card(page).nth(index).get_by_label("text").fill(text)
        button(card(page).nth(index), "Approve").click()
    assert_same_after_reload(page, "rev-9")
    expect(card(page).get_by_label("text")).to_have_text(["Ahoy!", "Talk like a sailor."])
    expect(config(page)).to_contain_text(re.compile("rev-9.*Ahoy!.*Talk like a sailor", re.S))


@pytest.mark.parametrize("width", [390, 320])
def test_a_tall_card_opens_at_its_top_and_a_cut_diff_can_be_read_whole(
    open_chat, model, workspace, width
):
    lines = [f"Rule {number}.\n" for number in range(500)]
    (workspace / "prompts/instructions.md").write_text("".join(lines) + "The \u202elast.\n")
    page = open_chat(model, width=width)
    button(page, "Import files").click()
    expect(card(page).get_by_text("Needs your approval")).to_be_in_viewport(ratio=1)
    expect(card(page).get_by_role("list", name="Files")).to_be_in_viewport(ratio=0.99)
    expect(button(page, "Approve")).not_to_be_in_viewport()
    page.get_by_text("The whole new text").click()
    expect(page.get_by_text("Rule 499.\nThe <U+202E>last.")).to_be_visible()
    button(page, "Config").click()
    expect(config(page)).to_contain_text("rev-7")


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


def test_markup_stays_text_and_fits_a_narrow_screen(open_chat, provider, workspace):
    name = MARKUP + "w" * 200
    (workspace / name).write_text(f"{MARKUP}\n{'w' * 500}\n")
    edit = {"field": "agent.greeting", "from_file": name}
    provider.replies += [
        reply(MARKUP, commit_revision=commit(edit, base=name)),
        reply(commit_revision=commit(edit, description=MARKUP)),
        reply("Done."),
    ]
    page = open_chat(provider.model, width=320)
    ask(page, MARKUP)
    button(page, "Approve").click()
    settled(page, "Done.")

    places = [
        ".question",
        ".answer > p",
        ".refusal",
        ".approval h2",
        ".approval li",
        ".added",
        "aside dd",
        "nav li",
    ]
    for place in places:
        expect(page.locator(place).first).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
    too_wide = "(boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth).length"
    assert page.locator("html, .scroller, .card, aside").evaluate_all(too_wide) == 0


def test_a_picture_is_sent_once_and_stays_with_each_version_of_its_question(page):
    page.locator("input[type=file]").set_input_files(PICTURE)
    ask(page, "First")
    settled(page, "Your file has reached me")
    button(page, "Edit").click()
    page.get_by_label("New wording").fill("Second")
    with page.expect_request("**/api/chat") as sent:
        button(page, "Ask again").click()
    assert len(sent.value.post_data) < 1000
    settled(page, "2 of 2")
    expect(questions(page)).to_contain_text(["Second"])
    expect(answers(page)).to_contain_text("Your file has reached me")

    button(page, "Previous version").click()
    expect(questions(page)).to_contain_text(["First"])
    expect(button(page, "Previous version")).to_be_focused()
    button(page, "Regenerate").click()
    expect(page.locator(".actions small")).to_have_text(["1 of 2", "2 of 2"])
    expect(questions(page).locator("img")).not_to_have_js_property("naturalWidth", 0)


def test_the_inbox_answers_a_card_that_an_open_chat_then_shows(page, other_tab, site, workspace):
    button(page, "Import files").click()
    settled(page, "Needs your approval")
    other_tab.goto(f"{site.relay.url}?inbox")
    expect(card(other_tab)).to_contain_text("-Keep it short.")
    (workspace / "prompts/greeting.txt").write_text("Unseen.\n")
    button(other_tab, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("This changed after you saw it")
    expect(button(other_tab, "I have read it")).to_be_visible()
    other_tab.reload()
    expect(button(other_tab, "Approve")).to_be_disabled()
    button(other_tab, "I have read it").click()
    button(other_tab, "Approve").click()
    expect(other_tab.get_by_text("Nothing waits")).to_be_visible()
    settled(page, "I am now on rev-8.")


def test_a_longer_list_keeps_its_length_and_place_after_a_send(page, site):
    for number in range(24):
        message = {"id": "q", "role": "user", "parts": [{"type": "text", "text": "Old"}]}
        page.request.post(
            f"{site.relay.url}/api/chat", data={"id": f"{number}", "message": message}
        )
    page.goto(f"{site.relay.url}?chat=3")
    chats = page.get_by_role("navigation")
    button(chats, "Older chats").click()
    expect(chats.get_by_role("listitem")).to_have_count(24)
    place = chats.evaluate("(list) => (list.scrollTop = 200, list.scrollTop)")
    ask(page, "Again")
    expect(chats.locator("li a").first).to_have_attribute("aria-current", "page")
    expect(chats.get_by_role("listitem")).to_have_count(24)
    assert chats.evaluate("(list) => list.scrollTop") == pytest.approx(place, abs=40)


def test_the_focus_goes_from_the_skip_link_to_each_card_and_back(page):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    expect(button(page, "Send")).to_be_enabled()
    press("Tab")
    expect(page.get_by_role("link", name="Skip to")).to_be_in_viewport()
    press("Enter")
    page.keyboard.type("Draft both\n")
    for index in range(2):
        expect(card(page).nth(index)).to_be_focused()
        press("Tab", "Tab", "Tab", "Tab", "Enter")
    settled(page, "rev-9")
    expect(page.get_by_label("Message")).to_be_focused()


def test_a_long_choice_wraps_on_a_phone_and_each_target_fits_a_finger(open_chat, provider):
    choices = ["Yes", "Only after you have asked the customer for the number of the order " * 2]
    provider.replies += [reply(read_config={}, ask_person={"question": "Go?", "choices": choices})]
    page = open_chat(provider.model, width=320)
    ask(page, "Ask me")
    expect(button(page, choices[1].strip())).to_be_in_viewport(ratio=0.99)
    button(page, "Chats").click()
    targets = page.locator("button, a, input, textarea, summary").filter(visible=True)
    sizes = targets.evaluate_all(
        "(all) => all.map((e) => [e.offsetWidth, e.offsetHeight, e.outerHTML])"
    )
    assert [html for width, height, html in sizes if not 44 <= width <= 320 or height < 44] == []
