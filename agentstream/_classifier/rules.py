"""The refusal table. The first rule that fits wins.

A runner's own limits come first, since their wordings are exact. Money is next, because budget and
billing refusals are often typed as throttling or as a bad key. Then come requests that can never
fit, guardrails, the providers' own error types and their sentences. Outages and failed connections
are last, because proxies put those types on anything that they do not recognise.
"""

from functools import lru_cache

from .exceptions import DROPPED, MISCONFIGURED, UNREACHABLE
from .figures import CALL_DEADLINE, NO_ROOM_FOR_INPUT, OVER_THE_ALLOWANCE
from .policy import ErrorRule

# fmt: off
# Words that any service might use count only beside one of these.
_MODEL_API = (
    "openai", "anthropic", "claude", "gemini", "genai", "generativelanguage", "googlegenerativeai",
    "aiplatform", "vertex", "vertexai", "bedrock", "converse", "conversestream", "invokemodel",
    "invokemodelwithresponsestream", "mistral", "mistralai", "groq", "openrouter", "deepseek",
    "cohere", "x.ai", "ollama", "litellm", "llm", "model_name", "chat/completions",
    "cerebras", "vllm", "lm studio", "lmstudio", "llama.cpp", "modelbehaviorerror",
    "model provider", "provider returned error", "ai_apicallerror", "ai_retryerror",
    # How their SDKs introduce a body, and how their bodies begin.
    "error code: * - {", "api error occurred: status", '{"error":{', '{"error": {', "{'error': {",
    '{ "error": {', '"object":"error"',
)
_OTHER_API = ("stripe", "github", "slack", "twilio", "sheets.googleapis", "drive.googleapis",
              "gmail", "bigquery", "firestore", "dynamodb", "grpc: received message")

_RUNNER_LIMITS = (
    ErrorRule(code="runner_unavailable", phrases=("runner at capacity",),
              line="The agent is busy right now. Try again in a moment."),
    # The agent has done nothing yet, so a retry repeats nothing.
    ErrorRule(code="limit_reached", phrases=("no first response within *ms of run start",),
              line="The agent did not begin to answer in time. Try again.", retryable=True),
    ErrorRule(code="limit_reached", types=(CALL_DEADLINE,),
              phrases=("idle timeout after *ms with no progress",
                       "total run deadline of *ms exceeded"),
              line="The agent reached its time limit before it finished."),
)

_BUDGET_TYPES = ("budget_exceeded", "litellm.budgetexceedederror")
_BUDGET_PHRASES = (
    "budget has been exceeded! * cost", "budget has been exceeded*max budget",
    "budget has been exceeded! key=", "budget has been exceeded! team=", "exceededbudget",
    "- budget has been exceeded!", "400 budget has been exceeded", "429 budget has been exceeded",
    "exceededtokenbudget", "exceeded budget for model", "exceeded budget for provider",
    "exceeded budget for deployment", "deployments available - crossed budget",
    "max_budget_per_session*spend", "budget exceeded for session*current spend",
)
_NOT_THE_PERSONS_BUDGET = (
    "team=", "team:", "team_id", "team budget", "organization=", "organization:", "org=",
    "project=", "project:", "tag=", "tag:", "group=", "global", "proxy budget", "for provider",
    "for deployment", "crossed budget", "for session",
)
_THE_PERSONS_BUDGET = ("exceeded! key=", "exceeded! user=", "litellm virtual key:", "within team")

