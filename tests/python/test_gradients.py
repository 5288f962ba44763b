"""Tapes, accumulators and custom gradients: the same eagerly, inside a traced function, and through one."""

import gc
import traceback
import weakref

import numpy as np
import pytest

import pytfc
from pytfc import ForwardAccumulator, GradientTape, errors, ops

MODES = {"eager": lambda f: f, "traced": pytfc.function}


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


@pytest.fixture(params=MODES)
def inner(request):
    return MODES[request.param]


def plain(results):
    return [None if result is None else result.tolist() for result in results]


def test_what_is_watched(mode, inner):
    used, unused, fixed = pytfc.Variable(2.0), pytfc.Variable(1.0), pytfc.Variable(5.0, trainable=False)
    captured = pytfc.tensor(7.0)
    product = inner(lambda x, y: used * fixed * captured * x * y)

    @mode
    def gradients(x, y):
        with GradientTape() as tape:
            tape.watch([x, captured])
            middle = x + 0
            result = product(middle, y)
        assert tape.watched_variables() == [used]
        return tape.gradient(result, [x, middle, captured, used, y, unused, fixed])

    assert plain(gradients(pytfc.tensor(3.0), pytfc.tensor(1.0))) == [70, 70, 30, 105, None, None, None]


def test_only_the_ops_of_the_block_count(mode):
    @mode
    def gradient(x):
        before = x * 10
        with GradientTape() as tape:
            tape.watch(x)
            with tape.stop_recording():
                hidden = x * 100
            y = x * (before + hidden + pytfc.stop_gradient(x))
        return tape.gradient([y, y + x], x)

    assert gradient(pytfc.tensor(1.0)).item() == 111


def test_forms_weights_and_zeros(mode):
    v, other = pytfc.Variable([1.0, 2.0]), pytfc.Variable([[1.0]])

    @mode
    def gradients():
        with GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(v)
            y = v * v * other[0]
        named = tape.gradient(y, {"v": v, "other": other}, [1, 10], unconnected_gradients="zero")
        assert named["v"].shape == (2,)
        return named["v"], named["other"], tape.gradient([y, y], v, [None, np.ones(2)]), tape.gradient(v, v)

    assert plain(gradients()) == [[2, 40], [[0]], [4, 8], [1, 1]]


def test_a_spent_tape(mode):
    @mode
    def twice(x):
        with GradientTape() as tape:
            tape.watch(x)
            y = x * x
        return tape.gradient(y, x), tape.gradient(y, x)

    with pytest.raises(errors.FailedPreconditionError, match="spent"):
        twice(pytfc.tensor(1.0))


def test_second_order_in_every_nesting(mode, inner):
    v = pytfc.Variable(1.0)
    cube = inner(lambda x: v * x * x * x)

    @mode
    def derivatives(x):
        with GradientTape() as outer, ForwardAccumulator(x, 1.0) as forward:
            outer.watch(x)
            with GradientTape() as tape, ForwardAccumulator(x, 1.0) as within:
                tape.watch(x)
                y = cube(x)
            slope, tangent = tape.gradient(y, x), within.jvp(y)
        with ForwardAccumulator(v, 2.0) as by_weight, GradientTape() as around:
            around.watch(x)
            with ForwardAccumulator(x, 1.0) as last:
                z = cube(x)
        firsts = slope, tangent, by_weight.jvp(z)
        return (
            *firsts,
            outer.gradient(slope, x),
            forward.jvp(slope),
            forward.jvp(tangent),
            around.gradient(last.jvp(z), x),
        )

    assert plain(derivatives(pytfc.tensor(2.0))) == [12, 12, 16, 12, 12, 12, 12]


def test_through_branches_and_loops(mode, inner):
    v = pytfc.Variable(2.0)

    @inner
    def power(x):
        def step(i, y):
            return i + 1, pytfc.cond(i > 0, lambda: y * x, lambda: y * v)

        return pytfc.while_loop(lambda i, y: i < 4, step, [0, 1.0])[1]

    @mode
    def gradients(x):
        with GradientTape() as tape, ForwardAccumulator([x, v], [1.0, 1.0]) as forward:
            tape.watch(x)
            y = power(x)
        return *tape.gradient(y, [x, v]), forward.jvp(y)

    assert plain(gradients(pytfc.tensor(3.0))) == [54, 27, 81]


def test_jacobian(mode):
    w = pytfc.Variable([[1.0, 2.0], [3.0, 4.0]])

    @mode
    def jacobians(x):
        with GradientTape() as tape:
            tape.watch(x)
            y = w @ x
        return tape.jacobian(y, [x, w, x + 0])

    assert plain(jacobians(pytfc.tensor([5.0, 6.0]))) == [
        w.tolist(),
        [[[5, 6], [0, 0]], [[0, 0], [5, 6]]],
        None,
    ]


