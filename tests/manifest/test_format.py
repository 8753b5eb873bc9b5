"""The stored format, and its way to the browser and back."""

import pytest

from agentstream.manifest import Change, ManifestError, build
from tests.support import Script

CHANGE = Change("prompt.md", "Be brief.\n", "Be kind.\n", base_revision="r7")


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "run.sh"
    path.write_bytes(b"echo hi\n")
    path.chmod(0o755)
    return path


def test_version_1_is_frozen(script):
    """Pending approvals hold this format. A change to it needs a new version."""
    assert build(root=script.parent, files=["run.sh"], changes=[CHANGE]) == {
        "version": 1,
        "files": [
            {
                "path": "run.sh",
                "bytes": 8,
                "digest": "ab08508fdf5ca4da5c4995987bc41c56c048aaa5eeb046417ae4049b7d40286e",
                "executable": True,
            }
        ],
        "totalBytes": 8,
        "diffs": [
            {
                "target": "prompt.md",
                "baseRevision": "r7",
                "diff": "diff --git a/prompt.md b/prompt.md\n"
                "--- a/prompt.md\n+++ b/prompt.md\n@@ -1 +1 @@\n-Be brief.\n+Be kind.\n",
                "truncated": False,
                "addedLines": 1,
                "removedLines": 1,
                "beforeDigest": "96fb1c7f068c5ce63e2b45fc4aea602d48d5302be6ca033f3e1f0c7148558a49",
                "afterDigest": "f32bf5e09516390e83144b4a66afea2f104e1b229bc809baed4f8efb0f3a1d39",
            }
        ],
        "digest": "89ac342c7ce6f8033c45316d4748adcd946f57b64053f0af47cb5ef72b859545",
    }


def test_the_digest_covers_content_path_and_executable_bit(script):
    def digest():
        return build(root=script.parent, files=["."])["digest"]

    digests = {digest()}
    script.touch()
    assert digest() in digests
    for alter in (
        lambda: script.write_bytes(b"echo ho\n"),
        lambda: script.chmod(0o644),
        lambda: script.rename(script.with_name("other.sh")),
        lambda: script.touch(),
    ):
        alter()
        digests.add(digest())
    assert len(digests) == 5


def test_no_two_changes_share_a_digest():
    shown = "line\n" * 500
    changes = [
        Change("a", "b", "c"),
        Change("a", "c", "b"),
        Change("ab", "", "c"),
        Change("a", "", "bc"),
        Change("a", None, "bc"),
        Change("a", "bc", ""),
        Change("a", "bc", None),
        *(Change("a", "b", "c", revision) for revision in ["", "null", "\x1b", "<U+001B>"]),
        *(Change("a", "", after) for after in ["é", "\udcc3\udca9", "\ud800", "\ufffd", "?"]),
        *(Change("a", "", shown + unseen) for unseen in "xy"),
    ]
    assert len({build(changes=[change])["digest"] for change in changes}) == len(changes)


def test_the_order_of_changes_matters_only_within_a_target():
    first, second = Change("a", "1", "2"), Change("a", "2", "3")
    assert build(changes=[first, CHANGE]) == build(changes=iter([CHANGE, first]))
    assert build(changes=[first, second])["digest"] != build(changes=[second, first])["digest"]


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda: build(files=["a"]), ValueError, "needs a root"),
        (lambda: build(files="a"), TypeError, "not one path"),
        (lambda: build(changes=[("a", "b", "c")]), TypeError, "list of Change"),
        (lambda: Change("a", {}, ""), TypeError, "Change.before must be a str, bytes or None"),
        (lambda: Change("a", "", "", 7), TypeError, "Change.base_revision"),
        (lambda: build(changes=[Change("", "a", "b")]), ManifestError, "needs a target"),
        (lambda: build(changes=[Change("x" * 5000, "a", "b")]), ManifestError, "4096 bytes"),
    ],
)
def test_a_mistake_is_named(mistake, error, cause):
    with pytest.raises(error, match=cause):
        mistake()


def test_a_manifest_comes_back_from_the_real_client_unchanged(client, target, script):
    script.with_name("odd\n\udcff").touch()
    odd = Change("\ud800", b"\xff\0\r\n", "\u2028😀", base_revision="\udc00")
    manifest = build(root=script.parent, files=["."], changes=[CHANGE, odd])
    call = {"toolCallId": "c1", "toolName": "save", "input": {}}
    ask = {"type": "tool-approval-request", "approvalId": "a1", **call, "manifest": manifest}
    done = {"type": "tool_result", "id": "c1", "output": "saved"}
    server = Script(target.sdk_version, [ask], [done])
    chat = client.chat(target.release, server)
    chat.send("Save it")
    chat.approve()
    [decision] = server.requests[-1].decisions
    assert decision.verified
    assert decision.manifest == manifest
