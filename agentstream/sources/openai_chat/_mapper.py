"""The Chat Completions stream, chunk by chunk."""

from collections.abc import Iterator
from typing import Any

from ... import events
from ...events import Event
from .._shared.driver import DONE
from .._shared.endings import Citations, Meter, forbids_calls, stopped, usage
from .._shared.errors import failed, refused
from .._shared.fields import Json, as_sent, integer, mapping, mappings, string
from ._calls import PROVIDER, ChatCalls, thought_signatures
from ._reasoning import IN_CONTENT, TEXT_FIELDS, ChatReasoning

_OUTPUT_FIELDS = ("content", "refusal", "tool_calls", "function_call", *TEXT_FIELDS)
_STOP_REASONS = {"model_length": "length", "eos": "stop", "sensitive": "content_filter"}
_FAILURES = {
    "error": "provider_unavailable",
    "network_error": "provider_unavailable",
    "insufficient_system_resource": "provider_unavailable",
    "abort": "stream_truncated",
}


class ChatMapper:
    """Give `feed` each chunk of one or more completions, as an SDK object or a dict."""

    def __init__(self) -> None:
        self.recognised = False
        self._completion: _Completion | None = None

    def feed(self, chunk: Any) -> list[Event]:
        if chunk is DONE:
            return self._end()
        if not isinstance(chunk, dict) and getattr(chunk, "type", None) == "chunk":
            chunk = chunk.chunk  # From `completions.stream()`.
        return list(self._map(as_sent(chunk)))

    def finish(self) -> list[Event]:
        completion = self._completion
        if completion and not completion.finished:
            return [*completion.report(), failed("stream_truncated")]
        return self._end() if self.recognised else [failed("stream_truncated")]

    def _map(self, chunk: Json) -> Iterator[Event]:
        choices = mappings(chunk.get("choices"))
        choice = next((choice for choice in choices if not integer(choice.get("index"))), {})
        if isinstance(chunk.get("choices"), list) or (self._completion and chunk.get("usage")):
            self.recognised = True
            if self._completion and self._completion.is_over_at(chunk, choice):
                yield from self._end()
            if self._completion is None:
                self._completion = _Completion()
                yield events.step_start()
            yield from self._completion.take(chunk, choice)
        error = (
            chunk if chunk.get("object") == "error" else chunk.get("error") or choice.get("error")
        )
        if error:
            self.recognised = True
            yield from self._completion.report() if self._completion else ()
            yield refused(error)

    def _end(self) -> list[Event]:
        completion, self._completion = self._completion, None
        return list(completion.end()) if completion else []


