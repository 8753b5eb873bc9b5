"""A thread or a session holds its own copy of a part that a provider has refused."""

from collections.abc import Sequence

from ..._wire.left_out import LEFT_OUT
from ..._wire.parts import UIMessage
from .fields import mapping, mappings


def first_turn_to_rewrite(messages: Sequence[UIMessage]) -> int | None:
    """The index of its question, if the last answer changed which parts the model goes without."""
    held = ((each["role"], mapping(each.get("metadata")).get(LEFT_OUT)) for each in messages)
    # A question holds the list of the answer that is being regenerated.
    lists = [marks for role, marks in held if role == "assistant" or marks is not None]
    if not lists or lists[-1] is None:
        return None
    # An earlier list names the parts that come back, since they were not the cause.
    marks = [mark for each in lists for mark in mappings(each)]
    if any(mark.get("kind") == "reasoning" for mark in marks):
        return 0  # That mark stands for all the reasoning before it.
    ids, question = [mark.get("messageId") for mark in marks], 0
    for index, message in enumerate(messages):
        if message["role"] == "user":
            question = index
        if message.get("id") in ids:
            return question
    return None
