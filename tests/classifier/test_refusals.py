"""The refusal table, on model-labelled samples written in the providers' formats."""

import json

import pytest

from agentstream._classifier import classify_error


def openai_style(status, message, type=None, code=None):
    return f"Error code: {status} - { {'error': {'message': message, 'type': type, 'code': code}} }"


def anthropic_style(type, message):
    return json.dumps({"type": "error", "error": {"type": type, "message": message}})


def google_style(code, status, message):
    return f"{code} {status}. { {'error': {'code': code, 'message': message, 'status': status}} }"


def aws_style(name, message, operation="Converse"):
    return f"An error occurred ({name}) when calling the {operation} operation: {message}"


def budget(scope):
    return f"Budget has been exceeded! {scope} Current cost: 5.02, Max budget: 5.0"


def openrouter_style(error_type):
    error = {"code": 502, "message": "No.", "metadata": {"error_type": error_type}}
    return json.dumps({"error": error})


def over_tokens_per_minute(limit, used, requested, kind="tokens"):
    figures = f"Limit {limit}, Used {used}, Requested {requested}"
    return f"Rate limit reached for model `m` on {kind} per minute: {figures}."


def too_long(field):
    return openai_style(400, f"Invalid '{field}': string too long.", code="string_above_max_length")


def over_the_window(input, output):
    return (
        f"'max_tokens' or 'max_completion_tokens' is too large: {output}. This model's maximum "
        f"context length is 4096 tokens and your request has {input} input tokens."
    )


UNPAID = "You exceeded your current quota, please check your plan and billing details."

