"""Time remote ops and all-reduces between processes on loopback, against stock in the same run.

All tasks run the same C program on the same library. Each figure is the best of the rounds.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from linking import QUIET, compiled_for_both

from pytfc.conformance.network import free_addresses, isolate_network

ROUNDS = 3


def server_def(addresses: list[str], index: int) -> str:
    tasks = " ".join(f'tasks {{ key: {key} value: "{address}" }}' for key, address in enumerate(addresses))
    return (
        f'cluster {{ job {{ name: "worker" {tasks} }} }} job_name: "worker" task_index: {index} '
        'protocol: "grpc" default_session_config { experimental { '
        'collective_group_leader: "/job:worker/replica:0/task:0" } }'
    )


def run_tasks(program: Path, *roles: str) -> tuple[float, float]:
    """The first task's milliseconds and its peak memory."""
    addresses = free_addresses(len(roles))
    with contextlib.ExitStack() as stack:
        tasks = [
            stack.enter_context(
                subprocess.Popen(
                    [program, server_def(addresses, index), *role.split()],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=None if program.name.endswith("ours") else subprocess.DEVNULL,
                    env=os.environ | QUIET,
                )
            )
            for index, role in enumerate(roles)
        ]
        for task in tasks:
            stack.callback(task.kill)
        times = [float(task.stdout.readline()) for task in tasks if task.stdout]
        return times[0], float(tasks[0].communicate()[0])


def all_reduce(tasks: int, size: int, rounds: int) -> Callable[[Path], float]:
    return lambda program: run_tasks(program, *[f"reduce {rounds} {tasks} {size}"] * tasks)[0]


FIGURES: dict[str, Callable[[Path], float]] = {
    "Remote op and its result, ms": lambda program: run_tasks(program, "client 2000", "worker")[0],
    **{
        f"All-reduce of 1 kB, {tasks} tasks, ms": all_reduce(tasks, 1024, 2000 // tasks)
        for tasks in (2, 4, 8)
    },
    **{f"All-reduce of 64 MB, {tasks} tasks, ms": all_reduce(tasks, 64 << 20, 7) for tasks in (2, 4)},
    "Idle worker, MB": lambda program: run_tasks(program, "worker")[1],
}


def main() -> None:
    if not isolate_network():
        sys.exit("stock listens on every interface, and no private network can be made for it")
    programs = compiled_for_both("time_cluster.c")
    print("| Figure | pytfc | TensorFlow | Ratio |\n|---|--:|--:|--:|")
    for name, measure in FIGURES.items():
        rounds = [(measure(programs["ours"]), measure(programs["stock"])) for _ in range(ROUNDS)]
        ours, stock = map(min, zip(*rounds, strict=True))
        print(f"| {name} | {ours:.3g} | {stock:.3g} | {stock / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