_MONEY = (
    ErrorRule(code="starter_credits_program_paused", types=_BUDGET_TYPES, phrases=_BUDGET_PHRASES,
              requires=_NOT_THE_PERSONS_BUDGET, unless=_THE_PERSONS_BUDGET),
    ErrorRule(code="starter_credits_exhausted", phrases=_BUDGET_PHRASES),
    # An application's own exception may well have this as its `code`.
    ErrorRule(code="starter_credits_exhausted", types=_BUDGET_TYPES,
              requires=(*_MODEL_API, "type*budget_exceeded")),
    ErrorRule(
        code="provider_billing",
        types=("insufficient_quota", "billing_error", "billing_not_active", "billing_disabled",
               "billing_hard_limit_reached", "usage_limit_reached", "usage_not_included",
               "insufficient_credits", "insufficient_user_quota", "blocked_api_access",
               "exceeded_current_quota_error", "credit_balance_exhausted", "arrearage",
               "anthropic.linkedbillingrequirederror", "anthropic.contractspendlimitreachederror",
               "anthropic.enforcedspendlimitreachederror",
               "anthropic.linkedorganizationspendlimitreachederror",
               "anthropic.linkedorganizationbillingunavailableerror"),
        phrases=("credit balance is too low", "prepayment credits are depleted",
                 "extra usage is required", "out of extra usage", "billing hard limit",
                 "reached your specified*usage limits", "account is not active*billing",
                 "requires more credits", "never purchased credits", "insufficient_quota",
                 "prompt tokens limit exceeded", "403 key limit exceeded", "key limit exceeded (",
                 "monthly spending cap", "invalid_payment_instrument", "402 insufficient balance",
                 "402 insufficient credits", "claude ai usage limit reached",
                 "used all available credits", "model provider account has insufficient credit"),
    ),
    # A quota of zero never refills: the plan does not include the model.
    ErrorRule(code="provider_billing",
              phrases=("limit: 0,", "limit: 0 please", "quota_limit_value: 0",
                       'quota_limit_value": "0"', "quota_limit_value': '0'"),
              requires=("quota exceeded for",), unless=_OTHER_API),
    ErrorRule(code="provider_billing", types=("payment_required", "token_limit_exceeded"),
              requires=("error_type", "payment_required_error")),
    # Google words its per-minute and per-day limits as OpenAI words an unpaid account.
    ErrorRule(code="provider_billing", phrases=("exceeded your current quota",),
              unless=("resource_exhausted", "resourceexhausted", "gemini-api", "quota_metric",
                      "quota exceeded for metric", "generativelanguage", "googlegenerativeai")),
    ErrorRule(
        code="provider_billing",
        phrases=("insufficient balance", "insufficient credits", "payment required",
                 "requires billing to be enabled", "enable billing", "out of credits",
                 "billing account*disabled", "spend limit", "spending limit", "key limit exceeded"),
        requires=_MODEL_API,
        unless=(*_OTHER_API, "rate limit", "for url"),
    ),
)

_OUTPUT_LIMIT = "The agent asks for a longer answer than the model allows. Lower its output limit."
_NEVER_FITS = (
    # Worded as a long chat or as throttling, but neither a shorter chat nor waiting helps.
    ErrorRule(code="runner_error", line=_OUTPUT_LIMIT, types=(NO_ROOM_FOR_INPUT,)),
    ErrorRule(code="runner_error", line=_OUTPUT_LIMIT, types=(OVER_THE_ALLOWANCE,),
              requires=("output tokens per",)),
    # One request is over the whole allowance, so only a shorter one helps.
    ErrorRule(code="context_length_exceeded", types=(OVER_THE_ALLOWANCE,),
              phrases=("request too large for",), requires=("tokens per",)),
)

_GUARDRAILS = (
    ErrorRule(
        code="content_filtered",
        line="A safety check blocked this. Try rephrasing it.",
        types=("agents.inputguardrailtripwiretriggered", "agents.outputguardrailtripwiretriggered",
               "agents.toolinputguardrailtripwiretriggered",
               "agents.tooloutputguardrailtripwiretriggered", "langchain.piidetectionerror",
               "langchain_openai.openaimoderationerror", "litellm.guardrailraisedexception",
               "litellm.blockedpiientityerror"),
        phrases=("guardrail*triggered tripwire", "violated guardrail policy"),
    ),
)

_PROXY = (
    ErrorRule(code="starter_credits_unavailable", types=("no_db_connection",),
              phrases=("no_db_connection", "authentication database is temporarily unreachable",
                       "authentication error, can't reach database server",
                       "authentication error, all connection attempts failed")),
    ErrorRule(
        code="rate_limited",
        line="Too many requests right now. Try again in a moment.",
        phrases=("rate limit exceeded for *limit type:", "rate limit exceeded for api_key",
                 "litellm rate limit handler", "max parallel request limit", "crossed tpm",
                 "model rate limit exceeded. *pm limit", "deployment over*limit="),
    ),
)

