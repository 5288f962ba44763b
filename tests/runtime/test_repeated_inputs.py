"""One tensor may be several inputs, or several results, of a loop, a branch, a call or an op."""

import numpy as np
import pytest
import tensorflow as tf

from support.twins import Twins, normal, v1

pytestmark = pytest.mark.parametrize("count", [2, 3, 4, 5, 67])


def diverge(*values):
    return [value + float(index) for index, value in enumerate(values)]


def loop(values, body=diverge):
    return tf.while_loop(lambda i, *_: i < 3, lambda i, *state: [i + 1, *body(*state)], [0, *values])[1:]


def function_of(values):
    return tf.function(diverge).get_concrete_function(*[tf.TensorSpec(None) for _ in values])


def raw_branch(values):
    function = function_of(values)
    function.add_to_graph()
    condition, types = tf.size(values[0]) > 0, [tf.float32] * len(values)
    return tf.raw_ops.If(cond=condition, input=values, Tout=types, then_branch=function, else_branch=function)


TAKERS = {
    "loop": loop,
    "nested_loop": lambda values: loop(values, lambda first, *rest: loop([first * 2.0] * len(values))),
    "loop_results": lambda values: loop(values, lambda *state: [state[-1] + 1.0] * len(state)),
    "branch": raw_branch,
    "branch_results": lambda values: diverge(
        *tf.cond(values[0][0] > 0, lambda: [-values[0]] * len(values), lambda: values)
    ),
    "call": lambda values: function_of(values)(*values),
    "identities": lambda values: diverge(*tf.identity_n(values)),
    "sum": tf.add_n,
    "concatenation": lambda values: tf.concat(values, 0),
    "clip": lambda values: tf.raw_ops.ClipByValue(
        t=values[0], clip_value_min=values[1], clip_value_max=values[-1]
    ),
}


@pytest.mark.usefixtures("each_style")
@pytest.mark.parametrize("taker", TAKERS)
def test_one_tensor_many_times(taker, count):
    x = v1.placeholder(tf.float32, [None])
    results = TAKERS[taker]([x * 2.0] * count)
    twins = Twins()
    for sign in 1, -1:
        twins.run(results, {x: sign * np.abs(normal(5))})
