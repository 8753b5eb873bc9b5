"""Post a request as `useChat` does."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

import anyio
import httpx

from .._base.tls import ssl_context
from ._console import CommandError

_SHOWN_BYTES = 300
# A browser accepts gzip, and a server that then compresses the stream may hold it back.
_HEADERS = {"content-type": "application/json", "accept": "*/*", "accept-encoding": "gzip"}


async def post(
    url: str, body: bytes, headers: Mapping[str, str], timeout: float, most_bytes: int
) -> tuple[bytes, Mapping[str, str]]:
    """The body, read to just past `most_bytes`, and the headers. `timeout` is for all of it."""
    try:
        with anyio.fail_after(timeout):
            return await _post(url, body, {**_HEADERS, **headers}, most_bytes)
    except TimeoutError:
        cause = f"the response did not end in {timeout:g} s (--timeout)"
    except (httpx.InvalidURL, ValueError):  # Its text may quote a password.
        cause = "the URL is not valid"
    except httpx.DecodingError:
        cause = "the response says that it is gzip, but is not"
    except httpx.ConnectError as error:
        cause = _first_cause(error)
    except httpx.TransportError as error:
        cause = f"the connection broke in the middle of the exchange ({type(error).__name__})"
    raise CommandError(f"cannot read {shown(url)}: {cause}")


def shown(url: str) -> str:
    """Without its query, which may hold a token."""
    return url.partition("?")[0]


async def _post(
    url: str, body: bytes, headers: Mapping[str, str], most_bytes: int
) -> tuple[bytes, Mapping[str, str]]:
    address = urlsplit(url)
    if address.username is not None:
        raise CommandError("give credentials with --header, not in the URL")
    if not address.hostname:
        raise CommandError("the URL has no host")
    # No redirect is followed, and no proxy used: a header may be secret.
    client = httpx.AsyncClient(timeout=None, verify=ssl_context(), trust_env=False)
    async with client, client.stream("POST", url, content=body, headers=headers) as response:
        received = bytearray()
        async for chunk in response.aiter_bytes():
            received += chunk
            if len(received) > most_bytes or not response.is_success:
                break
    if response.is_success:
        return bytes(received), response.headers
    answer = f"{shown(url)} answered {response.status_code}"
    if location := response.headers.get("location"):
        raise CommandError(f"{answer}, a redirect to {shown(location)}: check that URL")
    text = received[:_SHOWN_BYTES].decode(errors="replace").strip()
    raise CommandError(f"{answer}: {text}" if text else answer)


def _first_cause(error: BaseException) -> str:
    """httpx says only that all attempts failed."""
    while cause := error.__cause__ or error.__context__:
        error = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause
    return os.strerror(error.errno or 0) if isinstance(error, ConnectionError) else str(error)
