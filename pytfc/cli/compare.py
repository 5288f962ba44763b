"""`pytfc compare`."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import math
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pytfc import _paths
from pytfc._binding._arrays import Array
from pytfc._eager._spec import describe
from pytfc._model._confinement import FILE_OPS
from pytfc._model._info import SignatureInfo, count_ops
from pytfc.cli.comparing.difference import Difference, difference
from pytfc.cli.comparing.layers import Ranking, int8_layers
from pytfc.cli.comparing.loading import model_files
from pytfc.cli.comparing.process import Process
from pytfc.cli.comparing.report import print_report
from pytfc.cli.comparing.search import Finding, Search
from pytfc.cli.inputs.job import Job
from pytfc.cli.inputs.made_up import OPEN_SIZE, with_made_up
from pytfc.errors import Error

# For made-up inputs: an open first size, and any other.
_SIZES = ((1, OPEN_SIZE), (3, 33), (8, 96))
_CASES_TIMED, _ROUNDS = 3, 3
_SIDES = ("ours", "reference")
_TOLERANCES = {"float32": 1e-4, "int8": 0.1}


@dataclasses.dataclass
class _Case:
    """The runs on inputs of one shape."""

    inputs: dict[str, str]
    runs: int = 0
    outputs: dict[str, Difference] = dataclasses.field(default_factory=dict)
    """The largest of each."""
    failures: dict[str, str] = dataclasses.field(default_factory=dict)
    """The first error of each side that had one."""
    latency_ms: dict[str, float] = dataclasses.field(default_factory=dict)


def _installed_tensorflow() -> str:
    spec = importlib.util.find_spec("tensorflow")
    library = Path(spec.origin).with_name("libtensorflow_cc.so.2") if spec and spec.origin else None
    if library is None or not library.exists():
        raise ValueError(
            "TensorFlow is not installed here. Give a libtensorflow to compare with as --reference"
        )
    return str(library)


def _reference(given: str | None) -> str:
    """A name that is no file here is left for the system's loader to find."""
    if given is None:
        return _installed_tensorflow()
    path = Path(given).expanduser()
    return str(path.absolute()) if path.exists() or os.sep in given else given


class _Comparison:
    def __init__(self, job: Job, sides: list[Process], options: argparse.Namespace, progress: Any) -> None:
        self._job = job
        self._sides = sides
        self._options = options
        self._progress = progress
        self._fetches = {key: spec.name for key, spec in job.signature.outputs.items()}
        self.cases: dict[str, _Case] = {}
        self.is_made_up = False
        self.start_up_ms: dict[str, float] = {}
        self._to_time: list[tuple[_Case, dict[str, Array]]] = []
        self._first_to_differ: tuple[dict[str, Array], list[str]] | None = None

    def _all_inputs(self) -> Iterator[dict[str, Array]]:
        signature = self._job.signature
        shapes = dict(self._options.shape or ())
        for batch in self._job.batches():
            made_up = [key for key in (*signature.required_inputs(), *shapes) if key not in batch.inputs]
            self.is_made_up |= bool(made_up)
            if batch.inputs:
                rows = next((len(array) for array in batch.inputs.values() if array.ndim), 1)
                yield with_made_up(signature, batch.inputs, shapes, rows)
                continue
            choices = [
                with_made_up(signature, {}, shapes, self._options.batch or n, size) for n, size in _SIZES
            ]
            yield from {
                tuple(array.shape for array in inputs.values()): inputs for inputs in choices
            }.values()

    def _uses_files(self) -> bool:
        info = SignatureInfo(dict(self._job.signature.inputs), dict(self._job.signature.outputs))
        return any(count.type.encode() in FILE_OPS for count in count_ops(self._job.model.graph, info))

    def _run(self, case: _Case, feeds: dict[str, Array]) -> dict[str, list[Array]]:
        """The outputs of each side that gave any."""
        results = {}
        for key, side in zip(_SIDES, self._sides, strict=True):
            try:
                results[key], seconds = side.outputs(feeds, list(self._fetches.values()))
            except Error as error:
                # The reference knows no limits on files, so it runs only what has kept to ours.
                if key == "ours" and self._uses_files():
                    raise
                case.failures.setdefault(key, str(error))
                continue
            self.start_up_ms.setdefault(key, (side.seconds_to_load + seconds) * 1e3)
        return results

    def compare_outputs(self) -> None:
        specs = self._job.signature.inputs
        self._progress.set_description("Comparing")
        for inputs in self._all_inputs():
            shapes = {key: describe(specs[key].dtype, array.shape) for key, array in inputs.items()}
            case = self.cases.setdefault(str(shapes), _Case(shapes))
            case.runs += 1
            feeds = {specs[key].name: array for key, array in inputs.items()}
            results = self._run(case, feeds)
            self._progress.update()
            if len(results) < len(_SIDES):
                continue
            if not case.outputs and len(self._to_time) < _CASES_TIMED:
                self._to_time.append((case, feeds))
            found = dict(zip(self._fetches, map(difference, *results.values()), strict=True))
            case.outputs = {key: max(new, case.outputs.get(key, new)) for key, new in found.items()}
            differing = [self._fetches[key] for key in found if found[key].error > self._options.tolerance]
            if differing and not self._first_to_differ:
                self._first_to_differ = feeds, differing

    def time(self) -> None:
        """The sides take turns, so that a change in the machine's load falls on both."""
        progress = self._progress
        fetches = list(self._fetches.values())
        progress.reset(total=len(self._to_time) * _ROUNDS)
        progress.set_description("Timing")
        for case, feeds in self._to_time:
            times = {key: list[float]() for key in _SIDES}
            for _ in range(_ROUNDS):
                for key, side in zip(_SIDES, self._sides, strict=True):
                    times[key] += side.ask("run", feeds, fetches, self._options.seconds / _ROUNDS)
                progress.update()
            case.latency_ms = {key: statistics.median(times[key]) * 1e3 for key in _SIDES}

    def first_difference(self) -> Finding | None:
        if self._first_to_differ is None:
            return None
        self._progress.reset(total=math.inf)
        self._progress.set_description("Seeking the first node that differs")
        search = Search(self._job.model.graph, self._sides, *self._first_to_differ, self._progress.update)
        return search.first_difference(self._options.tolerance)

    def ranked_layers(self) -> list[dict[str, Any]]:
        requests = [feeds for _, feeds in self._to_time]
        fetches = list(self._fetches.values())
        layers = int8_layers(self._job.model.session, requests, fetches)
        if not layers:
            return []
        self._progress.reset(total=len(layers))
        self._progress.set_description("Trying each layer in int8")
        ranking = Ranking(self._sides[0], requests, fetches)
        errors = {}
        for path, name in layers.items():
            errors[name] = ranking.error_of(path)
            self._progress.update()
        ranked = sorted(errors.items(), key=lambda pair: -pair[1])
        return [{"name": name, "error": error if math.isfinite(error) else None} for name, error in ranked]

    @property
    def agrees(self) -> bool:
        """Made-up inputs that both sides refuse show nothing, for or against."""
        cases = self.cases.values()
        excused = (0, len(_SIDES)) if self.is_made_up else (0,)
        is_complete = all(len(case.failures) in excused for case in cases)
        return self._first_to_differ is None and is_complete and any(case.outputs for case in cases)


