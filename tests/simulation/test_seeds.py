from dataclasses import replace

import pytest

from agentstream.history._queries import Queries

from .people import play


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_nothing_runs_twice_is_lost_or_stays_busy(first):
    plays = [play(seed) for seed in range(first, first + 20)]
    assert any(token.startswith("pay") for each in plays for token in each.ran)


def test_it_fails_without_the_revision_check(monkeypatch):
    save = Queries.save

    def unchecked(self, write, db):
        now = self._one(write.chat.id, db)
        return save(self, write if now is None else replace(write, expected=now), db)

    monkeypatch.setattr(Queries, "save", unchecked)
    with pytest.raises(AssertionError, match=r"Seed \d+ fails"):
        for seed in range(200):
            play(seed)
