"""`docs/reference.md` is current, and explains every public name."""

from docs.generate_reference import (
    PAGE,
    Function,
    generate,
    members,
    protocol_of,
    public_members,
    public_names,
)
from tests.test_public_api import PINNED


def pinned_names():
    lines = PINNED.read_text(encoding="utf-8").splitlines()
    return {line.partition("(")[0].partition(" ")[0] for line in lines}


def docstrings():
    """By full name. A member that implements a protocol may rely on the protocol's docstring."""
    pinned, found = pinned_names(), {}
    for module, names in public_names().items():
        for owner in names:
            found[f"{module}.{owner.name}"] = owner.doc
            protocol = protocol_of(owner, names)
            promised = members(protocol) if protocol else {}
            for name, member in public_members(owner).items():
                full_name = f"{module}.{owner.name}.{name}"
                if full_name in pinned or isinstance(member.node, Function):
                    found[full_name] = member.doc or promised.get(name, member).doc
    return found


def test_the_page_is_current():
    is_current = PAGE.read_text(encoding="utf-8") == generate()  # A diff would take long to make.
    assert is_current, "docs/reference.md is out of date: run `make reference`"


def test_the_generator_finds_every_pinned_name():
    assert pinned_names() - docstrings().keys() == set()


def test_every_public_name_has_a_docstring():
    assert [name for name, doc in docstrings().items() if not doc] == []