REFUSALS = {
    "starter_credits_exhausted": [
        budget(""),
        budget("Key=team-blue (sk-...9f2c)"),
        budget("Key=global"),
        budget("User=u7 in Team=t1"),
        openai_style(429, budget("Key=k1"), "rate_limit_error"),
        openai_style(401, "Authentication Error, ExceededTokenBudget: Current spend for token: 3"),
        "ExceededBudget: End User=u7 over budget. Spend=2.1, Budget=2.0",
        "LiteLLM Virtual Key: 9f2c, key_alias: trial, exceeded budget for model=small",
    ],
    "starter_credits_program_paused": [
        budget("Team=t1"),
        budget("Organization=o1"),
        budget("Tag=trial"),
        "ExceededBudget: Team=t1 over 1d budget. Spend=$9.10, Limit=$9.00",
        "No deployments available - crossed budget: Exceeded budget for provider openai: 9 >= 8",
        '{"type": "budget_exceeded", "message": "Budget has been exceeded! Team=t1 Curr',
    ],
    "starter_credits_unavailable": [
        openai_style(503, "Try later.", "no_db_connection"),
        openai_style(401, "Authentication Error, Can't reach database server", "auth_error"),
        "getaddrinfo ENOTFOUND litellm.svc.test",
        "HTTPConnectionPool(host='litellm', port=4000): [Errno 111] Connection refused",
    ],
    "provider_billing": [
        UNPAID,
        f"litellm.RateLimitError: OpenAIException - {UNPAID}",
        openai_style(400, "No more.", "billing_limit_user_error", "billing_hard_limit_reached"),
        openai_style(402, "Insufficient Balance", "unknown_error", "invalid_request_error"),
        "402 Insufficient Balance",
        "This request requires more credits, or fewer max_tokens. You can only afford 310.",
        anthropic_style("invalid_request_error", "Your credit balance is too low to go on."),
        anthropic_style("billing_error", "See the console."),
        google_style(403, "PERMISSION_DENIED", "This API method requires billing to be enabled."),
        google_style(429, "RESOURCE_EXHAUSTED", "Quota exceeded for metric: m, limit: 0, model: m"),
        openrouter_style("payment_required"),
        openrouter_style("token_limit_exceeded"),
        "pi: the model provider account has insufficient credit (check the project's Groq key).",
    ],
    "rate_limited": [
        "Rate limit exceeded for user: u7. Limit type: requests. Current limit: 5",
        openai_style(429, "Slow down, or add a card on the billing page.", "rate_limit_exceeded"),
        openai_style(429, over_tokens_per_minute(limit=9000, used=8000, requested=2000)),
        '{"message":"Tokens per day limit exceeded - too many tokens processed."}',
        '{"message":"Busy.","type":"too_many_requests_error","code":"queue_exceeded"}',
        "You've hit your weekly limit · resets Mon",
        google_style(429, "RESOURCE_EXHAUSTED", "Quota exceeded for metric: m, limit: 10, model"),
        anthropic_style("rate_limit_error", "Reduce the prompt length or try again later."),
        google_style(429, "RESOURCE_EXHAUSTED", UNPAID),
        "429 Quota exceeded for aiplatform.googleapis.com/online_prediction_requests",
        aws_style("ThrottlingException", "Rate exceeded"),
        openai_style(429, "Rate limit is exceeded. Try again in 20 seconds.", code="429"),
        "ThrottlingException: Too many requests, please wait before trying again.",
        'API error occurred: Status 429\n{"message":"Requests rate limit exceeded"}',
        '{"object":"error","message":"Rate limit exceeded","type":"rate_limited","code":"1300"}',
        "429 acme/small:free is temporarily rate-limited upstream. Please retry shortly.",
        'litellm.ServiceUnavailableError: BedrockException - throttlingException {"message":""}',
    ],
    "auth_failed": [
        openai_style(401, "Invalid API Key", "invalid_request_error", "invalid_api_key"),
        openai_style(401, "User not found.", code=401),
        "Authentication Fails, Your api key: ****9f2c is invalid",
        "401 Access denied due to invalid subscription key or wrong API endpoint.",
        anthropic_style("permission_error", "This key may not use that resource."),
        google_style(401, "UNAUTHENTICATED", "Expected an OAuth 2 access token."),
        aws_style("UnrecognizedClientException", "The security token is invalid."),
        'API error occurred: Status 401\n{"detail":"Unauthorized"}',
        '{"message":"Wrong API Key","type":"invalid_request_error","code":"wrong_api_key"}',
        openrouter_style("authentication"),
        "Not logged in · Please run /login",
        "claude: model authentication failed — add the project's Anthropic key to the vault.",
    ],
    "context_length_exceeded": [
        openai_style(400, "The text 'rate limit exceeded' is big", code="context_length_exceeded"),
        "Your input exceeds the context window of this model.",
        "Prompt contains 40210 tokens, too large for model with 32768 maximum context length",
        anthropic_style("request_too_large", "Request exceeds the maximum size"),
        "litellm.InternalServerError: AnthropicException - prompt is too long",
        openai_style(429, "Request too large for m on tokens per min (TPM): Limit 9000"),
        openai_style(429, over_tokens_per_minute(9000, 0, 9500), code="rate_limit_exceeded"),
        too_long("messages[3].content"),
        over_the_window(input=3900, output=500),
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "However, the model is loaded with context length of only 4096 tokens.",
        "Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)",
        openai_style(500, "Context size has been exceeded.", "server_error"),
        '{"error":"the input length exceeds the context length"}',
        "The prompt has 9000 tokens, but the model takes at most 8192, prompt and answer.",
    ],
    "content_filtered": [
        openai_style(400, "Refused.", code="content_policy_violation"),
        openai_style(400, "Content Exists Risk"),
        anthropic_style("invalid_request_error", "Output blocked by content filtering policy"),
        '{"promptFeedback": {"blockReason": "SAFETY"}}',
        openai_style(400, "Violated guardrail policy"),
        openrouter_style("refusal"),
    ],
    "provider_unavailable": [
        anthropic_style("overloaded_error", "Overloaded"),
        anthropic_style("api_error", "Internal server error"),
        "Overloaded",
        openai_style(500, "Sorry.", "server_error"),
        google_style(503, "UNAVAILABLE", "The service is currently unavailable."),
        google_style(500, "INTERNAL", "Internal error encountered."),
        aws_style("ServiceUnavailableException", "Too many connections."),
        "openai.InternalServerError: <html><h1>502 Bad Gateway</h1></html>",
        "openai.APIConnectionError: Connection error.",
        "litellm.APIConnectionError: Cannot connect to host gpu.test:8000",
        "litellm.APIError: OpenAIException - Connection error. LiteLLM Retried: 2 times",
        "litellm.Timeout: Read timed out. Timeout passed=30",
        '{"error":"server busy, please try again.  maximum pending requests exceeded"}',
        "The model has crashed without additional information. (Exit code: 6)",
        openai_style(503, "Loading model", "unavailable_error"),
        anthropic_style("timeout_error", "No."),
        *map(
            openrouter_style, ["provider_overloaded", "provider_unavailable", "server", "timeout"]
        ),
    ],
    "stream_truncated": [
        "litellm.MidStreamFallbackError: litellm.APIConnectionError: Connection error.",
        "litellm.APIError: peer closed connection without sending complete message body",
    ],
    "model_not_found": [
        anthropic_style("not_found_error", "model: claude-0"),
        google_style(404, "NOT_FOUND", "models/gemini-0 is not found for API version v1beta"),
        aws_style("ValidationException", "The provided model identifier is invalid."),
        '{"object":"error","message":"Invalid model: tiny","type":"invalid_model"}',
        "400 acme/none is not a valid model ID",
        openai_style(400, "Model Not Exist"),
        openai_style(404, "model 'tiny' not found", "api_error"),
        openai_style(500, "model requires more system memory (9 GiB) than is free", "api_error"),
        "llama runner process has terminated: error loading model: unknown architecture",
        "No models loaded. Please load a model in the developer page.",
        "404 No endpoints found that support tool use.",
    ],
    "invalid_image": [
        openai_style(400, "Unreadable.", code="image_parse_error"),
        google_style(400, "INVALID_ARGUMENT", "Unable to process input image."),
        aws_style("ValidationException", "Could not process image"),
        openai_style(400, "No.", code="failed_to_download_image"),
    ],
}

