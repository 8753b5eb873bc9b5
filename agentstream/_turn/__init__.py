"""The one driver of a source through the translator, and the generators that are built on it.

Read `turn.py` first. `streams.py` has `ui_message_stream` and `sse_stream`.
"""
