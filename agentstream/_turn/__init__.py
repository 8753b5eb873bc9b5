"""The one driver of a source through the translator, and the generators that are built on it."""
