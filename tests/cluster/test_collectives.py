"""Collectives between tasks and the coordination service, in each line-up."""

import functools
import threading
import time

import numpy as np
import pytest

from cluster.tasks import Failed, device, enable_collectives, task_name, together
from pytfc.conformance.helpers import buffer_bytes, in_thread
from pytfc.conformance.network import free_addresses
from pytfc.dtypes import from_numpy
from pytfc.errors import Code
from support import libraries

pytestmark = libraries.needs_module("grpc")
PAIRS = ["ours ours", "ours stock", "stock ours"]
SIZES = [
    (1, np.float32),
    (48, np.float32),
    (1001, np.float64),
    (77, np.int32),
    (300, np.float16),
    (300_001, np.int64),
]


def join(task, index, addresses, **options):
    enable_collectives(task, addresses, index, **options)


def group(start, line_up, **options):
    processes = [start(kind) for kind in line_up.split()]
    addresses = dict(enumerate(free_addresses(len(processes))))
    together(processes, join, addresses, **options)
    return addresses, processes


def contribution(rank, count, dtype):
    return (np.arange(count) % 7 + rank).astype(dtype)


def reduce(
    task,
    index,
    size,
    instance=1,
    count=4,
    dtype=np.float32,
    cpu=0,
    rank=None,
    merge="Add",
    final="Id",
    timeout=0.0,
):
    value = contribution(index if rank is None else rank, count, dtype)
    attrs = {"merge_op": merge, "final_op": final, "Nordering_token": 0, "timeout_seconds": timeout}
    return task.value(
        task.run("CollectiveReduceV2", value, size, 1, instance, device=device(index, cpu), **attrs)
    )


def everything(task, index, cpus, size, cpu):
    rank, place, instances = index * cpus + cpu, device(index, cpu), iter(range(1, 999))
    for count, dtype in SIZES:
        values = np.array([contribution(other, count, dtype) for other in range(size)])
        run = functools.partial(reduce, task, index, size, count=count, dtype=dtype, cpu=cpu, rank=rank)
        again = next(instances)
        for _ in range(2):
            assert np.array_equal(run(again), values.sum(0))
        assert np.array_equal(run(next(instances), merge="Max"), values.max(0))
        np.testing.assert_allclose(run(next(instances), final="Div"), values.mean(0).astype(dtype), rtol=1e-3)
        gathered = task.run(
            "CollectiveGatherV2", values[rank], size, 1, next(instances), Nordering_token=0, device=place
        )
        assert np.array_equal(task.value(gathered), values.ravel())
    for source in range(size):
        keys = size, 1, next(instances)
        if rank == source:
            result = task.run("CollectiveBcastSendV2", values[rank], *keys, device=place)
        else:
            result = task.run(
                "CollectiveBcastRecvV2", *keys, [count], T=from_numpy(values.dtype), device=place
            )
        assert np.array_equal(task.value(result), values[source])


def on_each_device(task, index, cpus, size):
    for future in [
        in_thread(functools.partial(everything, task, index, cpus, size, cpu)) for cpu in range(cpus)
    ]:
        future.result()


@pytest.mark.parametrize(
    ("line_up", "cpus"),
    [
        ("ours ours ours", 1),
        ("ours stock ours stock ours", 1),
        ("stock ours stock", 1),
        ("ours", 3),
        ("ours stock", 2),
        ("stock ours ours", 2),
    ],
)
def test_reduce_gather_and_broadcast(start, line_up, cpus):
    _, processes = group(start, line_up, cpus=cpus)
    together(processes, on_each_device, cpus, cpus * len(processes))


def test_sixteen_tasks(start):
    _, processes = group(start, "ours " * 16)
    expected = sum(contribution(index, 1000, np.float32) for index in range(16)).tolist()
    assert together(processes, reduce, 16, count=1000) == [expected] * 16


def code_of(process):
    with pytest.raises(Failed) as raised:
        process.result()
    return raised.value.code


def check_health(task, index):
    task.c.TFE_CollectiveOpsCheckPeerHealth(task.context.pointer, task_name(index), 500)


@pytest.mark.parametrize("line_up", ["ours ours", "ours stock"])
def test_a_frozen_killed_and_restarted_peer(start, line_up):
    addresses, (survivor, peer) = group(start, line_up)
    together([survivor, peer], reduce, 2)
    survivor.do(check_health, 1)
    peer.freeze()
    assert code_of(survivor.begin(check_health, 1)) == Code.DEADLINE_EXCEEDED
    assert not survivor.begin(reduce, 0, 2).has_answered(0.3)
    peer.kill()
    assert code_of(survivor) == code_of(survivor.begin(check_health, 1)) == Code.UNAVAILABLE
    again = start(line_up.split()[1])
    again.do(join, 1, addresses)
    assert code_of(survivor.begin(check_health, 1)) == Code.FAILED_PRECONDITION
    survivor.do(rejoin, 0, addresses)
    assert together([survivor, again], reduce, 2) == [[1, 3, 5, 7]] * 2


