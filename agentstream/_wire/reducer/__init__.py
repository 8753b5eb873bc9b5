"""Parts in, the message that `useChat` would hold out.

It shares no logic with the translator, so that it stays an independent check of it.
"""

from .order import OrderError
from .reducer import Reducer, reduce_parts

__all__ = ["OrderError", "Reducer", "reduce_parts"]
