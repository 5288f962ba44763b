"""Trains a linear model on several processes, each with its own share of the data.

Run one for each task of TF_CONFIG, with the path of a checkpoint that all can read. When one is killed, the
others wait for it to be started again, and all go on from the last checkpoint.
"""

import sys
from pathlib import Path

import numpy as np

import pytfc
from pytfc import Value, ops

STEPS, SAVE_EVERY, BATCH = 2000, 100, 16
TRUTH = np.array([[1.0], [-2.0], [3.0]], np.float32)


def train(cluster: pytfc.ClusterSpec, checkpoint: str) -> None:
    group = pytfc.collectives.Group(cluster, timeout=60)
    start, initial = 0, np.zeros_like(TRUTH)
    if Path(f"{checkpoint}.index").exists():
        with pytfc.CheckpointReader(checkpoint) as saved:
            start, initial = int(saved["step"]), saved["weights"]
    # The first task writes the checkpoints, so its reading counts.
    start, weights = int(group.broadcast(start)), pytfc.Variable(group.broadcast(initial))
    print(f"Starting at step {start}", flush=True)

    @pytfc.function
    def train_step(x: Value, y: Value) -> None:
        with pytfc.GradientTape() as tape:
            loss = ops.Mean(ops.Square(x @ weights - y), [0, 1])
        weights.assign_sub(0.01 * group.all_reduce(tape.gradient(loss, weights), "mean"))

    for step in range(start + 1, STEPS + 1):
        x = np.random.default_rng([step, group.rank]).standard_normal((BATCH, 3), np.float32)
        train_step(x, x @ TRUTH)
        if step % SAVE_EVERY == 0 and group.rank == 0:
            ops.SaveV2(checkpoint, ["step", "weights"], ["", ""], [step, weights])
            print(f"Saved step {step}", flush=True)
    print("Weights:", *(f"{weight:.3f}" for weight in weights.numpy().ravel()))


def main(checkpoint: str) -> None:
    cluster = pytfc.ClusterSpec.from_tf_config()
    while True:
        # A group does not outlive a failure, so each try has a context of its own.
        with pytfc.Context():
            try:
                return train(cluster, checkpoint)
            except (pytfc.errors.UnavailableError, pytfc.errors.DeadlineExceededError) as error:
                print(f"Lost a task: {error}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
