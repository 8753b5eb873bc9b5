"""Events in, parts out. No I/O."""

from .ending import Outcome
from .reading import flatten
from .reduce import reduce_events
from .translator import Translator

__all__ = ["Outcome", "Translator", "flatten", "reduce_events"]
