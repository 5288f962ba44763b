"""Fits a line with a tape and an optimizer, in a loop that runs inside the library."""

import numpy as np

import pytfc
from pytfc import Value, ops

slope, offset = pytfc.Variable(0.0), pytfc.Variable(0.0)
optimizer = pytfc.optimizers.SGD(0.1, momentum=0.5)


@pytfc.function
def fit(x: Value, y: Value, steps: int) -> None:
    def step(done: Value) -> Value:
        optimizer.minimize(lambda: ops.Mean(ops.Square(slope * x + offset - y), 0), [slope, offset])
        return done + 1

    pytfc.while_loop(lambda done: done < steps, step, [0])


points = np.linspace(-1, 1, 50, dtype=np.float32)
fit(points, 3 * points + 2, steps=200)
print(f"y = {slope:.2f} x + {offset:.2f}")