def test_tangents_of_what_has_none(mode):
    @mode
    def tangents(x, y):
        with ForwardAccumulator({"x": x}, {"x": np.array([1.0, 2.0])}) as forward:
            results = [x * y, y * y, x]
        return *forward.jvp(results), forward.jvp(results[1], "zero")

    assert plain(tangents(pytfc.tensor([1.0, 1.0]), pytfc.tensor(3.0))) == [[3, 6], None, [1, 2], 0]


@pytfc.custom_gradient
def soft_plus(x):
    exponential = ops.Exp(x)
    return ops.Log1p(exponential), lambda dy: dy * (1 - 1 / (1 + exponential))


def test_a_custom_gradient_replaces_the_true_one(mode, inner):
    wrapped = inner(soft_plus)

    @mode
    def derivatives(x):
        with GradientTape() as outer:
            outer.watch(x)
            with GradientTape() as tape:
                tape.watch(x)
                y = wrapped(x)
            slope = tape.gradient(y, x)
        return slope, outer.gradient(slope, x)[0]

    # The true rules give NaN at 200.
    assert plain(derivatives(pytfc.tensor([0.0, 200.0]))) == [[0.5, 1], 0.25]


def test_a_custom_gradient_with_variables_and_several_results(mode, inner):
    v = pytfc.Variable(2.0)

    @inner
    @pytfc.custom_gradient
    def scaled(x, unused, factor):
        def backward(first, count, second, variables):
            assert (count, variables) == (None, [v])
            return [first * factor + second, None], [first * 100]

        return (x * v, ops.Size(x), x), backward

    @mode
    def gradients(x, y):
        with GradientTape() as tape, ForwardAccumulator(x, 1.0) as forward:
            tape.watch([x, y])
            result = scaled(x, y, 7)[0]
        return result, *tape.gradient(result, [x, y, v]), forward.jvp(result)

    assert plain(gradients(pytfc.tensor(3.0), pytfc.tensor(1.0))) == [6, 7, None, 100, 7]


def failing(dy):
    raise KeyError("mine")


@pytest.mark.parametrize(
    ("forward", "error", "text"),
    [
        (pytfc.custom_gradient(lambda x: (x, failing)), KeyError, "mine"),
        (
            pytfc.custom_gradient(lambda x: (x, lambda dy: (dy, dy))),
            errors.InvalidArgumentError,
            "2 gradients",
        ),
        (
            pytfc.custom_gradient(lambda x: (x, lambda dy: dy[None])),
            errors.InvalidArgumentError,
            r"float32\[1\]",
        ),
        (lambda x: ops.PreventGradient(x), errors.Error, "PreventGradient"),
        (
            lambda x: ForwardAccumulator(x, [1.0, 2.0]),
            errors.InvalidArgumentError,
            r"tangent is float32\[2\]",
        ),
        (lambda x: ForwardAccumulator(x, pytfc.tensor(1)), errors.InvalidArgumentError, "tangent is int32"),
        (lambda x: GradientTape().watch(ops.Size(x)), errors.InvalidArgumentError, "cannot be watched"),
        (lambda x: GradientTape().watch(1.0), TypeError, "Expected a tensor"),
        (lambda x: ops.Size(x), errors.InvalidArgumentError, "int32"),
    ],
)
def test_mistakes_are_named(mode, forward, error, text):
    @mode
    def gradient(x):
        with GradientTape() as tape:
            tape.watch(x)
            y = forward(x)
        return tape.gradient(y, x)

    with pytest.raises(error, match=text) as caught:
        gradient(pytfc.tensor(1.0))
    assert error is not KeyError or traceback.extract_tb(caught.tb)[-1].name == "failing"


def test_a_tape_lets_go_of_a_custom_gradient():
    def backward(dy):
        return dy

    x, alive = pytfc.Variable(1.0), weakref.ref(backward)
    with GradientTape() as tape:
        y = pytfc.custom_gradient(lambda value, kept: (value, kept))(x, backward)
    del backward
    gc.collect()
    assert alive() is not None
    assert tape.gradient(y, x).item() == 1
    assert alive() is None
    tape.close()
    with pytest.raises(errors.ClosedError):
        tape.gradient(y, x)


def test_a_tape_in_a_plain_graph():
    with pytfc.Graph() as graph, pytfc.Session(graph) as session:
        v = pytfc.Variable(3.0)
        with GradientTape() as tape:
            y = v * v
        session.run(v.initializer)
        assert session.run(tape.gradient(y, v)) == 6
