"""The same with a secret: a decision is accepted only for the card that the server showed."""

import json

from . import request
from .forgery import INPUT, MANIFEST, honest_bodies, mutate
from .request import WORDS

__all__ = ["SEEDS", "WORDS", "check", "mutate"]

SEEDS = list(honest_bodies("old key"))


def check(data):
    accepted = request.check(data, ["new key", "old key"])
    for decision in accepted.decisions if accepted else ():
        ids = accepted.chat_id, decision.call_id, decision.approval_id, decision.name
        assert (ids, decision.manifest) == (("chat", "c1", "a1", "drop"), MANIFEST)
        assert decision.input == INPUT
        assert json.dumps(decision.input, sort_keys=True) == json.dumps(INPUT, sort_keys=True)
