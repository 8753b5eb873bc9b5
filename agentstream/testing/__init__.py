"""Test any `useChat` backend with the client's own judgement, without a browser or Node."""

from .._base.sse_decoder import SSEDecoder
from ._checker import Violation, assert_conforms, check_stream
from ._client import ChatClient
from ._exchange import HTTPError
from ._reply import Action, Approval, Reply

__all__ = [
    "Action",
    "Approval",
    "ChatClient",
    "HTTPError",
    "Reply",
    "SSEDecoder",
    "Violation",
    "assert_conforms",
    "check_stream",
]
