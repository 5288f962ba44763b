"""Traced functions, with their branches and loops."""

import collections
import gc
import weakref

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops

EAGER_AND_TRACED = pytest.mark.parametrize("mode", [lambda f: f, pytfc.function], ids=["eager", "traced"])


def test_one_trace_for_each_signature():
    traces = []

    @pytfc.function
    def scale(x, factor=2):
        traces.append((x.shape, factor))
        return x * factor

    one, two = pytfc.tensor([1.0]), np.array([2.0], np.float32)
    results = [scale(one), scale(two, 2), scale(factor=2, x=two), scale(one, 3), scale(pytfc.tensor([[1.0]]))]
    assert [result.item() for result in results] == [2, 4, 4, 3, 2]
    assert traces == [((1,), 2), ((1,), 3), ((1, 1), 2)]


def test_an_input_signature_serves_every_shape_that_fits():
    traces = []

    @pytfc.function(input_signature=[pytfc.TensorSpec([None])])
    def total(x):
        traces.append(x.shape)
        return ops.Sum(x, 0)

    assert (total([1, 2]).item(), total(x=[1, 2, 3]).item(), traces) == (3, 6, [(None,)])
    assert total.get_function()([4]).item() == 4
    with pytest.raises(errors.InvalidArgumentError, match=r"takes float32\[\?\], but got float32\[\]"):
        total(1.0)


def test_nested_arguments_and_results():
    pair = collections.namedtuple("pair", "a b")
    swap = pytfc.function(lambda tree: {"p": pair(tree["y"][0], tree["x"]), "none": None, "n": [7]})
    result = swap({"y": [pytfc.tensor(1)], "x": pytfc.tensor("a")})
    assert (result["p"].a.item(), result["p"].b.item(), result["none"], result["n"][0].item()) == (
        1,
        b"a",
        None,
        7,
    )
    assert list(result) == ["p", "none", "n"]


def test_captures_and_nested_calls():
    small, large, v = pytfc.tensor(2.0), pytfc.tensor(np.ones(1000, np.float32)), pytfc.Variable(1.0)
    inner = pytfc.function(lambda x: x * v + ops.Sum(large, 0))

    @pytfc.function
    def outer(x):
        y = x + small
        closure = pytfc.function(lambda z: inner(z) + y)
        assert closure(x).shape == ()
        return closure(y)

    assert outer(pytfc.tensor(1.0)).item() == 1006
    v.assign(2)
    assert outer(pytfc.tensor(1.0)).item() == 1009


@EAGER_AND_TRACED
def test_side_effects_keep_their_order(mode):
    v, other = pytfc.Variable(1.0), pytfc.Variable(10.0)

    @mode
    def double():
        v.assign(v * 2)

    @mode
    def step(w):
        first = v.read()
        w.assign_add(1)
        double()
        second = v.read()
        pytfc.cond(second > 0, lambda: v.assign_sub(1), lambda: v.assign_add(1))
        return first, second

    assert [[x.item() for x in (*step(w), v, other)] for w in (v, other)] == [[1, 4, 3, 10], [3, 6, 5, 11]]


def test_variables_are_made_once():
    class Layer:
        weight = None

        @pytfc.function
        def __call__(self, x):
            if self.weight is None:
                self.weight = pytfc.Variable(ops.Fill(x.shape, 1.0))
            return self.weight.assign_add(x)

    first, second, x = Layer(), Layer(), pytfc.tensor([1.0])
    assert [layer(x).item() for layer in (first, first, second)] == [2, 3, 2]
    alive = weakref.ref(first.weight.handle)
    del first
    gc.collect()
    assert alive() is None
    with pytest.raises(errors.InvalidArgumentError, match="every call"):
        pytfc.function(lambda: pytfc.Variable(1))()


