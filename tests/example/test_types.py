"""The TypeScript types follow the JSON Schemas, and the compiler holds a page to them."""

import json
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from agentstream import manifest
from schemas import typescript

pytestmark = pytest.mark.programs

ROOT = Path(__file__).parent.parent.parent
TSC = ROOT / "examples/chat/page/node_modules/.bin/tsc"


@pytest.fixture
def built():
    changes = [manifest.Change("new", None, "a\n"), manifest.Change("old", "a\n", "b\n", "r1")]
    return manifest.build(root=ROOT, files=["Makefile"], changes=changes)


def test_the_types_match_the_schemas():
    for target in typescript.TARGETS:
        assert target.read_text(encoding="utf-8") == typescript.generate(), "`make schemas`"


def test_a_built_manifest_fits_its_schema(built):
    validator = Draft202012Validator(json.loads((ROOT / "schemas/manifest.json").read_bytes()))
    assert validator.is_valid(built)
    assert not validator.is_valid(built | {"files": [{"path": "a"}]})


def test_the_compiler_takes_real_data_and_refuses_wrong_data(built, tmp_path):
    (tmp_path / "agentstream.d.ts").write_bytes(typescript.TARGETS[0].read_bytes())
    (tmp_path / "page.ts").write_text(f"""
        import type {{ AgentDataParts, AgentMetadata, Manifest }} from "./agentstream";

        const card: AgentDataParts<Manifest>["approval-manifest"] =
            {{ toolCallId: "c", approvalId: "a", manifest: {json.dumps(built)} }};
        const cleared: AgentMetadata = {{ error: null, usage: {{ input: 1 }} }};
        // @ts-expect-error
        const nullable: string = card.manifest.diffs[0].baseRevision;
        // @ts-expect-error
        const noCode: AgentDataParts["agent-error"] = {{ errorText: "x" }};
        // @ts-expect-error
        (card as AgentDataParts["approval-manifest"]).manifest.files;
    """)
    command = [TSC, "--strict", "--noEmit", "--lib", "es5", "page.ts"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
