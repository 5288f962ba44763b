import os
from pathlib import Path

import pytest

from support import libraries

# `make test-windows` runs these under Wine.
collect_ignore_glob = [] if libraries.ON_WINDOWS else ["test_*"]

SPELLINGS = {
    "backslashes": str,
    "slashes": Path.as_posix,
    "url": lambda path: f"file:///{path.as_posix()}",
    "long prefix": lambda path: f"\\\\?\\{path}",
    "no drive": lambda path: str(path)[2:],
    "relative": os.path.relpath,
    "relative to the drive": lambda path: path.drive + os.path.relpath(path),
    "other case": lambda path: str(path).swapcase(),
    "doubled slash": lambda path: path.as_posix().replace(":/", "://"),
}


@pytest.fixture(params=SPELLINGS)
def spell(request):
    return SPELLINGS[request.param]