def _described(found: Difference) -> dict[str, Any]:
    return {"error": found.error if math.isfinite(found.error) else None, "reason": found.reason}


def _described_case(case: _Case, tolerance: float) -> dict[str, Any]:
    outputs = {key: _described(d) | {"agrees": d.error <= tolerance} for key, d in case.outputs.items()}
    return vars(case) | {"outputs": outputs, "failures": list(case.failures.values())}


def _described_node(found: Finding) -> dict[str, Any]:
    path = found.tensor.path
    return _described(found.difference) | {
        "name": found.name,
        "op": found.tensor.op,
        "function": path[-2] if len(path) > 1 else None,
        "execution": found.execution,
        "is_fused": found.is_fused,
    }


def _report(job: Job, sides: list[Process], options: argparse.Namespace, progress: Any) -> dict[str, Any]:
    comparison = _Comparison(job, sides, options, progress)
    comparison.compare_outputs()
    comparison.time()
    # The search takes far more memory than a run, so it comes last.
    memory = {key: side.ask("memory") for key, side in zip(_SIDES, sides, strict=True)}
    precision = job.model.session.precision
    finding = comparison.first_difference() if precision == "float32" else None
    return {
        "agrees": comparison.agrees,
        "names": {key: side.name for key, side in zip(_SIDES, sides, strict=True)},
        "reference": sides[1].library,
        "reference_version": sides[1].version,
        "precision": precision,
        "tolerance": options.tolerance,
        "is_made_up": comparison.is_made_up,
        "cases": [_described_case(case, options.tolerance) for case in comparison.cases.values()],
        "start_up_ms": comparison.start_up_ms if len(comparison.start_up_ms) == len(_SIDES) else None,
        "peak_memory_bytes": memory,
        "first_difference": finding and _described_node(finding),
        "layers": comparison.ranked_layers() if precision == "int8" else None,
    }


def main(options: argparse.Namespace) -> int:
    for name in "seconds", "tolerance":
        if not 0 <= (getattr(options, name) or 0) < math.inf:
            raise ValueError(f"--{name} cannot be {getattr(options, name)}")
    job = Job(options)
    precision = job.model.session.precision
    if options.tolerance is None:
        options.tolerance = _TOLERANCES[precision]
    files = model_files(job, options)._replace(environment={"TFC_PRECISION": "float32"})
    limited = files._replace(grants=job.model._source.grants)
    ours = limited._replace(environment={"TFC_PRECISION": precision})
    if precision == "int8" and options.reference is None:
        wanted = ("int8", _paths.core_library(), ours), ("float32", _paths.core_library(), limited)
    else:
        wanted = ("pytfc", _paths.core_library(), ours), ("reference", _reference(options.reference), files)
    with contextlib.ExitStack() as stack:
        progress = stack.enter_context(tqdm(desc="Loading", unit="run", leave=False, disable=None))
        sides = []
        for name, library, model in wanted:
            sides.append(stack.enter_context(Process(name, library, model)))
            sides[-1].start()
        report = _report(job, sides, options, progress)
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)
    return int(not report["agrees"])
