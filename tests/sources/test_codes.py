import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_code_of_a_source_is_documented():
    files = [*ROOT.glob("agentstream/sources/**/*.py"), *ROOT.glob("agentstream/_*/errors.py")]
    written = "".join(file.read_text() for file in files)
    given = set(re.findall(r'(?:code=|failed\()"(\w+)"', written))
    listed = set(re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/errors.md").read_text(), re.M))
    assert "approval_expired" in given and given <= listed
