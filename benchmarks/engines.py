"""Time a converted model in another engine, in float32, as time_model.c times a SavedModel.

python benchmarks/engines.py ENGINE FILE THREADS SECONDS RESULTS
"""

import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from zoo_files import Request, pack_results, read_requests

FEWEST_PASSES = 3


class Call(NamedTuple):
    """One request, made ready so that as little as possible of Python's work is timed."""

    run: Callable[[], object]
    read_results: Callable[[], Any]  # Those of the last run.


def open_onnxruntime(file: Path, requests: list[Request], threads: int) -> list[Call]:
    engine = importlib.import_module("onnxruntime")
    settings = engine.SessionOptions()
    settings.intra_op_num_threads = threads
    session = engine.InferenceSession(file, settings)
    dtypes = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(int64)": np.int64}

    def prepare(request: Request) -> Call:
        feeds = {port.name: request[port.name].astype(dtypes[port.type]) for port in session.get_inputs()}
        run = functools.partial(session.run, None, feeds)
        return Call(run, run)

    return [prepare(request) for request in requests]


def open_openvino(file: Path, requests: list[Request], threads: int) -> list[Call]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report over the network.
    engine = importlib.import_module("openvino")
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    model = engine.compile_model(file, "CPU", settings)
    runner = model.create_infer_request()
    infer = functools.partial(runner.infer, share_inputs=True, share_outputs=True)

    def prepare(request: Request) -> Call:
        arrays = [request[port.any_name].astype(port.element_type.to_dtype()) for port in model.inputs]
        if len(requests) == 1:
            runner.set_input_tensors([engine.Tensor(array) for array in arrays])
        run = infer if len(requests) == 1 else functools.partial(infer, arrays)
        return Call(run, lambda: [tensor.data.copy() for tensor in runner.output_tensors])

    return [prepare(request) for request in requests]


def open_litert(file: Path, requests: list[Request], threads: int) -> list[Call]:
    """For a single request with one input and one output."""
    engine = importlib.import_module("ai_edge_litert.interpreter")
    interpreter = engine.Interpreter(str(file), num_threads=threads)
    interpreter.allocate_tensors()
    [request], [feed], [fetch] = requests, interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(feed["index"], *request.values())
    return [Call(interpreter.invoke, lambda: [interpreter.get_tensor(fetch["index"])])]


class Engine(NamedTuple):
    open: Callable[[Path, list[Request], int], list[Call]]
    files: list[str]  # The forms that it can run, of which a model's folder has some.


STANDARD_ONNX = ["converted.onnx", "published.onnx", "native.onnx"]
ENGINES = {
    "ONNX Runtime": Engine(
        open_onnxruntime, [*STANDARD_ONNX, "converted_fused.onnx", "published_fused.onnx"]
    ),
    "OpenVINO": Engine(open_openvino, STANDARD_ONNX),
    "LiteRT": Engine(open_litert, ["converted.tflite", "native.tflite"]),
}


def main(engine: str, file: str, threads: str, seconds: str, results_file: str) -> None:
    calls = ENGINES[engine].open(Path(file), read_requests(Path(file).parent), int(threads))
    results = []
    for call in calls:
        call.run()
        results += call.read_results()
    Path(results_file).write_bytes(pack_results(results))

    passes: list[float] = []
    end = time.perf_counter() + float(seconds)
    while len(passes) < FEWEST_PASSES or time.perf_counter() < end:
        start = time.perf_counter()
        for call in calls:
            call.run()
        passes.append(time.perf_counter() - start)
    print(1e3 * statistics.median(passes) / len(calls))


if __name__ == "__main__":
    main(*sys.argv[1:])
