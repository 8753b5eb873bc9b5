"""What a person sees and does on the example's page."""

from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def card(page):
    return page.get_by_role("region", name="Approval")


def status(page):
    return card(page).locator(".badge")


def answers(page):
    return page.get_by_role("article", name="Agent")


def questions(page):
    return page.get_by_role("article", name="You")


def config(page):
    return page.get_by_role("complementary")


def ask(page, text):
    expect(button(page, "Send")).to_be_enabled()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def settled(page, text):
    """The conversation's markup, once the turn has said `text` and ended."""
    expect(page.get_by_role("log")).to_contain_text(text)
    expect(button(page, "Send")).to_be_enabled()
    return page.get_by_role("log").inner_html()


def assert_same_after_reload(page, text):
    before = settled(page, text)
    page.reload()
    assert settled(page, text) == before
