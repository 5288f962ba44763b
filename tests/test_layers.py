"""Each folder of the core includes only what docs/architecture.md allows it."""

import re

import pytest

from support import libraries

SOURCE = libraries.ROOT / "c_api"
PAGE = (libraries.ROOT / "docs/architecture.md").read_text(encoding="utf-8")
ROWS = {
    folder: re.findall("`(.+?)`", allowed)
    for folder, allowed in re.findall(r"^\| `(\w+)` \|.+\|(.*)\|$", PAGE, re.M)
}
FOLDERS = sorted({path.relative_to(SOURCE).parts[0] for path in SOURCE.glob("*/**/*.[ch]")} - {"cmake"})


def admitted(name):
    return {name}.union(*map(admitted, ROWS.get(name, ())))


@pytest.mark.parametrize("folder", FOLDERS)
def test_includes(folder):
    assert folder in ROWS
    strays = [
        f"{path.relative_to(SOURCE)} includes {header}"
        for path in (SOURCE / folder).rglob("*.[ch]")
        for header, owner in re.findall(r'#include "((\w+)/.+)"', path.read_text(encoding="utf-8"))
        if owner in FOLDERS and not {header, owner} & admitted(folder)
    ]
    assert not strays
