"""The parts of `sources.openai_agents`, which imports them once it knows the extra is there."""
