"""Reductions, scans, ranking, segments and counts: within four units, and more for long sums."""

import itertools

import numpy as np
import pytest

from support import processes
from support.harness import Op, agree, check, check_against, dtypes, on_stock, program, refuse
from support.signatures import boolean, f32, f64, i16, i32, i64, u16
from support.values import edges, is_inexact, rand, rng, tensor

NONE = tensor([], i32)


@pytest.mark.parametrize("op", ["Sum", "Prod", "Mean", "Max", "Min", "EuclideanNorm", "Any", "All"])
def test_reduce(op):
    types = [boolean] if op in ("Any", "All") else dtypes(op)
    usual = f32 if f32 in types else boolean
    for dtype, axes in itertools.product(types, [[0], [-1], [0, 1]]):
        check(op, rand(dtype, 3, 4, low=-2, high=3), axes, tol=4)
    for axes in [0, NONE, [1, 3], [0, 2], [3, 0, -2], tensor([1], i64), [[0], [1]]]:
        check(op, rand(usual, 2, 3, 1, 4), axes, keep_dims=bool(rng.integers(2)), tol=4)
    for shape, axes in [((0, 3), [0]), ((0, 3), [1]), ((), NONE), ((2,) * 8, [1, 2, 5, 7])]:
        check(op, rand(usual, *shape), axes, tol=4)
    for axes in [[2], [-3], [0, 0]]:
        refuse(op, rand(usual, 2, 3), axes)


@pytest.mark.parametrize("op", ["Sum", "Max"])
def test_long_reductions(op):
    for shape, axis in [((70_001,), 0), ((9000, 3), 0), ((3, 9000), 1), ((600, 1100), 0), ((4, 300, 40), 1)]:
        check(op, rand(f32, *shape, low=0), axis, tol=8)
        check(op, rand(i64, *shape), axis)


@pytest.mark.parametrize("op", ["Sum", "Max", "Min"])
def test_reducing_nan(op):
    values = rand(f32, 40, 40)
    values[3, 5], values[39, 39], values[7, 0] = np.nan, np.nan, np.inf
    for axis in (0, 1):
        check(op, values, axis, tol=8)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_extreme(op):
    for dtype, axis in itertools.product(dtypes(op), (0, -1)):
        check(op, rand(dtype, 5, 3, 40), axis)
    for output_type in (i32, i64, *([i16, u16] if op == "ArgMax" else [])):
        check(op, rand(i32, 3, 700).astype(f32), 1, output_type=output_type)
    check(op, tensor([[1, np.nan, 3], [np.nan, 2, 1]]), 1)
    check(op, rand(f32, 0, 3), 1)
    for shape, axis in [((0, 3), 0), ((2,), 1), ((), 0), ((2,), [0])]:
        refuse(op, rand(f32, *shape), axis)


@pytest.mark.parametrize("op", ["Cumsum", "Cumprod", "CumulativeLogsumexp"])
def test_scan(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 3, 4), 1, tol=4)
    for exclusive, reverse, axis in itertools.product((False, True), (False, True), (0, 1, -1)):
        check(op, rand(f32, 3, 4, 9), axis, exclusive=exclusive, reverse=reverse, tol=4)
    check(op, rand(f32, 0, 2), 0)
    for shape, axis in [((), 0), ((2,), 1), ((2,), [0])]:
        refuse(op, rand(f32, *shape), axis)


def test_range():
    for dtype in (f32, f64, i32, i64):
        for arguments in [(0, 10, 3), (5, -5, -2), (2, 2, 1), (0, 5, 0), (0, 5, -1), (5, 0, 1)]:
            agree("Range", *(tensor(n, dtype) for n in arguments))
    check("Range", 0.1, 2.0, 0.3)
    check("Range", *(tensor(n, i64) for n in (2**60, 2**60 + 7, 2)))
    refuse("Range", [0, 1], 3, 1)
    for dtype, count in itertools.product((f32, f64), (1, 2, 7, 0, -1)):
        agree("LinSpace", rand(dtype), rand(dtype), count)


