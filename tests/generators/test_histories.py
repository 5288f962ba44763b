"""Random histories agree with NumPy. To repeat one: make test-generated SEEDS=123-123."""

import tempfile
from pathlib import Path

from generators.histories import run_history

QUICK_SEEDS = 30


def test_history(seed):
    with tempfile.TemporaryDirectory() as folder:
        run_history(seed, Path(folder))
