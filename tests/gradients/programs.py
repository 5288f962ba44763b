"""Graphs with control flow and variables, from one matrix to another, which stock builds."""

import tensorflow as tf

v1 = tf.compat.v1
WEIGHTS = [[0.5, -0.3], [0.2, 0.8]]


def step(x):
    return tf.tanh(x @ tf.constant(WEIGHTS, x.dtype) + 0.1 * x * x)


def count_to(limit, body, *state):
    return tf.while_loop(lambda i, *_: i < limit, lambda i, *rest: (i + 1, *body(i, *rest)), (0, *state))[1:]


def branches(x):
    return tf.cond(
        x[0, 0] > 0, lambda: step(x), lambda: tf.cond(x[0, 1] > 0, lambda: x * x, lambda: tf.ones_like(x))
    )


def cases(x):
    return tf.switch_case(tf.cast(x[0, 0] > 0, tf.int32), [lambda: step(x), lambda: tf.sin(x)])


def loop(x):
    return count_to(3, lambda i, y: [step(y) * x], x)[0]


def loop_that_never_runs(x):
    return count_to(0, lambda i, y: [step(y)], x * x)[0]


def loop_until_small(x):
    return tf.while_loop(lambda y: tf.reduce_sum(y * y) > 0.1, lambda y: [tf.sin(y) * 0.5], [x])[0]


def loop_that_swaps(x):
    return tf.add_n(count_to(3, lambda i, a, b: [b, step(a) * b], x, tf.ones_like(x)))


def loops_in_a_row(x):
    return loop(loop(x) + x)


def nested_loops(x):
    return count_to(3, lambda i, y: count_to(i, lambda j, z: [step(z) * y], y + x), x)[0]


def branch_in_a_loop(x):
    return count_to(
        4, lambda i, y: [tf.cond(tf.equal(i % 2, 0), lambda: step(y), lambda: branches(y - 0.3) * x)], x
    )[0]


def loop_in_a_branch(x):
    return tf.cond(x[0, 0] > 0, lambda: loop(x), lambda: -x)


def scan(x):
    return tf.scan(lambda state, row: tf.tanh(state * row + row), x)


def mapped(x):
    return tf.map_fn(lambda row: tf.sin(row) * x[0], x)


def calls(x):
    inner = tf.function(step)
    return tf.function(lambda y: inner(y) * inner(loop(y)))(x)


def variables(x):
    """The source is the variable's handle, whose value is x."""
    handle = tf.raw_ops.VarHandleOp(dtype=x.dtype, shape=[3, 2], shared_name="weights", name="variable")
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=x)]):
        handle = tf.identity(handle)

    def read():
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=x.dtype)

    rows = tf.raw_ops.ResourceGather(resource=handle, indices=[2, 0, 2], dtype=x.dtype)
    corner = tf.raw_ops.ResourceGatherNd(resource=handle, indices=[[1, 1]], dtype=x.dtype)
    return count_to(2, lambda i, y: [step(y) * read()], rows * corner)[0]


def build(name, value, seed, is_old_style):
    """The GraphDef, with nodes "x" and "y", and the gradient that stock's Python gives."""
    (v1.disable_control_flow_v2 if is_old_style else v1.enable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(value.dtype, [None, 2], "x")
        y = tf.identity(globals()[name](x), "y")
        graph_def = graph.as_graph_def().SerializeToString()
        if name == "variables":
            return graph_def, None
        with v1.Session() as session:
            return graph_def, session.run(tf.convert_to_tensor(tf.gradients(y, x, seed)[0]), {x: value})
