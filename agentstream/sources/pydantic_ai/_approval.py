"""Approval of a manifest, asked for by the tool itself."""

from typing import Any

from pydantic_ai import ApprovalRequired, RunContext

from ..._approvals.matching import is_unchanged
from ..._base.limits import DEFAULT_LIMITS
from ..._base.values import plain
from .._shared.fields import mapping

SHOWN = "agentstream_manifest"
"""In an approved call's metadata, the manifest that its card showed."""


def require_approval(context: RunContext[Any], manifest: Any) -> None:
    """In a tool: return only once a person has approved this very manifest.

    The tool runs again from its start after the answer. If the manifest that it builds then is
    another, the person is asked again. The agent must be run by `stream`.
    """
    manifest = plain(manifest, DEFAULT_LIMITS) or None
    if context.tool_call_approved:
        metadata = mapping(context.tool_call_metadata)
        if SHOWN not in metadata:
            raise RuntimeError("require_approval needs the approval to come by pydantic_ai.stream")
        if is_unchanged(metadata[SHOWN], manifest):
            return
    raise ApprovalRequired(manifest)