_TYPES = (
    ErrorRule(code="context_length_exceeded",
              types=("context_length_exceeded", "request_too_large", "exceed_context_size_error",
                     "model_context_window_exceeded", "litellm.contextwindowexceedederror",
                     "litellm.requestoverdeploymenttpmerror", "langchain_core.contextoverflowerror",
                     "pydantic_ai.modelcontextwindowexceedederror",
                     "anthropic.requestbodytoolargeafterdecodingerror")),
    # An id, a name or a tool's description can be too long as well.
    ErrorRule(code="context_length_exceeded", types=("string_above_max_length", "string_too_long"),
              requires=("].content", "].output", "invalid 'input':")),
    ErrorRule(code="context_length_exceeded", types=("payload_too_large",),
              requires=("error_type",)),
    ErrorRule(code="content_filtered",
              types=("content_filter", "content_policy_violation", "moderation_blocked",
                     "responsibleaipolicyviolation", "prohibited_content", "guardrail_intervened",
                     "litellm.contentpolicyviolationerror", "blockedpromptexception",
                     "image_content_policy_violation", "misalignment_policy_violation",
                     "bio_policy", "cyber_policy", "pydantic_ai.contentfiltererror",
                     "openai.contentfilterfinishreasonerror")),
    ErrorRule(code="content_filtered", types=("refusal",), requires=("error_type",)),
    ErrorRule(code="invalid_image",
              types=("invalid_image", "invalid_image_format", "invalid_image_url",
                     "image_parse_error", "image_too_large", "invalid_base64_image",
                     "unsupported_image_media_type", "image_too_small", "invalid_image_mode",
                     "image_file_too_large", "empty_image_file", "failed_to_download_image",
                     "image_file_not_found", "unsupported_image_format", "image_download_failed")),
    ErrorRule(code="invalid_image", types=("image_not_found",), requires=("error_type",)),
    ErrorRule(code="model_not_found",
              types=("model_not_found", "deploymentnotfound", "model_decommissioned",
                     "invalid_model", "unknown_model", "model_not_available")),
    ErrorRule(code="auth_failed",
              types=("invalid_api_key", "authentication_error", "permission_error", "expired_key",
                     "api_key_invalid", "token_not_found_in_db", "key_model_access_denied",
                     "team_model_access_denied", "invalid_organization", "account_deactivated",
                     "litellm.authenticationerror", "wrong_api_key", "organization_restricted"),
              unless=_OTHER_API),
    ErrorRule(code="rate_limited",
              line="The plan's usage limit is reached. Try again when it resets.",
              phrases=("you've hit your*limit", "reached your*usage limit",
                       "hour limit reached", "weekly limit reached"),
              requires=(*_MODEL_API, "limit · resets", "reached ∙ resets"), unless=_OTHER_API),
    ErrorRule(code="rate_limited",
              types=("rate_limit_exceeded", "rate_limit_error", "throttling_error",
                     "ratelimitreached", "rate_limit_reached_error", "litellm.ratelimiterror",
                     "service_tier_capacity_exceeded", "too_many_requests_error",
                     "too_many_tokens_error", "token_quota_exceeded", "request_quota_exceeded",
                     "anthropic.ramplimitexceedederror"),
              unless=_OTHER_API),
    ErrorRule(code="rate_limited",
              types=("resource_exhausted", "throttlingexception", "servicequotaexceededexception",
                     "rate_limited", "too_many_requests"),
              phrases=("resource_exhausted",), requires=_MODEL_API, unless=_OTHER_API),
)

