"""Approvals: a gated tool runs at most once for one approval, with the input that its card showed.

Read `record.py` first: the server's record of a chat's cards is the only proof of any of that.
`answers.py` holds a request against the record, and `desk.py` takes the answered cards from it
when the turn starts, and enters the turn's new ones. `parsing.py` is the way in for an endpoint of
one's own. `matching.py` helps a source tie the answers to its paused run, and `released.py` reads
the signed cards of earlier releases.
"""
