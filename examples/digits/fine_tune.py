"""Teaches the digits model to read light digits on dark paper as well, and saves it.

Usage: fine_tune.py OUTPUT_FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from drawing import examples
from tqdm import tqdm

import pytfc
from pytfc import Value, ops

MODEL = Path(__file__).with_name("model")
STEPS, BATCH = 300, 32


def half_inverted(count: int, seed: int) -> tuple[Any, Any]:
    images, digits = examples(count, seed)
    images[::2] = 255 - images[::2]
    return images, digits


def main(folder: str) -> None:
    model = pytfc.load(MODEL)
    optimizer = pytfc.optimizers.Adam(0.01)

    @pytfc.function
    def train_step(images: Value, digits: Value) -> Value:
        with pytfc.GradientTape() as tape:
            scores = model(image=images)["scores"]
            chosen = ops.GatherV2(scores, digits, 1, batch_dims=1)
            loss = -ops.Mean(ops.Log(chosen + 1e-7), 0)
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    images, digits = half_inverted(2000, seed=3)
    test_images, test_digits = half_inverted(300, seed=4)

    def accuracy() -> float:
        return float(np.mean(model(image=test_images)["scores"].argmax(axis=1) == test_digits))

    print(f"Accuracy before: {accuracy():.2f}")
    random = np.random.default_rng(0)
    with tqdm(range(STEPS), unit="step", disable=None) as steps:
        for _ in steps:
            batch = random.integers(0, len(images), BATCH)
            steps.set_postfix(loss=f"{train_step(images[batch], digits[batch]):.3f}", refresh=False)
    print(f"Accuracy after: {accuracy():.2f}")
    model.save(folder)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
