"""Convert an agent's events, or a provider's recorded stream, to a UI message stream (SSE)."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._base.errors import AgentError
from .._base.lines import InputError
from .._base.ndjson import DocumentReader, Value
from .._translator import Translator
from .._wire.parts import Part
from .._wire.sse import DONE, encode_frames
from ..sources._shared.driver import ProviderMapper
from ..sources.ag_ui._mapper import RunMapper
from ..sources.anthropic._mapper import AnthropicMapper
from ..sources.openai_chat._mapper import ChatMapper
from ..sources.openai_responses._mapper import ResponsesMapper
from ._console import CommandError, Exit, add_input_arguments, open_input, read_request
from ._recording import RecordingReader

_PROVIDERS: dict[str, Callable[[], ProviderMapper]] = {
    "openai-chat": ChatMapper,
    "openai-responses": ResponsesMapper,
    "anthropic": AnthropicMapper,
    "ag-ui": RunMapper,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, "NDJSON events or records, a JSON array, or a result object")
    parser.add_argument(
        "--from",
        dest="provider",
        choices=_PROVIDERS,
        help="FILE is this API's recorded stream instead, as NDJSON or raw SSE",
    )
    parser.add_argument(
        "--request", metavar="FILE", help="the body that useChat posted, to continue its message"
    )


def run(arguments: argparse.Namespace) -> Exit:
    if arguments.request == arguments.file == "-":
        raise CommandError("the events and --request cannot both come from standard input")
    request = None if arguments.request is None else read_request(arguments.request)[1]
    translator = Translator(request=request, sdk_version=arguments.sdk)
    provider = arguments.provider
    with open_input(arguments.file) as chunks:
        try:
            _send(translator.start())
            for item in _recorded(chunks, provider) if provider else _items(chunks):
                _send(translator.feed(item))
                if translator.ended:
                    break
        except InputError as error:  # The translator logs the failure, which puts it on stderr.
            _close(translator.fail(_invalid_input(f"The input is broken at {error}.")))
            return Exit.BAD_INPUT
        except CommandError:
            _close(translator.fail(_invalid_input("The input could not be read.")))
            raise
        except KeyboardInterrupt:
            _close(translator.interrupt())
            raise
    _close(translator.finish())
    return Exit.OK


def _items(chunks: Iterable[bytes]) -> Iterator[Any]:
    return (value for _, value in _values(chunks, DocumentReader()))


def _recorded(chunks: Iterable[bytes], provider: str) -> Iterator[Any]:
    mapper, first = _PROVIDERS[provider](), None
    for value in _values(chunks, RecordingReader()):
        first = first or value
        yield from mapper.feed(value.value)
    if first and not mapper.recognised:
        raise InputError(first.line, f"nothing from here on is {provider}{_hint(first.value)}")
    yield from mapper.finish()


def _hint(chunk: Any) -> str:
    for provider, new_mapper in _PROVIDERS.items():
        mapper = new_mapper()
        mapper.feed(chunk)
        if mapper.recognised:
            return f" (try --from {provider})"
    return ""


def _values(chunks: Iterable[bytes], reader: DocumentReader) -> Iterator[Value]:
    for chunk in chunks:
        yield from reader.feed(chunk)
    yield from reader.close()


def _invalid_input(message: str) -> AgentError:
    return AgentError(message, code="invalid_input")


def _send(parts: list[Part], ending: bytes = b"") -> None:
    sys.stdout.buffer.write(encode_frames(parts) + ending)
    sys.stdout.buffer.flush()


def _close(parts: list[Part]) -> None:
    _send(parts, DONE)
