"""Random histories of a SavedModel in int8 agree with NumPy, whichever layers have read its weights."""

import shutil

import numpy as np

import pytfc
from generators.histories import SIZES
from generators.layers import CHANNELS, LAYERS, SHAPES, random_weight
from generators.saved_layers import write_model

QUICK_SEEDS = 10
STEPS = 30
TOLERANCE = 0.02  # In the length of the difference. A stale or lost weight is off by far more.


def test_int8_history(seed, tmp_path):
    rng = np.random.default_rng(seed)
    weights = {kind: random_weight(rng, kind) for kind in SHAPES}
    write_model(tmp_path / "model", weights)
    names = rng.choice(list(LAYERS), rng.integers(2, 8))
    with pytfc.load(tmp_path / "model", precision="int8", threads=int(rng.integers(1, 3))) as model:
        for action in rng.choice(
            ["call", "assign", "add", "read", "remove"], STEPS, p=[0.75, 0.05, 0.05, 0.1, 0.05]
        ):
            name = rng.choice(names)
            kind = LAYERS[name].weight
            variable = model.variables[kind]
            if action == "call":
                x = rng.standard_normal((*SIZES[rng.integers(len(SIZES))], CHANNELS), np.float32)
                expected = LAYERS[name].forward(x, weights[kind])
                error = np.linalg.norm(model.signatures[name](x)["y"] - expected)
                assert error <= TOLERANCE * np.linalg.norm(expected), name
            elif action == "assign":
                weights[kind] = random_weight(rng, kind)
                variable.assign(weights[kind])
            elif action == "add":
                step = random_weight(rng, kind)
                weights[kind] = weights[kind] + step
                variable.assign_add(step)
            elif action == "read":
                np.testing.assert_array_equal(variable.numpy(), weights[kind])
            else:
                shutil.rmtree(tmp_path / "model/variables", ignore_errors=True)
