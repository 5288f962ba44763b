"""A pytest plugin for seeds.py. It turns the cases of the op and runtime tests into graphs, and runs none."""

from __future__ import annotations

import collections
import os
import random
import runpy
from pathlib import Path
from typing import Any

import pytest

from support import harness, libraries, processes, worker

FOLDER = Path(os.environ["PYTFC_SEEDS"])
LARGEST_SEED, FOR_AN_OP = 6000, 16
chance = random.Random(0)
cases: dict[str, list[Any]] = collections.defaultdict(list)


def keep(ops: Any, *unused: Any, **bounds: Any) -> None:
    order, steps, _ = harness.program(ops)
    cases[order[-1].name].append(steps)


def keep_default_graph(twins: Any) -> None:
    import tensorflow.compat.v1 as tf

    tf.global_variables_initializer()
    tf.tables_initializer()
    name = os.environ["PYTEST_CURRENT_TEST"].partition("::")[2].split()[0].replace("/", "_")
    (FOLDER / "graph" / name).write_bytes(tf.get_default_graph().as_graph_def().SerializeToString())
    pytest.skip("recorded")


def pytest_configure() -> None:
    from support import twins

    harness._compare = keep
    harness.check_as_model = lambda op, **bounds: keep([op])
    harness.check_against = lambda expected, *ops, **bounds: keep(ops)
    processes.stock = processes.ours
    twins.Twins.__init__ = keep_default_graph


def graph_def(library: Any, steps: Any, has_open_sizes: bool) -> bytes:
    def declare(array: Any, position: int) -> Any:
        is_open = has_open_sizes and (not position or array.dtype.kind == "f")
        return [chance.choice([size, -1]) for size in array.shape] if is_open else array

    with library.cleanup:
        try:
            graph, _ = library.build(steps, declare)
        except worker.Failed:
            return b""
        buffer = library.owned(library.lib.TF_NewBuffer(), "TF_DeleteBuffer")
        library.call("TF_GraphToGraphDef", graph, buffer)
        return bytes(worker.ffi.buffer(buffer.data, buffer.length))


def pytest_sessionfinish() -> None:
    cdef = runpy.run_path(libraries.ROOT / "pytfc/_binding/_cdef.py")
    worker.ffi.cdef(cdef["declarations"](libraries.INCLUDE))
    library = worker.Library(worker.ffi.dlopen(str(libraries.our_library())))
    for op, found in cases.items():
        chance.shuffle(found)
        for target, most in ("kernels", FOR_AN_OP), ("graph", 1):
            graphs = (graph_def(library, steps, target == "graph") for steps in found)
            small = (graph for graph in graphs if 0 < len(graph) <= LARGEST_SEED)
            for number, graph in zip(range(most), small, strict=False):
                (FOLDER / target / f"{op}-{number}").write_bytes(graph)
