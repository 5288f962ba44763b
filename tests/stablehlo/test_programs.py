"""JAX programs, each exported once with open sizes, against JAX's own answers on several shapes."""

import jax
import numpy as np
import pytest

from stablehlo.modules import UNOPTIMISED, assert_same, call_exported, exported
from stablehlo.programs import PROGRAMS, describe, random_input

SIZES = {"b": 3, "n": 5}, {"b": 1, "n": 1}, {"b": 2, "n": 12}
SLOW_TO_COMPILE = {"random_bits", "sampling", "scan_gradient", "special", "sorts"}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    function, shapes, dtypes = describe(name)
    program, reference = exported(function, shapes, dtypes), jax.jit(function, compiler_options=UNOPTIMISED)
    rng = np.random.default_rng(0)
    for sizes in SIZES[: 2 if name in SLOW_TO_COMPILE else 3]:
        inputs = [random_input(rng, *described, sizes) for described in zip(shapes, dtypes, strict=True)]
        assert_same(call_exported(program, inputs), reference(*inputs))
