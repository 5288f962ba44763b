"""Gradients of reductions."""

import itertools

import numpy as np
import pytest

from gradients.checks import check_gradient, positive, real
from support.signatures import c128, f64, i32, i64
from support.values import rand, tensor

TIES = np.array([[1.0, 1, 0], [0, 0, 2], [1, 0, 2]])


@pytest.mark.parametrize("op", ["Sum", "Mean", "Max", "Min", "Prod", "EuclideanNorm"])
def test_reduce(op):
    for axes, keep in [
        (1, False),
        ([0, -1], False),
        (tensor([2], i64), True),
        ([0, 1, 2], False),
        (tensor([], i32), False),
    ]:
        check_gradient(op, real(2, 3, 2), axes, keep_dims=keep)
    check_gradient(op, TIES, 1, skip=["differences", "second"])
    check_gradient(op, real(0, 2), 1)


def test_complex():
    for op in ("Sum", "Mean", "Prod"):
        check_gradient(op, rand(c128, 2, 3), 1, skip=["stock second"])
    check_gradient("Cumprod", rand(c128, 2, 3), 1, skip=["stock"])


@pytest.mark.parametrize("op", ["Cumsum", "Cumprod", "CumulativeLogsumexp"])
def test_scan(op):
    for exclusive, reverse in itertools.product((False, True), repeat=2):
        # An exclusive sum of logarithms begins with an infinity.
        infinite = exclusive and op == "CumulativeLogsumexp"
        skip = ["differences", "second", "forward"] if infinite else ["stock second"]
        check_gradient(op, real(2, 4), -1, exclusive=exclusive, reverse=reverse, skip=skip)


def test_ranking():
    check_gradient("TopKV2", real(2, 2, 5), 3)
    check_gradient("TopKV2", real(5), 1)
    check_gradient("TopK", real(2, 5), k=2, skip=["stock"])  # Stock no longer runs this op.
    check_gradient("NthElement", real(2, 5), 1, reverse=True)


@pytest.mark.parametrize("op", ["SegmentSum", "SegmentMean", "SegmentMax", "SegmentMin", "SegmentProd"])
def test_sorted_segments(op):
    check_gradient(op, real(5, 2), [0, 0, 0, 2, 3])
    check_gradient(op, TIES, tensor([0, 0, 0], i64), skip=["differences", "second"])


@pytest.mark.parametrize(
    "op", ["UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin", "UnsortedSegmentProd"]
)
def test_unsorted_segments(op):
    check_gradient(op, positive(2, 3, 2), [[1, -1, 0], [1, 1, 2]], 3, skip=["stock second"])
    check_gradient(op, TIES, tensor([1, 1, 1], i64), 3, skip=["differences", "second"])


@pytest.mark.parametrize(
    ("op", "counted"),
    [
        ("SparseSegmentSum", "SparseSegmentSumWithNumSegments"),
        ("SparseSegmentMean", "SparseSegmentMeanWithNumSegments"),
        ("SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments"),
    ],
)
def test_sparse_segments(op, counted):
    check_gradient(op, rand(f64, 5, 2), [4, 0, 4, 1], [0, 0, 0, 2])
    check_gradient(counted, rand(f64, 5, 2, 2), [4, 0, 4, 1], [0, 0, 0, 2], 4)
