"""Clusters from Python, and `pytfc serve`. Only our own servers run here, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops
from pytfc.conformance.network import free_addresses
from support import libraries

pytestmark = libraries.needs_module("grpc")
WORKER = "/job:worker/replica:0/task:1"


def cluster_of(count):
    return pytfc.ClusterSpec({"worker": free_addresses(count)})


def tf_config(cluster, task):
    return json.dumps({"cluster": cluster.jobs, "task": {"type": "worker", "index": task}})


@pytest.fixture
def launch():
    with contextlib.ExitStack() as stack:

        def launch_one(*arguments, config=""):
            process = subprocess.Popen(
                [sys.executable, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                env={**os.environ, "PYTHONPATH": str(libraries.ROOT), "TF_CONFIG": config},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield launch_one


def test_tf_config_as_people_write_it():
    text = '\ufeff{\r\n "cluster": {"chief": [" a:1 "], "ps": {"3": "b:2"}},\r\n'
    text += ' "task": {"type": "ps", "index": "3"}}'
    cluster = pytfc.ClusterSpec.from_tf_config(text)
    assert cluster.jobs == {"chief": {0: "a:1"}, "ps": {3: "b:2"}}
    assert (cluster.name, cluster.address) == ("/job:ps/replica:0/task:3", "b:2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not set"),
        ("[1]", "must be JSON such as"),
        ("{'cluster': 1}", "must be JSON such as"),
        ('{"cluster": {"a": ["x:1"], "b": ["y:1"]}}', "which job"),
        ('{"cluster": {"a": ["x:1"]}, "task": {"type": "a", "index": 1}}', "no task 1"),
    ],
)
def test_a_wrong_tf_config(text, message):
    with pytest.raises(ValueError, match=message):
        pytfc.ClusterSpec.from_tf_config(text)


def test_ops_variables_functions_and_gradients_on_a_worker():
    cluster = cluster_of(2)
    with pytfc.Server(cluster.for_task("worker", 1)) as server, pytfc.Context() as context:
        context.connect(cluster)
        with pytfc.device(WORKER):
            weights = pytfc.Variable([1.0, 2.0])
            doubled = weights * 2
        assert doubled.device.startswith(WORKER)
        assert doubled.shape == (2,)

        @pytfc.function
        def step(x):
            weights.assign_add(x)
            return weights * x

        assert step(doubled).tolist() == [6, 24]
        with pytfc.GradientTape() as tape, pytfc.device(WORKER):
            loss = ops.Sum(weights * weights, 0)
        assert tape.gradient(loss, weights).tolist() == [6, 12]

        assert context.is_alive(WORKER)
        server.close()
        assert not context.is_alive(WORKER)
        with pytest.raises(errors.UnavailableError, match=WORKER):
            weights.numpy()
        with pytfc.Server(cluster.for_task("worker", 1)):
            context.update(cluster)
            with pytfc.device(WORKER):
                assert ops.Neg(2.0).numpy() == -2


def test_a_group():
    cluster = cluster_of(3)

    def member(rank, context):
        group = pytfc.collectives.Group(
            cluster.for_task("worker", rank), context=context, timeout=60, coordinate=True
        )
        assert group.all_reduce([rank, 1.0], "mean").tolist() == [1, 1]
        assert group.all_gather([rank]).tolist() == [0, 1, 2]
        assert group.broadcast(np.full(2, rank), source=2).tolist() == [2, 2]
        group.put(f"rank/{rank}", f"é{rank}")
        assert group.get("rank/1") == "é1"
        group.check_health(WORKER)
        assert group.task_errors() == {}
        group.barrier("end")
        return group

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(3) as threads:
        contexts = [pytfc.Context() for _ in range(3)]
        for context in contexts:
            stack.callback(context.close)
        groups = list(threads.map(member, range(3), contexts))
        groups[1].report_error("no disk", errors.Code.DATA_LOSS)
        assert {task: type(error) for task, error in groups[0].task_errors().items()} == {
            WORKER: errors.DataLossError
        }
        with pytest.raises(errors.DataLossError, match="no disk"):
            groups[2].all_reduce(1.0)


def test_serve_binds_its_own_host_alone_and_ends_on_sigterm(launch):
    cluster = cluster_of(2)
    server = launch("-m", "pytfc", "serve", config=tf_config(cluster, 1))
    assert server.stdout.readline() == f"Serving {WORKER} at grpc://{cluster.jobs['worker'][1]}\n"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", int(cluster.jobs["worker"][1].rpartition(":")[2])))
    with pytfc.Context() as context:
        context.connect(cluster)
        with pytfc.device(WORKER):
            assert ops.Neg(2.0).numpy() == -2
        server.send_signal(signal.SIGTERM)
        assert (server.wait(60), server.stdout.read()) == (0, "")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cluster", "127.0.0.1:2222", "--tls-key", "key.pem"], "TLS needs all of"),
        (["--cluster", "127.0.0.1:70000"], "127.0.0.1:70000"),
        ([], "TF_CONFIG is not set"),
    ],
)
def test_serve_refuses(launch, flags, message):
    server = launch("-m", "pytfc", "serve", *flags)
    assert message in server.stdout.read()
    assert server.wait() == 1


def test_the_example_goes_on_after_a_task_is_killed(launch, tmp_path):
    cluster, example = cluster_of(2), libraries.ROOT / "examples/python/data_parallel.py"
    first, second = (launch(example, tmp_path / "saved", config=tf_config(cluster, task)) for task in (0, 1))
    assert [first.stdout.readline() for _ in range(2)] == ["Starting at step 0\n", "Saved step 100\n"]
    second.kill()
    second.wait()
    again = launch(example, tmp_path / "saved", config=tf_config(cluster, 1))
    resumed, weights = again.communicate(timeout=120)[0].splitlines()
    assert 100 <= int(resumed.removeprefix("Starting at step ")) < 2000
    assert weights == "Weights: 1.000 -2.000 3.000"
    rest = first.stdout.read()
    assert "Lost a task" in rest
    assert rest.endswith(weights + "\n")
