"""The agent's shared state, as one data part."""

from collections.abc import Iterator
from typing import Any

from ... import events
from ..._base.extras import needs_extra
from ..._base.log import log
from ...events import Event
from .._shared.fields import Json, mappings

with needs_extra("ag-ui"):
    import jsonpatch
    import jsonpointer


class SharedState:
    def __init__(self, initial: Any) -> None:
        self._state = {} if initial is None else initial

    def feed(self, event: Json) -> Iterator[Event]:
        if event["type"] == "STATE_SNAPSHOT":
            self._state = event.get("snapshot")
        else:
            try:
                self._state = jsonpatch.apply_patch(self._state, mappings(event.get("delta")))
            except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
                log.warning("A STATE_DELTA does not fit the agent's state, and was skipped.")
                return
        yield events.data("state", self._state, id="state")
