"""The parts of `sources.pydantic_ai`, which imports them once it knows the extra is installed."""
