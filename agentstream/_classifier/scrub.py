"""Makes an error's own text fit to show."""

import re

from .._base.redact import REDACTED, without_secrets_or_urls

MAX_LENGTH = 2000


def scrub(text: str) -> str:
    """The first line, without credentials or URLs. Empty when nothing worth reading is left."""
    line = next(iter(text.strip().splitlines()), "")
    line = re.sub(r"\x1b\[[0-9;]{0,40}[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f]", "", line)
    line = re.sub("[\u202a-\u202e\u2066-\u2069\ufeff]", "", line.replace("\t", " "))
    line = line.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # Cut only afterwards: half a secret no longer looks like one.
    line = without_secrets_or_urls(line)
    readable = any(character.isalnum() for character in line.replace(REDACTED, ""))
    if len(line) > MAX_LENGTH:
        line = line[: MAX_LENGTH - 1] + "…"
    return line.strip() if readable else ""
