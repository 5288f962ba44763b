"""Contexts, devices, executors, and the ways to stop a run."""

import concurrent.futures
import gc
import threading

import pytest

import pytfc
from pytfc import errors, ops
from support.programs import python


@pytfc.function
def count_to(limit):
    return pytfc.while_loop(lambda i: i != limit, lambda i: i + 1.0, [0.0])[0]


def test_devices():
    with pytfc.Context(cpus=2) as context:
        x = pytfc.tensor(1.0)
        with pytfc.device("CPU:1"):
            y, v = x + x, pytfc.Variable(1.0)
        devices = [value.device for value in (x + x, y, v, x.to_device("CPU:1"))]
        assert devices == [context.devices[i] for i in (0, 1, 1, 1)]
        with pytfc.device("GPU:0"), pytest.raises(errors.InvalidArgumentError, match="GPU"):
            x + x
    with pytfc.Context(soft_placement=True), pytfc.device("GPU:0"):
        assert ops.Neg(1).item() == -1
    with pytfc.Context(cpus=2, placement="explicit"), pytest.raises(errors.InvalidArgumentError):
        ops.AddV2(pytfc.tensor(1.0).to_device("CPU:1"), 1.0)


def test_a_handle_outlives_its_context():
    with pytfc.Context():
        x = pytfc.tensor(1) + 1
    assert (x.item(), x.copy_sharing_tensor().item(), x.device[-5:]) == (2, 2, "CPU:0")
    with pytest.raises(errors.ClosedError, match="Context"):
        x + x
    assert (pytfc.tensor(x) + x).item() == 4


def test_a_selection_is_for_its_own_thread():
    with pytfc.Graph(), concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(ops.Neg, 1).result().item() == -1


@pytest.mark.parametrize(
    "options", [{"threads": -1}, {"timeout": 0}, {"timeout": float("nan")}, {"cpus": 0}, {"placement": "any"}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pytfc.Context(**options)


def test_an_asynchronous_error_stays_until_it_is_cleared():
    with pytfc.Context() as context, pytfc.Executor() as executor:
        assert not context.executor.asynchronous
        context.executor = executor
        failed = pytfc.tensor(1) // 0
        for wait in executor.wait, executor.wait, failed.numpy:
            with pytest.raises(errors.InvalidArgumentError, match="division by zero"):
                wait()
        assert "division by zero" in repr(failed)
        executor.clear_error()
        assert count_to(pytfc.tensor(3.0)).item() == 3


def test_a_timeout():
    with pytfc.Context(timeout=0.02), pytest.raises(errors.DeadlineExceededError):
        count_to(pytfc.tensor(-1.0))


def test_another_thread_runs_meanwhile_and_cancels():
    with pytfc.CancellationManager() as manager, pytest.raises(errors.CancelledError):
        threading.Timer(0.05, manager.cancel).start()
        count_to(pytfc.tensor(-1.0))
    assert count_to(pytfc.tensor(2.0)).item() == 2


def test_ctrl_c_stops_a_run_and_leaves_its_object_usable():
    script = """
        import os, signal, threading, pytfc
        from pytfc import ops
        # On Windows, os.kill would end the process.
        interrupt = signal.raise_signal if os.name == "nt" else lambda number: os.kill(os.getpid(), number)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        count_to = pytfc.function(lambda n: pytfc.while_loop(lambda i: i != n, lambda i: i + 1, [0.0])[0])
        graph = pytfc.Graph()
        with graph.as_default():
            limit = ops.Placeholder(dtype="float32", shape=[])
            count = count_to(limit)
        session, queue = pytfc.Session(graph), ops.FIFOQueueV2(component_types=["float32"])

        def through_queue(value):
            if value > 0:
                ops.QueueEnqueueV2(queue, [value])
            return ops.QueueDequeueV2(queue, component_types=["float32"])[0]

        for run in (
            lambda n: count_to(pytfc.tensor(n)), lambda n: session.run(count, {limit: n}), through_queue
        ):
            run(1.0)
            try:
                threading.Timer(0.1, interrupt, [signal.SIGINT]).start()
                run(-1.0)
            except KeyboardInterrupt:
                print(int(run(3.0)))"""
    assert python(script).split() == ["3"] * 3


def test_a_pending_call_outlives_its_function():
    with pytfc.Context(asynchronous=True):
        count_to(pytfc.tensor(1e6))
        result = pytfc.function(lambda x: pytfc.cond(x > 0, lambda: x + 1, lambda: x))(pytfc.tensor(1))
        gc.collect()
        assert result.item() == 2