def test_top():
    for dtype, k in itertools.product(dtypes("TopKV2"), (1, 5, 9)):
        check("TopKV2", rand(dtype, 2, 3, 9), k)
    for k in (0, 3, 100, 3000):
        check("TopKV2", rand(i32, 2, 3000, high=900).astype(f32), k, index_type=i64)
    check("TopKV2", edges(f32)[:-1], 22)
    for shape, k in [((3,), 4), ((3,), -1), ((), 0), ((3,), [1])]:
        refuse("TopKV2", rand(f32, *shape), k)


def test_first_version_of_top():
    """Stock keeps it for old graphs alone."""
    values = rand(f32, 2, 9)
    check_against(on_stock(Op("TopKV2", values, 3)), Op("TopK", values, k=3))


def test_nth():
    for dtype, n, reverse in itertools.product(dtypes("NthElement"), (0, 6), (False, True)):
        check("NthElement", rand(dtype, 3, 8), n, reverse=reverse)
    for n in (-1, 8):
        refuse("NthElement", rand(f32, 8), n)


def test_in_top():
    scores, targets = rand(i32, 20, 5, high=3).astype(f32), rand(i32, 20, low=-1, high=6)
    scores[0, 0], scores[1, 4] = np.nan, np.inf
    for k in (0, 1, 3, 9):
        check("InTopK", scores, targets, k=k)
        check("InTopKV2", scores, targets.astype(i64), k)
    refuse("InTopKV2", scores, targets[1:], 1)


@pytest.mark.parametrize("op", ["LowerBound", "UpperBound"])
def test_bounds(op):
    for dtype in dtypes(op):
        check(op, np.sort(rand(dtype, 3, 11)), rand(dtype, 3, 20))
    check(op, np.sort(rand(i32, 1, 600)), rand(i32, 1, 700), out_type=i64)
    agree(op, rand(f32, 2, 0), rand(f32, 2, 3))
    refuse(op, rand(f32, 2, 3), rand(f32, 3, 3))


def test_bucketize():
    for dtype in dtypes("Bucketize"):
        check("Bucketize", rand(dtype, 4, 9), boundaries=[-2, 0, 0, 1.5])
    check("Bucketize", edges(f32), boundaries=[0, 1])
    check("Bucketize", rand(f32, 3), boundaries=[])
    refuse("Bucketize", rand(f32, 3), boundaries=[1, 0])


@pytest.mark.parametrize("op", ["SegmentSum", "SegmentProd", "SegmentMax", "SegmentMin", "SegmentMean"])
def test_sorted_segments(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 6, 2, 5), [1, 1, 1, 2, 5, 5], tol=4)
    check(op, rand(f32, 900), np.sort(rand(i64, 900, low=0, high=400)), tol=4)
    check(op, rand(f32, 0, 2), NONE)
    for ids in [[1, 0, 2], [-1, 0, 0], [0, 1], [[0, 1, 2]]]:
        refuse(op, rand(f32, 3, 2), ids)


@pytest.mark.parametrize(
    "op", ["UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMax", "UnsortedSegmentMin"]
)
def test_unsorted_segments(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 2, 3, 5), [[3, 0, -1], [0, 3, 1]], 5, tol=4)
    check(op, rand(f32, 3000, 64), rand(i64, 3000, low=0, high=900), 900, tol=4)
    check(op, rand(f32, 3), 1, 2)
    check(op, rand(f32, 0, 2), NONE, 2)
    for ids, count in [([0, 1, 2], 2), ([0, 1], 2), ([0, 0, 0], -1), ([0, 0, 0], [1, 1])]:
        refuse(op, rand(f32, 3, 2), ids, count)


