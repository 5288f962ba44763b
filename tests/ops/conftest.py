import zlib

import pytest

from ops import harness, values

DIFFERENCES_SHOWN = 6


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    values.reseed(zlib.crc32(item.name.encode()))
    harness.differences = found = []
    try:
        result = yield
    finally:
        harness.differences = None
    if found:
        pytest.fail("\n".join([f"{len(found)} cases differ:", *found[:DIFFERENCES_SHOWN]]), pytrace=False)
    return result
