"""Events in, parts out, with no I/O. Start at `translator.py`."""

from .ending import Outcome
from .pauses import PendingApproval
from .translator import Translator

__all__ = ["Outcome", "PendingApproval", "Translator"]
