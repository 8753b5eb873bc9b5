"""Every case in the SDKs' own types has a decided meaning. A release that adds one fails here."""

from typing import Annotated, Literal, get_args, get_origin

import anthropic
import openai
import pytest
from anthropic import types as claude
from anthropic.types import beta
from openai.types import responses
from openai.types.chat import chat_completion_chunk as completions
from openai.types.responses.response import IncompleteDetails
from openai.types.responses.response_output_text import Annotation

from agentstream import classify_error
from tests.sources.providers import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    block,
    chunk,
    fragment,
    message,
    output,
    response,
    said,
    show,
    text_block,
    use_block,
)


def cases(*types, field="type"):
    """The literals in these types, or in that field of the models in them."""
    found = set()
    for type in types:
        if get_origin(type) is Literal:
            found.update(get_args(type))
        elif get_origin(type) is Annotated:
            found |= cases(get_args(type)[0], field=field)
        elif hasattr(type, "model_fields"):
            found |= cases(type.model_fields[field].annotation)
        else:
            found |= cases(*get_args(type), field=field)
    return found


def table(**groups):
    return {case: meaning for meaning, listed in groups.items() for case in listed.split()}


async def meanings(provider, names, stream_for, meaning_of):
    return {name: meaning_of(await show(provider, stream_for(name))) for name in names}


def ending(shown):
    incomplete = shown.message.get("metadata", {}).get("incomplete")
    return shown.error or (incomplete or "finished").replace("-", "_")


def kind_of_part(shown):
    """Apart from the part that every stream here ends with, so as not to be empty."""
    parts = [
        part for part in shown.parts if "last" not in (part.get("text"), part.get("toolCallId"))
    ]
    return parts[0]["type"].partition("-")[0] if parts else "nothing"


async def test_anthropics_stop_reasons():
    reasons = {*cases(claude.StopReason, beta.BetaStopReason), "unheard_of"}
    found = await meanings(ANTHROPIC, reasons, lambda r: message(text_block("Hi"), stop=r), ending)
    assert found == table(
        finished="end_turn stop_sequence tool_use",
        length="max_tokens model_context_window_exceeded",
        content_filter="refusal",
        other="pause_turn compaction unheard_of",
        invalid_output="schema_enforcement_failed",
        stream_truncated="server_timeout",
    )


async def test_anthropics_blocks():
    def stream(type):
        fields = dict.fromkeys(("id", "tool_use_id", "name", "text", "thinking", "data"), "x")
        return message(block({"type": type, **fields}), use_block("last", "f", {}))

    blocks = cases(claude.ContentBlock, beta.BetaContentBlock)
    assert await meanings(ANTHROPIC, blocks, stream, kind_of_part) == table(
        text="text",
        reasoning="thinking redacted_thinking compaction fallback",
        tool="""tool_use server_tool_use mcp_tool_use mcp_tool_result advisor_tool_result
            bash_code_execution_tool_result code_execution_tool_result tool_search_tool_result
            text_editor_code_execution_tool_result web_fetch_tool_result web_search_tool_result""",
        # The first names a file of Anthropic's. Without the second, Anthropic lists the tools anew.
        nothing="container_upload mcp_tool_listing",
    )


async def test_anthropics_events_and_deltas():
    deltas = {
        "text_delta": ("text", "text"),
        "thinking_delta": ("thinking", "thinking"),
        "signature_delta": ("thinking", "signature"),
        "input_json_delta": ("tool_use", "partial_json"),
        "compaction_delta": ("compaction", "content"),
        "citations_delta": ("text", "citation"),
    }
    assert cases(claude.RawContentBlockDelta, beta.BetaRawContentBlockDelta) == deltas.keys()
    for type, (holder, field) in deltas.items():
        value = {"url": "https://carried.test"} if field == "citation" else "carried"
        start = {"type": holder, "id": "c1", "name": "f"}
        stream = message(block(start, {"type": type, field: value}), text_block("Hi"))
        assert "carried" in str((await show(ANTHROPIC, stream)).parts), type
    events = cases(claude.RawMessageStreamEvent, beta.BetaRawMessageStreamEvent)
    assert events == {event["type"] for event in stream}


