"""Write the TypeScript types from the JSON Schemas in this folder. Run it with `make schemas`."""

import json
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

FOLDER = Path(__file__).parent
# One for the wheel, and one for the npm package.
TARGETS = [FOLDER / "agentstream.d.ts", FOLDER.parent / "client/src/generated.ts"]
SCALARS = {"integer": "number"}
# Fields that take any JSON, and whose shape only the application knows.
PARAMETERS = {"manifest": "TManifest"}
HEADER = """\
// Generated from agentstream's JSON Schemas by `make schemas`. Do not edit.
//
//   useChat<UIMessage<AgentMetadata, AgentDataParts<Manifest>>>()
"""


def type_of(schema: Schema, indent: str = "") -> str:
    if "$ref" in schema:
        return "Manifest" + pascal(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return " | ".join(type_of(option, indent) for option in schema["anyOf"])
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    match schema.get("type"):
        case None if schema.keys() <= {"description"}:
            return "unknown"
        case list(names):
            return " | ".join(type_of(schema | {"type": name}, indent) for name in names)
        case "array":
            return f"Array<{type_of(schema['items'], indent)}>"
        case "object" if schema.get("properties") == {}:
            return "Record<string, never>"
        case "object" if "properties" not in schema:
            return f"Record<string, {type_of(schema.get('additionalProperties', {}), indent)}>"
        case "object":
            return object_type(schema, indent)
        case str(name):
            return SCALARS.get(name, name)
    raise TypeError(f"No TypeScript type is known for {schema!r}")


def object_type(schema: Schema, indent: str) -> str:
    inner, lines = indent + "  ", ""
    for name, field in schema["properties"].items():
        mark = "" if name in schema["required"] else "?"
        value = PARAMETERS.get(name) or type_of(field, inner)
        lines += f"{comment(field, inner)}{inner}{name}{mark}: {value};\n"
    return f"{{\n{lines}{indent}}}"


def comment(schema: Schema, indent: str = "") -> str:
    return f"{indent}/** {schema['description']} */\n" if "description" in schema else ""


def pascal(name: str) -> str:
    return name.title().replace("-", "")


def parameters(schema: Schema, default: str = "") -> str:
    used = [PARAMETERS[name] for name in schema.get("properties", ()) if name in PARAMETERS]
    return f"<{', '.join(name + default for name in used)}>" if used else ""


def declaration(name: str, schema: Schema) -> str:
    head = f"export type {name}{parameters(schema, ' = unknown')}"
    return f"{comment(schema)}{head} = {type_of(schema)};\n"


def data_parts(payloads: dict[str, Schema]) -> str:
    # An alias, since `UIMessage` wants an index signature, which an interface lacks.
    rows = "".join(
        f'  "{name}": {pascal(name)}Data{parameters(schema)};\n'
        for name, schema in payloads.items()
    )
    return (
        "/** The `data` of each `data-*` part. Add your own with `&`. */\n"
        f"export type AgentDataParts{parameters({'properties': PARAMETERS}, ' = unknown')} = "
        f"{{\n{rows}}};\n"
    )


def generate() -> str:
    parts = json.loads((FOLDER / "data-parts.json").read_bytes())["$defs"]
    manifest = json.loads((FOLDER / "manifest.json").read_bytes())
    metadata = parts.pop("messageMetadata")
    payloads = {
        type.removeprefix("data-"): part["properties"]["data"] for type, part in parts.items()
    }
    sections = [
        HEADER,
        declaration("AgentMetadata", metadata),
        data_parts(payloads),
        *(declaration(f"{pascal(name)}Data", schema) for name, schema in payloads.items()),
        declaration("Manifest", manifest),
        *(declaration(f"Manifest{pascal(name)}", item) for name, item in manifest["$defs"].items()),
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    for target in TARGETS:
        target.write_text(generate(), encoding="utf-8", newline="\n")
