"""Sets, counts and packed sparse tensors. All results must be equal, but for sums of floats."""

import itertools

import numpy as np
import pytest

from ops.test_sparse import sparse
from support.harness import Op, check, check_against, dtypes, refuse
from support.signatures import f32, f64, i32, i64, string, variant
from support.values import rand, tensor


@pytest.mark.parametrize("operation", ["a-b", "b-a", "intersection", "union"])
def test_set_operations(operation):
    for dtype in dtypes("DenseToDenseSetOperation"):
        dense, other = rand(dtype, 2, 3, 6), sparse(dtype, 2, 3, 9)
        check("DenseToDenseSetOperation", dense, rand(dtype, 2, 3, 5), set_operation=operation)
        check("DenseToSparseSetOperation", dense, *other, set_operation=operation)
        check("SparseToSparseSetOperation", *sparse(dtype, 2, 3, 7), *other, set_operation=operation)
    check("DenseToDenseSetOperation", rand(i32, 2, 0), rand(i32, 2, 0), set_operation=operation)
    refuse("DenseToDenseSetOperation", rand(i32, 2, 3), rand(i32, 3, 3), set_operation=operation)
    refuse("DenseToDenseSetOperation", rand(i32, 2, 3), rand(i32, 2, 3), set_operation="xor")


def test_set_size():
    for dtype in i64, string:
        check("SetSize", *sparse(dtype, 2, 3, 20))
    refuse("SetSize", *sparse(i32, 4, 9, shuffled=True))


def test_counts():
    indices, _, shape = sparse(i32, 4, 9)
    values = rand(i32, len(indices), low=0)
    for binary, weighs, lengths in itertools.product(
        (False, True), (False, True), [(-1, -1), (12, -1), (-1, 5)]
    ):
        attrs = {"binary_output": binary, "minlength": lengths[0], "maxlength": lengths[1], "tol": 4}
        weights = rand(f32, len(values) * weighs)
        check("SparseCountSparseOutput", indices, values, shape, weights, **attrs)
        check("RaggedCountSparseOutput", [0, 2, 2, len(values)], values, weights, **attrs)
        for dims in (20,), (3, 8):
            check(
                "DenseCountSparseOutput",
                rand(i64, *dims, low=0),
                rand(i32, *(dims if weighs else [0])),
                **attrs,
            )
    refuse("DenseCountSparseOutput", [1, -1], rand(f32, 0), binary_output=False)


@pytest.mark.parametrize("packing", [string, variant], ids=["string", "variant"])
def test_packing(packing):
    for dtype in f32, string:
        parts = sparse(dtype, 4, 3, 5)
        for op in "SerializeSparse", "SerializeManySparse":
            packed = Op(op, *parts, out_type=packing)
            check("DeserializeSparse", packed, dtype=dtype)
        pair = Op(
            "Pack",
            [Op("SerializeSparse", *sparse(dtype, *dims), out_type=packing) for dims in [(2, 9), (5, 3)]],
        )
        check("DeserializeSparse", Op("Pack", [pair, pair]), dtype=dtype)
        refuse("DeserializeSparse", packed, dtype=i32)
    check("DeserializeManySparse", Op("SerializeManySparse", *parts), dtype=string)
    refuse("DeserializeSparse", ["a", "b", "c"], dtype=f32)


@pytest.mark.parametrize("op", ["SparseSparseMaximum", "SparseSparseMinimum"])
def test_extremes(op):
    for dtype in f32, i64:
        check(op, *sparse(dtype, 4, 6), *sparse(dtype, 4, 6))
    refuse(op, *sparse(f32, 4, 6), *sparse(f32, 4, 7))


@pytest.mark.parametrize("op", ["SparseReduceSumSparse", "SparseReduceMaxSparse"])
def test_sparse_reductions(op):
    for axes, keeps in itertools.product([[0], [-1], [0, 2], [0, 1, 2], tensor([], i32)], (False, True)):
        check(op, *sparse(f64, 3, 4, 5, density=0.2, shuffled=True), axes, keep_dims=keeps, tol=8)
    refuse(op, *sparse(f32, 3, 4), [2])


def test_hashed_crosses():
    words, numbers = sparse(string, 3, 5), sparse(i64, 3, 4)
    for strong, buckets in itertools.product((False, True), (0, 97)):
        dense = [rand(string, 3, 2)] + [rand(i64, 3, 1)] * (not strong)  # Stock crashes on the other.
        columns = [[*pair] for pair in zip(words, numbers, strict=True)]
        check("SparseCrossHashed", *columns, dense, buckets, strong, [5, -7])


def test_boosted_trees_buckets():
    """Stock has no kernel any more. A value past the last boundary is in the last bucket."""
    values, boundaries = tensor([-5, 1, 1.5, 2, 9], f32), tensor([1, 2, 3], f32)
    expected = [tensor([0, 0, 1, 1, 2]), np.zeros(5, i32)]
    check_against(expected, Op("BoostedTreesBucketize", [values] * 2, [boundaries, boundaries[:0]]))
