"""Gradients through graphs that stock built, in both styles of control flow."""

import numpy as np
import pytest

from gradients.checks import ours, real, stock
from support.values import rand

STEP = 1e-6
IN_BOTH_STYLES = [
    "branches", "cases", "loop", "loop_that_never_runs", "loop_until_small", "loop_that_swaps",
    "loops_in_a_row", "nested_loops", "branch_in_a_loop", "loop_in_a_branch", "scan", "mapped", "variables",
]  # fmt: skip
WITH_TENSOR_ARRAYS = ["scan", "mapped"]


def differentiated(graph_def, source, x, seed, direction, wanted):
    reply = ours().ask("in_imported_graph", graph_def, source, x, seed, direction, wanted)
    assert isinstance(reply, dict), reply
    assert all(isinstance(result, list) for result in reply.values()), reply
    return {name: np.zeros_like(x) if result is None else result for name, (result,) in reply.items()}


@pytest.mark.parametrize(
    ("name", "is_old_style"),
    [*((name, old) for name in IN_BOTH_STYLES for old in (False, True)), ("calls", False)],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_program(name, is_old_style, sign):
    x, seed, direction = rand(np.dtype("f8"), 3, 2, low=0.2, high=1) * sign, real(3, 2), real(3, 2)
    built = stock().ask("build", name, x, seed, is_old_style)
    assert not isinstance(built, str), built
    graph_def, expected = built
    if name == "loop_that_swaps":  # In the new style, stock loses part of this gradient.
        expected = stock().ask("build", name, x, seed, True)[1]
    source = "variable" if name == "variables" else "x"
    higher = [] if is_old_style and name in WITH_TENSOR_ARRAYS else ["second", "forward"]
    found = differentiated(graph_def, source, x, seed, direction, ["first", *higher])
    after, before = (
        differentiated(graph_def, source, x + distance * direction, seed, direction, ["values", "first"])
        for distance in (STEP, -STEP)
    )
    slopes = {name: (after[name] - before[name]) / (2 * STEP) for name in after}
    assert np.vdot(found["first"], direction) == pytest.approx(np.vdot(slopes["values"], seed), abs=1e-6)
    if expected is not None:
        np.testing.assert_allclose(found["first"], expected, rtol=1e-12, atol=1e-12)
    if higher:
        np.testing.assert_allclose(found["forward"], slopes["values"], atol=1e-6)
        np.testing.assert_allclose(found["second"], slopes["first"], atol=1e-5)
