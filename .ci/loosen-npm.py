"""Rewrites each given package.json to ask for the newest release of what it names."""

import json
import sys
from pathlib import Path


def newest(name: str, wanted: str) -> str:
    """An alias such as `ai-5-last` stays in its major, and `ai-5-first` stays where it is."""
    if name.endswith("-first") or wanted.startswith("file:"):
        return wanted
    if wanted.startswith("npm:"):
        package, version = wanted.rsplit("@", 1)
        return f"{package}@{version.split('.')[0]}"
    return "latest"


for path in map(Path, sys.argv[1:]):
    manifest = json.loads(path.read_text())
    for section in ("dependencies", "devDependencies"):
        for name, wanted in manifest.get(section, {}).items():
            manifest[section][name] = newest(name, wanted)
    path.write_text(json.dumps(manifest, indent=2) + "\n")
