"""A large weight has its value for every reader, whichever others have packed it before."""

import itertools

import numpy as np
import pytest

import pytfc
from pytfc import ops

ROWS, COLUMNS = 576, 64
X = np.eye(8, COLUMNS, dtype=np.float32)
IMAGE = np.zeros((1, 3, 3, COLUMNS), np.float32)
IMAGE[0, 1, 1, 5] = 1

# Each takes the weight and a zero that only a run knows. The first is ours, and the second NumPy's.
READERS = {
    "gather": (lambda w, zero: w[zero + 500], lambda w: w[500]),
    "resource_gather": (lambda w, zero: ops.ResourceGather(w, zero + 300, dtype=w.dtype), lambda w: w[300]),
    "elementwise": (lambda w, zero: w + zero.astype(w.dtype), lambda w: w),
    "left_operand": (lambda w, zero: w @ (zero.astype(w.dtype) + X.T), lambda w: w[:, :8]),
    "product": (lambda w, zero: (zero.astype(w.dtype) + np.eye(8, ROWS, dtype="f")) @ w, lambda w: w[:8]),
    "transposed_product": (
        lambda w, zero: ops.MatMul(zero.astype(w.dtype) + X, w, transpose_b=True),
        lambda w: w.T[:8],
    ),
    "single_row": (
        lambda w, zero: ops.MatMul(zero.astype(w.dtype) + X[:1], w, transpose_b=True),
        lambda w: w.T[:1],
    ),
    "convolution": (
        lambda w, zero: ops.Conv2D(
            zero.astype(w.dtype) + IMAGE, ops.Reshape(w, [3, 3, 64, 64]), strides=[1] * 4, padding="VALID"
        )[0, 0, 0],
        lambda w: w[4 * COLUMNS + 5],
    ),
}


@pytest.mark.parametrize("packer", ["product", "transposed_product", "convolution"])
@pytest.mark.parametrize("reader", READERS)
def test_a_weight_keeps_its_value_for_each_reader(packer, reader):
    value = np.arange(ROWS * COLUMNS, dtype=np.float32).reshape(ROWS, COLUMNS)
    zero = pytfc.tensor(0)
    for is_folded_first, is_packer_traced in itertools.product([False, True], repeat=2):
        w = pytfc.Variable(value)
        if is_folded_first:
            pytfc.function(lambda w=w: ops.Max(w * 2.0, [0, 1]))()
        for name, is_traced in (packer, is_packer_traced), (reader, True), (packer, True), (reader, False):
            ours, numpy = READERS[name]
            call = pytfc.function(ours) if is_traced else ours
            for _ in range(3):
                np.testing.assert_array_equal(call(w, zero).numpy(), numpy(value))
        np.testing.assert_array_equal(w.numpy(), value)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("is_held_elsewhere", [False, True])
def test_a_wide_weight_survives_being_packed_in_blocks(is_transposed, is_held_elsewhere):
    value = np.arange(24 * 20_003, dtype=np.float32).reshape(24, -1)
    stored = value.T.copy() if is_transposed else value
    w = pytfc.Variable(stored)
    held = ops.Identity(w) if is_held_elsewhere else w
    product = pytfc.function(lambda x: ops.MatMul(x, w, transpose_b=is_transposed))
    for _ in range(2):
        np.testing.assert_array_equal(product(np.eye(24, dtype=np.float32)).numpy(), value)
    np.testing.assert_array_equal(held.numpy(), stored)
