"""A timeout or Ctrl-C ends a long op. Left alone, each of these takes from seconds to hours."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import pytfc
from pytfc import ops
from support import libraries

ONES = [1, 1, 1, 1]
SAME = {"strides": ONES, "padding": "SAME"}


def attention(x):
    return ops.BatchMatMulV2(ops.Softmax(ops.BatchMatMulV2(x, x, adj_y=True)), x)


def input_gradient(dy, w):
    return ops.Conv2DBackpropInput(list(dy.shape), w, dy, **SAME)


def filter_gradient(x):
    return ops.Conv2DBackpropFilter(x, [99, 99, 16, 16], x, **SAME)


def convolve(x, w):
    return ops.Conv2D(x, w, **SAME)


def depthwise(x, w):
    return ops.DepthwiseConv2dNative(x, w, **SAME)


def pool(x):
    return ops.AvgPool(x, ksize=[1, 200, 200, 1], **SAME)


IMAGE = (1, 512, 512, 16)
LONG_OPS = {
    "product": (lambda x: x @ x, "f4", [(7000, 7000)]),
    "batch of products": (lambda x: x @ x, "f4", [(2, 5000, 5000)]),
    "product of doubles": (lambda x: x @ x, "f8", [(5000, 5000)]),
    "product of integers": (lambda x: x @ x, "i8", [(4000, 4000)]),
    "convolution": (convolve, "f4", [IMAGE, (99, 99, 16, 16)]),
    "grouped convolution": (convolve, "f4", [IMAGE, (199, 199, 2, 16)]),
    "convolution of doubles": (convolve, "f8", [IMAGE, (99, 99, 16, 16)]),
    "depthwise convolution": (depthwise, "f4", [IMAGE, (199, 199, 16, 1)]),
    "input gradient": (input_gradient, "f4", [IMAGE, (99, 99, 16, 16)]),
    "filter gradient": (filter_gradient, "f4", [IMAGE]),
    "pooling": (pool, "f4", [IMAGE]),
    "attention": (attention, "f4", [(1, 200_000, 16)]),
}


def prepared(name):
    function, dtype, shapes = LONG_OPS[name]
    if name == "attention":
        function = pytfc.function(function)
    inputs = [ops.Fill(list(shape), np.ones((), dtype)) for shape in shapes]
    return lambda: function(*inputs)


def cpu_seconds_until(error, work):
    """CPU time, so that a busy machine does not count."""
    start = time.process_time()
    with pytest.raises(error):
        work()
    return time.process_time() - start


@libraries.unsanitized
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", LONG_OPS)
def test_a_timeout_ends_a_long_op(name, threads):
    with pytfc.Context(threads=threads, timeout=0.05):
        assert cpu_seconds_until(pytfc.errors.DeadlineExceededError, prepared(name)) < threads
        assert ops.Neg(1.0).item() == -1


@pytest.mark.parametrize("name", ["convolution", "attention"])
def test_ctrl_c_ends_a_long_op(name):
    with pytfc.Context(threads=3):
        work = prepared(name)
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        assert cpu_seconds_until(KeyboardInterrupt, work) < 3


def test_weights_that_a_stopped_run_packed_are_whole():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(3, 3, 256, 256)).astype("f4")
    images = rng.normal(size=(16, 96, 96, 256)).astype("f4")
    graph = pytfc.Graph()
    with graph.as_default():
        x = ops.Placeholder(dtype=pytfc.float32)
        y = convolve(x, weights)
    session, small = pytfc.Session(graph, threads=1), images[:1, :32, :32]
    with pytest.raises(pytfc.errors.DeadlineExceededError):
        session.run(y, {x: images}, timeout=0.02)
    np.testing.assert_array_equal(session.run(y, {x: small}), pytfc.Session(graph).run(y, {x: small}))
