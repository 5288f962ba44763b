"""The tasks of a cluster, and the server that makes this process one of them."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pytfc._binding import _proto
from pytfc._binding._calls import NULL, Owner, Pointer, c_text, call, ffi, lib, own, text
from pytfc._eager._context import checked_count, thread_count


def task_name(job: str, task: int) -> str:
    return f"/job:{job}/replica:0/task:{task}"


def _addresses(job: str, tasks: Any) -> dict[int, str]:
    if isinstance(tasks, str) or not isinstance(tasks, Mapping | Sequence):
        raise TypeError(
            f"Job {job!r} must be a list of addresses, or a dict from task to address, but is {tasks!r}"
        )
    pairs = tasks.items() if isinstance(tasks, Mapping) else enumerate(tasks)
    return dict(sorted((int(task), str(address).strip()) for task, address in pairs))


class ClusterSpec:
    """The "host:port" of each task of each job, and which of them this process is.

    ClusterSpec({"chief": ["a:2222"], "worker": ["b:2222", "c:2222"]}, job="worker", task=1)
    """

    def __init__(
        self, jobs: Mapping[str, Sequence[str] | Mapping[int, str]], job: str | None = None, task: int = 0
    ) -> None:
        self.jobs = {name: _addresses(name, tasks) for name, tasks in jobs.items()}
        if job is None and len(self.jobs) != 1:
            raise ValueError(
                f"Say which job this process belongs to: one of {', '.join(self.jobs) or 'none'}"
            )
        self.job = job or next(iter(self.jobs))
        self.task = task
        if task not in self.jobs.get(self.job, ()):
            raise ValueError(f"The cluster has no task {task!r} in job {self.job!r}")

    @classmethod
    def from_tf_config(cls, config: str | None = None) -> ClusterSpec:
        """From TensorFlow's JSON description, by default in the environment variable TF_CONFIG."""
        config = os.environ.get("TF_CONFIG", "") if config is None else config
        if not config.strip():
            raise ValueError("TF_CONFIG is not set")
        try:
            parsed = json.loads(config.lstrip("\ufeff"))
            task = parsed.get("task", {})
            return cls(parsed["cluster"], task.get("type"), int(task.get("index", 0)))
        except (json.JSONDecodeError, KeyError, AttributeError) as error:
            example = '{"cluster": {"worker": ["host:2222"]}, "task": {"type": "worker", "index": 0}}'
            raise ValueError(f"TF_CONFIG must be JSON such as {example} ({error!r})") from None

    @property
    def name(self) -> str:
        """This task's, such as "/job:worker/replica:0/task:1"."""
        return task_name(self.job, self.task)

    @property
    def address(self) -> str:
        return self.jobs[self.job][self.task]

    @property
    def tasks(self) -> list[str]:
        """The names of all tasks, in the order of their ranks in a collective."""
        return sorted(task_name(job, task) for job, tasks in self.jobs.items() for task in tasks)

    def for_task(self, job: str, task: int = 0) -> ClusterSpec:
        return ClusterSpec(self.jobs, job, task)

    def server_def(self, *, experimental: Mapping[str, Any] | None = None, **config: Any) -> bytes:
        """A serialized ServerDef, for the C API. The keywords are fields of its ConfigProto.

        Unless `experimental` says otherwise, the first task leads collectives.
        """
        jobs = [
            {"name": job, "tasks": [{"key": task, "value": address} for task, address in tasks.items()]}
            for job, tasks in self.jobs.items()
        ]
        config["experimental"] = {"collective_group_leader": self.tasks[0], **(experimental or {})}
        return _proto.encode(
            "ServerDef",
            {
                "cluster": {"job": jobs},
                "job_name": self.job,
                "task_index": self.task,
                "default_session_config": config,
                "protocol": "grpc",
            },
        )

    def __repr__(self) -> str:
        return f"ClusterSpec({self.jobs!r}, job={self.job!r}, task={self.task})"


class Tls(NamedTuple):
    """The PEM files for mutual TLS. A task's certificate names its host, and is signed by the authority."""

    authority: str | os.PathLike[str]
    certificate: str | os.PathLike[str]
    private_key: str | os.PathLike[str]


def _read_pem(path: str | os.PathLike[str]) -> Pointer:
    pem = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    if "-----BEGIN" not in pem:
        raise ValueError(f"{path} is not a PEM file")
    return ffi.new("char[]", c_text(pem))


def call_with_tls(function: Any, tls: Tls, *arguments: Any) -> Any:
    texts = [_read_pem(path) for path in tls]
    return call(function, *arguments, ffi.new("TFC_Tls *", texts))


def set_security(context: Pointer, tls: Tls | None, insecure: bool) -> None:
    """For a context that is about to join a cluster."""
    if tls:
        call_with_tls(lib.TFC_ContextSetTls, tls, context)
    if insecure:
        call(lib.TFC_ContextAllowInsecure, context)


class Server(Owner):
    """A worker that serves until it is closed. Whoever can reach it can run any op on it, file ops too.

    It listens only on its own task's address. `threads` and `cpus` are as for a `Context`. A cluster with
    a task off loopback needs `tls`, or `insecure` on a network that you trust.
    """

    def __init__(
        self,
        cluster: ClusterSpec,
        *,
        threads: int | None = None,
        cpus: int = 1,
        tls: Tls | None = None,
        insecure: bool = False,
    ) -> None:
        server_def = cluster.server_def(
            intra_op_parallelism_threads=thread_count(threads),
            device_count={"CPU": checked_count("cpus", cpus)},
        )
        if tls:
            made = call_with_tls(lib.TFC_NewServerWithTls, tls, server_def, len(server_def))
        else:
            made = call(
                lib.TFC_NewServerInsecure if insecure else lib.TF_NewServer, server_def, len(server_def)
            )
        self._pointer = own(made, lib.TF_DeleteServer)
        call(lib.TF_ServerStart, self._pointer)

    @property
    def target(self) -> str:
        return text(lib.TF_ServerTarget(self.pointer))

    def join(self) -> None:
        """Waits until another thread closes it."""
        call(lib.TF_ServerJoin, self.pointer)

    def close(self) -> None:
        """Ends the calls in progress, and frees the port."""
        server, self._pointer = self._pointer, None
        if server is not None:
            lib.TF_ServerStop(server, NULL)
