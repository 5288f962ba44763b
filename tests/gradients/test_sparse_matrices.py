"""Matrices of compressed sparse rows: "SparseTensorToCSRSparseMatrix" to "CSRSparseMatrixToDense"."""

import numpy as np
import pytest

from gradients.checks import check_program
from support.harness import Op
from support.matrices import FLIPS, flipped_shape, sparse_matrix, to_dense
from support.signatures import c128, f64, i64
from support.values import rand, tensor

# Stock's CPU kernels cannot add two gradients, and its rule for sparse products fails on a tape.
OURS = {"skip": ["stock"]}
each_batch = pytest.mark.parametrize("batch", [(), (2,)])


@each_batch
@pytest.mark.parametrize("dtype", [f64, c128])
def test_conversions(dtype, batch):
    matrix = sparse_matrix(dtype, *batch, 3, 4)
    picked = Op("DenseToCSRSparseMatrix", rand(dtype, *batch, 3, 4), matrix.inputs[0])
    check_program(Op("Sin", to_dense(picked, dtype)))
    check_program(Op("Sin", Op("CSRSparseMatrixToSparseTensor", matrix, type=dtype)[1]))
    check_program(Op("Sin", to_dense(Op("SparseMatrixTranspose", matrix, type=dtype, conjugate=True), dtype)))
    check_program(Op("Mul", to_dense(matrix, dtype), to_dense(Op("Conj", matrix), dtype)), **OURS)


def test_entries_in_any_order():
    indices = np.ascontiguousarray(tensor([[1, 1], [0, 1], [1, 0], [1, 1]], i64))
    matrix = Op("SparseTensorToCSRSparseMatrix", indices, rand(f64, 4), tensor([2, 2], i64))
    check_program(Op("Sin", to_dense(matrix, f64)), **OURS)


@each_batch
def test_by_a_dense_matrix(batch):
    for number, flips in enumerate(FLIPS):
        a = sparse_matrix(c128, *batch, *flipped_shape(flips, "a", 2, 3))
        b = rand(c128, *batch, *flipped_shape(flips, "b", 3, 4))
        outputs = {"transpose_output": bool(number & 1), "conjugate_output": bool(number & 2)}
        check_program(Op("SparseMatrixMatMul", a, b, **flips, **outputs))


@pytest.mark.parametrize(("left", "right"), [((), ()), ((2,), (2,)), ((1,), (2,)), ((2,), ())])
def test_by_a_sparse_matrix(left, right):
    for flips in FLIPS:
        a = sparse_matrix(c128, *left, *flipped_shape(flips, "a", 2, 3))
        b = sparse_matrix(c128, *right, *flipped_shape(flips, "b", 3, 4))
        product = Op("SparseMatrixSparseMatMul", a, b, type=c128, **flips)
        check_program(to_dense(product, c128), **OURS)