@pytest.mark.parametrize(
    ("op", "counted", "gradient"),
    [
        ("SparseSegmentSum", "SparseSegmentSumWithNumSegments", "SparseSegmentSumGrad"),
        ("SparseSegmentMean", "SparseSegmentMeanWithNumSegments", "SparseSegmentMeanGrad"),
        ("SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments", "SparseSegmentSqrtNGrad"),
    ],
)
def test_sparse_segments(op, counted, gradient):
    rows, ids = [4, 0, 4, 2, 1], tensor([0, 0, 0, 2, 3], i64)
    for dtype in dtypes(op):
        check(op, rand(dtype, 5, 3, 4), rows, ids, tol=4)
        check(counted, rand(dtype, 5, 3), rows, ids, 6, tol=4)
        if is_inexact(dtype):
            check(gradient, rand(dtype, 4, 3), rows, ids, 6, tol=4)
    check(op, rand(f32, 5, 3), NONE, NONE)
    check(counted, rand(f32, 5, 3), NONE, NONE, 2)
    for bad_rows, bad_ids in [([5], [0]), ([-1], [0]), ([0], [-1]), ([0, 1], [0])]:
        refuse(op, rand(f32, 5, 3), bad_rows, bad_ids)
        refuse(gradient, rand(f32, 1, 3), bad_rows, bad_ids, 5)
    refuse(op, rand(f32, 5, 3), [0, 1], [1, 0])
    refuse(counted, rand(f32, 5, 3), [0], [2], 2)


@pytest.mark.parametrize(
    "op", ["SparseSegmentSumGradV2", "SparseSegmentMeanGradV2", "SparseSegmentSqrtNGradV2"]
)
def test_compact_gradients_of_sparse_segments(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 4, 3), [4, 0, 4, 2, 7], tensor([0, 0, 0, 2, 3], i64), 9, tol=4)
    for rows, ids in [([5], [0]), ([0], [1]), ([0, 1], [0])]:
        refuse(op, rand(f32, 1, 3), rows, ids, 5)


def test_bincount():
    values, splits = rand(i32, 4, 6, low=0), tensor([0, 5, 5, 24], i64)
    for dtype, weighted in itertools.product(dtypes("Bincount"), (False, True)):
        weights = rand(dtype, 4, 6) if weighted else rand(dtype, 0)
        check("Bincount", values, 7, weights, tol=4)
        for binary in (False, True):
            check("DenseBincount", values, 7, weights, binary_output=binary, tol=4)
            check("DenseBincount", values.ravel(), 12, weights.ravel(), binary_output=binary, tol=4)
            check("RaggedBincount", splits, values.ravel(), 7, weights.ravel(), binary_output=binary, tol=4)
            check("RaggedBincount", splits, values.ravel(), 7, weights, binary_output=binary, tol=4)
    for op in ("Bincount", "DenseBincount"):
        for arguments in [([-1], 3, rand(f32, 0)), ([1], -1, rand(f32, 0)), ([1], 3, rand(f32, 2))]:
            refuse(op, *arguments)
    for bad in ([], [1, 2], [0, 1]):
        refuse("RaggedBincount", bad, [1, 1], 3, rand(f32, 0))


def test_histogram():
    for dtype in dtypes("HistogramFixedWidth"):
        check("HistogramFixedWidth", rand(dtype, 9, 20), tensor([-2, 2], dtype), 5)
    check("HistogramFixedWidth", rand(f32, 0), [0.0, 1.0], 2, dtype=i64)
    for values, bounds, bins in [([1.0], [1.0, 1.0], 2), ([1.0], [0.0, 1.0], 0), ([np.nan], [0.0, 1.0], 2)]:
        refuse("HistogramFixedWidth", values, bounds, bins)


def test_approximate_top():
    """Stock has this op only under XLA."""
    x = rand(f32, 3, 300, 2)
    for is_max in False, True:
        order = np.argsort(-x if is_max else x, axis=1)[:, :4].astype(i32)
        found = Op("ApproxTopK", x, k=4, reduction_dimension=1, is_max_k=is_max)
        check_against([np.take_along_axis(x, order, 1), order], found)
    for size, k in itertools.product((100, 700, 5000), (1, 4, 30)):
        steps = program([Op("ApproxTopK", rand(f32, 2, size), k=k, aggregate_to_topk=False)])[1]
        ours, stock = (
            side.ask("static_shapes", steps, 0)["known"] for side in (processes.ours(), processes.stock())
        )
        assert ours == stock
