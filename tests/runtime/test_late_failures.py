"""A mistake that stock finds only at run time stops no graph from being built, and fails its own runs."""

import numpy as np
import pytest

import pytfc
from pytfc import ops

MISTAKES = {
    "axis": (lambda x: ops.Cumsum(x, 1), "Axis 1"),
    "scalar": (lambda x: ops.ArgMax(ops.Sum(x, 0), 0), "Axis 0"),
    "key": (lambda x: ops.StringToHashBucketStrong(ops.AsString(x), num_buckets=2, key=[]), "Key must have"),
    "repeated axis": (lambda x: ops.Sum(x, [0, 0]), "duplicate"),
    "open dimension": (lambda x: ops.Tile(x, [-1]), "must be >= 0"),
    "other shape": (lambda x: ops.TanhGrad(x, np.ones(3, np.float32)), "must be equal"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_only_the_run_that_reaches_a_mistake_fails(name):
    mistake, message = MISTAKES[name]
    built = pytfc.Graph()
    with built.as_default():
        x = ops.Placeholder(dtype=np.float32, shape=[2])
        right, wrong = ops.Neg(x), mistake(x)
    for graph in built, pytfc.Graph.from_graph_def(built.to_graph_def()):
        session, feeds = pytfc.Session(graph), {x.name: np.array([1, 2], np.float32)}
        with pytest.raises(pytfc.errors.Error, match=message):
            session.run(wrong.name, feeds)
        assert session.run(right.name, feeds).tolist() == [-1, -2]


def test_an_old_graph_may_give_axes_as_a_matrix():
    text = """
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "axes" op: "Const" attr { key: "dtype" value { type: DT_INT32 } } attr { key: "value"
          value { tensor { dtype: DT_INT32 tensor_shape { dim { size: 1 } dim { size: 1 } } int_val: 0 } } } }
        node { name: "y" op: "Sum" input: ["x", "axes"] attr { key: "T" value { type: DT_FLOAT } } }
    """
    graph = pytfc.Graph.from_graph_def(text + "versions { producer: 20 }")
    assert pytfc.Session(graph).run("y:0", {"x:0": [1.0, 2.0]}) == 3
    with pytest.raises(pytfc.errors.InvalidArgumentError, match="at most rank 1"):
        pytfc.Graph.from_graph_def(text + "versions { producer: 21 }")
