"""Rewrites every scenario's expected files from what the library and the real client do now."""

import json
import logging

from golden import SCENARIOS, VERSIONS
from tests.client import Client, Target


def outputs(scenario, client, sdk_version):
    result = scenario.play(client, Target(f"{sdk_version}-first", sdk_version))[-1]
    if result.refusal:
        raise SystemExit(f"{scenario.name}: version {sdk_version} refused it: {result.refusal}")
    for number, request in enumerate(result.requests[: len(scenario.turns)], start=1):
        yield f"turn-{number}.sse", request.response
    yield "message.json", json.dumps(result.message, indent=2, ensure_ascii=False).encode() + b"\n"


def regenerate(scenario, client):
    default, *_ = played = [dict(outputs(scenario, client, version)) for version in VERSIONS]
    for stale in [*scenario.folder.glob("*.sse"), *scenario.folder.glob("message*.json")]:
        stale.unlink()
    for version, files in zip(VERSIONS, played, strict=True):
        for name, content in files.items():
            if files is default or content != default.get(name):
                scenario.path(name, version).write_bytes(content)


logging.disable()  # Several scenarios fail on purpose.
with Client() as client:
    for scenario in SCENARIOS.values():
        regenerate(scenario, client)
print(f"Regenerated {len(SCENARIOS)} scenarios. Read `git diff golden` before you commit it.")
