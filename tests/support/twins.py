"""One graph, built with stock's Python, in a session of stock's and in two of ours: usual and unoptimised."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

import pytfc
from pytfc import ffi, lib
from support.plans import outline

v1 = tf.compat.v1
rng = np.random.default_rng(0)
PLAIN = config_pb2.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def _checked(function, *arguments):
    with pytfc.Status() as status:
        result = function(*arguments, status.pointer)
        status.check()
        return result


def plain_session(graph):
    options, config = (
        ffi.gc(lib.TF_NewSessionOptions(), lib.TF_DeleteSessionOptions),
        PLAIN.SerializeToString(),
    )
    _checked(lib.TF_SetConfig, options, config, len(config))
    session = pytfc.Session.__new__(pytfc.Session)
    session._take(graph, _checked(lib.TF_NewSession, graph.pointer, options))
    return session


def added_gradients(graph, y, xs):
    """Adds our own gradients of stock's tensors to our graph, and gives their names."""
    ports = [
        (lib.TF_GraphOperationByName(graph.pointer, item.op.name.encode()), item.value_index)
        for item in (y, *xs)
    ]
    found = ffi.new("TF_Output[]", len(xs))
    _checked(
        lambda status: lib.TF_AddGradients(
            graph.pointer, ports[:1], 1, ports[1:], len(xs), ffi.NULL, status, found
        )
    )
    return [f"{ffi.string(lib.TF_OperationName(port.oper)).decode()}:{port.index}" for port in found]


def assert_alike(ours, stock, tolerance):
    """Floats are held to a share of the largest value, and all else must be equal."""
    for mine, theirs in zip(tf.nest.flatten(ours), tf.nest.flatten(stock), strict=True):
        if theirs is None:
            assert mine is None
            continue
        theirs = np.asarray(theirs, object if isinstance(theirs, bytes) else None)
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind in "fc":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(mine, theirs, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(mine, theirs)


class Twins:
    """Make it once the default graph is complete."""

    def __init__(self):
        graph = v1.get_default_graph()
        initializers = [v1.global_variables_initializer(), v1.tables_initializer()]
        self.stock = v1.Session(graph=graph, config=PLAIN)
        self.graph = pytfc.Graph.from_graph_def(graph.as_graph_def().SerializeToString())
        self.ours = pytfc.Session(self.graph), plain_session(self.graph)
        self.run(initializers)

    @staticmethod
    def _named(fetches, feeds):
        names = tf.nest.map_structure(lambda fetch: fetch.name, fetches)
        return names, {tensor.name: value for tensor, value in (feeds or {}).items()}

    def run(self, fetches, feeds=None, tolerance=1e-5):
        expected = self.stock.run(fetches, feeds)
        for session in self.ours:
            assert_alike(session.run(*self._named(fetches, feeds)), expected, tolerance)
        return expected

    def refuse(self, fetches, feeds=None):
        """All fail, with the same code. Gives our message."""
        with pytest.raises(tf.errors.OpError) as stock:
            self.stock.run(fetches, feeds)
        return self._fail_like(stock.value, fetches, feeds)

    def _fail_like(self, error, fetches, feeds):
        for session in self.ours:
            with pytest.raises(pytfc.errors.Error) as ours:
                session.run(*self._named(fetches, feeds))
            assert ours.value.code == error.error_code, ours.value
        return str(ours.value)

    def agree(self, fetches, feeds=None):
        """Whichever stock does. Gives the code of its failure, or None."""
        try:
            self.run(fetches, feeds)
        except tf.errors.OpError as stock:
            self._fail_like(stock, fetches, feeds)
            return stock.error_code
        return None

    def plan(self, fetches, feeds):
        return self.ours[0].plan(*self._named(fetches, feeds))

    def outline(self, fetches, feeds):
        return outline(self.plan(fetches, feeds))