_SENTENCES = (
    ErrorRule(
        code="rate_limited",
        phrases=("rate limit reached for * in organization", "rate limit reached for model",
                 "rate limit reached for requests", "tokens per min", "requests per min (rpm)",
                 "exceeded * rate limit of your current", "would exceed *rate limit",
                 "exceeded your per-minute rate limit", "too many tokens*please wait",
                 "too many requests, please wait before trying again", "rate-limited upstream",
                 "resource has been exhausted (e.g.", "resource exhausted. please try again later",
                 "429 resource_exhausted", "exceeded your current quota", "free-models-per",
                 "requests rate limit exceeded", "service tier capacity exceeded",
                 "no deployments available for selected model", "too many tokens processed",
                 "limit exceeded - too many requests sent",
                 "server is temporarily limiting requests"),
        unless=_OTHER_API,
    ),
    ErrorRule(
        code="context_length_exceeded",
        phrases=("maximum context length", "prompt is too long", "prompt too long",
                 "exceed context limit", "exceeds the context window", "context_length_exceeded",
                 "context length exceeded", "context window exceeded", "maximum prompt length",
                 "exceeds the available context size", "input token count*exceeds the maximum",
                 "input is too long for requested model", "too many input tokens",
                 "input tokens exceed the configured limit", "exceeded model token limit",
                 "reduce the length of the messages", "input token count is * but model only",
                 "tokens*longer than the model's context length",
                 "longer than the maximum model length", "input prompt (*is too long",
                 "model's context length is only", "greater than the context length",
                 "context length of only", "cannot truncate prompt with n_keep",
                 "context size has been exceeded", "input length exceeds the context length",
                 "reached context length of", "tokens, but the model takes at most",
                 "tokens, but the configured context size is", "context window exceeds limit",
                 "exceeds*maximum allowed input length", "range of input length should be",
                 "`inputs` tokens + `max_new_tokens` must be", "prompt exceeds max length",
                 "prompt token count of*exceeds the limit", "compaction: conversation too long",
                 "request is too large for this model"),
    ),
    ErrorRule(
        code="content_filtered",
        phrases=("content management policy", "content filtering policy", "prohibited_content",
                 "flagged as potentially violating", "rejected by the safety system",
                 "as a result of our safety system", "requires moderation*flagged",
                 "blocked due to safety", "content exists risk", "blockreason*safety",
                 "block_reason*safety", "rejected by the content filter",
                 "appears to violate our usage policy"),
    ),
    ErrorRule(
        code="invalid_image",
        phrases=("uploaded an unsupported image", "image exceeds * mb maximum",
                 "image dimensions exceed*allowed size", "unable to process input image",
                 "provided image is not valid", "image does not match the provided media type",
                 "image.source.base64", "does not represent a valid image",
                 "400 could not process image", "attached image appears to be corrupted",
                 "image input is not supported", "image: unknown format"),
    ),
    ErrorRule(code="invalid_image",
              phrases=("could not process image", "invalid image", "unsupported image",
                       "image was too large"),
              requires=(*_MODEL_API, "invalid_request_error"), unless=("image reference",)),
    ErrorRule(
        code="model_not_found",
        phrases=("the model `*` does not exist", "model*does not exist or you do not have access",
                 "invalid model name passed", "deployment for this resource does not exist",
                 "not_found_error*model:", "model:*not_found_error", "model not exist",
                 "models/* is not found for api version", "publisher model * was not found",
                 "provided model identifier is invalid", "could not resolve the foundation model",
                 "is not a valid model id", "no endpoints found for", "try pulling it first",
                 "model * has been decommissioned", "model version has reached the end of its life",
                 "model id * with on-demand throughput isn", "no endpoints found that",
                 "no endpoints found matching", "no allowed providers are available",
                 "no models loaded. please load", "issue with the selected model",
                 "model requires more system memory"),
    ),
    # A local server types these as its own fault, but will fail the same way next time.
    ErrorRule(code="model_not_found",
              phrases=("model '*' not found", 'model "*" not found', "invalid model identifier",
                       "failed to load model", "unable to load model", "error loading model"),
              requires=(*_MODEL_API, '{"error":', "{'error':", "llama runner")),
    ErrorRule(code="model_not_found", phrases=("the model * does not exist",), requires=_MODEL_API),
    ErrorRule(
        code="auth_failed",
        phrases=("incorrect api key provided", "invalid x-api-key", "api key not valid. please",
                 "api key expired. please", "api key was reported as leaked",
                 "you didn't provide an api key", "invalid proxy server token",
                 "litellm virtual key expected", "authentication error*expired key",
                 "authentication error, no api key", "key not allowed to access model",
                 "not authorized to perform: bedrock:", "don't have access to the model",
                 "invalid subscription key or wrong api endpoint", "no auth credentials found",
                 "authentication fails*api key", "could not resolve authentication method",
                 "401 invalid api key", "invalid api key*please run /login",
                 "authentication error, key is blocked",
                 "oauth token has expired", "permission 'aiplatform.*denied",
                 "please run /login", "oauth token revoked", "this organization has been disabled",
                 "organization has disabled claude", "does not have access to claude",
                 "model authentication failed"),
        unless=_OTHER_API,
    ),
    ErrorRule(
        code="auth_failed",
        types=("unauthenticated", "unrecognizedclientexception", "expiredtokenexception",
               "accessdeniedexception", "invalidsignatureexception", "auth_error"),
        phrases=("invalid api key", "invalid authentication", "invalid bearer token",
                 'message":"unauthorized', 'message": "unauthorized', 'detail":"unauthorized',
                 "user not found.*401", "missing authentication header"),
        requires=_MODEL_API,
        unless=_OTHER_API,
    ),
    ErrorRule(code="auth_failed", types=("authentication", "permission_denied"),
              requires=("error_type",)),
    ErrorRule(
        code="rate_limited",
        phrases=("rate limit exceeded", "rate limit reached", "quota exceeded for",
                 "rate limit is exceeded", "too many requests"),
        requires=_MODEL_API,
        # httpx's "'429 Too Many Requests' for url" is a status line, not a body.
        unless=(*_OTHER_API, "too many requests' for url", "too many requests for url",
                "invalid_request_error"),
    ),
)

