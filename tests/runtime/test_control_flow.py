"""Branches, loops, calls and variables in a session, against stock."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import function as v1_function

import pytfc
from support.twins import Twins, normal, rng, v1

both_styles = pytest.mark.usefixtures("each_style")


def random_program(values, depth):
    """A float scalar, made from some of these through branches and loops within one another."""

    def pick():
        return values[rng.integers(len(values))]

    kind = rng.integers(6) if depth else 0
    if kind == 0:
        return tf.sin(pick()) + pick() * float(rng.uniform(-1, 1))
    if kind == 1:
        return random_program([*values, random_program(values, depth - 1)], depth - 1)
    if kind == 2:
        condition = pick() > 0 if rng.random() < 0.7 else tf.constant(1) > int(rng.integers(2))
        return tf.cond(
            condition, lambda: random_program(values, depth - 1), lambda: tf.identity(pick()) * 2.0
        )
    if kind == 3:
        branches = [lambda: random_program(values, depth - 1), lambda: tf.constant(0.5), lambda: -pick()]
        return tf.switch_case(tf.cast(pick() * 2, tf.int32), branches)

    def body(count, carried, unused):
        return count + 1, tf.tanh(random_program([*values, carried], depth - 1)), unused + carried

    limit = tf.cast(abs(pick()) * 2, tf.int32) if kind == 4 else int(rng.integers(3))
    return tf.while_loop(lambda count, *_: count < limit, body, (0, pick(), pick()))[1]


@both_styles
@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    inputs = [v1.placeholder(tf.float32, []) for _ in range(2)]
    values = [*inputs, tf.constant(0.75), tf.Variable(-0.5).read_value()]
    results = [random_program(values, 3) + 1.0 for _ in range(2)]
    twins = Twins()
    for _ in range(4):
        twins.run(results, {x: normal() for x in inputs}, tolerance=1e-4)


@both_styles
def test_shapes_that_change_in_a_loop():
    x = v1.placeholder(tf.float32, [None, 2])
    invariants = (tf.TensorShape([]), tf.TensorShape([None, 2]))
    _, grown = tf.while_loop(
        lambda i, _: i < 3, lambda i, rows: (i + 1, tf.concat([rows, rows * 2], 0)), (0, x), invariants
    )
    fetches = [grown, tf.shape(grown), tf.reduce_sum(grown, 0)]
    twins = Twins()
    for rows in 1, 0, 3:
        twins.run(fetches, {x: normal(rows, 2)})


@both_styles
def test_arrays_and_stacks_of_loops_and_their_gradients():
    x = v1.placeholder(tf.float32, [None, 3])
    matrix = tf.Variable(normal(3, 3))
    states = tf.scan(lambda state, row: tf.tanh(tf.linalg.matvec(matrix, state) + row), x, tf.zeros(3))
    mapped = tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row * row, lambda: -row), states)
    fetches = [mapped, *tf.gradients(mapped, [x, matrix])]
    twins = Twins()
    for rows in 1, 5:
        twins.run(fetches, {x: normal(rows, 3)})


@pytest.mark.parametrize(
    ("each_style", "use_resource"),
    [("functions", True), ("frames", True), ("frames", False)],
    indirect=["each_style"],
)
def test_effects_happen_only_where_they_are_reached(each_style, use_resource):
    counter, taken = v1.Variable(0.0, use_resource=use_resource), v1.placeholder(tf.bool, [])

    def bump(count):
        with tf.control_dependencies([v1.assign_add(counter, 1.0)]):
            return count + 1

    done = tf.cond(
        taken, lambda: tf.while_loop(lambda count: count < 3, bump, [0])[0], lambda: tf.constant(-1)
    )
    value = counter.read_value()
    twins = Twins()
    for flag, expected in (False, 0), (True, 3), (False, 3), (True, 6):
        twins.run(done, {taken: flag})
        assert twins.run(value) == expected


@both_styles
def test_a_mistake_counts_only_if_it_is_reached():
    x, taken = v1.placeholder(tf.float32), v1.placeholder(tf.bool, [])
    y = tf.cond(taken, lambda: tf.reshape(x, [7], name="bad"), lambda: x)
    twins = Twins()
    twins.run(y, {x: normal(3), taken: False})
    assert "bad" in twins.refuse(y, {x: normal(3), taken: True})


@both_styles
def test_an_assertion_guards_a_folded_value():
    x = v1.placeholder(tf.float32, [2])
    with tf.control_dependencies([tf.debugging.assert_positive(x, message="must be positive")]):
        y = tf.shape(x) + 1
    twins = Twins()
    twins.run(y, {x: [1, 2]})
    assert "must be positive" in twins.refuse(y, {x: [1, -2]})


def test_switch_and_merge_by_hand():
    x, taken = v1.placeholder(tf.float32, []), v1.placeholder(tf.bool, [])
    off, on = tf.raw_ops.Switch(data=x, pred=taken)
    merged = list(tf.raw_ops.Merge(inputs=[-off, on * 2]))
    with tf.control_dependencies([tf.identity(on)]):
        trigger, guarded = tf.raw_ops.ControlTrigger(), tf.constant(5)
    with tf.control_dependencies([trigger]):
        after_trigger = tf.constant(6)
    twins = Twins()
    for flag in True, False:
        twins.run([merged, after_trigger], {x: 3, taken: flag})
    twins.run(guarded, {x: 3, taken: True})
    twins.refuse(guarded, {x: 3, taken: False})


def test_reads_and_writes_keep_their_order():
    variable = tf.Variable(normal(4))

    @tf.function
    def step(x):
        before = variable * 2
        variable.assign_add(x)
        return before, variable * 2

    x = v1.placeholder(tf.float32, [4])
    results, plain_read = step(x), variable * 3
    twins = Twins()
    for _ in range(5):
        twins.run(plain_read)
        twins.run(results, {x: normal(4)})


def test_a_variable_may_change_its_shape():
    variable, x = tf.Variable(normal(2), shape=tf.TensorShape(None)), v1.placeholder(tf.float32)
    with tf.control_dependencies([variable.assign(x, read_value=False)]):
        same_run = tf.shape(variable.read_value())
    later = variable * 2
    twins = Twins()
    for shape in (2,), (3, 1), (), (2,), (5,):
        twins.run(same_run, {x: normal(*shape)})
        twins.run(later)


def test_symbolic_gradient():
    @v1_function.Defun(tf.float32, tf.float32)
    def scaled(a, b):
        return a * a * b

    a, b = v1.placeholder(tf.float32, [3]), v1.placeholder(tf.float32, [3])
    gradients = tf.gradients(scaled(a, b), [a, b])
    assert gradients[0].op.type == "SymbolicGradient"
    Twins().run(gradients, {a: normal(3), b: normal(3)})


def recursive_sum():
    """Traces a function that calls a stand-in, and then points that call at the function itself."""
    with tf.Graph().as_default() as graph:
        stand_in = tf.function(tf.negative).get_concrete_function(tf.TensorSpec([], tf.int32))
        n = v1.placeholder(tf.int32, [], "n")
        total = tf.function(
            lambda n: tf.cond(n > 0, lambda: n + stand_in(n - 1), lambda: n), autograph=False
        ).get_concrete_function(n)
        tf.identity(total(n), "total")
    graph_def = graph.as_graph_def()
    for function in graph_def.library.function:
        for node in function.node_def:
            if "f" in node.attr and node.attr["f"].func.name == stand_in.name.decode():
                node.attr["f"].func.name = total.name
    return graph_def.SerializeToString()


def test_recursion():
    """Stock crashes on this graph, so the sums are held against their closed form."""
    session = pytfc.Session(pytfc.Graph.from_graph_def(recursive_sum()))
    for n in 0, 1, 200:
        assert session.run("total:0", {"n:0": n}) == n * (n + 1) // 2
    with pytest.raises(pytfc.errors.ResourceExhaustedError, match="limit"):
        session.run("total:0", {"n:0": 10**6})


def test_calls_nested_deeper_than_one_plan():
    def nest(inner):
        return tf.function(lambda x: inner(x) + 1.0, autograph=False).get_concrete_function(tf.TensorSpec([]))

    function = tf.sin
    for _ in range(60):
        function = nest(function)
    x = v1.placeholder(tf.float32, [])
    y = function(x)
    Twins().run(y, {x: 1})


@both_styles
def test_queue_inside_a_loop():
    queue = tf.queue.FIFOQueue(2, [tf.int32], [[]])

    def produce(i):
        with tf.control_dependencies([queue.enqueue(i)]):
            return i + 1

    produced = tf.while_loop(lambda i: i < 9, produce, [0], parallel_iterations=1)
    consumed = queue.dequeue_many(9)
    assert np.array_equal(Twins().run([consumed, produced])[0], range(9))


def test_inner_blocks_that_ignore_their_first_input(each_style):
    x = v1.placeholder(tf.float32, [None])

    def body(i, total):
        ignored = tf.sin(x)
        branch = tf.cond(total > 1, lambda: (-ignored, total * 2), lambda: (ignored, total + 1))[1]
        inner = tf.while_loop(lambda _, n: n < 9, lambda a, n: (-a, n + 2), (ignored, branch))[1]
        return i + 1, inner

    y = tf.while_loop(lambda i, _: i < 3, body, (0, x[0]))[1]
    Twins().run(y, {x: normal(3)})


@both_styles
@pytest.mark.parametrize("form", ["branch", "constant_branch", "case", "loop"])
def test_a_write_happens_only_for_the_results_that_depend_on_it(form):
    counter, index = v1.Variable(0.0, use_resource=True), v1.placeholder(tf.int32, [])

    def body(written=0, apart=0):
        with tf.control_dependencies([counter.assign_add(1.0)]):
            written += tf.constant(1)
        return written, apart + tf.constant(1)

    written, apart = {
        "branch": lambda: tf.cond(index > 0, body, lambda: (index, index)),
        "constant_branch": lambda: tf.cond(tf.constant(True), body, lambda: (index, index)),
        "case": lambda: tf.switch_case(index, [lambda: (index, index), body]),
        "loop": lambda: tf.while_loop(lambda _, apart: apart < index, body, (0, 0)),
    }[form]()
    value = counter.read_value()
    twins = Twins()
    for fetch in apart, written, apart, [written, apart]:
        twins.run(fetch, {index: 1})
        twins.run(value)
