"""Runs op tests on each instruction set, and reports their differences from stock."""

import zlib

import pytest

from support import harness, processes, values

DIFFERENCES_SHOWN = 6


@pytest.fixture(params=[None, "avx2", "baseline"], ids=lambda isa: isa or "best")
def every_isa(request, monkeypatch):
    """Runs the test for each instruction set. On a CPU that lacks one, its best stands in."""
    monkeypatch.setattr(processes, "forced_isa", request.param)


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
