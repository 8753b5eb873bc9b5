"""The two models. Both speak Chat Completions, so the agent sees no difference."""

from collections.abc import AsyncIterable, Mapping
from typing import Any, Protocol

from openai import AsyncOpenAI

from .scripted import ScriptedModel


class Model(Protocol):
    name: str

    async def __call__(
        self, messages: list[Any], tools: list[Any], chat_id: str | None
    ) -> AsyncIterable[Any]:
        """Open a stream of chunks, or raise the provider's refusal."""


class OpenAIModel:
    def __init__(self, name: str, base_url: str, api_key: str) -> None:
        self.name = name
        # The agent retries, since it can tell the person why they wait.
        self._client = AsyncOpenAI(base_url=base_url, api_key=api_key, max_retries=0)

    async def __call__(
        self, messages: list[Any], tools: list[Any], chat_id: str | None
    ) -> AsyncIterable[Any]:
        return await self._client.chat.completions.create(
            model=self.name,
            messages=messages,
            tools=tools,
            stream=True,
            stream_options={"include_usage": True},
        )


def model_from(environment: Mapping[str, str]) -> Model:
    """A key alone is not enough: many shells have one, and its owner may not mean to spend it."""
    url, key = environment.get("OPENAI_BASE_URL"), environment.get("OPENAI_API_KEY")
    if not url:
        return ScriptedModel()
    if not url.startswith(("http://", "https://")):
        raise ValueError("OPENAI_BASE_URL must start with http:// or https://.")
    if not key:
        raise ValueError(
            "OPENAI_BASE_URL needs OPENAI_API_KEY. For a local server, any text will do."
        )
    return OpenAIModel(environment.get("OPENAI_MODEL") or "gpt-5", url, key)
