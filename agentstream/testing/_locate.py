"""From what a test names as its backend to a transport and a request target."""

from urllib.parse import quote, urlsplit

from starlette.types import ASGIApp

from .._chat.app import ChatApp
from ._asgi import AppTransport
from ._transport import Transport

_DEFAULT_PATH = "/api/chat"
_URL_PUNCTUATION = "%/?:@!$&'()*+,;=[]"


def locate(
    backend: ASGIApp | str, path: str | None, timeout: float | None
) -> tuple[Transport, str]:
    if path is not None and not path.startswith("/"):
        raise ValueError(f"path must start with a slash, unlike {path!r}")
    if callable(backend):
        default = "/" if isinstance(backend, ChatApp) else _DEFAULT_PATH
        return AppTransport(backend, timeout), _encode(path or default)
    if not isinstance(backend, str):
        raise TypeError(f"backend must be an ASGI app or a URL, not a {type(backend).__name__}")
    from ._network import NetworkTransport  # httpx is slow to import.

    url = urlsplit(backend)
    path = url.path.rstrip("/") + path if path else url.path or _DEFAULT_PATH
    return NetworkTransport(url), _encode(f"{path}?{url.query}" if url.query else path)


def _encode(target: str) -> str:
    return quote(target, safe=_URL_PUNCTUATION)
