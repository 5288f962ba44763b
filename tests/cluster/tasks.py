"""Real processes that each hold one library, ours or stock's, and run functions of the tests on it.

Such a function takes a `Task`, and is named by its module, which the process imports.
"""

import importlib
import os
import pickle
import select
import signal
import subprocess
import sys
import time

from pytfc.conformance.api import Api, CallFailed
from pytfc.conformance.helpers import Context, handle_value, serialized
from support import libraries

ANSWER_SECONDS = 60


def task_name(index):
    return f"/job:worker/replica:0/task:{index}"


def device(index, cpu=0):
    return f"{task_name(index)}/device:CPU:{cpu}"


class Task:
    """Inside the process."""

    def __init__(self, library):
        self.c, self.kept = Api(library), {}

    def server_def(self, addresses, index, cpus=1, leader=0, **experimental):
        tasks = [{"key": key, "value": value} for key, value in addresses.items()]
        config = {
            "device_count": {"CPU": cpus},
            "experimental": {"collective_group_leader": task_name(leader), **experimental},
        }
        return serialized(
            "ServerDef",
            {
                "cluster": {"job": [{"name": "worker", "tasks": tasks}]},
                "job_name": "worker",
                "task_index": index,
                "protocol": "grpc",
                "default_session_config": config,
            },
        )

    def new_context(self, cpus=1, timeout_ms=0):
        options = self.c.TFE_NewContextOptions()
        self.c.TFE_ContextOptionsSetConfig(
            options,
            *serialized("Config", {"device_count": {"CPU": cpus}, "operation_timeout_in_ms": timeout_ms}),
        )
        self.context = Context(self.c, pointer=self.c.TFE_NewContext(options))
        return self.context.pointer

    def run(self, op, *inputs, results=1, **attrs):
        handles = self.context.execute(self.context.op(op, *inputs, **attrs), results)
        return handles[0] if results == 1 else handles

    def value(self, handle):
        return handle_value(self.c, handle)


def serve(task, addresses, index, cpus=1):
    task.c.TF_ServerStart(task.c.TF_NewServer(*task.server_def(addresses, index, cpus)))


def connect(task, addresses, keep_alive=600, timeout_ms=0):
    task.c.TFE_ContextSetServerDef(
        task.new_context(timeout_ms=timeout_ms), keep_alive, *task.server_def(addresses, 0)
    )


def enable_collectives(task, addresses, index, cpus=1, **experimental):
    task.c.TFE_EnableCollectiveOps(
        task.new_context(cpus), *task.server_def(addresses, index, cpus, **experimental)
    )


class Failed(Exception):
    def __init__(self, code, message):
        super().__init__(code, message)
        self.code, self.message = code, message


class Process:
    """Outside it."""

    def __init__(self, library):
        path = os.pathsep.join(map(str, [libraries.ROOT, libraries.ROOT / "tests"]))
        environment = {
            **os.environ,
            "PYTHONPATH": path,
            "TF_CPP_MIN_LOG_LEVEL": "3",
            "OPENBLAS_NUM_THREADS": "1",
        }
        if library == libraries.stock_library():
            environment.pop("LD_PRELOAD", None)  # A sanitizer's runtime.
        command = [sys.executable, "-c", "from cluster import tasks; tasks.main()", library]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )

    def begin(self, function, *arguments, **options):
        pickle.dump((function.__module__, function.__name__, arguments, options), self.process.stdin)
        self.process.stdin.flush()
        return self

    def has_answered(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])

    def result(self):
        assert self.has_answered(ANSWER_SECONDS), "the task hangs"
        answer = pickle.load(self.process.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def do(self, function, *arguments, **options):
        return self.begin(function, *arguments, **options).result()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        time.sleep(0.05)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.communicate()


def together(processes, function, *arguments, **options):
    """Runs the function on all at once, with each one's index as its first argument."""
    for index, process in enumerate(processes):
        process.begin(function, index, *arguments, **options)
    return [process.result() for process in processes]


def main():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    task = Task(sys.argv[1]) if sys.argv[1] else None
    while sys.stdin.buffer.peek(1):
        module, name, arguments, options = pickle.load(sys.stdin.buffer)
        try:
            answer = getattr(importlib.import_module(module), name)(task, *arguments, **options)
        except CallFailed as error:
            answer = Failed(error.code, error.message)
        except Exception as error:
            answer = AssertionError(f"{name} raised {error!r}")
        pickle.dump(answer, answers)
        answers.flush()
    os._exit(0)
