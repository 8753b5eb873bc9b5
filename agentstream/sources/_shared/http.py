"""An agent's output, fetched over HTTP."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AsyncExitStack, suppress

import httpx

from ..._base.log import log
from ..._base.tls import ssl_context
from .errors import runner_unavailable

_ERROR_BYTES_READ = 64 * 1024
# An agent may be silent for as long as its slowest tool takes.
_TIMEOUT = httpx.Timeout(30.0, connect=10.0, read=None)


class RunnerRefused(Exception):
    """The classifier reads its text and headers. As with any exception, neither is shown."""

    def __init__(self, response: httpx.Response, body: bytes) -> None:
        super().__init__(f"The runner answered {response.status_code}: {body!r}")
        self.headers = response.headers


async def post(
    url: str,
    body: bytes,
    headers: Mapping[str, str] | None,
    client: httpx.AsyncClient | None,
    *,
    accept: str,
    is_output: Callable[[bytes], bool] = lambda body: False,
) -> AsyncGenerator[bytes, None]:
    """An error's body is raised as `RunnerRefused`, unless `is_output` says to read it as usual."""
    sent = httpx.Headers({"content-type": "application/json", "accept": accept})
    sent.update(headers)
    async with AsyncExitStack() as stack:
        if client is None:
            client = httpx.AsyncClient(timeout=_TIMEOUT, verify=ssl_context())
            await stack.enter_async_context(client)
        try:
            posting = client.stream("POST", url, content=body, headers=sent)
            response = await stack.enter_async_context(posting)
        except httpx.TransportError as error:
            raise runner_unavailable(f"It could not be reached: {error!r}") from None
        if not response.is_success:
            refusal = await _start_of(response)
            if not is_output(refusal):
                raise RunnerRefused(response, refusal)
            yield refusal
            return
        try:
            async for chunk in response.aiter_bytes():
                yield chunk
        except httpx.RequestError as error:
            # Whether anything is missing is for the reader of the output to say.
            log.warning("The connection to the runner broke: %r", error)


async def _start_of(response: httpx.Response) -> bytes:
    body = bytearray()
    with suppress(httpx.RequestError):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) >= _ERROR_BYTES_READ:
                break
    return bytes(body[:_ERROR_BYTES_READ])
