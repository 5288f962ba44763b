"""Time models in int8 against our own float32, and against ONNX Runtime's dynamic quantization.

Prints the table of docs/performance.md. An error is the length of the difference from the same engine's
float32 results, over their length.
"""

import argparse
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from engines import STANDARD_ONNX
from linking import HERE, QUIET, WORK, compiled
from models import RESULTS, Figures, best_of, last_results, time_program
from numpy.typing import NDArray
from zoo_files import PORTS

from pytfc import _paths

NAMES = ["minilm", "distilbert", "whisper_encoder", "distilgpt2", "resnet50", "mobilenet_v2", "lstm"]
HEADER = "Model", "Run, ms", "Over float32", "Error", "Peak memory", "Over ONNX Runtime's int8", "Its error"
Results = NDArray[np.float64]


def results() -> Results:
    return np.concatenate([result.ravel() for result in last_results()]).astype(np.float64)


def error(rounded: Results, exact: Results) -> str:
    return f"{np.linalg.norm(rounded - exact) / np.linalg.norm(exact):.1%}"


def time_ours(
    program: Path, folder: Path, options: argparse.Namespace, precision: str
) -> tuple[Figures, Results]:
    os.environ["TFC_PRECISION"] = precision
    return best_of([time_program(program, folder, options) for _ in range(options.rounds)]), results()


def run_peer(file: Path, options: argparse.Namespace) -> float:
    words = (
        sys.executable,
        HERE / "engines.py",
        "ONNX Runtime",
        file,
        options.threads,
        options.seconds,
        RESULTS,
    )
    return float(subprocess.check_output(list(map(str, words)), stderr=subprocess.DEVNULL).split()[-1])


def compare_peer(folder: Path, options: argparse.Namespace, our_ms: float) -> list[str]:
    """It quantizes only matrix products, so a model that has few gains little."""
    file = next((folder / name for name in STANDARD_ONNX if (folder / name).exists()), None)
    if file is None:
        return ["", ""]
    quantization = importlib.import_module("onnxruntime.quantization")
    run_peer(file, options)
    exact = results()
    with tempfile.TemporaryDirectory() as work:
        for name in PORTS, "requests.npz":
            shutil.copy(folder / name, work)
        quantized = Path(work, "int8.onnx")
        quantization.quantize_dynamic(file, quantized, ["MatMul"], per_channel=True, reduce_range=True)
        peer_ms = min(run_peer(quantized, options) for _ in range(options.rounds))
    return [f"{peer_ms / our_ms:.2f}×", error(results(), exact)]  # noqa: RUF001


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.7, help="the least that an engine runs in a round")
    parser.add_argument("--zoo", type=Path, default=WORK / "zoo", help="where the exported models are kept")
    options = parser.parse_args()
    if absent := [name for name in options.names if not (options.zoo / name / PORTS).exists()]:
        command = [sys.executable, HERE / "zoo.py", options.zoo, *absent]
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr, env=os.environ | QUIET)
    program = compiled("time_model.c", "ours", Path(_paths.core_library()))
    print(f"| {' | '.join(HEADER)} |\n|---{'|--:' * (len(HEADER) - 1)}|")
    for name in options.names:
        folder = options.zoo / name
        wide, exact = time_ours(program, folder, options, "float32")
        narrow, rounded = time_ours(program, folder, options, "int8")
        cells = [
            name,
            f"{narrow.run_ms:.3g}",
            f"{wide.run_ms / narrow.run_ms:.2f}×",  # noqa: RUF001
            error(rounded, exact),
            f"{narrow.peak_mb / wide.peak_mb:.0%}",
            *compare_peer(folder, options, narrow.run_ms),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