# Local servers and proxies also type a request that they will never accept as a server error.
_BAD_REQUEST = ("does not support", "is not supported", "requires --jinja", "jinja exception",
                "roles must alternate", "badrequesterror", "error code: 400", "invalid_argument")

_OUTAGES = (
    ErrorRule(
        code="provider_unavailable",
        types=("overloaded_error", "engine_overloaded", "server_is_overloaded", "overloaded",
               "modelnotreadyexception", "modeltimeoutexception", "modelstreamerrorexception",
               "provider_overloaded", "anthropic.overloadederror", "anthropic.storagenotreadyerror",
               "anthropic.cmekkeyunreachableerror", "anthropic.cmekcontextunavailableerror"),
        phrases=("model is overloaded", "model is currently overloaded", "529 overloaded",
                 "engine is currently overloaded", "model is currently experiencing high demand",
                 "the server had an error*processing your request", "is currently over capacity",
                 "bedrock is unable to process your request",
                 "system encountered an unexpected error during processing",
                 "server busy, please try again*maximum pending requests",
                 "model runner has unexpectedly stopped", "llama runner process has terminated",
                 "the model has crashed", "enginecore encountered an issue",
                 "we're experiencing high traffic right now"),
    ),
    ErrorRule(code="provider_unavailable", types=("server", "timeout"), requires=("error_type",),
              unless=_BAD_REQUEST),
    ErrorRule(
        code="provider_unavailable",
        types=("server_error", "api_error", "internal_server_error", "service_unavailable",
               "capacity_exceeded", "service_unavailable_error", "unavailable",
               "internal", "internalserverexception",
               "serviceunavailableexception", "litellm.serviceunavailableerror",
               "litellm.badgatewayerror", "provider_unavailable", "unavailable_error",
               "timeout_error", "internalservererror"),
        phrases=("overloaded", "internal server error", "service unavailable", "bad gateway",
                 "gateway timeout", "gateway time-out", "upstream connect error",
                 "no healthy upstream", "an internal error has occurred", "request timed out",
                 "network connection lost"),
        requires=(*_MODEL_API, '"type":"error"', '"type": "error"', "'type': 'error'",
                  "type: error", "type: server_error"),
        unless=(*_OTHER_API, *_BAD_REQUEST, "overloaded function", "overloaded method"),
    ),
)

_CONNECTION_FAILURE = (
    "econnrefused", "econnreset", "enotfound", "eai_again", "etimedout", "ehostunreach",
    "connection refused", "connection reset", "connection error", "connecterror", "cannot connect",
    "could not connect", "failed to connect", "unable to connect", "connection attempts failed",
    "connect timeout", "connecttimeout", "fetch failed", "socket hang up", "failed to resolve",
    "name or service not known", "could not resolve host", "no route to host",
    "failed to establish a new connection",
)
_LOST_CONNECTION = (*_CONNECTION_FAILURE, "server disconnected", "timed out", "timeout")

_BROKEN_REQUESTS = (
    ErrorRule(code="provider_unavailable", types=(MISCONFIGURED,), retryable=False,
              line="The model provider cannot be reached. Check the address, key and certificate."),
    ErrorRule(code="stream_truncated", types=(DROPPED, "langchain_core.incompletestreamerror"),
              phrases=("api error: connection closed mid-response",)),
    ErrorRule(code="stream_truncated", requires=_MODEL_API,
              phrases=("without sending complete message body", "payload is not completed")),
    ErrorRule(code="stream_truncated", types=("litellm.midstreamfallbackerror",),
              requires=_LOST_CONNECTION),
)

