"""A task that is frozen gives a status with no timeout set, and harms no other task."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pytfc
from cluster.tasks import serve
from pytfc import errors, ops
from pytfc.collectives import Group
from python.memory import allocated_bytes
from support import libraries

MEMBER = """
import sys, pytfc
group = pytfc.collectives.Group(pytfc.ClusterSpec({"worker": sys.argv[1:]}, task=1))
print(flush=True)
for line in sys.stdin:
    eval(line)
"""


def new_cluster(size):
    return pytfc.ClusterSpec(
        {"worker": [f"127.0.0.1:{pytfc.lib.TF_PickUnusedPortOrDie()}" for _ in range(size)]}
    )


@pytest.fixture
def task_1(monkeypatch):
    """Starts task 1 of a cluster in a process: it serves, joins a group, and runs what it is sent."""
    monkeypatch.setenv("TFC_PEER_TIMEOUT_MS", "600")
    started = []

    def start(cluster):
        command = [sys.executable, "-c", MEMBER, *cluster.jobs["worker"].values()]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
        started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.05)


def square_on(context, task, value):
    with context.as_default(), pytfc.device(f"/job:worker/task:{task}"):
        return ops.Square(value)


@pytest.mark.parametrize("size", [1, 1 << 23], ids=["receiving", "sending"])
def test_ops_on_a_frozen_worker_fail_and_work_again_when_it_thaws(task_1, size):
    cluster = new_cluster(2)
    worker = task_1(cluster)
    with pytfc.Context() as context, ThreadPoolExecutor(3) as pool:
        context.connect(cluster)
        assert square_on(context, 1, 3.0).item() == 9
        freeze(worker)
        calls = [pool.submit(lambda: square_on(context, 1, np.ones(size, "f4")).numpy()) for _ in range(3)]
        for each in calls:
            with pytest.raises(errors.UnavailableError, match=r"task:1.*frozen"):
                each.result(60)
        worker.send_signal(signal.SIGCONT)
        assert square_on(context, 1, 4.0).item() == 16


@pytest.mark.parametrize("kind", ["ours", "stock"])
def test_a_busy_worker_is_not_taken_for_frozen(start, kind, monkeypatch):
    monkeypatch.setenv("TFC_PEER_TIMEOUT_MS", "1000")
    cluster = new_cluster(2)
    start(kind).do(serve, cluster.jobs["worker"], 1)
    with pytfc.Context(timeout=2) as context, pytfc.device("/job:worker/task:1"):
        context.connect(cluster)
        queue = ops.FIFOQueueV2(component_types=[pytfc.float32])
        with pytest.raises(errors.DeadlineExceededError):
            ops.QueueDequeueV2(queue, component_types=[pytfc.float32])[0].item()


@pytest.mark.parametrize(
    ("is_formed", "collective"),
    [
        (False, lambda group: group.all_reduce(1.0)),
        (True, lambda group: group.all_reduce(1.0)),
        (True, lambda group: group.broadcast(1.0, 0)),
        (True, lambda group: group.broadcast(1.0, 1)),
    ],
    ids=["forming", "pulling", "being read", "awaiting the source"],
)
def test_a_collective_with_a_frozen_member_fails(task_1, is_formed, collective):
    cluster = new_cluster(2)
    member = task_1(cluster)
    with ThreadPoolExecutor(1) as pool, pytfc.Context() as context:
        group = Group(cluster, context=context)
        if is_formed:
            member.stdin.write(b"group.all_reduce(1.0)\n")
            assert group.all_reduce(1.0).item() == 2
        freeze(member)
        with pytest.raises(errors.UnavailableError, match="frozen"):
            pool.submit(collective, group).result(60)


def test_a_frozen_worker_costs_a_healthy_one_nothing(task_1, monkeypatch):
    cluster = new_cluster(3)
    worker = task_1(cluster)
    monkeypatch.delenv("TFC_PEER_TIMEOUT_MS")
    with (
        pytfc.Server(cluster.for_task("worker", 2)),
        pytfc.Context() as context,
        ThreadPoolExecutor(1) as pool,
    ):
        context.connect(cluster, keep_alive=2)
        with pytfc.device("/job:worker/task:2"):
            weights = pytfc.Variable([1.0, 2.0])
        result = square_on(context, 1, 3.0)
        assert result.item() == 9
        freeze(worker)
        pool.submit(square_on, context, 1, np.ones(1 << 23, "f4"))
        time.sleep(0.3)
        del result  # Its release cannot be sent.
        time.sleep(3)
        worker.kill()
        assert weights.numpy().tolist() == [1, 2]


@libraries.unsanitized
def test_the_coordinator_forgets_finished_barriers():
    with pytfc.Context():
        group, name = Group(new_cluster(1), coordinate=True), "n" * 4000
        for count in 50, 500:
            before = allocated_bytes()
            for _ in range(count):
                group.barrier(name)
        assert allocated_bytes() - before < 500 * len(name) / 4
