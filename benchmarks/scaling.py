"""Shows that cost grows linearly: with a graph's size and depth, with a loop's steps, and not at all with the
number of loads. Each case runs in a process of its own, at a tenth of its size and at its full size."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import pytfc
from pytfc import ffi, lib, ops

DIGITS = Path(__file__).resolve().parents[1] / "examples/digits/model"
# A case yields the name of each stage as it ends.
Stages = Iterator[str]


def chain(x: Any, nodes: int) -> Any:
    for _ in range(nodes // 2):
        x = ops.Neg(ops.Sin(x))
    return x


def fan(x: Any, nodes: int) -> Any:
    return ops.AddN([ops.Sin(x * float(i)) for i in range(nodes // 3)])


def ladder(x: Any, nodes: int) -> Any:
    for i in range(nodes // 4):
        x = x + ops.Tanh(x * float(i))
    return x


def stateful(x: Any, nodes: int) -> Any:
    for _ in range(nodes // 3):
        x = x + ops.RandomUniform([4], dtype=pytfc.float32)
    return x


def graph_of(shape: Callable[[Any, int], Any]) -> Callable[[int], Stages]:
    def stages(nodes: int) -> Stages:
        with (built := pytfc.Graph()).as_default():
            name = shape(ops.Placeholder(dtype=pytfc.float32, shape=[4], name="x"), nodes).name
        yield "build"
        graph = pytfc.Graph.from_graph_def(built.to_graph_def())
        yield "export and import"
        session, feeds = pytfc.Session(graph, threads=1), {"x:0": np.ones(4, np.float32)}
        session.run(name, feeds)
        yield "first run"
        y, x = graph.output(name), graph.output("x:0")
        ports = [(lib.TF_GraphOperationByName(graph.pointer, v.operation.name.encode()), 0) for v in (y, x)]
        with pytfc.Status() as status:
            found = ffi.new("TF_Output *")
            lib.TF_AddGradients(graph.pointer, ports[:1], 1, ports[1:], 1, ffi.NULL, status.pointer, found)
            status.check()
        session.run(f"{ffi.string(lib.TF_OperationName(found.oper)).decode()}:{found.index}", feeds)
        yield "gradient, built and run"

    return stages


def tape(count: int) -> Stages:
    x = pytfc.Variable(1.0)
    with pytfc.GradientTape() as recorder:
        y = chain(x, count)
    yield "record"
    recorder.gradient(y, x)
    yield "gradient"


def loop(steps: int) -> Stages:
    @pytfc.function
    def halve(x: Any) -> Any:
        return pytfc.while_loop(lambda i, y: i < steps, lambda i, y: (i + 1, y * 0.5 + x), (0, x))[1]

    x = pytfc.Variable(1.0)
    halve(pytfc.tensor(1.0))
    yield "run"
    with pytfc.GradientTape() as recorder:
        y = halve(x * 1)
    recorder.gradient(y, x)
    yield "gradient"


def cycles(count: int) -> Stages:
    for _ in range(count):
        with pytfc.load(DIGITS, threads=1) as model:
            inputs = model.signature.inputs.items()
            model(
                {key: np.zeros([size or 1 for size in spec.shape or ()], np.float32) for key, spec in inputs}
            )
    yield "load, run and close"


CASES = {
    "chain": (graph_of(chain), 100_000),
    "fan": (graph_of(fan), 100_000),
    "ladder": (graph_of(ladder), 100_000),
    "stateful": (graph_of(stateful), 100_000),
    "tape": (tape, 100_000),
    "loop": (loop, 1_000_000),
    "cycles": (cycles, 1000),
}


def measure(case: str, size: int) -> dict[str, tuple[float, float]]:
    """For each stage, its CPU seconds and the resident megabytes after it."""
    results, start = {}, time.process_time()
    for stage in CASES[case][0](size):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        results[stage] = time.process_time() - start, pages * os.sysconf("SC_PAGE_SIZE") / 1e6
        start = time.process_time()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {' '.join(CASES)}")
    print("| Case | Size | Stage | Seconds at a tenth | Seconds | Ratio | MB at a tenth | MB |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for case in parser.parse_args().cases or CASES:
        size, found = CASES[case][1], []
        for part in size // 10, size:
            with ProcessPoolExecutor(1) as process:
                found.append(process.submit(measure, case, part).result())
        for stage, (seconds, memory) in found[1].items():
            few, less = found[0][stage]
            figures = f"{few:.3f} | {seconds:.3f} | {seconds / few:.1f} | {less:.0f} | {memory:.0f}"
            print(f"| {case} | {size:,} | {stage} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
