"""Check a UI message stream, from a file or a URL, as the real client would judge it."""

import argparse
import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

import anyio

from .._base.limits import MIB
from ._console import CommandError, Exit, add_input_arguments, open_input, read_request

if TYPE_CHECKING:
    from ..testing._checker import Violation

_MAX_BYTES = 256 * MIB
_MAX_SECONDS = 86_400
_URL = re.compile(r"https?://", re.IGNORECASE)
_HEADER = re.compile(r"(?P<name>[\w-]+):\s*(?P<value>[ -~]*)", re.ASCII)
_GREETING = {
    "id": "agentstream-check",
    "messages": [{"id": "greeting", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}],
    "trigger": "submit-message",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, "a saved response, NDJSON parts, or a URL to post to")
    parser.add_argument(
        "--request",
        metavar="FILE",
        help="the body that useChat posted, or the one to post (default: a user's 'Hi')",
    )
    parser.add_argument("--json", action="store_true", help="write the verdict as JSON")
    parser.add_argument(
        "-H",
        "--header",
        type=_header,
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="a header to send to the URL; may be repeated",
    )
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=60,
        metavar="SECONDS",
        help="for the URL's whole response (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> Exit:
    # Imported here, so that the other subcommands start without jsonschema.
    from ..testing._checker.report import describe, tally

    found = _check(arguments)
    sound = all(violation.severity == "warning" for violation in found)
    if arguments.json:
        verdict = {"sound": sound, "sdk": arguments.sdk, "violations": list(map(asdict, found))}
        text = json.dumps(verdict, indent=2)
    else:
        summary = f"{'Sound' if sound else 'Not sound'} for AI SDK {arguments.sdk}"
        text = f"{describe(found)}\n\n{summary}: {tally(found)}." if found else f"{summary}."
    print(text, flush=True)
    return Exit.OK if sound else Exit.BAD_INPUT


def _check(arguments: argparse.Namespace) -> "list[Violation]":
    from ..testing._checker import check_stream
    from ..testing._checker.capture import read_capture
    from ._check_fetch import post, shown

    source, major = arguments.file, arguments.sdk
    if arguments.request == source == "-":
        raise CommandError("the stream and --request cannot both come from standard input")
    body, request = json.dumps(_GREETING).encode(), None
    if arguments.request is not None:
        body, request = read_request(arguments.request)
    name = "standard input" if source == "-" else source
    try:
        if _URL.match(source):
            name = shown(source)
            sent = dict(arguments.header)
            stream, headers = anyio.run(post, source, body, sent, arguments.timeout, _MAX_BYTES)
            stream = _gather([stream], name)
            return check_stream(stream, sdk_version=major, request=request, headers=headers)
        with open_input(source) as chunks:
            capture = read_capture(_gather(chunks, name))
        return check_stream(capture, sdk_version=major, request=request)
    except ValueError as error:
        raise CommandError(f"cannot read {name}: {error}") from None


def _gather(chunks: Iterable[bytes], name: str) -> bytes:
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
        if len(whole) > _MAX_BYTES:
            raise CommandError(f"cannot read {name}: it is over {_MAX_BYTES // MIB} MiB")
    return bytes(whole)


def _header(text: str) -> tuple[str, str]:
    if not (header := _HEADER.fullmatch(text)):  # It may be a secret, so it is not repeated.
        raise argparse.ArgumentTypeError("write it as 'Name: value', in ASCII")
    return header["name"].lower(), header["value"]


def _seconds(text: str) -> float:
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and 0 < float(text) <= _MAX_SECONDS):
        raise argparse.ArgumentTypeError(f"give a number above 0, and at most {_MAX_SECONDS}")
    return float(text)