async def test_citations():
    fields = {
        "char_location": {"document_index": 0},
        "content_block_location": {"document_index": 0},
        "page_location": {"document_index": 0},
        "search_result_location": {"source": "https://a.test"},
        "web_search_result_location": {"url": "https://a.test"},
    }
    assert cases(claude.TextCitation, beta.BetaTextCitation) == fields.keys()
    streams = [(ANTHROPIC, message(text_block("Hi", {"type": t, **f}))) for t, f in fields.items()]
    fields = {
        "url_citation": {"url": "https://a.test"},
        "file_citation": {"filename": "a.pdf"},
        "container_file_citation": {"filename": "a.csv"},
        "file_path": {"file_id": "file-1"},
    }
    assert cases(Annotation) == fields.keys()
    streams += [(RESPONSES, response(said("Hi", annotations=[f]))) for f in fields.values()]
    for provider, stream in streams:
        assert (await show(provider, stream)).parts[-1]["type"].startswith("source-")


async def test_anthropics_error_types():
    def stream(type):
        return [{"type": "error", "error": {"type": type, "message": "No."}}]

    assert await meanings(ANTHROPIC, cases(claude.ErrorObject), stream, ending) == table(
        provider_unavailable="api_error overloaded_error timeout_error",
        auth_failed="authentication_error permission_error",
        provider_billing="billing_error",
        rate_limited="rate_limit_error",
        runner_error="invalid_request_error not_found_error",  # Only their wording says more.
    )


async def test_chat_completions_finish_reasons():
    reasons = {*cases(completions.Choice, field="finish_reason"), "unheard_of"}
    assert await meanings(CHAT, reasons, lambda r: [chunk(r, content="Hi")], ending) == table(
        finished="stop tool_calls function_call",
        length="length",
        content_filter="content_filter",
        other="unheard_of",
    )


async def test_chat_completions_deltas():
    values = {
        "content": "carried",
        "refusal": "carried",
        "audio": {"transcript": "carried"},
        "function_call": {"name": "carried", "arguments": "{}"},
        "tool_calls": [fragment("{}", "carried", id="c1")],
    }
    assert completions.ChoiceDelta.model_fields.keys() == {"role", *values}
    for field, value in values.items():
        assert "carried" in str((await show(CHAT, [chunk("stop", **{field: value})])).parts), field


async def test_responses_endings():
    def cut(reason):
        return response(said("Hi"), ending="incomplete", incomplete_details={"reason": reason})

    reasons = {*cases(IncompleteDetails, field="reason"), "unheard_of"}
    assert await meanings(RESPONSES, reasons, cut, ending) == table(
        length="max_output_tokens",
        content_filter="content_filter",
        other="max_messages steered reasoning_deadline_exceeded unheard_of",
    )

    def whole(status):
        return response(said("Hi"), ending="done", status=status)

    def ending_or_stop(shown):
        return "stopped" if shown.message["metadata"].get("cancelled") else ending(shown)

    statuses = cases(responses.ResponseStatus)
    assert await meanings(RESPONSES, statuses, whole, ending_or_stop) == table(
        finished="completed",
        other="incomplete",
        stopped="cancelled",
        runner_error="failed",
        stream_truncated="in_progress queued",
    )


async def test_responses_items():
    def stream(type):
        item = {"type": type, "id": "i1", "name": "f", "encrypted_content": "x"}
        return response(output(item | {"content": [{"text": "x"}]}), said("last"))

    found = await meanings(RESPONSES, cases(responses.ResponseOutputItem), stream, kind_of_part)
    assert found == table(
        text="message",
        reasoning="reasoning compaction",
        tool="""function_call function_call_output custom_tool_call custom_tool_call_output
            apply_patch_call apply_patch_call_output clock_call clock_call_output computer_call
            computer_call_output local_shell_call local_shell_call_output shell_call
            shell_call_output program program_output tool_search_call tool_search_output
            video_metadata_call video_metadata_call_output video_read_call video_read_call_output
            code_interpreter_call file_search_call image_generation_call web_search_call mcp_call
            mcp_approval_request""",
        nothing="""additional_tools configuration_update current_time_reminder reasoning_deadline
            mcp_approval_response mcp_list_tools""",
    )


