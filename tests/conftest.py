"""The libraries under test, and the settings that every test runs with."""

import os

import pytest

from support import libraries

os.environ["TFC_VERIFY_IR"] = "1"


@pytest.fixture(scope="session")
def our_library():
    path = libraries.our_library()
    assert path.exists(), f"{path} is missing: run `make build`, or set PYTFC_LIBRARY"
    return path


@pytest.fixture(scope="session")
def stock_library():
    return libraries.stock_library()
