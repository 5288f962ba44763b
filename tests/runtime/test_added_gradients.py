"""What adding gradients does to a graph."""

import numpy as np
import pytest
import tensorflow as tf

import pytfc
from support.twins import added_gradients, v1


def imported():
    return pytfc.Graph.from_graph_def(v1.get_default_graph().as_graph_def().SerializeToString())


def gradient(graph, y, x):
    return added_gradients(graph, y, [x])[0]


def loop(x, step):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, step(y)), (0, x))[1]


@pytest.mark.usefixtures("each_style")
def test_a_failure_leaves_a_loop_as_it_was():
    x = v1.placeholder(tf.float32, [])
    guarded = tf.raw_ops.PreventGradient(input=x, message="on purpose")
    y = loop(guarded, tf.square)
    graph = imported()
    before = graph.to_graph_def()
    with pytest.raises(pytfc.errors.NotFoundError, match="on purpose"):
        gradient(graph, y, x)
    assert graph.to_graph_def() == before
    assert pytfc.Session(graph).run([y.name, gradient(graph, y, guarded)], {x.name: 2.0}) == [256, 1024]


@pytest.mark.usefixtures("each_style")
def test_a_loop_runs_once_for_its_result_and_its_gradient():
    x = v1.placeholder(tf.float32, [])
    y = loop(x, lambda value: value * tf.random.uniform([], 1, 2))
    graph = imported()
    session = pytfc.Session(graph)
    session.run(y.name, {x.name: 1.0})
    np.testing.assert_allclose(*session.run([y.name, gradient(graph, y, x)], {x.name: 1.0}), rtol=1e-6)


def test_stock_runs_the_gradient_of_an_old_loop(each_style):
    x = v1.placeholder(tf.float32, [])
    y = loop(x, tf.square)
    graph = imported()
    name = gradient(graph, y, x)
    with tf.Graph().as_default():
        tf.import_graph_def(v1.GraphDef.FromString(graph.to_graph_def()), name="")
        assert v1.Session().run([y.name, name], {x.name: 2.0}) == [256, 1024]


def test_a_reference_in_a_branch():
    variable, taken = v1.Variable(3.0, use_resource=False), v1.placeholder(tf.bool, [])
    off, on = tf.raw_ops.RefSwitch(data=variable._ref(), pred=taken)
    y, _ = tf.raw_ops.Merge(inputs=[-off, tf.square(on)])
    graph = imported()
    session, name = pytfc.Session(graph), gradient(graph, y, variable._ref())
    session.run(variable.initializer.name)
    assert [session.run(name, {taken.name: flag}) for flag in (False, True)] == [-1, 6]


def test_a_gradient_that_the_graph_overrides():
    x = v1.placeholder(tf.float32, [])
    with v1.get_default_graph().gradient_override_map({"Round": "Identity", "Relu": "GuidedRelu"}):
        rounded, guided = tf.round(x), tf.nn.relu(x)
    graph = imported()
    assert pytfc.Session(graph).run(gradient(graph, rounded, x), {x.name: 0.3}) == 1
    with pytest.raises(pytfc.errors.NotFoundError, match="GuidedRelu"):
        gradient(graph, guided, x)


def test_merged_references():
    variable, taken = v1.Variable(3.0, use_resource=False), v1.placeholder(tf.bool, [])
    merged, _ = tf.raw_ops.RefMerge(inputs=tf.raw_ops.RefSwitch(data=variable._ref(), pred=taken))
    y = tf.square(tf.raw_ops.RefIdentity(input=merged))
    graph = imported()
    session, name = pytfc.Session(graph), gradient(graph, y, variable._ref())
    session.run(variable.initializer.name)
    assert [session.run(name, {taken.name: flag}) for flag in (False, True)] == [6, 6]
