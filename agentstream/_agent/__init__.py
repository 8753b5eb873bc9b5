"""Agents as functions: `async def agent(run)` yields events, wherever it runs.

Read `run.py` first, for what an agent is given and the order of its run. `tools.py` makes a tool of
a function, and `calling.py` validates, gates and runs its calls.
"""
