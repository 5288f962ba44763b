"""Fixtures for tests that start the tasks of a cluster."""

import ctypes
import os

import pytest

from cluster.tasks import Process
from pytfc.conformance.network import isolate_network
from support import libraries


@pytest.fixture
def start():
    """Starts a process of "ours", of "stock", or with no library. All are killed when the test ends.

    They get a network of their own where one can be made. Stock, which listens on every interface, needs one.
    """
    original, started = os.open("/proc/thread-self/ns/net", os.O_RDONLY), []
    is_isolated = isolate_network(with_new_user=False)

    def start_one(kind):
        if kind != "ours" and not is_isolated:
            pytest.skip("no private network can be made for stock's server")
        started.append(
            Process({"ours": libraries.our_library(), "stock": libraries.stock_library(), None: ""}[kind])
        )
        return started[-1]

    yield start_one
    for process in started:
        if process.process.returncode is None:
            process.kill()
    if is_isolated:
        assert ctypes.CDLL(None).setns(original, 0) == 0
    os.close(original)
