"""Gives each test a fresh graph of stock's, in either style of control flow."""

import zlib

import pytest


@pytest.fixture(autouse=True)
def fresh_graph(request):
    import numpy as np
    import tensorflow as tf

    from support import twins

    twins.rng.bit_generator.state = np.random.PCG64(zlib.crc32(request.node.name.encode())).state
    with tf.Graph().as_default():
        yield


@pytest.fixture(params=["functions", "frames"])
def each_style(request):
    """Runs the test with If and While, and with Switch, Merge and Enter."""
    import tensorflow as tf

    if request.param == "frames":
        tf.compat.v1.disable_control_flow_v2()
    yield
    tf.compat.v1.enable_control_flow_v2()
