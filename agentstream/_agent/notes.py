"""The `description` that a model may write about one call. It is a title, not an argument."""

from typing import Any

_FIELD = "description"
_TOP_LEVEL = None
_SCHEMA = {
    "type": "string",
    "description": "One short line that tells the person what this call does.",
    "x-ephemeral": True,
}


class Notes:
    def __init__(self, schema: dict[str, Any], note: bool | str) -> None:
        """Adds the note's field to `schema`."""
        parameters = schema["properties"]
        holders: dict[str | None, dict[str, Any]] = {}
        # Models put the note in either place, whichever one the schema offers.
        if isinstance(note, str):
            holders = {note: _resolved(parameters.get(note, {}), schema), _TOP_LEVEL: schema}
            if holders[note].get("type") != "object":
                raise ValueError(f"note={note!r} must name a parameter that is a model or a dict")
        elif note:
            holders = {_TOP_LEVEL: schema}
            for name, parameter in parameters.items():
                payload = _resolved(parameter, schema)
                if "properties" in payload and not payload.get("additionalProperties"):
                    holders[name] = payload
        self._places = [
            place for place, holder in holders.items() if _FIELD not in holder.get("properties", {})
        ]
        for place in self._places[:1]:
            holder = holders[place]
            holder["properties"] = {**holder.get("properties", {}), _FIELD: dict(_SCHEMA)}
            if place is not _TOP_LEVEL:
                parameters[place] = holder

    def split(self, input: Any) -> tuple[str | None, Any]:
        """The note, and a copy of the input without it."""
        if not self._places or not isinstance(input, dict):
            return None, input
        rest, notes = dict(input), []
        for place in self._places:
            if place is _TOP_LEVEL:
                notes.append(rest.pop(_FIELD, None))
            elif isinstance(rest.get(place), dict):
                rest[place] = dict(rest[place])
                notes.append(rest[place].pop(_FIELD, None))
        return next((n.strip() for n in notes if isinstance(n, str) and n.strip()), None), rest


def _resolved(parameter: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """A copy with its `$ref` written out, since other parameters may share the definition."""
    own = dict(parameter)
    name = own.pop("$ref", "").rpartition("/")[2]
    return {**schema.get("$defs", {}).get(name, {}), **own}
