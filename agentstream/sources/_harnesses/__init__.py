"""The parts of `runner`, `claude_agent` and `acp`, whose agents are programs of their own."""
