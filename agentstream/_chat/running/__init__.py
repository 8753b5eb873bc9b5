"""The worker that holds a turn.

`worker.py` starts, stops and drains this process's turns. Each is a `Producer`, which writes the
agent's frames to a `Log` in memory, so that nothing can slow the agent. From there `saving.py`
appends them to a history, and `mirror.py` copies them to a store. Start with `producer.py`.
"""
