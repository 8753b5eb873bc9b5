"""Coverage-guided fuzzing of what reads outside input. Run it with `make fuzz`.

Each target has `SEEDS`, `WORDS` and `check(data)`, which raises if a promise is broken. Only
`__main__` needs atheris, so the tests run the same checks.
"""
