"""Gives a model of digits a new head that tells odd from even, on light or dark paper, and trains the two.

Usage: fine_tune.py OUTPUT_FOLDER

Stop it at any point and start it again: it goes on from its last checkpoint, and ends with the same weights.
export.py shows how the base model was exported, with a signature for training.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from drawing import examples
from tqdm import tqdm

import pytfc
from pytfc import Value, ops

BASE = Path(__file__).with_name("base")
EMBEDDING = {"embedding": "embedding/Relu"}  # `pytfc show --tensors` lists the names.
STEPS, BATCH, STEPS_A_CHECKPOINT = 300, 32, 25


def labelled(count: int, seed: int) -> tuple[Any, Any]:
    images, digits = examples(count, seed)
    images[::2] = 255 - images[::2]
    return images, digits % 2


class Classifier:
    def __init__(self, signature: str) -> None:
        self.base = pytfc.load(BASE, signature=signature, outputs=EMBEDDING)
        self.head = [pytfc.Variable(np.zeros(shape, np.float32)) for shape in ((32, 2), (2,))]

    def __call__(self, images: Any) -> Value:
        kernel, bias = self.head
        return ops.BiasAdd(self.base(image=images)["embedding"] @ kernel, bias)


def train(checkpoint_prefix: Path) -> None:
    # In this signature dropout is on, and batch norm updates its statistics.
    classifier, random = Classifier("train"), np.random.default_rng(0)
    variables = [v for v in classifier.base.trainable_variables if "/head/" not in v.name] + classifier.head
    optimizer = pytfc.optimizers.AdamW(pytfc.schedules.CosineDecay(0.02, STEPS), global_clipnorm=1.0)
    checkpoint = pytfc.Checkpoint(
        base=classifier.base, head=classifier.head, optimizer=optimizer, random=random
    )
    if checkpoint.restore(checkpoint_prefix, missing_ok=True):
        print(f"Resuming at step {int(optimizer.iterations)}")

    @pytfc.function
    def train_step(images: Value, labels: Value) -> Value:
        def loss() -> Value:
            losses, _ = ops.SparseSoftmaxCrossEntropyWithLogits(classifier(images), labels)
            return ops.Mean(losses, 0)

        return optimizer.minimize(loss, variables)

    (images, labels), done = labelled(2000, seed=3), int(optimizer.iterations)
    with tqdm(range(done + 1, STEPS + 1), initial=done, total=STEPS, unit="step", disable=None) as steps:
        for step in steps:
            batch = random.integers(0, len(images), BATCH)
            steps.set_postfix(loss=f"{train_step(images[batch], labels[batch]):.3f}", refresh=False)
            if step % STEPS_A_CHECKPOINT == 0:
                checkpoint.save(checkpoint_prefix)


def main(folder: Path) -> None:
    classifier, (images, labels) = Classifier("serving_default"), labelled(300, seed=4)

    def accuracy() -> float:
        return float(np.mean(classifier(images).numpy().argmax(axis=1) == labels))

    print(f"Accuracy before: {accuracy():.2f}")
    train(folder / "checkpoint")
    pytfc.Checkpoint(base=classifier.base, head=classifier.head).restore(folder / "checkpoint")
    print(f"Accuracy after: {accuracy():.2f}")
    classifier.base.save(folder / "base")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
