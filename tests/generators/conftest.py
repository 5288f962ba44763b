"""Chooses the seeds of the generators.

A test that takes `seed` runs for the first `QUICK_SEEDS` of its module, unless the environment has `SEEDS`: a
count, as in `SEEDS=5000`, or a range with both ends, as in `SEEDS=123-123`.
"""

import os


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, dash, last = (os.environ.get("SEEDS") or str(metafunc.module.QUICK_SEEDS)).partition("-")
        metafunc.parametrize("seed", range(int(first), int(last) + 1) if dash else range(int(first)))
