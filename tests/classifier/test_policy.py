import pytest

from agentstream._base.errors import Failure
from agentstream._classifier import ErrorPolicy, ErrorRule, classify_error, failure_for

BUDGET = "Budget has been exceeded! Current cost: 5.02, Max budget: 5.0"


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("starter_credits_exhausted", "Your free Acme credits are used up. "),
        ("starter_credits_program_paused", "Free Acme credits are paused right now. "),
        ("starter_credits_unavailable", "Acme credits are temporarily unavailable. "),
    ],
)
def test_the_product_is_named(code, start):
    assert failure_for(code, ErrorPolicy(product="Acme")).message.startswith(start)


def test_lines_are_replaced_as_written():
    policy = ErrorPolicy(lines={"rate_limited": "Wait {a bit}.", "runner_error": "Oops."})
    assert classify_error("Max parallel request limit hit", policy).message == "Wait {a bit}."
    assert classify_error(KeyError("x"), policy).message == "Oops."
    assert failure_for("unheard_of", policy).message == "Oops."


def test_own_rules_come_first():
    rule = ErrorRule(code="top_up", phrases=["BUDGET * exceeded"], line="Top up.", retryable=True)
    failure = classify_error(BUDGET, ErrorPolicy(rules=[rule]))
    assert failure == Failure("top_up", "Top up.", retryable=True)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("gpu pool is busy", "rate_limited"),
        ('gpu: {"code": "No_Slot"}', "rate_limited"),
        ("cpu pool is busy", "runner_error"),
        ("gpu pool is busybox", "runner_error"),
        ("gpu pool is busy for good", "runner_error"),
    ],
)
def test_a_rules_conditions(text, code):
    rule = ErrorRule(
        code="rate_limited",
        types=["no_slot"],
        phrases=["is busy"],
        requires=["gpu"],
        unless=["for good"],
    )
    assert classify_error(text, ErrorPolicy(rules=[rule])).code == code


def test_the_proxy_is_known_by_the_given_names():
    text = "connect ECONNREFUSED credits.acme.test:443"
    named = ErrorPolicy(proxy_names=["credits.acme.test"])
    assert classify_error(text, named).code == "starter_credits_unavailable"
    assert classify_error(text).code == "runner_error"
    assert classify_error(text, ErrorPolicy(proxy_names=[])).code == "runner_error"


def test_text_past_the_limit_is_not_examined():
    text = "x " * 40_000 + BUDGET
    assert classify_error(text).code == "runner_error"
    assert classify_error(text, ErrorPolicy(text_limit=10**5)).code == "starter_credits_exhausted"


@pytest.mark.parametrize("limit", ["event", "stream"])
def test_a_size_error_names_its_limit(limit):
    assert f"{limit}_bytes" in failure_for(f"{limit}_too_large").message


async def recover_later():
    return None


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"product": " "}, "product"),
        ({"lines": ["x"]}, "lines"),
        ({"lines": {"Bad": "x"}}, "lines"),
        ({"lines": {"ok": ""}}, "lines"),
        ({"rules": ["x"]}, "rules"),
        ({"rules": [ErrorRule(code="new", phrases=["x"])]}, "needs a line"),
        ({"proxy_names": "litellm"}, "proxy_names"),
        ({"text_limit": 0}, "text_limit"),
        ({"recover": "x"}, "recover"),
        ({"recover": recover_later}, "recover"),
    ],
)
def test_a_bad_policy_names_the_option(options, named):
    with pytest.raises(ValueError, match=named):
        ErrorPolicy(**options)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"code": "x\n"}, "code"),
        ({"phrases": []}, "types or phrases"),
        ({"phrases": "busy"}, "phrases"),
        ({"phrases": ["a*b*c"]}, "at most one"),
        ({"unless": [""]}, "unless"),
        ({"line": ""}, "line"),
        ({"retryable": "yes"}, "retryable"),
    ],
)
def test_a_bad_rule_names_the_option(options, named):
    with pytest.raises(ValueError, match=named):
        ErrorRule(**{"code": "x", "phrases": ["x"], **options})
