"""The `limit` and `cursor` of a list that comes in pages."""

import base64
import json
from datetime import datetime
from typing import Any

from .._base.errors import RequestError
from .._base.json import dumps
from .http import checked_text

_LONGEST_PAGE = 200
_LONGEST_CURSOR = 8192


def checked_limit(limit: object) -> int:
    if type(limit) is int and limit > 0:
        return min(limit, _LONGEST_PAGE)
    raise RequestError("limit must be a positive whole number.")


def cursor_of(time: datetime, *ids: str) -> str:
    return base64.urlsafe_b64encode(dumps([time.isoformat(), *ids])).decode().rstrip("=")


def read_cursor(cursor: str, count: int) -> Any:
    """Its time and its `count` ids, as a tuple."""
    try:
        text, *ids = json.loads(base64.urlsafe_b64decode(cursor[:_LONGEST_CURSOR] + "=="))
        if (time := datetime.fromisoformat(text)).tzinfo is not None and len(ids) == count:
            return time, *(checked_text("id", id) for id in ids)
    except (ValueError, TypeError, RecursionError):
        pass
    raise RequestError("cursor must be the `next` of an earlier page.")
