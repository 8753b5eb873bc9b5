"""The mappers of `openai_chat`, `openai_responses` and `anthropic`. They import no SDK."""
