"""Keeps the server's variables from Claude Code, and Claude Code's keys from the server's log."""

import dataclasses
import os

from claude_agent_sdk import ClaudeAgentOptions

from ..._base.log import log
from .._shared.environment import child_environment, without_keys_of

_OWN = ("ANTHROPIC_*", "CLAUDE_*", "DISABLE_*", "MAX_*_TOKENS", "MCP_*TIMEOUT", "BASH_*_TIMEOUT_MS")
# A cloud's credentials open more than its models, so they go only where that cloud is the provider.
_OF_PROVIDERS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_*",),
    "CLAUDE_CODE_USE_VERTEX": ("GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*", "CLOUD_ML_*", "VERTEX_*"),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_*", "IDENTITY_ENDPOINT", "IDENTITY_HEADER"),
}


def in_plain_environment(options: ClaudeAgentOptions) -> ClaudeAgentOptions:
    """The SDK lays `env` over the whole of `os.environ`, so the rest can only be made empty."""
    chosen = {**os.environ, **options.env}
    clouds = (
        pattern
        for switch, patterns in _OF_PROVIDERS.items()
        if chosen.get(switch, "").lower() not in ("", "0", "false")
        for pattern in patterns
    )
    env = dict.fromkeys(os.environ, "") | child_environment(options.env, *_OWN, *clouds)

    def report(line: str) -> None:
        log.warning("Claude Code wrote to stderr: %r", without_keys_of(env, line))

    return dataclasses.replace(options, env=env, stderr=options.stderr or report)
