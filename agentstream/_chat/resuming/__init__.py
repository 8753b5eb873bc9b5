"""The readers of a turn that they did not begin.

`follower.py` replays a turn's log and follows it, from whichever copy is ahead. If the turn has
lost its worker, `lost_turn.py` closes it or takes it over. `watcher.py` lets idle pages wait for a
chat to change. Start with `follower.py`.
"""
