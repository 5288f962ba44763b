"""Remote ops and functions, in each line-up of a client and two workers."""

import threading
import time

import numpy as np
import pytest

from cluster.tasks import Failed, connect, device, serve, task_name
from pytfc.conformance.helpers import FLOAT, INT32, Graph, endless_loop, func, shape
from pytfc.conformance.network import free_addresses
from pytfc.dtypes import DType
from pytfc.errors import Code
from support import libraries

pytestmark = libraries.needs_module("grpc")
LINE_UPS = ["ours ours ours", "ours stock ours", "ours stock stock", "stock ours ours", "stock stock ours"]


def connected(start, line_up, **options):
    processes = [start(kind) for kind in line_up.split()]
    addresses = dict(enumerate(free_addresses(len(processes))))
    for worker in [worker.begin(serve, addresses, index) for index, worker in enumerate(processes[1:], 1)]:
        worker.result()
    processes[0].do(connect, addresses, **options)
    return addresses, *processes


def failure(process, function, *arguments):
    with pytest.raises(Failed) as raised:
        process.do(function, *arguments)
    return raised.value


def copies(task):
    c, context = task.c, task.context
    for value in (
        np.arange(1_500_000, dtype=np.float32),
        [[b"", b"text" * 99]],
        np.zeros((2, 0), np.int64),
        True,
    ):
        first = c.TFE_TensorHandleCopyToDevice(context.handle(value), context.pointer, device(1))
        second = task.run("Identity", first, device=device(2))
        assert np.array_equal(task.value(second), value)
    second = 0
    for _ in range(1500):
        second = task.run("AddV2", second, 1, device=device(1))
    return task.value(second)


def list_between_tasks(task):
    rows = task.run("TensorListFromTensor", [1.0, 2.0], -1, device=device(1))
    return task.value(task.run("TensorListGetItem", rows, 1, -1, element_dtype=FLOAT, device=device(2)))


def variable_on(task, index, value):
    variable = task.run(
        "VarHandleOp", dtype=FLOAT, shape=shape(), shared_name=f"v{value}", device=device(index)
    )
    task.run("AssignVariableOp", variable, value, results=0)
    return variable


def variables(task):
    variable = variable_on(task, 1, 2.0)
    task.run("AssignAddVariableOp", variable, task.run("Neg", 5.0, device=device(2)), results=0)
    task.c.TFE_ContextAsyncWait(task.context.pointer)
    return task.value(task.run("ReadVariableOp", variable, dtype=FLOAT))


def add_function(task, name, body, inputs, outputs):
    task.c.TFE_ContextAddFunction(task.context.pointer, body.to_function(name, inputs, outputs))


def functions(task):
    body = Graph(task.c)
    first, second, x = (
        body.placeholder("a", DType.resource),
        body.placeholder("b", DType.resource),
        body.placeholder("x"),
    )
    product = body.op("Mul", body.op("ReadVariableOp", first, dtype=FLOAT), x, device=device(1))
    total = body.op("AddV2", body.op("ReadVariableOp", second, dtype=FLOAT), product, device=device(2))
    add_function(task, "spans", body, [first, second, x], [total, body.op("Neg", total)])
    inputs = variable_on(task, 1, 3.0), variable_on(task, 2, 10.0), task.run("Neg", -4.0, device=device(2))
    task.c.TFE_ContextAsyncWait(task.context.pointer)
    return [
        [task.value(result) for result in task.run("spans", *inputs, results=2, device=place)]
        for place in ("", device(1), device(2))
    ]


def packed(task):
    body = Graph(task.c)
    handle = body.placeholder("handle", DType.resource)
    reads = [body.op("ReadVariableOp", handle, dtype=FLOAT, device=device(index)) for index in (1, 2)]
    add_function(task, "difference", body, [handle], [body.op("Sub", *reads)])
    parts = [variable_on(task, 1, 1.0), variable_on(task, 2, 20.0)]
    task.c.TFE_ContextAsyncWait(task.context.pointer)
    return task.value(
        task.run("difference", task.c.TFE_CreatePackedTensorHandle(task.context.pointer, parts, [2]))
    )


