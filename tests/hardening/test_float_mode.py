"""Kernels flush denormals and round to nearest. The caller and its callbacks keep their own mode."""

import contextlib
import ctypes
import platform

import numpy as np
import pytest

import pytfc
from pytfc import ops

F = np.float32
LIBM = ctypes.CDLL("libm.so.6")
UPWARD = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
COUNT = 1 << 20  # Enough for workers to help.


@contextlib.contextmanager
def rounding_up():
    LIBM.fesetround(UPWARD)
    try:
        yield
        assert own_mode() == (True, True)
    finally:
        LIBM.fesetround(0)


def own_mode():
    """Whether this thread keeps denormals, and whether it rounds up."""
    return bool(F(1e-20) * F(1e-20) > 0), bool(F(1) + F(1e-10) > 1)


def eagerly(function, x):
    with pytfc.Context(threads=3):
        return function(pytfc.tensor(x)).numpy()


def asynchronously(function, x):
    with pytfc.Context(threads=3, asynchronous=True):
        return function(pytfc.tensor(x)).numpy()


def traced(function, x):
    return eagerly(pytfc.function(function), x)


def in_a_session(function, x):
    graph = pytfc.Graph()
    with graph.as_default():
        fed = ops.Placeholder(dtype=pytfc.float32)
        result = function(fed)
    return pytfc.Session(graph, threads=3).run(result, {fed: x})


def folded(function, x):
    graph = pytfc.Graph()
    with graph.as_default():
        result = function(ops.Identity(x[:4]))
    return pytfc.Session(graph).run(result)


every_way = pytest.mark.parametrize("run", [eagerly, asynchronously, traced, in_a_session, folded])


@every_way
def test_denormals_are_flushed(run):
    assert not run(lambda x: x * x, np.full(COUNT, 1e-20, F)).any()
    assert not run(lambda x: x * 1e20, np.full(COUNT, 1e-40, F)).any()
    assert own_mode() == (True, False)


@every_way
def test_a_denormal_that_is_only_moved_keeps_its_bits(run):
    assert (run(lambda x: ops.ReverseV2(x, [0]), np.full(8, 1e-40, F)) == F(1e-40)).all()


@every_way
def test_rounding_is_to_nearest(run):
    x = np.full(COUNT, 1e-10, F)
    with rounding_up():
        result = run(lambda x: x + 1.0, x)
    assert (result == 1).all()


def test_numbers_become_text_as_with_rounding_to_nearest():
    with rounding_up():
        text = ops.AsString(F(0.25), precision=1)
    assert text.item() == b"0.2"


seen = []


@pytfc.numpy_op("NoteFloatMode", inputs=["x: float"], outputs=["y: float"])
def note_float_mode(x):
    seen.append(own_mode())
    return x


@pytest.mark.parametrize("run", [eagerly, traced, in_a_session])
def test_a_python_op_runs_in_the_callers_mode_and_the_next_op_does_not(run):
    x = np.full(4, 1e-10, F)
    seen.clear()
    with rounding_up():
        result = run(lambda x: note_float_mode(x) + 1.0, x)
    assert seen == [(True, True)]
    assert (result == 1).all()
