"""The certificates for outgoing requests."""

import ssl
from functools import cache

import httpx


@cache
def ssl_context() -> ssl.SSLContext:
    """Loading the certificates blocks the event loop, so it is done once."""
    return httpx.create_ssl_context()
