"""Time a training step of Keras-exported models, against stock's `tf.function` in the same run.

Each library trains the same SavedModel with Adam, in a process of its own. Stock counts at its best, with or
without oneDNN. Usage: training.py [MODEL...]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SHAPES = {"mlp": (64, 784), "cnn": (32, 28, 28, 1), "lstm": (32, 50, 32)}
SECONDS = 3


def export(name: str, folder: str) -> None:
    import keras
    from keras import layers

    stacks: dict[str, Callable[[], list[Any]]] = {
        "mlp": lambda: [layers.Dense(256, "relu"), layers.Dense(128, "relu")],
        "cnn": lambda: [
            *(layers.Conv2D(32, 3, activation="relu"), layers.MaxPool2D()),
            *(layers.Conv2D(64, 3, activation="relu"), layers.MaxPool2D(), layers.Flatten()),
        ],
        "lstm": lambda: [layers.LSTM(128)],
    }
    keras.utils.set_random_seed(0)
    net = keras.Sequential([keras.Input(SHAPES[name][1:], name="x"), *stacks[name](), layers.Dense(10)])
    net.export(folder, verbose=False)


def make_step(library: str, folder: str) -> tuple[Any, Any]:
    """The traced step, and the library's way to make a tensor."""
    m: Any
    if library == "pytfc":
        import pytfc

        m, model = pytfc, pytfc.load(folder)
        serve, variables, ops, make = model.signature, model.trainable_variables, m.ops, m.tensor
        optimizer = m.optimizers.Adam()
    else:
        import keras
        import tensorflow

        m, loaded = tensorflow, tensorflow.saved_model.load(folder)
        serve, ops, make = loaded.signatures["serving_default"], m.raw_ops, m.constant
        variables, optimizer = list(loaded.trainable_variables), keras.optimizers.Adam()
        optimizer.loaded = loaded  # It owns the variables.

    def step(x: Any, labels: Any) -> Any:
        with m.GradientTape() as tape:
            losses = ops.SparseSoftmaxCrossEntropyWithLogits(features=serve(x=x)["output_0"], labels=labels)[
                0
            ]
            loss = ops.Mean(input=losses, axis=0)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    return m.function(step), make


def measure(name: str, folder: str, library: str) -> None:
    step, make = make_step(library, folder)
    random = np.random.default_rng(0)
    x, labels = make(random.random(SHAPES[name], np.float32)), make(random.integers(0, 10, SHAPES[name][0]))
    loss, times = [float(step(x, labels)) for _ in range(10)][-1], list[float]()
    while sum(times) < SECONDS:
        start = time.perf_counter()
        float(step(x, labels))
        times.append(time.perf_counter() - start)
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps({"ms": np.median(times) * 1e3, "mb": int(peak) / 1024, "loss": loss}))


def in_child(*arguments: str, **environment: str) -> Any:
    command = [sys.executable, __file__, "--child", *arguments]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False
    )
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout or "null")


def main(names: list[str]) -> None:
    print(f"{'':6}{'ours, ms':>10}{'stock, ms':>11}{'speed':>8}{'ours, MB':>10}{'stock, MB':>11}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            in_child("export", name, folder)
            ours = in_child("measure", name, folder, "pytfc")
            stocks = [in_child("measure", name, folder, "stock", TF_ENABLE_ONEDNN_OPTS=flag) for flag in "01"]
        if not np.isclose(ours["loss"], stocks[0]["loss"], rtol=1e-2):
            sys.exit(
                f"{name}: the loss after ten steps is {ours['loss']}, but stock's is {stocks[0]['loss']}"
            )
        ms, mb = (min(stock[figure] for stock in stocks) for figure in ("ms", "mb"))
        print(
            f"{name:6}{ours['ms']:10.3f}{ms:11.3f}{ms / ours['ms']:7.2f}x{ours['mb']:10.0f}{mb:11.0f}",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        globals()[sys.argv[2]](*sys.argv[3:])
    else:
        main(sys.argv[1:] or list(SHAPES))
