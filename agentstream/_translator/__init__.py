from .call import input_of
from .ending import Outcome
from .reading import flatten
from .translator import Translator

__all__ = ["Outcome", "Translator", "flatten", "input_of"]
