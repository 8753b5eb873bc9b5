from dataclasses import replace
from functools import partial

import pytest

from agentstream._chat.stored_chat import ChatRecord, StoredChat
from agentstream._chat.turn import MOVES
from agentstream.history._queries import Queries

from .people import play


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_nothing_runs_twice_is_lost_or_stays_busy(first):
    plays = [play(seed) for seed in range(first, first + 20)]
    assert any(token.startswith("pay") for each in plays for token in each.ran)


@pytest.mark.parametrize("seed", [238, 557], ids=["a closing loop", "a page that is behind"])
def test_a_rare_seed_holds(seed):
    assert play(seed).acknowledged


def test_it_fails_without_the_revision_check(monkeypatch):
    save = Queries.save

    def unchecked(self, write, db):
        now = self._one(write.chat.id, db)
        return save(self, write if now is None else replace(write, expected=now), db)

    monkeypatch.setattr(Queries, "save", unchecked)
    with pytest.raises(AssertionError, match=r"Seed \d+ fails"):
        for seed in range(200):
            play(seed)


def test_each_write_is_a_move_in_the_table_of_states(monkeypatch):
    seen, save, stop = set(), Queries.save, Queries.stop

    def watched(queries, chat_id, db, write):
        def state():
            header = queries._one(chat_id, db)
            return StoredChat(None, None, chat_id, header, (), ChatRecord.of(header)).state

        before, result = state(), write()
        seen.add((before, state()))
        return result

    monkeypatch.setattr(
        Queries, "save", lambda q, w, db: watched(q, w.chat.id, db, partial(save, q, w, db))
    )
    monkeypatch.setattr(
        Queries, "stop", lambda q, id, turn, db: watched(q, id, db, partial(stop, q, id, turn, db))
    )
    for seed in range(20):
        play(seed)
    changes = {(before, after) for before, after in seen if before is not after}
    assert len(changes) > 6
    assert changes <= {(before, after) for before in MOVES for after in MOVES[before].values()}
