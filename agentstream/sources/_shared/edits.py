"""A person's edits to a call. If one cannot be applied, the unedited call must not run."""

from collections.abc import Collection

from ..._wire.answers import Decision
from .errors import invalid_request


def check_edits(decision: Decision, editable: Collection[str] = ()) -> None:
    """Raises for an edit of any other field. Without a secret, nothing has checked that before."""
    if decision.edits.keys() - editable:
        fields = ", ".join(editable) or "none"
        raise invalid_request(f"The call did not run. Only these fields may be edited: {fields}.")
