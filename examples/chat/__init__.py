"""A chat whose agent edits its own configuration. `make chat` serves it."""
