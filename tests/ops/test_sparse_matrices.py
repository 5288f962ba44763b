"""Matrices of compressed sparse rows: exact, but for products, which are within a few units."""

import itertools

import numpy as np
import pytest

from support.harness import Op, check_against, check_steps, dtypes, on_ours, refuse, refuse_steps
from support.matrices import FLIPS, flipped_shape, sparse_matrix, to_dense
from support.signatures import c64, f32, f64, i64
from support.values import rand, tensor

INVALID_ARGUMENT = 3
SUMS = {"tol": 4, "floor": 4, "zero_signs": False}
each_type = pytest.mark.parametrize("dtype", dtypes("DenseToCSRSparseMatrix"))


def readings(matrix, dtype):
    return [
        Op("CSRSparseMatrixToDense", matrix, type=dtype),
        Op("CSRSparseMatrixToSparseTensor", matrix, type=dtype),
        Op("CSRSparseMatrixComponents", matrix, 0, type=dtype),
        Op("SparseMatrixNNZ", matrix),
    ]


@each_type
@pytest.mark.parametrize("density", [0, 0.4, 1])
def test_making_and_reading(dtype, density):
    for shape in (1, 1), (4, 7), (3, 5, 2):
        matrix = sparse_matrix(dtype, *shape, density=density)
        indices = matrix.inputs[0]
        check_steps(*readings(matrix, dtype))
        check_steps(*readings(Op("DenseToCSRSparseMatrix", rand(dtype, *shape), indices), dtype))
        check_steps(*readings(Op("Conj", matrix), dtype), zero_signs=False)
        for conjugate in False, True:
            transposed = Op("SparseMatrixTranspose", matrix, type=dtype, conjugate=conjugate)
            check_steps(*readings(transposed, dtype), zero_signs=False)
    check_steps(Op("CSRSparseMatrixComponents", matrix, 2, type=dtype))


@each_type
@pytest.mark.parametrize("batch", [(), (3,)])
def test_by_a_dense_matrix(dtype, batch):
    for flips, transposes, conjugates in itertools.product(FLIPS, (False, True), (False, True)):
        a = sparse_matrix(dtype, *batch, *flipped_shape(flips, "a", 5, 4))
        b = rand(dtype, *batch, *flipped_shape(flips, "b", 4, 6))
        outputs = {"transpose_output": transposes, "conjugate_output": conjugates}
        check_steps(Op("SparseMatrixMatMul", a, b, **flips, **outputs), **SUMS)


def test_a_product_on_several_threads():
    check_steps(
        Op("SparseMatrixMatMul", sparse_matrix(f32, 2, 700, 90, density=0.1), rand(f32, 2, 90, 130)), **SUMS
    )


@each_type
@pytest.mark.parametrize(("left", "right"), [((), ()), ((3,), (3,)), ((1,), (3,)), ((3,), (1,))])
def test_by_a_sparse_matrix(dtype, left, right):
    for flips in FLIPS:
        a = sparse_matrix(dtype, *left, *flipped_shape(flips, "a", 5, 4))
        b = sparse_matrix(dtype, *right, *flipped_shape(flips, "b", 4, 6))
        check_steps(*readings(Op("SparseMatrixSparseMatMul", a, b, type=dtype, **flips), dtype), **SUMS)


def test_entries_may_come_in_any_order_and_add_up():
    indices = tensor([[1, 1], [0, 1], [1, 0], [1, 1]], i64)
    values = tensor([1, 2, complex(np.inf, 3), 4], c64)
    matrix = Op("SparseTensorToCSRSparseMatrix", indices, values, tensor([2, 2], i64))
    check_against([tensor([[0, 2], [values[2], 5]], c64)], to_dense(matrix, c64))


def test_mistakes():
    matrix, batch = sparse_matrix(f32, 3, 4), sparse_matrix(f32, 2, 3, 4)
    refuse("DenseToCSRSparseMatrix", rand(f32, 3), tensor([[0]], i64))
    refuse("DenseToCSRSparseMatrix", rand(f32, 3, 3), tensor([[0, 0, 0]], i64))
    for index, shape in ([3, 0], [3, 3]), ([0, -1], [3, 3]), ([0], [3]), ([0, 0, 0], [2**31, 1, 1]):
        refuse("SparseTensorToCSRSparseMatrix", tensor([index], i64), rand(f32, 1), tensor(shape, i64))
    for step in (
        to_dense(matrix, f64),
        Op("SparseMatrixTranspose", matrix, type=f64),
        Op("CSRSparseMatrixComponents", batch, 2, type=f32),
        Op("SparseMatrixMatMul", matrix, rand(f32, 3, 2)),
        Op("SparseMatrixMatMul", matrix, rand(f64, 4, 2)),
        Op("SparseMatrixMatMul", matrix, rand(f32, 1, 4, 2)),
        Op("SparseMatrixMatMul", batch, rand(f32, 3, 4, 2)),
        Op("SparseMatrixMatMul", matrix, rand(f32, 3, 2), transpose_a=True, adjoint_a=True),
        Op("SparseMatrixSparseMatMul", matrix, matrix, type=f32),
        Op("SparseMatrixSparseMatMul", batch, sparse_matrix(f32, 3, 4, 2), type=f32),
    ):
        refuse_steps(step)
    assert (
        on_ours(Op("DenseToCSRSparseMatrix", rand(f32, 2, 2), tensor([[0, 2]], i64)))[0] == INVALID_ARGUMENT
    )
    assert on_ours(Op("Conj", Op("EmptyTensorMap")))[0] == INVALID_ARGUMENT