async def test_responses_events():
    streamed = """output_text refusal audio.transcript reasoning_summary_text reasoning_text
        function_call_arguments mcp_call_arguments custom_tool_call_input
        code_interpreter_call_code"""
    read = "created completed incomplete failed output_item.added output_item.done"
    read += " output_text.annotation.added"
    # The item's own `done` event has all that these say. Sound and draft images are not shown.
    passed_over = [
        "queued",
        "in_progress",
        "compaction",
        "content_part",
        "reasoning_summary_part",
        "code_interpreter_call",
        "file_search_call",
        "image_generation_call",
        "web_search_call",
        "mcp_call",
        "mcp_list_tools",
        "shell_call_command",
        "shell_call_output_content",
        "audio",
    ]
    decided = {"error", *(f"response.{name}" for name in read.split())}
    for stem in streamed.split():
        decided |= {f"response.{stem}.delta", f"response.{stem}.done"}
        start, end = response()
        piece = {"type": f"response.{stem}.delta", "delta": "carried"}
        assert "carried" in str((await show(RESPONSES, [start, piece, end])).parts), stem
    rest = cases(responses.ResponseStreamEvent) - decided
    assert {type.split(".")[1] for type in rest} == set(passed_over)
    assert len(rest) == 33
    start, *events = response(said("Hi"))
    shown = await show(RESPONSES, [start, *({"type": t, "delta": "x"} for t in rest), *events])
    assert (shown.texts, len(shown.parts), ending(shown)) == (["Hi"], 1, "finished")


async def test_responses_error_codes():
    def stream(code):
        return response(ending="failed", error={"code": code, "message": "No."})

    codes = cases(responses.ResponseError, field="code")
    assert await meanings(RESPONSES, codes, stream, ending) == table(
        provider_unavailable="server_error",
        rate_limited="rate_limit_exceeded",
        content_filtered="bio_policy misalignment_policy_violation image_content_policy_violation",
        invalid_image="""invalid_image invalid_image_format invalid_base64_image invalid_image_url
            image_too_large image_too_small image_parse_error invalid_image_mode empty_image_file
            image_file_too_large unsupported_image_media_type failed_to_download_image
            image_file_not_found""",
        runner_error="invalid_prompt data_residency_mismatch vector_store_timeout",
    )


EXCEPTIONS = table(
    provider_unavailable="""APIConnectionError APITimeoutError OverloadedError
        StorageNotReadyError CMEKKeyUnreachableError CMEKContextUnavailableError""",
    rate_limited="RampLimitExceededError",
    provider_billing="""LinkedBillingRequiredError
        ContractSpendLimitReachedError EnforcedSpendLimitReachedError
        LinkedOrganizationSpendLimitReachedError LinkedOrganizationBillingUnavailableError""",
    context_length_exceeded="RequestBodyTooLargeAfterDecodingError",
    content_filtered="ContentFilterFinishReasonError",
    # The body decides these. A status alone does not say who refused, or why.
    runner_error="""OpenAIError AnthropicError APIError APIStatusError APIResponseValidationError
        AuthenticationError OAuthError PaymentRequiredError RateLimitError ContentTooLargeError
        RequestTooLargeError InternalServerError ServiceUnavailableError GatewayTimeoutError
        DeadlineExceededError RequestTimeoutError
        BadRequestError ConflictError NotFoundError PermissionDeniedError UnprocessableEntityError
        LengthFinishReasonError InvalidWebhookSignatureError APIWebhookValidationError
        WebSocketQueueFullError WebSocketConnectionClosedError RetryableError CredentialsError
        IdentityTokenFileError WorkloadIdentityError HTTPNotImplementedError PreconditionFailedError
        ClientClosedRequestError RequestHeaderFieldsTooLargeError SkillNameTakenError
        CMEKKeyDisabledError CMEKNotApprovedError CMEKKeyNetworkBlockedError OrganizationOnHoldError
        UnsupportedCharsetError InferenceGeoRequiredError ClaudeCodeVersionTooOldError
        SandboxEgressRestrictedError ParentOrganizationRequiredError RequestBodyEncodingInvalidError
        OrganizationTypeNotSupportedError OrganizationURLFetchDisabledError
        WorkspaceHumanReviewDisabledError ClaudeCodeKeyCreatorNotMemberError
        OrganizationMediaURLsDisabledError RequestBodyEncodingUnsupportedError
        RequestJSONValuesLimitExceededError""",
)


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_exceptions(sdk):
    # `isinstance` would wake each of the SDK's lazy proxies.
    classes = {name: each for name, each in vars(sdk).items() if issubclass(type(each), type)}
    found = {
        name: classify_error(kind.__new__(kind)).code
        for name, kind in classes.items()
        if issubclass(kind, Exception) and not name.startswith("_")
    }
    assert found == {name: EXCEPTIONS.get(name) for name in found}