def partition_that_cannot_start(task):
    """One task waits for what the other, which lacks a kernel, will never send."""
    body = Graph(task.c)
    x = body.placeholder("x")
    broken = body.op("NcclAllReduce", x, reduction="sum", num_devices=1, shared_name="n", device=device(1))
    add_function(task, "broken", body, [x], [body.op("Neg", broken, device=device(2))])
    return task.value(task.run("broken", 1.0))


def negate_on(task, index, value=1.0):
    return task.value(task.run("Neg", task.kept.get(value, value), device=device(index)))


@pytest.mark.parametrize("line_up", LINE_UPS)
def test_remote_execution(start, line_up):
    _, client, *_ = connected(start, line_up)
    assert client.do(copies) == 1500
    assert client.do(list_between_tasks) == 2
    assert client.do(variables) == -3
    assert client.do(functions) == [[22, -22]] * 3
    assert client.do(packed) == -19
    assert "NcclAllReduce" in failure(client, partition_that_cannot_start).message
    assert client.do(negate_on, 2) == -1


def loop_over_two_tasks(task):
    condition, body, outer = Graph(task.c), Graph(task.c), Graph(task.c)
    count = condition.placeholder("count", INT32)
    add_function(task, "below", condition, [count], [condition.op("Less", count, condition.const(100))])
    count = body.placeholder("count", INT32)
    doubled = body.op("AddV2", count, count, device=device(1))
    add_function(task, "grow", body, [count], [body.op("AddV2", doubled, body.const(1), device=device(2))])
    first = outer.placeholder("first", INT32)
    add_function(
        task, "loop", outer, [first], [outer.op("While", [first], cond=func("below"), body=func("grow"))]
    )
    return task.value(task.run("loop", 1))


def collective_in_a_function(task):
    body = Graph(task.c)
    x = body.placeholder("x")
    attrs = {
        "group_size": 2,
        "group_key": 1,
        "instance_key": 1,
        "merge_op": "Add",
        "final_op": "Id",
        "subdiv_offsets": [0],
    }
    first = body.op("Neg", x, device=device(1))
    parts = {1: first, 2: body.op("Square", first, device=device(2))}
    add_function(
        task,
        "reduce",
        body,
        [x],
        [body.op("CollectiveReduce", part, device=device(index), **attrs) for index, part in parts.items()],
    )
    return [task.value(result) for result in task.run("reduce", [3.0], results=2)]


@pytest.mark.parametrize("line_up", ["ours ours ours", "ours stock ours"])
def test_loops_and_collectives_span_tasks(start, line_up):
    _, client, *_ = connected(start, line_up)
    assert client.do(loop_over_two_tasks) == 127
    assert client.do(collective_in_a_function) == [[6], [6]]


def cancel_endless_loop(task):
    c, body = task.c, Graph(task.c)
    first = body.placeholder("first", INT32)
    function = body.to_function("endless", [first], [endless_loop(body, first)])
    callees = c.new("TF_Function *[2]")
    for added in [*callees[0 : c.TF_GraphGetFunctions(body.pointer, callees, 2)], function]:
        c.TFE_ContextAddFunction(task.context.pointer, added)
    op, manager = task.context.op("endless", 1, device=device(1)), c.TFE_NewCancellationManager()
    c.TFE_OpSetCancellationManager(op, manager)
    threading.Timer(0.2, c.TFE_CancellationManagerStartCancel, [manager]).start()
    return task.value(task.context.execute(op, 1)[0])


def processor_seconds(task):
    return time.process_time()


@pytest.mark.parametrize("line_up", ["ours ours", "ours stock"])
def test_cancellation_reaches_the_worker(start, line_up):
    _, client, worker = connected(start, line_up)
    assert failure(client, cancel_endless_loop).code == Code.CANCELLED
    for _ in range(50):
        before = worker.do(processor_seconds)
        time.sleep(0.1)
        if worker.do(processor_seconds) - before < 0.01:
            return
    pytest.fail("the worker goes on with the loop")


def keep(task, name, index):
    task.kept[name] = task.run("Neg", 7.0, device=device(index))
    task.c.TFE_ContextAsyncWait(task.context.pointer)