class _Completion:
    """It ends with its stream, not at `finish_reason`: usage comes after that, and so may more."""

    def __init__(self) -> None:
        self.finished = False
        self._id = ""
        self._finish_reason = ""
        self._role_restated = False
        self._has_usage = False
        self._meter = Meter()
        self._calls = ChatCalls()
        self._reasoning = ChatReasoning()
        self._citations = Citations()
        self._signatures: dict[str, Any] = {}
        self._answered = self._refused = False

    def is_over_at(self, chunk: Json, choice: Json) -> bool:
        """Whether a chunk is the next model call's. Some servers give each chunk a new id."""
        if not self.finished:
            return False
        delta = _delta(choice)
        has_output = any(delta.get(name) for name in _OUTPUT_FIELDS)
        if string(chunk.get("id")) not in ("", self._id):
            is_my_usage = chunk.get("usage") and not self._has_usage
            return has_output or bool(delta.get("role") and not is_my_usage)
        self._role_restated = self._role_restated or bool(delta.get("role"))
        return has_output and self._role_restated and not choice.get("finish_reason")

    def take(self, chunk: Json, choice: Json) -> Iterator[Event]:
        delta = _delta(choice)
        yield from self._reasoning.add(delta)
        yield from self._content(delta.get("content"))
        yield from self._say(string(delta.get("refusal")), refusal=True)
        yield from self._say(string(mapping(delta.get("audio")).get("transcript")))
        for image in mappings(delta.get("images")):
            yield from self._image(image)
        fragments = mappings(delta.get("tool_calls"))
        if not fragments and delta.get("function_call"):
            fragments = [{"function": delta["function_call"]}]
        for fragment in fragments:
            yield from self._reasoning.close()
            yield from self._calls.add(fragment)
        self._cite(chunk, delta)
        self._signatures |= thought_signatures(delta.get("extra_content"))

        groq = mapping(chunk.get("x_groq"))
        figures = mapping(chunk.get("usage") or choice.get("usage") or groq.get("usage"))
        if figures:
            self._has_usage = True
            yield from self._meter.news(_usage(figures))
        self._id = string(chunk.get("id")) or self._id
        reason = string(choice.get("finish_reason"))
        # A proxy's closing `stop` does not undo the model's own reason.
        if reason and not (reason == "stop" and self._finish_reason):
            self._finish_reason = reason
        has_said = self._answered or self._calls
        is_last = figures and has_said and not chunk.get("choices")
        self.finished = bool(self.finished or self._finish_reason or is_last)

    def end(self) -> Iterator[Event]:
        metadata = dict(self._reasoning.if_empty)
        if self._signatures:
            metadata["extraContent"] = self._signatures
        yield events.message_end(provider_metadata={PROVIDER: metadata} if metadata else None)
        yield from self._reasoning.close(last=True)
        if code := _FAILURES.get(self._finish_reason):
            yield from (*self.report(), failed(code))
            return
        reason = _STOP_REASONS.get(self._finish_reason, self._finish_reason or "stop")
        if reason in ("stop", "tool_calls") and self._refused:
            reason = "refusal"
        elif reason == "stop" and self._calls:
            reason = "tool_calls"
        yield from self._calls.end(self._reasoning.if_empty, may_run=not forbids_calls(reason))
        yield from self.report()
        yield stopped(reason, answered=self._answered)

    def report(self) -> Iterator[Event]:
        yield from self._citations.release()

    def _content(self, content: Any) -> Iterator[Event]:
        for part in content if isinstance(content, list) else [content]:
            fields = mapping(part)
            type = fields.get("type")
            if type in ("thinking", "reasoning"):
                thought = fields.get(type) or fields.get("summary") or fields.get("text")
                pieces = (string(piece.get("text")) for piece in mappings(thought))
                field = IN_CONTENT if isinstance(fields.get("thinking"), list) else ""
                yield from self._reasoning.say(string(thought) or "".join(pieces), field)
            elif type == "image_url":
                yield from self._image(fields)
            elif type == "refusal":
                yield from self._say(string(fields.get("refusal")), refusal=True)
            elif type in ("text", "output_text", None):
                yield from self._say(string(fields.get("text", part)))

    def _say(self, text: str, *, refusal: bool = False) -> Iterator[Event]:
        if text:
            self._answered = self._answered or not text.isspace()
            self._refused = self._refused or refusal
            yield from self._reasoning.close()
            yield events.message_delta(text)

    def _image(self, part: Json) -> Iterator[Event]:
        url = string(part.get("image_url")) or string(mapping(part.get("image_url")).get("url"))
        if url.startswith(("data:image/", "https://")):
            yield from self._reasoning.close()
            inline = url.startswith("data:")
            yield events.file(
                url, url[5:].partition(",")[0].partition(";")[0] if inline else "image/*"
            )

    def _cite(self, chunk: Json, delta: Json) -> None:
        pages = [mapping(a.get("url_citation", a)) for a in mappings(delta.get("annotations"))]
        for page in pages + mappings(chunk.get("search_results")):
            self._citations.page(page.get("url"), page.get("title"))
        if isinstance(urls := chunk.get("citations"), list):
            for url in urls:
                self._citations.page(url)


def _usage(figures: Json) -> Iterator[Event]:
    cache = mapping(figures.get("prompt_tokens_details"))
    elsewhere = figures.get("prompt_cache_hit_tokens", figures.get("cached_tokens"))
    output = mapping(figures.get("completion_tokens_details"))
    return usage(
        figures.get("prompt_tokens"),
        figures.get("completion_tokens"),
        figures.get("total_tokens"),
        cacheRead=cache.get("cached_tokens", elsewhere),
        cacheWrite=cache.get("cache_write_tokens"),
        reasoning=output.get("reasoning_tokens", figures.get("reasoning_tokens")),
        cost=figures.get("cost"),
    )


def _delta(choice: Json) -> Json:
    """A reply that was not streamed has a `message` in its place."""
    return mapping(choice.get("delta", choice.get("message")))
