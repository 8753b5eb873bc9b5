import pytest

from agentstream._classifier import classify_error, failure_for

SECRET = "Zq7vK2mXw9Lp"


@pytest.mark.parametrize(
    "template",
    [
        "sk-proj-{}",
        "sk-...{}",
        "abcd****{}",
        "gsk_{}",
        "AIza{}",
        "ghp_{}",
        "Bearer {}",
        "Authorization: Bearer {}",
        "Authorization: Token {}",
        "{{'Authorization': 'Basic {}'}}",
        "Cookie: theme=dark; sid={}",
        "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.{}",
        "https://files.test/a?sig={}",
        "https:\\/\\/files.test\\/{}",
        "files.test/a?x={}",
        "redis://:{}@cache:6379/0",
        "postgresql+asyncpg://app:p@ss/{}@db/app",
        "app:{}@tcp(db:3306)/app",
        "Server=db;Pwd={};",
        "password={}",
        "password='two words {}'",
        "password: {}",
        "db password {}",
        "--password {}",
        "OPENAI_API_KEY={}",
        "AccountKey={}",
        "x-api-key: {}",
        "token: {}",
        '{{"client_secret": "{}"}}',
        '{{\\"apiKey\\": \\"{}\\"}}',
        "{0}{0}{0}",
        "-----BEGIN RSA PRIVATE KEY----- {}",
        "sk-\x00{}",
    ],
)
def test_a_credential_or_url_is_removed(template):
    message = classify_error(f"Sync failed with {template.format(SECRET)} today").message
    assert message.startswith("Sync failed with ")
    assert SECRET not in message


@pytest.mark.parametrize(
    "sentence",
    [
        "The password is too short.",
        "Invalid password: must have a digit.",
        "Authorization: denied by the owner.",
        "The bearer token is missing.",
        "Basic authentication is switched off.",
        "Unexpected token: } in line 3",
        "max_tokens=4096 is too high for this task-runner",
        "Missing key: customer_name",
        "Could not read /srv/data/2031/report-final.csv (and/or its index).",
        "Run 3f2b8c1e-7d4a-4b6e-9c0f-1a2b3c4d5e6f stopped at 10:42:07.",
        "Write to help@acme.test about risk-based checks.",
        "ファイルが見つかりません 🙁",
    ],
)
def test_an_ordinary_sentence_is_left_alone(sentence):
    assert classify_error(sentence).message == sentence


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\n  It broke.\r\n  at main.js:1", "It broke."),
        ("It broke.\u2028More", "It broke."),
        ("\x1b[31mIt\tbroke.\x1b[0m\x07", "It broke."),
        ("lone \ud83d, split \ud83d\ude00", "lone \ufffd, split 😀"),
        ("See https://docs.test/a.", "See [redacted]."),
    ],
    ids=ascii,
)
def test_one_clean_line_is_shown(text, shown):
    assert classify_error(text).message == shown


@pytest.mark.parametrize("text", ["", " \n ", "https://a.test/b", f"sk-{SECRET}", '{\n"a": 1}'])
def test_when_nothing_is_left_the_generic_line_is_shown(text):
    assert classify_error(text).message == failure_for("runner_error").message


def test_the_cut_does_not_expose_the_start_of_a_secret():
    message = classify_error("a " * 990 + SECRET * 3 + " b" * 100).message
    assert len(message) == 2000
    assert SECRET not in message
