"""`pytfc bench`."""

import argparse
import json
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pytfc._binding._arrays import Array
from pytfc._eager._spec import describe
from pytfc._graph._steps import Step
from pytfc._model._signature import Signature
from pytfc.cli._files import write_whole
from pytfc.cli._memory import peak_memory
from pytfc.cli._sample import sample_inputs, trace
from pytfc.cli._text import plain, print_table, readable_size, short_name
from pytfc.cli.inputs.job import Job
from pytfc.errors import Error

_FEWEST_RUNS, _STEPS_SHOWN = 3, 10
_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}


def _time_one(signature: Signature, inputs: dict[str, Array]) -> float:
    start = time.perf_counter()
    signature(inputs)
    return time.perf_counter() - start


def _time_many(signature: Signature, inputs: dict[str, Array], seconds: float) -> list[float]:
    times = list[float]()
    total = 0.0
    with tqdm(total=seconds, bar_format="{l_bar}{bar}| {remaining}", leave=False, disable=None) as progress:
        while total < seconds or len(times) < _FEWEST_RUNS:
            times.append(_time_one(signature, inputs))
            total += times[-1]
            progress.update(min(total, seconds) - progress.n)
    return times


def _costs(steps: Sequence[Step]) -> list[dict[str, Any]]:
    """By name and op, costliest first. A loop or a branch counts without the steps inside it."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    enclosing: list[Step] = []
    for step in steps:
        while (
            enclosing
            and enclosing[-1].start_ns + enclosing[-1].duration_ns <= step.start_ns + step.duration_ns // 2
        ):
            enclosing.pop()
        if enclosing:
            rows[enclosing[-1].name, enclosing[-1].op]["ms"] -= step.duration_ns / 1e6
        if re.search("While|If|Case|Call|Enter|Frame", step.op):
            enclosing.append(step)
        output = str(step.outputs[0]) if step.outputs else ""
        row = rows.setdefault(
            (step.name, step.op), {"name": step.name, "op": step.op, "output": output, "runs": 0, "ms": 0}
        )
        row["runs"] += 1
        row["ms"] += step.duration_ns / 1e6
    for row in rows.values():
        row["ms"] = max(row["ms"], 0)
    total = sum(row["ms"] for row in rows.values()) or 1
    return sorted(({**row, "share": row["ms"] / total} for row in rows.values()), key=lambda row: -row["ms"])


def _chrome_trace(steps: Sequence[Step]) -> bytes:
    events = [
        {"name": step.op, "ph": "X", "pid": 0, "tid": 0}
        | {"ts": (step.start_ns - steps[0].start_ns) / 1e3, "dur": step.duration_ns / 1e3}
        | {
            "args": {
                "name": step.name,
                "inputs": step.inputs,
                "outputs": [str(spec) for spec in step.outputs],
            }
        }
        for step in steps
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()


def _print(report: dict[str, Any]) -> None:
    latencies = ", ".join(f"{name} {value:.3f}" for name, value in report["latency_ms"].items())
    memory = map(readable_size, (report["peak_memory_bytes"], report["memory_before_load_bytes"]))
    print_table(
        [
            ("Inputs", plain(", ".join(f"{key}: {spec}" for key, spec in report["inputs"].items()))),
            ("Load", f"{report['load_ms']:.1f} ms, then {report['first_run_ms']:.1f} ms for the first run"),
            ("Latency, ms", f"{latencies} ({report['runs']} runs)"),
            ("Throughput", f"{report['runs_per_second']:.1f} runs a second"),
            ("Peak memory", "{}, of which {} before the load".format(*memory)),
        ]
    )
    names = [step["name"] for step in report["steps"]]
    print(f"\nCostliest steps, of {len(report['steps'])}")
    print_table(
        [
            (
                f"{s['share']:6.1%}",
                f"{s['ms']:8.3f} ms",
                f"{s['runs']}x {s['op']}",
                s["output"],
                plain(short_name(s["name"], names)),
            )
            for s in report["steps"][:_STEPS_SHOWN]
        ]
    )


def main(options: argparse.Namespace) -> int:
    if not 0 <= options.seconds < float("inf"):
        raise ValueError(f"--seconds cannot be {options.seconds}")
    memory_before = peak_memory()
    start = time.perf_counter()
    job = Job(options)
    load_time = time.perf_counter() - start
    given = next(job.batches()).inputs
    inputs = sample_inputs(job, given, options)
    shapes = {key: describe(job.signature.inputs[key].dtype, value.shape) for key, value in inputs.items()}
    try:
        first_time = _time_one(job.signature, inputs)
    except Error as error:
        if inputs.keys() == given.keys():
            raise
        raise type(error)(
            f"{error}\nInputs were made up: {shapes}. Give files, or --shape NAME=SIZES"
        ) from None
    times = _time_many(job.signature, inputs, options.seconds)
    memory = peak_memory()
    steps = min(
        (trace(job, inputs) for _ in range(_FEWEST_RUNS)), key=lambda run: sum(s.duration_ns for s in run)
    )
    report = {
        "inputs": shapes,
        "load_ms": load_time * 1e3,
        "first_run_ms": first_time * 1e3,
        "runs": len(times),
        "latency_ms": {name: float(np.percentile(times, rank)) * 1e3 for name, rank in _PERCENTILES.items()},
        "runs_per_second": len(times) / sum(times),
        "peak_memory_bytes": memory,
        "memory_before_load_bytes": memory_before,
        "steps": _costs(steps),
    }
    if options.trace:
        write_whole(Path(options.trace), _chrome_trace(steps))
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        _print(report)
    return 0
