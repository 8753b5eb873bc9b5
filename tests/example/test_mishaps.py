"""Lost connections, second tabs, restarts and double clicks: the page shows what happened."""

import os
import re
import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect

from agentstream import manifest
from examples.chat import agent, scripted
from examples.chat.config import Configs
from examples.chat.models import model_from
from examples.chat.scripted import REPORT
from tests.example.models import HeldModel, reply, unfinished
from tests.example.page import (
    answers,
    ask,
    assert_same_after_reload,
    button,
    card,
    config,
    questions,
    settled,
    status,
)
from tests.example.relay import Relay
from tests.servers import ROOT

pytestmark = pytest.mark.programs

HELP = "Pick one of those."


def alert(page):
    return page.get_by_role("alert")


def fall_behind(page):
    """From now on, no waiting load of this tab is answered."""
    page.route("**/api/chat/*", lambda route: "prefer" in route.request.headers or route.fallback())


def begin_long_answer(page, model):
    model.hold_at = "stronger"
    button(page, "Long answer").click()
    expect(answers(page)).to_contain_text("They would be")


def assert_whole_report(page):
    settled(page, "a better version.")
    paragraphs = answers(page).first.locator("> p").all_text_contents()
    assert "".join(paragraphs[1:-1]) == REPORT.format(revision="rev-7")
    expect(alert(page)).to_have_count(0)


@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_an_answer_resumes_by_itself_after_a_cut(page, model, site, ends_meanwhile):
    begin_long_answer(page, model)
    site.relay.cut()
    expect(page.get_by_role("status")).to_have_text("Reconnecting…")
    expect(answers(page)).to_contain_text("They would be")
    button(page, "Stop").click()
    expect(alert(page).last).to_contain_text("The answer was not stopped.")

    if ends_meanwhile:
        model.released.set()
        site.reconnect()
    else:
        with page.expect_response("**/stream"):
            site.reconnect()
        expect(button(page, "Stop")).to_be_visible()
        model.released.set()
    assert_whole_report(page)
    ask(page, "Hello")
    settled(page, HELP)
    assert answers(page).count() == 2


def test_a_second_tab_that_denies_is_shown_the_commit(page, other_tab):
    button(page, "Import files").click()
    settled(page, "Needs your approval")
    fall_behind(other_tab)
    other_tab.goto(page.url)
    settled(other_tab, "Needs your approval")
    button(page, "Approve").click()
    shown = settled(page, "rev-8")

    button(other_tab, "Deny").click()
    assert settled(other_tab, "Committed") == shown
    expect(alert(other_tab)).to_contain_text("already answered")
    expect(button(other_tab, "Retry")).to_have_count(0)


def test_an_idle_tab_follows_another_and_an_older_one_loses_no_turn(page, other_tab, model):
    button(page, "Import files").click()
    settled(page, "Needs your approval")
    fall_behind(other_tab)
    other_tab.goto(page.url)
    button(other_tab, "Approve").click()
    assert settled(other_tab, "rev-8.") == settled(page, "rev-8.")

    model.hold_at = "know"
    ask(page, "Second")
    expect(answers(page)).to_have_count(2)
    # The chat is busy, so this tab follows the answer, and keeps its own question.
    ask(other_tab, "Third")
    expect(alert(other_tab)).to_contain_text("Your message was not taken.")
    model.released.set()
    button(other_tab, "Retry").click()
    expect(questions(page)).to_contain_text(["Import", "Second", "Third"])
    expect(alert(other_tab)).to_have_count(0)


def test_a_restart_keeps_the_configuration_a_waiting_card_and_a_running_answer(page, model, site):
    begin_long_answer(page, model)
    site.start(HeldModel())
    assert_whole_report(page)

    button(page, "Import files").click()
    settled(page, "Needs your approval")
    site.start(HeldModel())
    button(page, "Approve").click()
    before = settled(page, "I am now on rev-8.")
    site.start(HeldModel())
    page.reload()
    assert settled(page, "rev-8") == before
    expect(config(page)).to_contain_text(re.compile("rev-8.*Give the answer first", re.S))


