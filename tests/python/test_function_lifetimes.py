"""A function lasts while a tape needs it, and no longer."""

import gc

import numpy as np
import pytest

import pytfc
from pytfc import GradientTape, ops
from python.memory import allocated_bytes


@pytfc.custom_gradient
def cube(x):
    """Its gradient is that of x ** 2, and calls a function."""
    return x * x * x, lambda dy: dy * pytfc.function(lambda x: 2 * x)(x)


WRAPPERS = {
    "call": pytfc.function,
    "nested call": lambda f: pytfc.function(lambda x: pytfc.function(lambda x: pytfc.function(f)(x))(x)),
    "branch": lambda f: pytfc.function(lambda x: pytfc.cond(ops.Size(x) > 0, lambda: f(x), lambda: x)),
    "loop": lambda f: pytfc.function(
        lambda x: pytfc.while_loop(lambda n, _: n < 1, lambda n, x: (n + 1, f(x)), [0, x])[1]
    ),
}


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_gradient_outlives_its_function(wrapper, asynchronous):
    with pytfc.Context(asynchronous=asynchronous):
        x = pytfc.Variable([1.0, 2.0])
        with GradientTape() as outer:
            with GradientTape(persistent=True) as inner:
                y = WRAPPERS[wrapper](cube)(x.read())
            gc.collect()
            first = inner.gradient(y, x)
        assert first.tolist() == inner.gradient(y, x).tolist() == [2, 4]
        del inner
        gc.collect()
        assert outer.gradient(first, x).tolist() == [2, 2]


def test_a_tape_differentiates_its_own_gradient_after_the_function_and_an_outer_tape_are_gone():
    x = pytfc.tensor(3.0)
    inner = GradientTape(persistent=True)
    with GradientTape() as outer, inner:
        outer.watch(x)
        inner.watch(x)
        y = pytfc.function(lambda x: ops.Exp(x * x))(x)
    outer.close()
    gc.collect()
    with inner:
        first = inner.gradient(y, x)
    assert inner.gradient(first, x).item() == pytest.approx(38 * np.exp(9), 1e-5)


def test_twin_functions_do_not_take_each_others_gradient_along():
    x = pytfc.Variable(3.0)
    kept = pytfc.function(lambda x: ops.Sin(x * x))
    for function in kept, pytfc.function(kept.python_function), kept, kept:
        with GradientTape() as tape:
            y = function(x)
        del function
        gc.collect()
        assert tape.gradient(y, x).item() == pytest.approx(6 * np.cos(9), 1e-5)


def call(function, x):
    function(x)


def first_gradient(function, x):
    with GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


def second_gradient(function, x):
    return first_gradient(lambda x: first_gradient(function, x), x)


def traced_gradient(function, x):
    return pytfc.function(lambda x: first_gradient(function, x))(x)


def tangent(function, x):
    with pytfc.ForwardAccumulator(x, x) as accumulator:
        return accumulator.jvp(function(x))


@pytest.mark.parametrize("use", [call, first_gradient, second_gradient, traced_gradient, tangent])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_function_is_freed_with_its_constants(wrapper, use):
    x = pytfc.tensor(np.ones((1, 256), np.float32))
    weights = np.ones((256, 256), np.float32)

    def use_a_new_function(number):
        use(WRAPPERS[wrapper](lambda x: ops.Tanh(x @ (weights / number))), x)

    use_a_new_function(1)
    before = allocated_bytes()
    for number in range(2, 8):
        use_a_new_function(number)
    assert allocated_bytes() - before < 2 * weights.nbytes
