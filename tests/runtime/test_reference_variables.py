"""TensorFlow 1 reads a reference variable through one Identity, which shares its memory and shows writes."""

import numpy as np
import pytest
import tensorflow as tf

from support.twins import Twins, v1

WRITES = {
    "assign": lambda v: v1.assign(v, v * 2.0),
    "assign_add": lambda v: v1.assign_add(v, [1.0, 2.0]),
    "assign_sub": lambda v: v1.assign_sub(v, [1.0, 2.0]),
    "scatter_add": lambda v: v1.scatter_add(v, [1], [5.0]),
    "descent": lambda v: tf.raw_ops.ApplyGradientDescent(var=v._ref(), alpha=0.5, delta=[1.0, 2.0]),
}


@pytest.fixture(autouse=True)
def frames():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def after(op, read):
    with tf.control_dependencies([op]):
        return read()


def repeat(body):
    """Adds up what `body` gives in three steps, each of which waits for the one before."""

    def step(count, total):
        total += after(count, body)
        return after(total, lambda: count + 1), total

    return tf.while_loop(lambda count, _: count < 3, step, [0, tf.zeros([2])], parallel_iterations=1)[1]


def true():
    return v1.placeholder_with_default(1.0, []) > 0


# From the variable and what writes it, to a result.
READS = {
    "after_the_write": lambda v, write: after(write(), lambda: v * 1.0),
    "identity_after_the_write": lambda v, write: after(write(), lambda: tf.identity(v)),
    "after_a_group": lambda v, write: after(tf.group(write()), lambda: v + 0.0),
    "after_what_follows_the_write": lambda v, write: v * after(write(), lambda: tf.constant(2.0)),
    "beside_the_result_of_the_write": lambda v, write: v * (write() + 1.0),
    "through_identities": lambda v, write: tf.identity(tf.identity(v)) + after(write(), lambda: tf.ones([])),
    "before_and_after": lambda v, write: (old := v * 3.0) - after(after(old, write), lambda: v * 1.0),
    "in_a_branch": lambda v, write: tf.cond(true(), lambda: after(write(), lambda: v * 1.0), lambda: -v),
    "in_the_other_branch": lambda v, write: tf.cond(
        ~true(), lambda: after(write(), lambda: v * 1.0), lambda: -v
    ),
    "after_a_branch": lambda v, write: after(
        tf.cond(true(), lambda: write() * 1.0, lambda: -v), lambda: v * 1.0
    ),
    "in_a_loop": lambda v, write: repeat(lambda: after(write(), lambda: v * 1.0)),
    "in_a_loop_before_the_write": lambda v, write: repeat(
        lambda: (old := v * 1.0) + 0.0 * after(old, lambda: write() * 1.0)
    ),
    "in_a_nested_loop": lambda v, write: repeat(lambda: repeat(lambda: after(write(), lambda: v * 1.0))),
    "after_a_loop": lambda v, write: v + 0.0 * repeat(lambda: write() * 1.0),
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("write", WRITES)
def test_a_read_sees_the_writes_that_come_before_it(read, write):
    variable = v1.Variable([1.0, 2.0], use_resource=False)
    result = READS[read](variable, lambda: WRITES[write](variable))
    twins = Twins()
    for _ in range(3):
        twins.run(result)
        twins.run(variable.value())


def test_a_loop_may_end_by_the_variable_that_it_writes():
    variable = v1.Variable(0.0, use_resource=False)
    steps = tf.while_loop(
        lambda count: (variable + 0.0 * tf.cast(count, tf.float32) < 4.0) & (count < 100),
        lambda count: after(after(count, lambda: v1.assign_add(variable, 1.0)), lambda: count + 1),
        [0],
    )
    assert Twins().run(steps) == [4]


def test_a_fed_read_stands_for_the_variable():
    variable = v1.Variable(1.0, use_resource=False)
    result = after(v1.assign_add(variable, 1.0), lambda: variable * 1.0)
    assert Twins().run(result, {variable.value(): np.float32(7)}) == 7


def test_a_loss_that_is_fetched_with_a_step_is_that_of_the_old_weights():
    variable = v1.Variable(3.0, use_resource=False)
    loss = variable * variable
    step = v1.train.GradientDescentOptimizer(0.25).minimize(loss)
    twins = Twins()
    for session in twins.ours:
        assert [session.run([step.name, loss.name])[1] for _ in range(2)] == [9, 2.25]