def rejoin(task, index, addresses):
    task.c.TFE_DeleteContext(task.context.pointer)
    join(task, index, addresses)


def broadcast(task, index, source):
    if index == source:
        return task.value(task.run("CollectiveBcastSendV2", [1.0], 2, 1, 5))
    return task.value(task.run("CollectiveBcastRecvV2", 2, 1, 5, [1], T=from_numpy(np.dtype("f4"))))


def test_a_source_notices_that_its_reader_has_died(start):
    _, (source, reader) = group(start, "ours ours")
    together([source, reader], broadcast, 0)
    reader.kill()
    assert code_of(source.begin(broadcast, 0, 0)) == Code.UNAVAILABLE


@pytest.mark.parametrize("line_up", PAIRS)
def test_a_timeout_ends_the_group(start, line_up):
    _, processes = group(start, line_up)
    together(processes, reduce, 2)
    assert code_of(processes[0].begin(reduce, 0, 2, timeout=0.3)) == Code.DEADLINE_EXCEEDED
    assert code_of(processes[1].begin(reduce, 1, 2)) == Code.DEADLINE_EXCEEDED


def abort_soon(task):
    status = task.c.TF_NewStatus()
    task.c.TF_SetStatus(status, Code.DATA_LOSS, "on purpose")
    threading.Timer(0.3, task.c.TFE_AbortCollectiveOps, [task.context.pointer, status]).start()


@pytest.mark.parametrize("line_up", PAIRS)
def test_an_abort_reaches_a_waiting_peer(start, line_up):
    _, (aborter, peer) = group(start, line_up)
    together([aborter, peer], reduce, 2)
    aborter.do(abort_soon)
    assert code_of(peer.begin(reduce, 1, 2)) == code_of(aborter.begin(reduce, 0, 2)) == Code.DATA_LOSS


@pytest.mark.parametrize("line_up", PAIRS)
def test_shapes_must_agree(start, line_up):
    _, (leader, other) = group(start, line_up)
    together([leader, other], reduce, 2)
    assert code_of(other.begin(reduce, 1, 2, count=5)) == Code.INVALID_ARGUMENT


def coordinated(start, line_up):
    service = {
        "service_type": "standalone",
        "service_leader": task_name(0),
        "enable_health_check": True,
        "heartbeat_timeout_in_ms": 2000,
    }
    return group(start, line_up, coordination_config=service)[1]


def trade_keys(task, index, size):
    c, context, value = task.c, task.context.pointer, task.c.TF_NewBuffer()
    c.TFE_InsertConfigKeyValue(context, f"/names//{index}", f"task {index}")
    c.TFE_GetConfigKeyValue(context, f"names/{(index + 1) % size}", 20000, value)
    for _ in range(2):
        c.TFE_WaitAtBarrier(context, "all", 20000)
    c.TFE_DeleteConfigKeyValue(context, f"names/{index}")
    c.TFE_InsertConfigKeyValue(context, f"names/{index}", "again")
    return buffer_bytes(c, value)


def wait_alone(task):
    task.c.TFE_WaitAtBarrier(task.context.pointer, "alone", 200)


def report(task):
    task.c.TFE_ReportErrorToCluster(task.context.pointer, Code.DATA_LOSS, "the disk is gone")


@pytest.mark.parametrize(
    "line_up", ["ours ours ours", "ours stock ours", "stock ours ours", "ours ours stock"]
)
def test_coordination(start, line_up):
    processes = coordinated(start, line_up)
    assert together(processes, trade_keys, 3) == [b"task 1", b"task 2", b"task 0"]
    assert code_of(processes[1].begin(wait_alone)) == Code.DEADLINE_EXCEEDED
    time.sleep(2.3)
    assert together(processes, reduce, 3) == [[3, 6, 9, 12]] * 3
    processes[1].begin(reduce, 1, 3, instance=2)
    processes[2].do(report)
    assert code_of(processes[1]) == Code.DATA_LOSS


@pytest.mark.parametrize("line_up", PAIRS)
def test_the_service_notices_a_task_that_dies_before_a_group_forms(start, line_up):
    leader, other = coordinated(start, line_up)
    other.kill()
    assert code_of(leader.begin(reduce, 0, 2)) == Code.UNAVAILABLE