LOOK_ALIKES = [
    "429",
    "HTTP 503",
    "502 Bad Gateway",
    openai_style(429, "Something new."),
    "openai.RateLimitError: Error code: 429",
    "Client error '429 Too Many Requests' for url 'https://api.openai.com/v1/responses'",
    "The marketing budget has been exceeded!",
    "Retry budget exceeded after 5 attempts",
    "The thinking budget must be less than max_tokens",
    "KeyError: 'budget_exceeded'",
    "Transfer declined: insufficient balance",
    'Tool \'book\' failed: {"type": "budget_exceeded", "message": "Ask your manager."}',
    "Tool search failed: Rate limit exceeded for the provider",
    '{"code": "budget_exceeded", "message": "This campaign has spent its allowance."}',
    "The payment provider says: insufficient balance",
    "This card has reached its monthly spending limit",
    '{"error": {"type": "rate_limit_error", "doc_url": "https://stripe.com/docs"}}',
    "API rate limit exceeded for installation 12",
    aws_style("ThrottlingException", "Rate exceeded", "DescribeInstances"),
    aws_style("AccessDeniedException", "Not allowed.", "GetSecretValue"),
    "StatusCode.RESOURCE_EXHAUSTED: Received message larger than max",
    "Invalid API key for the weather service",
    "context deadline exceeded",
    "File name too long",
    openai_style(400, "Invalid value: 'rate limit exceeded'", "invalid_request_error"),
    "Django model 'Invoice' does not exist",
    anthropic_style("not_found_error", "File not found: file_1"),
    "The build queue is overloaded",
    "connect ECONNREFUSED 10.0.0.4:4000",
    "Connection error.",
    "Request timed out.",
    "peer closed connection without sending complete message body",
    "litellm.APIConnectionError: KeyError 'choices'",
    "litellm.ServiceUnavailableError: litellm.BadRequestError: X BadRequestError - no signature",
    openai_style(500, "tools param requires --jinja flag", "server_error"),
    openai_style(400, "tiny does not support tools", "api_error"),
    too_long("messages[2].tool_calls[0].id"),
    too_long("tools[0].function.description"),
    "Django model 'Invoice' not found",
    '{"type": "timeout", "message": "The report took too long."}',
    'File "/app/site-packages/litellm/main.py", line 9\nOSError: Connection refused',
]


@pytest.mark.parametrize(
    ("code", "text"), [(code, text) for code, texts in REFUSALS.items() for text in texts]
)
def test_a_refusal_gets_its_code_and_a_fixed_line(code, text):
    for error in (text, RuntimeError(text)):
        failure = classify_error(error)
        assert failure.code == code
        assert not set(failure.message) & set("0123456789{=/")
        assert text in failure.detail
        assert failure.retryable == (
            code.endswith("_unavailable") or code in ("rate_limited", "stream_truncated")
        )


@pytest.mark.parametrize("text", LOOK_ALIKES)
def test_a_look_alike_is_not_a_refusal(text):
    assert classify_error(text).code == "runner_error"
    assert classify_error(RuntimeError(text)).code == "runner_error"


@pytest.mark.parametrize(
    "text",
    [
        over_the_window(input=40, output=8192),
        "The maximum context length is 4096 tokens (40 in the messages, 4096 in the completion).",
        over_tokens_per_minute(limit=1000, used=0, requested=2000, kind="output tokens"),
    ],
)
def test_an_output_limit_that_never_fits_is_not_blamed_on_the_chat(text):
    failure = classify_error(text)
    assert (failure.code, failure.retryable) == ("runner_error", False)
    assert "output limit" in failure.message


def test_only_the_providers_throttling_is_blamed_on_the_provider():
    proxy, provider = REFUSALS["rate_limited"][:2]
    assert classify_error(proxy).message == "Too many requests right now. Try again in a moment."
    assert "to the model provider" in classify_error(provider).message


def test_a_body_is_read_however_often_it_was_encoded():
    body = {"error": {"message": "No.", "code": "insufficient_quota"}}
    for _ in range(4):
        assert classify_error(body).code == "provider_billing"
        assert classify_error(repr(body)).code == "provider_billing"
        body = {"error": {"message": json.dumps(body, indent=2)}}


def test_a_mapping_is_read_like_its_json():
    body = {"error": {"message": "Insufficient Balance"}}
    assert classify_error(body) == classify_error(json.dumps(body))
    assert classify_error(body).code == "provider_billing"


def test_a_long_message_does_not_hide_the_code_beside_it():
    assert classify_error({"message": "x" * 200_000, "code": "invalid_api_key"}).code == (
        "auth_failed"
    )


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Please try again in 250ms.", 0.25),
        ("Please try again in 1m30.5s.", 90.5),
        ("Please retry after 12 seconds.", 12),
        ('{"retryDelay": "7s"}', 7),
        ("{'resets_in_seconds': 60}", 60),
        ("Retry after 3 more steps.", None),
        ("Try again in a moment.", None),
    ],
)
def test_a_wait_is_read_from_the_body(text, seconds):
    assert classify_error(f"Rate limit reached for requests. {text}").retry_after == seconds