_SDK_CONNECTION_ERRORS = tuple(
    f"{sdk}.{name}"
    for sdk in ("openai", "anthropic", "groq", "cerebras")
    for name in ("apiconnectionerror", "apitimeouterror")
)
_NO_CONNECTION = (
    ErrorRule(
        code="provider_unavailable",
        types=(UNREACHABLE, *_SDK_CONNECTION_ERRORS, "litellm.timeout", "agents.modeltimeouterror",
               "pydantic_ai.modelconnectionerror", "pydantic_ai.modelrequesttimeout",
               "langchain_core.modelconnectionerror", "langchain_core.modeltimeouterror"),
        phrases=(*_SDK_CONNECTION_ERRORS, "failed to connect to ollama",
                 "api error: connection error", "api error: request timed out",
                 "api error: unable to connect to api"),
    ),
    # LiteLLM raises these for any failure that it does not know.
    ErrorRule(code="provider_unavailable", requires=_LOST_CONNECTION,
              types=("litellm.apiconnectionerror", "litellm.apierror",
                     "litellm.internalservererror")),
    ErrorRule(code="provider_unavailable", requires=("bedrock",),
              types=("botocore.connectionerror", "botocore.httpclienterror")),
)

# The rest give no code to a page. They say whether a request's own content was refused, and which.
REFUSED_REQUEST = (
    ErrorRule(code="refused", unless=_OTHER_API,
              types=("invalid_request_error", "invalid_prompt", "invalid_encrypted_content",
                     "openai.badrequesterror", "anthropic.badrequesterror",
                     "litellm.badrequesterror")),
    ErrorRule(code="refused", requires=_MODEL_API, unless=_OTHER_API,
              types=("invalid_argument", "validationexception", "badrequesterror"),
              phrases=("code: 400", "code: 413", "code: 415", "code: 422", "status 400",
                       "status 422", "error: 400", "400 bad request")),
)
_IN_MESSAGES = ("messages.", "messages[", "input[", "contents[", "param: messages", "param: input")
REFUSED_SUBJECTS = (
    ErrorRule(code="settings", types=("unsupported_parameter", "unknown_parameter"),
              unless=_IN_MESSAGES),
    # Some providers give the type of a bad request to any status.
    ErrorRule(code="settings", types=("invalid_function_parameters", "invalid_json_schema"),
              phrases=("code: 401", "code: 403", "code: 404", "code: 408", "code: 409", "code: 429",
                       "code: 500", "code: 502", "code: 503", "code: 504", "code: 529",
                       "invalid schema", "input_schema", "tools[", "tool_choice", "budget_tokens",
                       "function_declarations", "response_format", "reasoning_effort",
                       "reasoning.effort", "thinking.type", "temperature", "top_p", "max_tokens",
                       "max_output_tokens", "max_completion_tokens", "anthropic-beta",
                       "tool choice", "in the completion", "upstream connect error",
                       "model is unloaded", "no models loaded", "model is not supported",
                       "user location", "mcp server")),
    ErrorRule(code="reasoning",
              phrases=("signature", "encrypted", "decrypted", "thinking*block", "thinking*blocks",
                       "redacted_thinking", "reasoning item", "'reasoning' item",
                       "type 'reasoning'", "reasoning_content", "reasoning_details",
                       "reasoning input", "thinking_blocks", "content*maximum length 0")),
    ErrorRule(code="image", phrases=("image", "images", "image_url", "vision", "multimodal"),
              unless=("pdf", "document")),
    ErrorRule(code="file", phrases=("pdf", "document", "file", "audio", "video", "media", "mime"),
              unless=("traceback",)),
    ErrorRule(code="history", phrases=_IN_MESSAGES),
    ErrorRule(code="settings", phrases=("parameter", "extra inputs", "unrecognized request",
                                        "organization", "workspace", "account", "region", "tools")),
)
# fmt: on


@lru_cache(maxsize=16)
def refusal_table(proxy_names: tuple[str, ...]) -> tuple[ErrorRule, ...]:
    proxy_is_down = ErrorRule(
        code="starter_credits_unavailable",
        phrases=_CONNECTION_FAILURE,
        requires=proxy_names,
        unless=("received model group",),  # The proxy answered, about its own connection.
    )
    proxy = (proxy_is_down,) if proxy_names else ()
    refusals = (*_MONEY, *_NEVER_FITS, *_GUARDRAILS, *_PROXY, *_TYPES, *_SENTENCES)
    return (*_RUNNER_LIMITS, *refusals, *_BROKEN_REQUESTS, *_OUTAGES, *proxy, *_NO_CONNECTION)
