"""What a child process sees of the server's environment. An agent can be asked to print it."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from ..._base.redact import REDACTED

# Where programs, files and certificates are, and how to show text and reach the network.
_PLAIN = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "TZ"),
    *("LANG", "LANGUAGE", "LC_*", "TMPDIR", "TMP", "TEMP", "XDG_*_HOME", "XDG_*_DIR", "XDG_*_DIRS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("VIRTUAL_ENV", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "JAVA_HOME"),
    # Windows
    *("APPDATA", "LOCALAPPDATA", "HOMEDRIVE", "HOMEPATH", "USERNAME", "USERPROFILE", "PATHEXT"),
    *("SYSTEMDRIVE", "SYSTEMROOT", "WINDIR", "COMSPEC", "PROGRAMFILES*", "PROCESSOR_ARCHITECTURE"),
)
_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_SHORTEST_SECRET = 8

ENVIRONMENT_HINT = "It gets a plain environment: pass any other variable that it needs in `env`."


def child_environment(given: Mapping[str, str] | None, *also: str) -> dict[str, str]:
    """The plain variables, those that match a pattern in `also`, and `given`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name.upper(), pattern) for pattern in (*_PLAIN, *also))
    }
    return inherited | dict(given or {})


def without_keys_of(environment: Mapping[str, str], text: str) -> str:
    """The log finds a key by its shape. These are known, so they are found whatever their shape."""
    for name, value in environment.items():
        if len(value) >= _SHORTEST_SECRET and _is_secret(name):
            text = text.replace(value, REDACTED)
    return text


def settings_in(environment: Mapping[str, str]) -> list[tuple[str, str]]:
    """The variables that tell one agent from another. A key may be renewed at any time."""
    return sorted((name, value) for name, value in environment.items() if not _is_secret(name))


def _is_secret(name: str) -> bool:
    return any(word in name.upper() for word in _SECRET_WORDS)
