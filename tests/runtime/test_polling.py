"""A loop that waits for another thread's write sees it, and all that the thread wrote before."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import pytfc
from support.twins import v1

SECONDS_TO_ENTER_THE_LOOP = 0.05


def is_set(flag):
    return tf.reduce_max(tf.cast(flag, tf.float32)) > 0


def in_the_condition(flag):
    return tf.while_loop(lambda count: ~is_set(flag), lambda count: count + 1.0, [0.0])


def in_the_body(flag):
    def step(seen, earlier):
        with tf.control_dependencies([seen]):
            return earlier, tf.cast(is_set(flag), tf.int32)

    return tf.while_loop(lambda seen, _: seen < 1, step, [0, 0])[0]


def in_a_branch(flag):
    def step(seen):
        return tf.cond(seen, lambda: seen, lambda: is_set(flag))

    return tf.while_loop(lambda seen: ~seen, step, [False])


def in_an_inner_loop(flag):
    def step(seen):
        return tf.while_loop(lambda i, _: i < 2, lambda i, _: (i + 1, is_set(flag)), [0, seen])[1]

    return tf.while_loop(lambda seen: ~seen, step, [False])


def through_a_product(flag):
    def step(x):
        return tf.matmul(x + 1.0, flag)

    return tf.while_loop(lambda x: tf.reduce_max(x) < 1, step, [tf.zeros([4, flag.shape[0]])])


WAITS = [
    *((in_the_condition, np.zeros((), dtype)) for dtype in ("f4", "f8", "f2", "i4", "bool")),
    *((wait, np.zeros(3, "f4")) for wait in (in_the_condition, in_the_body, in_a_branch, in_an_inner_loop)),
    (through_a_product, np.zeros((160, 160), "f4")),
]


@pytest.mark.parametrize(
    ("each_style", "use_resource"),
    [("functions", True), ("frames", True), ("frames", False)],
    indirect=["each_style"],
)
@pytest.mark.parametrize(("wait", "unset"), WAITS)
def test_a_loop_sees_what_another_thread_writes(each_style, use_resource, wait, unset):
    flag, message = (v1.Variable(value, use_resource=use_resource) for value in (unset, 1.0))
    with tf.control_dependencies(tf.nest.flatten(wait(flag))):
        received = message.read_value() * 2.0
    initialize, writes = (
        v1.global_variables_initializer(),
        [message.assign(21.0), flag.assign(unset == 0 if unset.dtype == bool else unset + 1)],
    )
    writes = [tf.group(write) for write in writes]
    graph = pytfc.Graph.from_graph_def(v1.get_default_graph().as_graph_def().SerializeToString())
    with pytfc.Session(graph, timeout=20) as session, ThreadPoolExecutor(1) as thread:
        session.run(initialize.name)
        waiting = thread.submit(session.run, received.name)
        time.sleep(SECONDS_TO_ENTER_THE_LOOP)
        for write in writes:
            session.run(write.name)
        assert waiting.result() == 42


def test_a_traced_function_sees_an_eager_write():
    with pytfc.Context(timeout=20) as context, ThreadPoolExecutor(1) as thread:
        flag, message = pytfc.Variable(0.0), pytfc.Variable(1.0)

        @pytfc.function
        def receive():
            pytfc.while_loop(lambda count: flag < 1.0, lambda count: count + 1.0, [0.0])
            return message * 2.0

        def send():
            time.sleep(SECONDS_TO_ENTER_THE_LOOP)
            with context.as_default():
                message.assign(21.0)
                flag.assign(1.0)

        thread.submit(send)
        assert receive().item() == 42
