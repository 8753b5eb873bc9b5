"""The parts of `sources.langgraph`, which imports them once it knows the extra is installed."""
