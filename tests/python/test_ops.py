"""`pytfc.ops`: one call that runs eagerly or adds to a graph."""

import ast
import inspect
from pathlib import Path

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from support.programs import python

CALLS = {
    "attrs by keyword": (lambda x: ops.MatMul(x, x, transpose_b=True), [[5, 11], [11, 25]]),
    "attrs by position": (lambda x: ops.Sum(x, [1], True), [[3], [7]]),
    "another name for an input": (lambda x: ops.Sum(input=x, axis=0), [4, 6]),
    "inputs by keyword": (lambda x: ops.Sub(y=x, x=5), [[4, 3], [2, 1]]),
    "a list of inputs": (lambda x: ops.ConcatV2([x, [[5, 6]]], 0), [[1, 2], [3, 4], [5, 6]]),
    "a list of outputs": (lambda x: ops.Split(1, x, num_split=2), [[[1], [3]], [[2], [4]]]),
    "a list of one": (lambda x: ops.Split(0, x, num_split=1), [[[1, 2], [3, 4]]]),
    "a list of types": (lambda x: ops.IdentityN([x[0], "a"]), [[1, 2], b"a"]),
    "two outputs": (lambda x: ops.TopKV2(x, 1), ([[2], [4]], [[1], [1]])),
    "tensors inside a list": (lambda x: ops.Reshape(x, [ops.Size(x), -1]), [[1], [2], [3], [4]]),
    "a type": (lambda x: ops.Cast(x / 2, DstT=np.int8), [[0, 1], [1, 2]]),
    "a tensor attr": (lambda x: ops.Const(value=[1, 2], dtype="float32") * x[0], [1, 4]),
    "a shape": (lambda x: ops.EnsureShape(x, shape=[None, 2])[1], [3, 4]),
    "a float": (lambda x: ops.LeakyRelu(-x[0], alpha=0.5), [-0.5, -1]),
    "lists and strings": (
        lambda x: ops.MaxPool(x[None, ..., None], [1, 2, 2, 1], (1, 1, 1, 1), "VALID"),
        [[[[4]]]],
    ),
    "only Python numbers": (lambda x: ops.Sqrt(4) + ops.AddV2(1, 0.5) + x[0, 0], 4.5),
    "an empty list": (lambda x: ops.Reshape(x[:1, :1], []), 1),
    "a mask and an array": (lambda x: x[x[:, 0] > 2, [1, 0]], [4, 3]),
}


def plain(result):
    return type(result)(map(plain, result)) if isinstance(result, list | tuple) else result.tolist()


@pytest.mark.parametrize("name", CALLS)
def test_a_call_means_the_same_everywhere(name):
    call, expected = CALLS[name]
    x = np.array([[1, 2], [3, 4]], np.float32)
    for _ in range(2):  # The second call takes a prepared op.
        assert plain(call(pytfc.tensor(x))) == expected
    assert plain(pytfc.function(call)(x)) == expected
    with pytfc.Graph() as graph, pytfc.Session(graph) as session:
        feed = ops.Placeholder(dtype=pytfc.float32, shape=[2, 2])
        assert plain(session.run(call(feed), {feed: x})) == expected


def test_attrs_that_compare_equal_are_not_confused():
    x = pytfc.tensor(-1.0)
    assert [bool(np.signbit(ops.LeakyRelu(x, alpha=zero).item())) for zero in (0.0, -0.0)] == [True, False]
    ops.Pack([x], axis=0)
    with pytest.raises(TypeError, match="axis"):
        ops.Pack([x], axis=0.0)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: ops.matmul, AttributeError, "Did you mean MatMul"),
        (lambda: ops.MatMul([[1.0]]), TypeError, "lacks the argument b"),
        (lambda: ops.Neg(1, 2, 3), TypeError, "3 arguments"),
        (lambda: ops.Neg(1, x=2), TypeError, "two values for x"),
        (lambda: ops.Sum(1, [], keepdims=True), TypeError, "keep_dims=False.*unknown argument keepdims"),
        (lambda: ops.Cast(1, DstT="whole"), TypeError, "DstT"),
        (lambda: ops.Pack(1), TypeError, "list of tensors"),
        (lambda: ops.Split(0, [1], num_split=2**40), errors.InvalidArgumentError, "outputs"),
        (lambda: ops.Split(0, [1], num_split=-1), errors.InvalidArgumentError, "num_split"),
        (lambda: ops.AddV2([1, 2], [1, 2, 3]), errors.InvalidArgumentError, r"\[2\] vs. \[3\]"),
        (lambda: ops.NcclReduce([1.0], reduction="sum"), errors.Error, "NcclReduce"),
    ],
)
def test_mistakes_are_named(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_the_stubs_describe_every_op():
    stubs = ast.parse(Path(ops.__file__).with_suffix(".pyi").read_text())
    described = {
        node.name: [a.arg for a in node.args.args] for node in stubs.body if isinstance(node, ast.FunctionDef)
    }
    built_in = python("import pytfc; print(*dir(pytfc.ops))").split()  # Other tests add ops to this process.
    assert len(described) > 1400
    assert described == {name: list(inspect.signature(getattr(ops, name)).parameters) for name in built_in}


def test_each_code_has_its_exception():
    for code in list(errors.Code)[1:]:
        with pytest.raises(errors.Error, match=r"^why$") as caught:
            pytfc.Status(code, "why").check()
        assert caught.value.code is code


def test_raw_calls_take_the_pointers_of_owners():
    with pytfc.Status() as status, pytfc.Buffer() as buffer, pytfc.Graph() as graph:
        ops.NoOp(name="nothing")
        pytfc.lib.TF_GraphToGraphDef(graph.pointer, buffer.pointer, status.pointer)
        assert (status.ok, bytes(buffer), len(buffer)) == (
            True,
            graph.to_graph_def(),
            len(graph.to_graph_def()),
        )
        pytfc.lib.TF_GraphToGraphDef(graph.pointer, buffer.pointer, status.pointer)
        assert (status.code, "non-empty" in status.message) == (errors.Code.INVALID_ARGUMENT, True)
