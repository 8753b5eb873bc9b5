"""Agents as functions: `async def agent(run)` yields events, wherever it runs."""
