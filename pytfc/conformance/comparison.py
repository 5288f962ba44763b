"""Comparing two libraries op by op, on calls that the reference accepts."""

import contextlib
import pickle
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pytfc._binding import _proto
from pytfc.conformance.api import Api, CallFailed
from pytfc.conformance.calls import Call, guess_calls, is_comparable
from pytfc.conformance.helpers import Context, Graph, parsed, tensor_shape, tensor_value
from pytfc.conformance.runner import LibraryError, Result, Runner
from pytfc.dtypes import DType

_GUESSES, _ENOUGH, _MAX_RESTARTS, _ROOM = 120, 8, 5, 16
# Where a guessed call has no single right answer.
_LEFT_OUT = {
    r"Qr|Svd|SelfAdjointEig(V2)?|Eig": "the signs of its vectors are free",
    r"FusedBatchNorm.*": "it has scratch outputs",
    r"Encode(Png|Jpeg.*)|(Approx)?TopK(V2)?": "its encoding or its order is free",
    r"(Ref)?(Enter|Exit|Switch)": "it has a meaning only in a graph",
    r"(Lower|Upper)Bound|Cholesky|FakeQuantWithMinMaxVars.*|Sparse.*GradV2|SparseReshape|Ragged(Gather|Bincount)"
    r"|TensorSummaryV2": "TensorFlow does not check that its inputs make sense",
    r"Round": "TensorFlow gives zeros for integers",
}


# These two run in a worker, and write to a file as they go, since the library may crash.


def list_ops(c: Api, folder: str) -> None:
    kernels = parsed(c, "KernelList", c.TF_GetAllRegisteredKernels()).get("kernel", ())
    names = {kernel["op"] for kernel in kernels if kernel.get("device_type") == "CPU"}
    op_defs = parsed(c, "OpList", c.TF_GetAllOpList())["op"]
    Path(folder, "answers").write_bytes(
        pickle.dumps({op["name"]: op for op in op_defs if op["name"] in names})
    )


def run_calls(c: Api, folder: str) -> None:
    op, calls = pickle.loads(Path(folder, "request").read_bytes())
    context = Context(c)
    accepted = 0
    with Path(folder, "answers").open("wb", buffering=0) as file:
        for call in calls:
            outcome: Any
            try:
                # Kernels let some nonsense through that shape inference refuses.
                graph = Graph(c)
                ports = [
                    list(map(graph.const, x)) if isinstance(x, tuple) else graph.const(x) for x in call.inputs
                ]
                graph.op(op, *ports, **call.attrs)
                handles = context.execute(context.op(op, *call.inputs, **call.attrs), _ROOM)
                tensors = [c.TFE_TensorHandleResolve(handle) for handle in handles]
                outcome = [
                    (DType(c.TF_TensorType(t)), tensor_shape(c, t), tensor_value(c, t)) for t in tensors
                ]
                if all(0 in shape for _, shape, _ in outcome):
                    outcome = "Only empty results"
                accepted += not isinstance(outcome, str)
            except (CallFailed, TypeError) as error:
                outcome = str(error)
            file.write(pickle.dumps(outcome))
            if accepted == _ENOUGH:
                break


def _in_worker(runner: Runner, task: str, request: object) -> tuple[Result, list[Any]]:
    with tempfile.TemporaryDirectory(prefix="pytfc-calls-") as folder:
        Path(folder, "request").write_bytes(pickle.dumps(request))
        Path(folder, "answers").touch()
        result = runner.run(f"{task} {folder}")
        answers = []
        with Path(folder, "answers").open("rb") as file, contextlib.suppress(EOFError):
            while True:
                answers.append(pickle.load(file))
    return result, answers


def common_ops(runner: Runner, reference: Runner) -> dict[str, _proto.Message]:
    """The reference's definition of each stateless op that both libraries have a kernel for."""
    listed = []
    for one in runner, reference:
        result, answers = _in_worker(one, "list_ops", None)
        if result.outcome != "passed":
            raise LibraryError(f"Cannot list the ops of {one.library}: {result}")
        listed += answers
    return {
        name: op_def
        for name, op_def in sorted(listed[1].items())
        if name in listed[0] and is_comparable(op_def)
    }


def _accepted(reference: Runner, op_def: _proto.Message) -> Iterator[tuple[Call, Any]]:
    calls = guess_calls(op_def, _GUESSES)
    for _ in range(_MAX_RESTARTS):
        result, outcomes = _in_worker(reference, "run_calls", (op_def["name"], calls))
        yield from (pair for pair in zip(calls, outcomes, strict=False) if not isinstance(pair[1], str))
        if result.outcome != "crashed":
            return
        calls = calls[len(outcomes) + 1 :]


def _agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, str) or [output[:2] for output in ours] != [output[:2] for output in theirs]:
        return False
    for (dtype, _, a), (_, _, b) in zip(ours, theirs, strict=True):
        if not (np.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True) if dtype.has_gradient else a == b):
            return False
    return True


def compare(runner: Runner, reference: Runner, op_def: _proto.Message) -> Result:
    for pattern, reason in _LEFT_OUT.items():
        if re.fullmatch(pattern, op_def["name"]):
            return Result("skipped", f"Not compared, since {reason}", "", 0)
    name = op_def["name"]
    accepted = list(_accepted(reference, op_def))[:_ENOUGH]
    if not accepted:
        return Result("skipped", f"The reference accepts none of {_GUESSES} guessed calls", "", 0)
    result, outcomes = _in_worker(runner, "run_calls", (name, [call for call, _ in accepted]))
    for (call, expected), outcome in zip(accepted, outcomes, strict=False):
        if not _agree(outcome, expected):
            detail = (
                f"{name}({call!s:.1000})\ngives {outcome!r:.600}\nbut the reference gives {expected!r:.600}"
            )
            return Result("failed", detail, result.output, result.seconds)
    if len(outcomes) < len(accepted):
        detail = f"{result.detail}, in {name}({accepted[len(outcomes)][0]!s:.1000})"
        return Result(result.outcome, detail, result.output, result.seconds)
    return result