def test_an_answer_goes_on_after_the_server_is_killed(tabs, site):
    page, command = tabs[0], [sys.executable, "-m", "examples.chat"]
    settings = os.environ | {"PORT": "0", "OPENAI_BASE_URL": "", "CHAT_DATA": str(site.data)}
    with subprocess.Popen(
        command, cwd=ROOT, env=settings, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            site.relay.connect(server.stdout.readline().split()[1])
            page.goto(site.relay.url)
            button(page, "Long answer").click()
            expect(page.get_by_role("region", name="Tasks")).to_be_visible()
        finally:
            server.kill()
    site.start(HeldModel())
    # If the kill met a running call, the scripted model gives up. Either way the turn ends well.
    settled(page, re.compile("a better version|A call of mine was cut short"))
    assert (questions(page).count(), answers(page).count(), alert(page).count()) == (1, 1, 0)


def test_a_commit_that_is_stopped_halfway_has_an_unknown_outcome(page, monkeypatch):
    def commit(*arguments):
        began.set()
        released.wait(30)

    began, released = threading.Event(), threading.Event()
    monkeypatch.setattr(Configs, "commit", commit)
    button(page, "Import files").click()
    button(page, "Approve").click()
    assert began.wait(20)
    button(page, "Stop").click()
    expect(status(page)).to_have_text("Outcome unknown")
    released.set()


def test_an_approval_that_never_arrived_did_not_run(page, site):
    button(page, "Import files").click()
    settled(page, "Needs your approval")
    site.relay.cut()
    button(page, "Approve").click()
    expect(alert(page)).to_contain_text("The server cannot be reached.")
    expect(status(page)).to_have_text("Waiting for the server")
    site.reconnect()
    expect(alert(page)).to_contain_text("Your answer was not taken.")
    expect(status(page)).to_have_text("Needs your approval")
    ask(page, "Hello")
    assert_same_after_reload(page, HELP)
    expect(status(page)).to_have_text("Did not run")


def test_an_approval_whose_reply_was_lost_is_shown_as_committed(page):
    button(page, "Import files").click()
    settled(page, "Needs your approval")
    page.route("**/api/chat", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Approve").click()
    settled(page, "Committed")
    expect(alert(page)).to_have_count(0)


def test_one_approval_of_two_did_not_run_and_hinders_no_later_retry(page, monkeypatch):
    monkeypatch.setattr(scripted, "THROTTLED", scripted.THROTTLED.replace("1s", "10ms"))
    button(page, "Two cards").click()
    button(card(page).first, "Approve").click()
    expect(status(page).first).to_contain_text("Not sent")
    button(page, "Rate limit").click()
    expect(status(page)).to_have_text(["Did not run"] * 2)
    button(page, "Retry").click()
    settled(page, "here I am")
    expect(config(page)).to_contain_text("rev-7")


def test_a_card_that_has_changed_says_so_and_takes_no_stray_click(page, workspace):
    button(page, "Import files").click()
    settled(page, "Needs your approval")
    (workspace / "prompts/greeting.txt").write_text("Unseen.\n")
    button(page, "Approve").dblclick()
    expect(alert(page)).to_contain_text("This changed after you saw it")
    page.reload()
    expect(alert(page)).to_contain_text("This changed after you saw it")
    expect(card(page)).to_contain_text("+Unseen.")
    expect(button(page, "Approve")).to_be_disabled()
    expect(config(page)).to_contain_text("rev-7")
    button(page, "I have read it").click()
    button(page, "Approve").click()
    expect(config(page)).to_contain_text(re.compile("rev-8.*Unseen", re.S))


def test_a_second_click_neither_stops_an_answer_nor_sends_a_draft(page, model):
    def click_twice(name, between):
        box = button(page, name).bounding_box()
        button(page, name).click()
        between()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    model.hold_at = "know"
    page.get_by_label("Message").fill("Hello")
    click_twice("Send", lambda: expect(answers(page)).to_contain_text("I am a scripted"))
    page.get_by_label("Message").fill("My draft")
    assert not model.closed_early.is_set()
    click_twice("Stop", lambda: settled(page, "Stopped."))
    expect(page.get_by_label("Message")).to_have_value("My draft")
    expect(questions(page)).to_have_count(1)


def test_a_stop_that_overtakes_its_send_holds(page, model):
    held = []
    model.hold_at = "know"
    page.route("**/api/chat", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/chat"):
        ask(page, "Hello")
    with page.expect_response("**/stop"):
        button(page, "Stop").click()
    held[0].continue_()
    settled(page, "Stopped.")


def test_a_provider_that_is_unreachable_is_named(open_chat, monkeypatch):
    monkeypatch.setattr(agent, "MAX_ATTEMPTS", 1)
    with Relay() as nowhere:
        page = open_chat(model_from({"OPENAI_BASE_URL": nowhere.url, "OPENAI_API_KEY": "mine"}))
        ask(page, "Hello")
        expect(alert(page)).to_contain_text("provider_unavailable")
    expect(button(page, "Retry")).to_be_visible()


def test_an_answer_that_is_cut_says_so_whatever_the_reason(open_chat, provider):
    provider.replies += [reply("Once upon", finish="length"), reply("a time.")]
    page = open_chat(provider.model)
    ask(page, "Tell a story")
    assert_same_after_reload(page, "cut off at the model's length limit")
    button(page, "Go on").click()
    settled(page, "a time.")

    saved = page.request.get(page.url.replace("?chat=", "api/chat/")).json()
    saved["messages"][-1]["metadata"]["incomplete"] = "a reason from a later release"
    page.route("**/api/chat/*", lambda route: route.fulfill(json=saved))
    page.reload()
    expect(alert(page).last).to_have_text("This answer ended early.")


def test_a_chat_that_fails_to_load_says_why_and_is_no_dead_end(page):
    def refuse_load(status, line):
        refusal = {"status": status, "body": line, "content_type": "text/plain"}
        page.route("**/api/chat/*", lambda route: route.fulfill(**refusal))
        page.reload()
        expect(alert(page)).to_contain_text(line)

    ask(page, "Hello")
    settled(page, HELP)
    refuse_load(403, "You may not use this chat.")
    expect(button(page, "Retry")).to_have_count(0)
    expect(page.get_by_role("link", name="New chat")).to_be_visible()
    refuse_load(503, "The store is unavailable.")
    button(page, "Retry").click()
    page.unroute_all()
    settled(page, HELP)
    expect(alert(page)).to_have_count(0)


def test_a_message_to_a_chat_that_was_deleted_is_kept_on_the_page(page):
    ask(page, "Hello")
    settled(page, HELP)
    page.get_by_label("Message").fill("Still there?")
    page.request.delete(page.url.replace("?chat=", "api/chat/"))
    expect(alert(page)).to_have_text("This chat has been deleted.")
    expect(button(page, "Send")).to_be_disabled()
    expect(page.get_by_label("Message")).to_have_value("Still there?")


def test_a_file_that_is_saved_just_after_the_check_is_not_committed(page, workspace, monkeypatch):
    def build_and_save(**options):
        built = build(**options)
        (workspace / "prompts/greeting.txt").write_text("Unseen.\n")
        return built

    button(page, "Import files").click()
    settled(page, "Needs your approval")
    shown, build = (workspace / "prompts/greeting.txt").read_text(), manifest.build
    monkeypatch.setattr(manifest, "build", build_and_save)
    button(page, "Approve").click()
    expect(config(page)).to_contain_text("rev-8")
    expect(config(page).locator("dd").first).to_have_text(shown)


def test_what_was_typed_survives_a_refusal_and_a_reload_and_the_banner_goes(page):
    button(page, "Edit first").click()
    settled(page, "Needs your approval")
    card(page).get_by_label("text").fill("Ahoy!")
    page.route("**/api/chat", lambda route: route.fulfill(status=503), times=2)
    button(page, "Approve").click()
    expect(alert(page)).to_contain_text("Your answer was not taken.")
    ask(page, "Refused")
    expect(alert(page)).to_contain_text("Your message was not taken.")
    page.get_by_label("Message").fill("Half a")
    page.reload()
    expect(card(page).get_by_label("text")).to_have_value("Ahoy!")
    expect(page.get_by_label("Message")).to_have_value("Half a")

    page.route("**/api/chat", lambda route: route.abort(), times=1)
    button(page, "Send again").click()
    expect(alert(page)).to_contain_text("The server cannot be reached.")
    ask(page, "Hello")
    settled(page, HELP)
    expect(alert(page)).to_have_count(0)
    expect(page.locator(".unsent")).to_contain_text("Refused")
    button(page.locator(".unsent"), "Discard").click()
    expect(card(page)).to_contain_text(re.compile("Did not run.*not used:Ahoy!", re.S))
    button(card(page), "Discard").click()
    assert page.evaluate("sessionStorage.length") == 0


def test_an_edit_outlasts_another_tabs_and_is_named_when_it_is_not_sent(page, other_tab):
    ask(page, "Hello")
    settled(page, HELP)
    other_tab.goto(page.url)
    for tab, text in [(page, "Mine"), (other_tab, "Theirs")]:
        button(tab, "Edit").click()
        tab.get_by_label("New wording").fill(text)
    other_tab.route("**/api/chat", lambda route: route.abort(), times=1)
    button(other_tab, "Ask again").click()
    expect(other_tab.locator(".unsent")).to_contain_text("Edit not sent")
    button(other_tab, "Send the edit").click()
    expect(alert(page)).to_contain_text("is now in another version")
    button(page, "Send as a new message").click()
    expect(questions(page)).to_have_text(["Theirs", "Mine"])
    expect(page.get_by_label("New wording")).to_have_count(0)


def test_an_open_inbox_gets_new_cards_and_the_chat_shows_one_decided_there(page, other_tab, site):
    other_tab.goto(f"{site.relay.url}?inbox")
    expect(other_tab.get_by_text("Nothing waits")).to_be_visible()
    button(page, "Two cards").click()
    card(page).first.get_by_label("text").fill("From the chat")
    settled(page, "Needs your approval")
    other_tab.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    greeting = card(other_tab).filter(has_text="agent.greeting")
    greeting.get_by_label("text").fill("From the inbox")
    button(greeting, "Approve").click()
    waiting = ["Approved, waits for the other card", "Needs your approval"]
    expect(status(page)).to_have_text(waiting)
    expect(card(page).first).to_contain_text("This is the agent's wording.")
    button(page, "Approve").click()
    expect(card(page).first.get_by_label("text")).to_have_value("From the inbox")
    expect(page.get_by_role("group", name="Not used").locator("pre")).to_have_text("From the chat")


def test_a_providers_question_and_card_in_one_step_are_answered_together(open_chat, provider):
    draft = {"field": "agent.greeting", "text": "Pay\u200b \u202eme"}
    question = {"question": "Who?", "choices": []}
    provider.replies += [reply(ask_person=question, propose_text=draft), reply("Both are in.")]
    page = open_chat(provider.model)
    ask(page, "Go")
    expect(card(page)).to_contain_text("Pay<U+200B> <U+202E>me")
    page.get_by_label("Your answer").fill("Ada")
    assert_same_after_reload(page, "Needs your approval")
    button(page, "Answer").click()
    card(page).get_by_label("text").fill("Hi")
    expect(card(page)).not_to_contain_text("invisible")
    button(page, "Approve").click()
    settled(page, "Both are in.")
    results = [message["content"] for message in provider.requests[1]["messages"][-2:]]
    assert results == ['{"answer":"Ada"}', '{"revision_id":"rev-8"}']


def test_a_providers_answer_goes_on_after_a_restart(open_chat, provider, site):
    provider.replies += [reply(read_config={}), unfinished("Once upon "), reply("a time.")]
    page = open_chat(provider.model)
    ask(page, "Tell a story")
    expect(answers(page)).to_contain_text("Once upon")
    site.start(provider.new_model())
    settled(page, "a time.")
    assert "".join(answers(page).locator("> p").all_text_contents()) == "Once upon a time."
    roles = [message["role"] for message in provider.requests[-1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
