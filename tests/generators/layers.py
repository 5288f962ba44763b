"""The layers of a history: ways to use a weight, each in pytfc and, with its gradients, in NumPy.

Every layer takes and gives [batch, height, width, CHANNELS], so they chain in any order.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pytfc import ops

CHANNELS = 64
# Each spans many pages, so a packed copy is worth making and the original worth releasing.
SHAPES = {"matrix": (CHANNELS, 4 * CHANNELS), "table": (600, CHANNELS), "filter": (3, 3, CHANNELS, CHANNELS)}
ROWS = [599, 0, 300, 17, 300]


class Layer(NamedTuple):
    weight: str
    """A key of SHAPES."""
    ours: Callable
    forward: Callable
    backward: Callable
    """From the input, the weight and the result's gradient to the gradients of the first two."""


def random_weight(rng, kind):
    shape = SHAPES[kind]
    return (rng.standard_normal(shape) / math.sqrt(math.prod(shape) / CHANNELS)).astype(np.float32)


def rows_of(x):
    return x.reshape(-1, x.shape[-1])


def product_pair(weight, is_transposed):
    """x @ w @ w.T, or x @ w.T @ w: one weight, packed in both ways."""

    def ours(x, w):
        inner = ops.MatMul(ops.Reshape(x, [-1, CHANNELS]), w, transpose_b=is_transposed)
        return ops.Reshape(ops.MatMul(inner, w, transpose_b=not is_transposed), ops.Shape(x))

    def forward(x, w):
        w = w.T if is_transposed else w
        return x @ (w @ w.T)

    def backward(x, w, dy):
        outer = rows_of(x).T @ rows_of(dy)
        return forward(dy, w), w @ (outer + outer.T) if is_transposed else (outer + outer.T) @ w

    return Layer(weight, ours, forward, backward)


def single_product(weight, is_transposed):
    """The last CHANNELS columns of x @ w, or of x @ w.T: the weight has a single reader."""
    part = np.s_[-CHANNELS:, :] if is_transposed else np.s_[:, -CHANNELS:]

    def ours(x, w):
        product = ops.MatMul(ops.Reshape(x, [-1, CHANNELS]), w, transpose_b=is_transposed)
        return ops.Reshape(product[:, -CHANNELS:], ops.Shape(x))

    def forward(x, w):
        return x @ (w[part].T if is_transposed else w[part])

    def backward(x, w, dy):
        dw, outer = np.zeros_like(w), rows_of(x).T @ rows_of(dy)
        dw[part] = outer.T if is_transposed else outer
        return dy @ (w[part] if is_transposed else w[part].T), dw

    return Layer(weight, ours, forward, backward)


def patches_of(x):
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    return windows.transpose(0, 1, 2, 4, 5, 3).reshape(*x.shape[:3], -1)


def convolve(x, w):
    return patches_of(x) @ rows_of(w)


def convolution_gradients(x, w, dy):
    dw = rows_of(patches_of(x)).T @ rows_of(dy)
    return convolve(dy, w[::-1, ::-1].swapaxes(2, 3)), dw.reshape(w.shape)


def rows_for(x):
    """ROWS, in a form that no compiler can fold."""
    return ops.IsNan(x[0, 0, 0, 0]).astype(np.int32) + ROWS


def gather_gradients(x, w, dy):
    dw = np.zeros_like(w)
    np.add.at(dw, ROWS, rows_of(dy).sum(0))
    return dy, dw


LAYERS = {
    "product": single_product("matrix", is_transposed=False),
    "transposed_product": single_product("table", is_transposed=True),
    "matrix_pair": product_pair("matrix", is_transposed=False),
    "table_pair": product_pair("table", is_transposed=True),
    "convolution": Layer(
        "filter",
        lambda x, w: ops.Conv2D(x, w, strides=[1, 1, 1, 1], padding="SAME"),
        convolve,
        convolution_gradients,
    ),
    "gather": Layer(
        "table",
        lambda x, w: x + ops.Sum(w[rows_for(x)], 0),
        lambda x, w: x + w[ROWS].sum(0),
        gather_gradients,
    ),
    "constant_gather": Layer(
        "table",
        lambda x, w: x + ops.Sum(w[np.int32(ROWS)], 0),
        lambda x, w: x + w[ROWS].sum(0),
        gather_gradients,
    ),
    "resource_gather": Layer(
        "table",
        lambda x, w: x + ops.Sum(ops.ResourceGather(w, rows_for(x), dtype=np.float32), 0),
        lambda x, w: x + w[ROWS].sum(0),
        gather_gradients,
    ),
    "sum_of_squares": Layer(
        "table",
        lambda x, w: x + ops.Sum(w * w, 0),
        lambda x, w: x + (w * w).sum(0),
        lambda x, w, dy: (dy, 2 * w * rows_of(dy).sum(0)),
    ),
}
