"""Finds keys, passwords and tokens in a text by their shape, and masks them."""

import re

REDACTED = "[redacted]"

_SECRET_NAME = (
    r"(?:password|passwd|pwd|passphrase|secret|credentials?|signature|authorization|cookie"
    r"|(?:api|access|secret|private|account|subscription|master|auth)[-_ ]?key(?:[-_]?id)?"
    r"|(?:[-_]|api|access|auth|refresh|session)token)"
)
_QUOTED = r"""(?:\\*+"[^"]*+"?|\\*+'[^']*+'?)"""
_BARE = r"[^\s,;&]++"
# Unlike a word, it has a digit, a symbol or a capital inside, or is very long.
_NOT_A_WORD = r"(?=[A-Za-z]{20}|[A-Za-z.-]{0,20}[\d_+/=@#$%*]|[A-Za-z]{0,20}(?-i:[a-z][A-Z]))"
_ENDS_FIELD = r"(?=[^\s,;&]{1,200}+(?:$|[,;&]))"

# What group 1 holds is kept. Each pattern starts at a fixed word or at the start of a run, and
# never gives back what it took, so the time is linear.
_KEYS = (
    r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*+",
    # Headers and name-value pairs.
    r"(?i)(\b(?:authorization|cookie)\\*+[\"']?: ?)(?:\w++ (?=\S{8})" + _NOT_A_WORD + r"\S++|"
    r"(?:bearer|basic) \S++|\w++=.*+)",
    rf"(?i)(\bbearer )(?:{_NOT_A_WORD}|(?=[a-z]{{15}}))[\w.~+/=*-]++",
    r"(\bBasic )(?=\w{0,40}(?:[a-z][A-Z]|=))[\w+/=]{8,}+",
    rf"(?i)((?:{_SECRET_NAME}|\b(?:token|pass|sig)|(?<![a-z])key) ?= ?)(?:{_QUOTED}|{_BARE})",
    rf"(?i)((?:{_SECRET_NAME}|[\"']token)\\*+[\"']? ?: ?){_QUOTED}",
    rf"(?i)({_SECRET_NAME}\\*+[\"'], ?b?){_QUOTED}(?=\))",
    rf"(?i)({_SECRET_NAME}\\*+[\"']? ?: ?)(?:{_NOT_A_WORD}|{_ENDS_FIELD}){_BARE}",
    rf"(?i)(\b(?:token|key)(?: provided)?: )(?=\S{{12}})(?=[^\s\d]{{0,40}}\d){_BARE}",
    rf"(?i)(--(?:password|token|secret|api-key) ){_BARE}",
    rf"(?i)(\b(?:password|secret|api key)(?: is)? )(?=\S{{6}})(?=[^\s\d]{{0,40}}\d){_BARE}",
    # Keys that are known by their shape, masked ones too.
    r"()(?<![A-Za-z0-9])(?:sk-|[srp]k_(?:live|test)_|gsk_|xai-|pplx-|nvapi-|csk-|tvly-|hf_(?=\w{20})"
    r"|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|whsec_|AIza|ya29\.|A[KS]IA(?=[A-Z0-9]{8})|eyJ)"
    r"[\w.*…+/=-]*[\w*=]",
    r"()(?<![\w-])[\w-]++\*{3,}+[\w-]++",
    # An AWS secret key: 40 characters of base64, with both cases.
    r"()(?<![\w/+.-])(?=[\w/+]{0,39}[a-z][A-Z]{2})(?=[\w/+]{0,39}\d)[A-Za-z0-9/+]{40}(?![\w/+.-])",
    # Long opaque runs of letters and digits. UUIDs, paths and names have breaks in them.
    r"()(?<![A-Za-z0-9])(?=[A-Za-z]{0,40}\d)(?=\d{0,40}[A-Za-z])[A-Za-z0-9]{32}[\w+/=-]*+",
)

# A page is shown no URL at all.
_WHOLE_URLS = (
    r"(?i)()(?<![a-z0-9+])[a-z0-9+]++(?::[a-z]{1,20})?:\\?/\\?/\S*[^\s.,;:)\]}>'\"]",
    r"(?i)()\bwww\.\S++",
    r"(?i)()(?<![\w.-])[\w-]++(?:\.[a-z0-9-]++)++(?::\d++)?/[^\s?]{0,200}+\?\S++",
    r"()(?<![\w.%+-])[\w.%+-]++:[^\s@]{1,200}+@\S++",
)
# A log keeps the host and the path, which say what failed.
_PASSWORD_IN_URL = r"(://[^\s:/@]{0,200}+:)(?!\d{1,5}/)\S{1,500}(?=@)"
_PARTS_OF_URLS = (
    r"(://)[^\s:/@]{16,500}+(?=@)",
    r"(://[^\s?]{1,500}+\?)[^\s'\")>]++",
)
_PRIVATE_KEY = r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)"
# In a repr, a line break is `\n`, whose letter would pass for the start of the next word.
_LINE_BREAK = r"(\n|\\[nrt])"


def without_secrets_or_urls(line: str) -> str:
    return _masked(line, (*_WHOLE_URLS, *_KEYS))


def without_secrets(text: str) -> str:
    text = _masked(re.sub(_PRIVATE_KEY, REDACTED, text), (_PASSWORD_IN_URL,))
    lines = re.split(_LINE_BREAK, text)
    return "".join(_masked(line, (*_PARTS_OF_URLS, *_KEYS)) for line in lines)


def _masked(line: str, patterns: tuple[str, ...]) -> str:
    for pattern in patterns:
        line = re.sub(pattern, rf"\1{REDACTED}", line)
    return line
