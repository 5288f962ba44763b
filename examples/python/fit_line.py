"""Fits a line by gradient descent, with variables and a traced function whose loop runs inside the library."""

import numpy as np

import pytfc
from pytfc import Value, ops

slope, offset = pytfc.Variable(0.0), pytfc.Variable(0.0)


@pytfc.function
def fit(x: Value, y: Value, steps: int) -> None:
    def step(done: Value) -> Value:
        error = slope * x + offset - y
        slope.assign_sub(0.5 * ops.Mean(error * x, 0))
        offset.assign_sub(0.5 * ops.Mean(error, 0))
        return done + 1

    pytfc.while_loop(lambda done: done < steps, step, [0])


points = np.linspace(-1, 1, 50, dtype=np.float32)
fit(points, 3 * points + 2, steps=200)
print(f"y = {slope:.2f} x + {offset:.2f}")
