"""Time what Python adds, against stock TensorFlow in the same run: one eager op, one call, and the import."""

import os
import subprocess
import sys
import tempfile
import timeit
from typing import Any

SETUP = {
    "pytfc": "import pytfc as m; a = b = m.tensor([1.0, 2.0]); v = m.Variable(a)",
    "stock": "import tensorflow as m; a = b = m.constant([1.0, 2.0]); v = m.Variable(a)",
}
STATEMENTS = ["a + b", "a * 2.0", "a[1]", "a.numpy()", "v.assign_add(a)", "f(a, b)"]


def seconds_for(statement: str, library: str) -> float:
    names: dict[str, Any] = {}
    exec(f"{SETUP[library]}; f = m.function(lambda x, y: x * y + 1); {statement}", names)
    return min(timeit.repeat(statement, globals=names, number=1000, repeat=15)) / 1000


def import_seconds(first_use: str) -> float:
    """After NumPy's import, up to where the library is loaded and has run an op."""
    script = (
        f"import numpy, time; start = time.perf_counter(); {first_use}; print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as cache:  # For the bytecode that an installed package has.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", script]
        runs = [subprocess.run(command, capture_output=True, check=True, env=environment) for _ in range(4)]
    return min(float(run.stdout) for run in runs)


def main() -> None:
    print(f"{'':18}{'pytfc':>12}{'stock':>12}{'ratio':>9}")
    for statement in STATEMENTS:
        ours, stock = (seconds_for(statement, library) for library in SETUP)
        print(f"{statement:18}{ours * 1e6:9.2f} us{stock * 1e6:9.2f} us{stock / ours:8.1f}x", flush=True)
    ours, stock = (import_seconds(f"{setup}; a + b") for setup in SETUP.values())
    print(f"{'import, first op':18}{ours * 1e3:9.1f} ms{stock * 1e3:9.1f} ms{stock / ours:8.1f}x")


if __name__ == "__main__":
    main()
