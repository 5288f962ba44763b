"""The gradients of XLA's ops. One that is saved with a JAX model is tested in tests/stablehlo."""

import numpy as np
import pytest

import pytfc
from pytfc import errors, ops

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def gradient(name, *others, **attrs):
    x = pytfc.tensor(X)
    with pytfc.GradientTape() as tape:
        tape.watch(x)
        y = getattr(ops, name)([x] if name == "XlaCallModule" else x, *others, **attrs)
    return tape.gradient(y, x).numpy()


def test_einsum_and_sharding():
    np.testing.assert_array_equal(gradient("XlaEinsum", X, "ab,cb->ac"), [X.sum(0)] * 2)
    np.testing.assert_array_equal(gradient("XlaSharding"), np.ones_like(X))


def test_a_module_has_no_gradient_of_its_own():
    from stablehlo.modules import serialized

    module = serialized("func.func @main(%x: [2x3xf32]) -> [2x3xf32] { return %x : [2x3xf32] }")
    with pytest.raises(errors.NotFoundError, match="holds no gradient for its JAX program"):
        gradient(
            "XlaCallModule", version=9, module=module, Sout=[None], Tout=[pytfc.float32], platforms=["CPU"]
        )
