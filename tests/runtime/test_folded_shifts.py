"""Folding a shift or a batch norm into what comes before it keeps the digits that the written order keeps."""

import numpy as np
import pytest

import pytfc
from pytfc import ops

CHANNELS = 16
IDENTITY = np.eye(CHANNELS, dtype=np.float32)
WINDOW = {"strides": [1] * 4, "padding": "SAME"}
OFFSETS = np.float32([0, 1, -2, 3]).reshape(1, 2, 2, 1)

# Each gives its input exactly.
PRODUCERS = {
    "nothing": lambda x: x,
    "product": lambda x: x @ IDENTITY,
    "einsum": lambda x: ops.Einsum([x, IDENTITY], equation="abcd,de->abce"),
    "convolution": lambda x: ops.Conv2D(x, IDENTITY[None, None], **WINDOW),
    "depthwise": lambda x: ops.DepthwiseConv2dNative(x, np.ones((1, 1, CHANNELS, 1), "f"), **WINDOW),
    "transposed_convolution": lambda x: ops.Conv2DBackpropInput(
        ops.Shape(x), IDENTITY[None, None], x, **WINDOW
    ),
}


def channels(value):
    return np.full(CHANNELS, value, np.float32)


def batch_norm(x, mean, deviation):
    statistics = channels(mean), channels(deviation**2 / 2)
    return ops.FusedBatchNormV3(
        x, channels(1), channels(0), *statistics, epsilon=deviation**2 / 2, is_training=False
    )[0]


# Each gives (x - mean) / deviation. The last argument is the mean again, as a tensor of x's shape.
SPELLINGS = {
    "division": lambda x, mean, deviation, _: (x - channels(mean)) / channels(deviation),
    "scalars": lambda x, mean, deviation, _: (x - mean) * (1 / deviation),
    "bias": lambda x, mean, deviation, _: channels(1 / deviation) * ops.BiasAdd(x, channels(-mean)),
    "two_shifts": lambda x, mean, deviation, _: (x - mean + deviation) / deviation - 1.0,
    "two_scales": lambda x, mean, deviation, _: (x - mean) * 2.0**-20 * (2.0**20 / deviation),
    "batch_norm": lambda x, mean, deviation, _: batch_norm(x, mean, deviation),
    "batch_norm_of_a_shift": lambda x, mean, deviation, _: batch_norm(x - mean, 0, deviation),
    "residual": lambda x, _, deviation, means: (x + -means + deviation) / deviation - 1.0,
}


@pytest.mark.parametrize("producer", PRODUCERS)
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(("mean", "deviation"), [(2024.0, 1e-7), (1e6, 0.3), (3.0, 1e-6), (1e30, 1e-10)])
def test_standardising_data_far_from_zero(producer, spelling, mean, deviation):
    means = np.full((1, 2, 2, CHANNELS), mean, np.float32)
    x = means + OFFSETS * np.spacing(means)
    standardise = pytfc.function(
        lambda x, means: SPELLINGS[spelling](PRODUCERS[producer](x), mean, deviation, means)
    )
    expected = (x - means).astype(np.float64) / deviation
    np.testing.assert_allclose(standardise(x, means).numpy(), expected, rtol=1e-5, atol=1e-5)