def update(task, addresses):
    task.c.TFE_ContextUpdateServerDef(task.context.pointer, 600, *task.server_def(addresses, 0))


def is_alive(task, index):
    return task.c.TFE_ContextCheckAlive(task.context.pointer, task_name(index))


@pytest.mark.parametrize("line_up", ["ours ours ours", "ours stock stock", "stock ours ours"])
def test_workers_are_killed_restarted_added_and_removed(start, line_up):
    addresses, client, _, doomed = connected(start, line_up)
    kind = line_up.split()[-1]
    client.do(keep, "stays", 1)
    client.do(keep, "goes", 2)
    doomed.kill()
    assert failure(client, negate_on, 2).code == Code.UNAVAILABLE
    assert (client.do(is_alive, 1), client.do(is_alive, 2)) == (True, False)

    addresses[3] = free_addresses(1)[0]
    for index in 2, 3:
        start(kind).do(serve, addresses, index)
    client.do(update, addresses)
    assert [client.do(negate_on, index, "stays") for index in (1, 2, 3)] == [7] * 3
    if line_up.startswith("ours"):
        assert "left the cluster" in failure(client, negate_on, 1, "goes").message
    del addresses[3]
    client.do(update, addresses)
    assert failure(client, negate_on, 3).code == Code.INVALID_ARGUMENT
    assert client.do(negate_on, 2, "stays") == 7


@pytest.mark.parametrize("line_up", ["ours ours", "ours stock"])
def test_a_frozen_worker_meets_the_timeout(start, line_up):
    _, client, worker = connected(start, line_up, timeout_ms=1500)
    assert client.do(negate_on, 1) == -1
    worker.freeze()
    assert failure(client, negate_on, 1).code == Code.DEADLINE_EXCEEDED
    worker.thaw()
    assert client.do(negate_on, 1) == -1


@pytest.mark.parametrize("line_up", ["ours ours", "ours stock", "stock ours"])
def test_contexts_are_kept_alive_until_their_client_falls_silent(start, line_up):
    _, client, _ = connected(start, line_up, keep_alive=2)
    time.sleep(3.3)
    assert client.do(negate_on, 1) == -1
    client.freeze()
    time.sleep(3.5)
    client.thaw()
    assert failure(client, negate_on, 1).code == Code.ABORTED


def layers_through_stock_python(_, addresses):
    import keras
    import tensorflow as tf

    tf.config.experimental_connect_to_cluster(
        tf.train.ClusterSpec({"worker": {1: addresses[1]}}), protocol="grpc"
    )
    rng = np.random.default_rng(0)
    images, kernel, bias, matrix = (
        rng.standard_normal(size, np.float32) for size in [(2, 8, 8, 3), (3, 3, 3, 4), (4,), (64, 4)]
    )

    def model(x, place):
        with tf.device(place):
            x = tf.nn.relu(
                tf.nn.bias_add(
                    tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), kernel, 1, "VALID"), bias
                )
            )
            x = tf.compat.v1.nn.fused_batch_norm(x, bias, bias, bias, abs(bias), is_training=False)[0]
            x = tf.reshape(tf.nn.max_pool2d(tf.nn.silu(x), 2, 2, "VALID"), [2, 64])
            dense = tf.nn.bias_add(tf.matmul(x, matrix), bias)
            outputs = [
                tf.nn.softmax(keras.activations.gelu(dense) / 9),
                tf.nn.leaky_relu(tf.nn.bias_add(tf.matmul(-x, matrix), bias)),
            ]
        return [*outputs, tf.cond(tf.reduce_sum(x) > 0, lambda: branch(dense, place), lambda: -dense)]

    def branch(x, place):
        with tf.device(place):
            return x * 2

    return [
        [result.numpy() for result in tf.function(model)(sign * images, place)]
        for sign in (1, -1)
        for place in ("/job:localhost", device(1))
    ]


def test_layers_that_a_stock_client_has_optimised(start):
    addresses = {1: free_addresses(1)[0]}
    start("ours").do(serve, addresses, 1)
    results = start(None).do(layers_through_stock_python, addresses)
    for local, remote in results[:2], results[2:]:
        for expected, found in zip(local, remote, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
