"""`ChatApp`: turns that outlive their requests, on any number of workers.

Read `turn.py` first, for the states of a turn, and then `record.py`, for where that state is kept:
`in_history.py` in the chat's rows, or `in_store.py` in a store. A request comes in by `routes.py`,
passes `access.py`, and proposes one change, which `changes.py` judges. `running/` is the worker
that then holds the turn, and `resuming/` is everyone else who reads it. `chats.py` and `inbox.py`
are what an app can do from Python, and the routes are built on them.
"""
