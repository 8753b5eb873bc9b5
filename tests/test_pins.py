"""The committed pins cover all that `make` installs, and work with any mirror of the registries."""

import json
import re
import tomllib
from importlib.metadata import requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.servers import ROOT

PINS = [
    line
    for line in (ROOT / ".ci/constraints.txt").read_text().splitlines()
    if not line.startswith("#")
]


def group(groups, name):
    for entry in groups[name]:
        yield from [entry] if isinstance(entry, str) else group(groups, entry["include-group"])


def with_dependencies(requirements):
    """The names of these installed packages, and of all that they need here."""
    seen, waiting = set(), [(Requirement(text), "") for text in requirements]
    while waiting:
        requirement, parents_extra = waiting.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": parents_extra}):
            continue
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += [(Requirement(text), extra) for text in requires(name) or ()]
    return {name for name, _ in seen}


def test_every_python_package_is_pinned():
    """A constraint binds only the package that it names, so a new dependency would float."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = with_dependencies(
        [
            *settings["build-system"]["requires"],
            *settings["project"]["dependencies"],
            *group(settings["dependency-groups"], "dev"),
        ]
    )
    unpinned = needed - {Requirement(pin).name for pin in PINS}
    assert not unpinned, "Run `make lock UPGRADE=no`."


def test_a_python_pin_is_a_name_and_a_version():
    assert [pin for pin in PINS if not re.fullmatch(r"[a-z0-9-]+==[\w.]+( ; [^/]+)?", pin)] == []


def test_every_npm_folder_has_a_lock_with_no_download_address():
    makefile = (ROOT / "Makefile").read_text()
    [page] = re.findall(r"^PAGE := (.+)", makefile, re.MULTILINE)
    [folders] = re.findall(r"^NPM_FOLDERS := (.+)", makefile, re.MULTILINE)
    for folder in folders.replace("$(PAGE)", page).split():
        lock = json.loads((ROOT / folder / "package-lock.json").read_text())
        addresses = [package.get("resolved", "") for package in lock["packages"].values()]
        assert [address for address in addresses if "://" in address] == [], "Run `make lock`."
