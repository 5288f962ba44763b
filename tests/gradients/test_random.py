"""A sample's gradient is at a fixed quantile, which differences of a rejection method do not show."""

import numpy as np

import pytfc
from gradients.checks import check_gradient, positive, real
from support.signatures import f32, u64
from support.values import rand, tensor

ONLY_FIRST = ["differences", "second", "stock second"]


def test_gamma():
    check_gradient("StatelessRandomGammaV2", [4, 3], [1, 2], positive(3), skip=ONLY_FIRST)
    key, counter = tensor([5], u64), tensor([1, 2], u64)
    check_gradient("StatelessRandomGammaV3", [2, 3], key, counter, 1, positive(3), skip=ONLY_FIRST)


def test_stateful_gamma():
    alpha = pytfc.tensor([0.5, 3.0])
    with pytfc.GradientTape() as tape:
        tape.watch(alpha)
        samples = pytfc.ops.RandomGamma([20_000], alpha, seed=1)
    # The mean of "RandomGamma" is its parameter.
    np.testing.assert_allclose(tape.gradient(samples, alpha).numpy() / 20_000, 1, rtol=0.03)


def test_truncated_normal():
    bounds = -positive(3), positive(2, 1)
    op = "StatelessParameterizedTruncatedNormal"
    check_gradient(op, [4, 2, 3], [1, 2], real(3) / 9, positive(), *bounds, skip=ONLY_FIRST)


def test_approximate_top():
    for axis in -1, 0:
        check_gradient(
            "ApproxTopK", rand(f32, 4, 5), k=2, reduction_dimension=axis, outputs=[0], skip=["stock"]
        )
