"""What an exception's class and traceback show. SDKs are known by name, and never imported."""

import re
from traceback import walk_tb

# How an SDK's request failed. Rules match these as they match a body's types.
UNREACHABLE = "<unreachable>"
DROPPED = "<dropped>"
MISCONFIGURED = "<misconfigured>"

_MODEL_SDK = r"(?:openai|anthropic|groq|cerebras|ollama|mistralai|cohere|google\.genai)\b"
_HTTP_CLIENTS = ("httpx", "httpx2", "aiohttp")
_TRANSPORT_ERRORS = {"TransportError", "ClientConnectionError", "ClientPayloadError"}
_SETTINGS_ERRORS = {"UnsupportedProtocol", "LocalProtocolError"}
_BODY_READER = r"__a?iter__|a?iter_(?:bytes|raw)|read(?:line|any|chunk)"


def types_of(error: BaseException) -> set[str]:
    """`package.class` for its class and bases, and how it failed if it ended an SDK's request."""
    classes = type(error).__mro__
    if _package(classes[0].__module__) == "litellm":
        classes = classes[:1]  # Its errors inherit from OpenAI's without meaning the same.
    names = {f"{_package(cls.__module__)}.{cls.__name__}".lower() for cls in classes}
    return names | _request_failure(error)


def _request_failure(error: BaseException) -> set[str]:
    """Several SDKs let their HTTP client's errors through, so only the traceback names them."""
    classes = {cls.__name__ for cls in type(error).__mro__}
    if classes.isdisjoint(_TRANSPORT_ERRORS):
        return set()
    caller = ""
    client_functions = []
    for frame, _ in walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if _package(module) in _HTTP_CLIENTS:
            client_functions.append(frame.f_code.co_name)
        elif not client_functions and module != "contextlib":
            caller = module
    if not re.match(_MODEL_SDK, caller):
        return set()
    if classes & _SETTINGS_ERRORS or "CERTIFICATE_VERIFY_FAILED" in str(error):
        return {MISCONFIGURED}
    was_reading = any(re.fullmatch(_BODY_READER, name) for name in client_functions)
    return {DROPPED if was_reading else UNREACHABLE}


def _package(module: str) -> str:
    return module.partition(".")[0]
