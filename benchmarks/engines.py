"""Print the median milliseconds of a converted model's runs in another engine, in float32.

python benchmarks/engines.py ENGINE FOLDER THREADS SECONDS
"""

import importlib
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def open_onnxruntime(file: str, example: Any, threads: int) -> Callable[[], object]:
    engine = importlib.import_module("onnxruntime")
    settings = engine.SessionOptions()
    settings.intra_op_num_threads = threads
    session = engine.InferenceSession(file, settings)
    feeds = {port.name: example for port in session.get_inputs()}
    return lambda: session.run(None, feeds)


def open_openvino(file: str, example: Any, threads: int) -> Callable[[], object]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report over the network.
    engine = importlib.import_module("openvino")
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = engine.compile_model(file, "CPU", settings).create_infer_request()
    request.set_input_tensor(engine.Tensor(example))
    return lambda: request.infer()


def open_litert(file: str, example: Any, threads: int) -> Callable[[], object]:
    interpreter = importlib.import_module("ai_edge_litert.interpreter").Interpreter(file, num_threads=threads)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], example)
    return lambda: interpreter.invoke()


ENGINES = {
    "ONNX Runtime": ("model.onnx", open_onnxruntime),
    "OpenVINO": ("model.onnx", open_openvino),
    "LiteRT": ("model.tflite", open_litert),
}

if __name__ == "__main__":
    (file_name, opener), folder = ENGINES[sys.argv[1]], Path(sys.argv[2])
    timer = timeit.Timer(opener(str(folder / file_name), np.load(folder / "input.npy"), int(sys.argv[3])))
    warm = min(timer.repeat(3, 1))
    print(1e3 * statistics.median(timer.repeat(max(5, int(float(sys.argv[4]) / warm)), 1)))
