"""The streams of providers and agent frameworks, as events. Import the module that you need."""

__all__: list[str] = []
