"""The frameworks' own exceptions, which the classifier knows by name."""

import agents
import pytest
from langchain.agents.middleware import PIIDetectionError
from langchain_core import exceptions as langchain
from pydantic_ai import exceptions as pydantic_ai

from agentstream import ErrorPolicy, ErrorRule, classify_error


def tripped(kind):
    """Its constructor needs a run's results, which play no part here."""
    return kind.__new__(kind)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (tripped(agents.InputGuardrailTripwireTriggered), "content_filtered"),
        (tripped(agents.OutputGuardrailTripwireTriggered), "content_filtered"),
        (tripped(agents.ToolInputGuardrailTripwireTriggered), "content_filtered"),
        (tripped(agents.ToolOutputGuardrailTripwireTriggered), "content_filtered"),
        (PIIDetectionError("email", []), "content_filtered"),
        (langchain.ContextOverflowError("No."), "context_length_exceeded"),
        (langchain.ModelConnectionError("No."), "provider_unavailable"),
        (langchain.ModelTimeoutError("No."), "provider_unavailable"),
        (langchain.ModelRateLimitError("429"), "runner_error"),
        (pydantic_ai.ContentFilterError("No."), "content_filtered"),
        (pydantic_ai.ModelContextWindowExceededError("m", "No."), "context_length_exceeded"),
        (pydantic_ai.ModelTimeoutError("m", "No."), "provider_unavailable"),
        (pydantic_ai.ModelRequestTimeout("m", 5), "provider_unavailable"),
        (pydantic_ai.ModelHTTPError(429, "m"), "runner_error"),
        (type("ModelConnectionError", (Exception,), {})(), "runner_error"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_class_decides(error, code):
    assert classify_error(error).code == code


def test_a_guardrail_is_not_blamed_on_the_provider():
    assert "provider" not in classify_error(PIIDetectionError("email", [])).message


def test_a_rule_may_name_a_base_class():
    rule = ErrorRule(code="missing", types=["builtins.LookupError"], line="Not there.")
    assert classify_error(KeyError("x"), ErrorPolicy(rules=[rule])).code == "missing"
