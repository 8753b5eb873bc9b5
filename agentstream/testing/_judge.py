"""The client's verdict on one frame, and the checker's on a whole response."""

from .._parts import UIMessage
from .._reducer.strict_json import parse_json
from ._exchange import Exchange
from ._page import through_javascript
from ._transcript import Frame


def read_frame(data: str, sdk_version: int) -> Frame:
    frame: Frame = through_javascript(parse_json(data))
    return frame


def check_response(exchange: Exchange, continued: UIMessage | None, sdk_version: int) -> None:
    __tracebackhide__ = True
