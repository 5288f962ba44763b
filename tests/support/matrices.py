"""What the tests of sparse matrices and of their gradients share."""

import numpy as np

from support.harness import Op
from support.signatures import i64
from support.values import rand, rng, tensor

_WAYS = None, "transpose", "adjoint"
# The attrs of a product.
FLIPS = [{f"{way}_{side}": True for way, side in ((a, "a"), (b, "b")) if way} for a in _WAYS for b in _WAYS]


def flipped_shape(flips, side, rows, columns):
    return (columns, rows) if any(name.endswith(f"_{side}") for name in flips) else (rows, columns)


def sparse_matrix(dtype, *shape, density=0.5):
    indices = np.ascontiguousarray(np.argwhere(rng.random(shape) < density))
    return Op("SparseTensorToCSRSparseMatrix", indices, rand(dtype, len(indices)), tensor(shape, i64))


def to_dense(matrix, dtype):
    return Op("CSRSparseMatrixToDense", matrix, type=dtype)
