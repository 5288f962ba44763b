"""`make demo`: runs a model from a C program and from Python. Usage: demo.py C_PROGRAM MODEL"""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np

import pytfc

OUR_MODEL = Path(__file__).resolve().with_name("model")
DRAWING = """
................
................
.....######.....
....##....##....
..........##....
..........##....
.........##.....
......####......
.........##.....
..........##....
..........##....
...##.....##....
....##...##.....
.....#####......
................
................
"""


def made_up_input(spec: pytfc.TensorSpec) -> Any:
    """An open size is 1 for the first axis and 64 for any other, as in the C program."""
    declared = [None] if spec.shape is None else spec.shape
    shape = [size if size is not None else 64 if axis else 1 for axis, size in enumerate(declared)]
    if spec.dtype.is_floating:
        return np.random.default_rng(0).random(shape).astype(spec.dtype)
    return np.full(shape, b"", object) if spec.dtype == pytfc.string else np.zeros(shape, spec.dtype)


def run_from_c(program: str, model: pytfc.Model, inputs: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(index)) for index in range(len(inputs))]
        for file, key in zip(files, sorted(inputs), strict=True):
            file.write_bytes(b"" if inputs[key].dtype == object else inputs[key].tobytes())
        subprocess.run([program, model.path, *files], check=True)


def show(key: str, values: Any) -> None:
    summary = ""
    if values.dtype.kind == "f" and values.size:
        first = "".join(f" {value:.3f}" for value in values.flat[:10])
        summary = f"{first}{' ...' * (values.size > 10)} (largest at {values.argmax()})"
    elif values.size:
        summary = f" {values.flat[:10].tolist()}"
    print(f"  {key} {list(values.shape)}:{summary}")


def main(program: str, path: str) -> None:
    load = pytfc.load
    start = time.perf_counter()
    model = load(path)
    is_ours = Path(model.path).resolve() == OUR_MODEL
    if is_ours:
        pixels = [[255 * (mark == "#") for mark in row] for row in DRAWING.split()]
        inputs = {"image": np.array(pixels, np.float32).reshape(1, 16, 16, 1)}
    else:
        inputs = {key: made_up_input(spec) for key, spec in model.signature.inputs.items()}
    try:
        results = model(inputs)
    except pytfc.errors.InvalidArgumentError as error:
        sys.exit(f"{error}\nThe inputs were made up. Give your own to `pytfc run`, for {model.signature}")
    first_answer = time.perf_counter() - start
    best = min(timeit.repeat(lambda: model(inputs), number=1, repeat=max(2, min(100, int(1 / first_answer)))))

    print(f"\n{model.path}: {model.signature}")
    print(DRAWING if is_ours else "The inputs are made up. To give your own, use `pytfc run`.\n")
    if model.path.is_dir():
        print("From C:", flush=True)
        run_from_c(program, model, inputs)
    else:
        print("The C program takes only SavedModels.")
    print("From Python:")
    for key, values in results.items():
        show(key, values)
    print(f"  {first_answer * 1e3:.1f} ms to load and answer, then {best * 1e3:.4f} ms a run")
    if is_ours:
        print(
            f"\nPrediction: the digit {results['scores'].argmax()}, with score {results['scores'].max():.3f}"
        )


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (pytfc.errors.Error, subprocess.CalledProcessError) as error:
        sys.exit(f"demo: {error}")