@EAGER_AND_TRACED
def test_branches_and_loops(mode):
    steps = pytfc.Variable(0)

    @mode
    def collatz(start, factor):
        def body(n, path):
            steps.assign_add(1)
            n = pytfc.cond(n % 2 == 0, lambda: n // 2, lambda: n * factor + 1)
            return n, ops.ConcatV2([path, [n]], 0)

        return pytfc.while_loop(lambda n, path: n != 1, body, (start, start[None]))[1]

    assert collatz(pytfc.tensor(6), pytfc.tensor(3)).tolist() == [6, 3, 10, 5, 16, 8, 4, 2, 1]
    assert (collatz(pytfc.tensor(1), pytfc.tensor(3)).tolist(), steps.item()) == ([1], 8)


@EAGER_AND_TRACED
def test_nested_loops(mode):
    @mode
    def triangle(n):
        def row(i, total):
            return i + 1, total + pytfc.while_loop(lambda j: j < i, lambda j: j + 1, [0])[0]

        return pytfc.while_loop(lambda i, _: i <= n, row, [0, 0])[1]

    assert triangle(pytfc.tensor(4)).item() == 10


def test_control_flow_in_a_plain_graph():
    graph = pytfc.Graph()
    with graph.as_default():
        x = ops.Placeholder(dtype="float32", shape=[])
    (y,) = pytfc.while_loop(lambda v: v < 10, lambda v: pytfc.cond(v < 1, lambda: 1, lambda: v * 2), [x])
    assert pytfc.Session(graph).run(y, {x: 0}) == 16


@pytest.mark.parametrize(
    ("body", "error", "text"),
    [
        (lambda x: 1 if x > 0 else 2, TypeError, "pytfc.cond"),
        (lambda x: pytfc.cond(x, lambda: x, lambda: x), errors.InvalidArgumentError, "scalar bool"),
        (lambda x: pytfc.cond(x > 0, lambda: x, lambda: (x, x)), errors.InvalidArgumentError, "same number"),
        (lambda x: pytfc.cond(x > 0, lambda: x, lambda: x > 0), errors.InvalidArgumentError, "float32.*bool"),
        (
            lambda x: pytfc.while_loop(lambda v: v > 0, lambda v: v > 0, [x]),
            errors.InvalidArgumentError,
            "turns",
        ),
        (lambda x: pytfc.Variable(x), errors.InvalidArgumentError, "first value"),
    ],
)
def test_mistakes_in_a_trace(body, error, text):
    with pytest.raises(error, match=text):
        pytfc.function(body)(pytfc.tensor(1.0))
    assert (pytfc.tensor(1) + 1).item() == 2


def test_a_tensor_cannot_leave_its_trace():
    leaked = []
    pytfc.function(leaked.append)(pytfc.tensor(1))
    for use in lambda: leaked[0] + 1, pytfc.function(lambda: leaked[0] + 1):
        with pytest.raises(errors.ClosedError, match="only inside"):
            use()


def test_recursion_is_refused():
    @pytfc.function
    def forever(x):
        return forever(x)

    with pytest.raises(RecursionError, match="while_loop"):
        forever(pytfc.tensor(1))


def test_a_context_forgets_a_function_that_is_gone():
    def is_known(name):
        return pytfc.lib.TFE_ContextHasFunction(pytfc.default_context().pointer, name.encode())

    traced = pytfc.function(lambda x: -x)
    traced(pytfc.tensor(1))
    name = traced.get_function(pytfc.tensor(1)).name
    assert is_known(name)
    del traced
    gc.collect()
    assert not is_known(name)


def test_functions_by_hand():
    with pytfc.Graph() as graph:
        x = ops.Placeholder(dtype="int32", shape=None)
        made = pytfc.Function(graph, "TwiceAndSquare", [x], [x + x, x * x])
    copies = [pytfc.Function.from_function_def(made.to_function_def()) for _ in range(2)]
    for function in made, *copies:
        assert (function.name, function.input_types) == ("TwiceAndSquare", [pytfc.int32])
        assert [result.item() for result in function(3)] == [6, 9]
    made.close()
    copies[0].close()
    assert copies[1](4)[1].item() == 16
    assert ops.PartitionedCall([5], Tout=copies[1].output_types, f=copies[1])[1].item() == 25
    with pytest.raises(errors.InvalidArgumentError):
        pytfc.Function.from_function_def(b"\xff")
