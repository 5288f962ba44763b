"""Sparse tensors and sequences: exact, but for arithmetic, which is within a few units.

CTC is held to float32's unit for both types, since stock adds the chances of paths in float32.
"""

import itertools

import numpy as np
import pytest

from support.harness import UNIT, Op, agree, check, dtypes, on_ours, refuse
from support.signatures import f32, f64, i32, i64, string
from support.values import rand, rng, tensor

INVALID_ARGUMENT = 3


def sparse(dtype, *shape, density=0.4, shuffled=False):
    indices = np.argwhere(rng.random(shape) < density)
    return (
        np.ascontiguousarray(rng.permutation(indices) if shuffled else indices),
        rand(dtype, len(indices)),
        tensor(shape, i64),
    )


def malformed():
    indices, values, shape = sparse(f32, 3, 4, density=1)
    return [(indices, values[1:], shape), (indices.ravel(), values, shape), (indices, values, shape[None])]


def test_to_dense():
    for dtype in dtypes("SparseToDense"):
        indices, values, shape = sparse(dtype, 3, 4, 2)
        check("SparseToDense", indices, shape, values, rand(dtype))
    for indices, validate in itertools.product(
        [2, [1, 3], [3, 1], [1, 1], [4], [-1], [[1, 1]]], (False, True)
    ):
        agree("SparseToDense", indices, [4], 5.0, 1.0, validate_indices=validate)
    refuse("SparseToDense", [1, 2], [4], [5.0], 1.0)


def test_reorder():
    for dtype in dtypes("SparseReorder"):
        check("SparseReorder", *sparse(dtype, 3, 4, 2, shuffled=True))
    for density in (0, 0.5):
        check("SparseReorder", *sparse(f32, 30, 40, density=density, shuffled=True))
    refuse("SparseReorder", *malformed()[1])


def test_reshape():
    indices, _, shape = sparse(f32, 3, 4, 2)
    for target in [[24], [-1, 3], [2, -1, 2, 1], [5, -1], [-1, -1], [-2, 12], [0, -1], [3, 4, 2]]:
        agree("SparseReshape", indices, shape, target)


def test_concat():
    for dtype in dtypes("SparseConcat"):
        check("SparseConcat", *zip(sparse(dtype, 3, 4), sparse(dtype, 3, 2), strict=True), concat_dim=1)
    for axis, other in itertools.product((0, -1, 2), [(3, 4), (2, 4), (3,)]):
        agree(
            "SparseConcat",
            *zip(sparse(f32, 3, 4, shuffled=True), sparse(f32, *other), strict=True),
            concat_dim=axis,
        )


def test_slice():
    for dtype in dtypes("SparseSlice"):
        check("SparseSlice", *sparse(dtype, 4, 5), [1, 2], [2, 9])
    whole = sparse(f32, 4, 5, shuffled=True)
    for start, size in [([0, 0], [4, 5]), ([1, 1], [2, 3]), ([5, 0], [1, 1]), ([1, 1], [0, 2])]:
        indices, values, _ = check("SparseSlice", *whole, start, size)
        check("SparseSliceGrad", values, whole[0], start, indices)
    refuse("SparseSlice", *whole, [0], [1, 1])
    refuse("SparseSliceGrad", [1.0], whole[0], [0, 0], [[9, 9]])


def test_split():
    for dtype in dtypes("SparseSplit"):
        check("SparseSplit", 1, *sparse(dtype, 3, 8), num_split=3)
    for axis, parts in itertools.product((0, -1, 2), (1, 2, 5, 6)):
        agree("SparseSplit", axis, *sparse(f32, 5, 7, shuffled=True), num_split=parts)


def test_fill_empty_rows():
    for dtype, shuffled in itertools.product((f32, i64, string), (False, True)):
        indices, values, shape = sparse(dtype, 9, 2, 2, density=0.2, shuffled=shuffled)
        _, filled, _, places = check("SparseFillEmptyRows", indices, values, shape, rand(dtype))
        check("RaggedFillEmptyRows", indices[:, 0].copy(), values, 9, rand(dtype))
        for op in ("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad"):
            check(op, places, rand(f32, len(filled)), tol=4)
            refuse(op, [3], rand(f32, 3))
    for rows in (0, 3):
        check("SparseFillEmptyRows", *sparse(f32, rows, 2, density=0), 1.0)
    for rows in (2, 3):
        check("SparseFillEmptyRows", [[0, 1], [1, 0], [1, 1]], [1.0, 2.0, 3.0], [rows, 2], 9.0)
    for row in (-1, 3):
        refuse("SparseFillEmptyRows", [[row, 0]], [1.0], [3, 2], 1.0)
        refuse("RaggedFillEmptyRows", [row], [1.0], 3, 1.0)


def test_add():
    for dtype in dtypes("SparseAdd"):
        a, b = sparse(dtype, 4, 5, density=0.6), sparse(dtype, 4, 5, density=0.6)
        indices, values, _ = check("SparseAdd", *a, *b, tensor(2, np.zeros(1, dtype).real.dtype))
        check("SparseAddGrad", values, a[0], b[0], indices)
    for other in [sparse(f32, 3, 5), sparse(f32, 3), *malformed()]:
        refuse("SparseAdd", *sparse(f32, 3, 4), *other, 0.0)


def test_with_dense():
    for dtype in dtypes("SparseTensorDenseAdd"):
        check("SparseTensorDenseAdd", *sparse(dtype, 3, 4, shuffled=True), rand(dtype, 3, 4))
    refuse("SparseTensorDenseAdd", *sparse(f32, 3, 4), rand(f32, 4))
    for op in ("SparseDenseCwiseMul", "SparseDenseCwiseDiv", "SparseDenseCwiseAdd"):
        for dtype in dtypes(op):
            check(op, *sparse(dtype, 3, 4), rand(dtype, 4, low=1))
        for shape in [(), (3, 1), (3, 4), (3,), (2, 3, 4)]:
            agree(op, *sparse(f32, 3, 4), rand(f32, *shape))


@pytest.mark.parametrize("op", ["SparseReduceSum", "SparseReduceMax"])
def test_reduce(op):
    for dtype in dtypes(op):
        check(op, *sparse(dtype, 3, 4, 2), [1], tol=4)
    for axes, keep in itertools.product([0, [-1, 0], [0, 1, 2], tensor([], i32), [3]], (False, True)):
        agree(op, *sparse(f32, 3, 4, 2, shuffled=True), axes, keep_dims=keep, tol=4)


def test_softmax():
    for dtype, shuffled in itertools.product(dtypes("SparseSoftmax"), (False, True)):
        check("SparseSoftmax", *sparse(dtype, 2, 3, 6, shuffled=shuffled), tol=4)
    refuse("SparseSoftmax", *sparse(f32, 5))


def test_product():
    for dtype, flip_a, flip_b in itertools.product(
        dtypes("SparseTensorDenseMatMul"), (False, True), (False, True)
    ):
        a, b = sparse(dtype, *((4, 3) if flip_a else (3, 4))), rand(dtype, *((9, 4) if flip_b else (4, 9)))
        check("SparseTensorDenseMatMul", *a, b, adjoint_a=flip_a, adjoint_b=flip_b, tol=8)
    check("SparseTensorDenseMatMul", *sparse(f32, 300, 40, shuffled=True), rand(f32, 40, 128), tol=8)
    for a in [sparse(f32, 3, 5), *malformed()]:
        refuse("SparseTensorDenseMatMul", *a, rand(f32, 4, 2))


@pytest.mark.parametrize("index", [[3, 0], [0, -1], [2**62, 2**62]])
def test_an_index_out_of_bounds_is_refused(index):
    bad, dense = (tensor([index], i64), [1.0], tensor([3, 4], i64)), rand(f32, 3, 4)
    for op in [
        Op("SparseTensorDenseAdd", *bad, dense), Op("SparseDenseCwiseMul", *bad, dense),
        Op("SparseTensorDenseMatMul", *bad, rand(f32, 4, 2)), Op("SparseReduceSum", *bad, 0),
        Op("SparseSplit", 0, *bad, num_split=2), Op("SparseAdd", *bad, *bad, 0.0),
        Op("SparseReshape", bad[0], bad[2], [12]),
    ]:  # fmt: skip
        assert on_ours(op)[0] == INVALID_ARGUMENT, op


def sequences(dtype, *lengths):
    indices = tensor([(row, i) for row, length in enumerate(lengths) for i in range(length)], i64).reshape(
        -1, 2
    )
    return (
        indices,
        rand(dtype, 3)[rng.integers(0, 3, len(indices))],
        tensor([len(lengths), max(lengths)], i64),
    )


def test_edit_distance():
    for dtype, normalize in itertools.product(dtypes("EditDistance"), (False, True)):
        indices, values, shape = sequences(dtype, 5, 0, 3, 0, 7)
        truth = sequences(dtype, 4, 2, 0, 0, 9, 1)
        check(
            "EditDistance",
            indices,
            values,
            shape,
            truth[0],
            rng.choice(values, len(truth[0])),
            truth[2],
            normalize=normalize,
        )
    check("EditDistance", *sparse(i32, 2, 3, 4), *sparse(i32, 2, 3, 5))
    refuse("EditDistance", *sparse(i32, 2, 3), *sparse(i32, 2, 3, 5))
    refuse("EditDistance", *sparse(i32, 2), *sparse(i32, 2))


def test_ctc_loss():
    indices = sequences(i32, 3, 1, 4, 2)[0]
    labels = [0, 0, 1, 2, 1, 1, 1, 0, 2, 3]
    for dtype, collapse, merge in itertools.product((f32, f64), (False, True), (False, True)):
        check(
            "CTCLoss",
            rand(dtype, 7, 4, 4),
            indices,
            labels,
            [7, 3, 5, 2],
            preprocess_collapse_repeated=collapse,
            ctc_merge_repeated=merge,
            tol=4 * UNIT[f32] / UNIT[dtype],
        )
    for lengths, ignore in itertools.product(
        [[7, 3, 3, 2], [7, 0, 7, 7], [8, 3, 7, 2], [7, 3]], (False, True)
    ):
        agree(
            "CTCLoss",
            rand(f32, 7, 4, 4),
            indices,
            labels,
            lengths,
            ignore_longer_outputs_than_inputs=ignore,
            tol=16,
        )
    for bad in [[3, 0], [-1, 0]]:
        agree("CTCLoss", rand(f32, 5, 1, 4), [[0, 0], [0, 1]], bad, [5], tol=16)
    agree("CTCLoss", rand(f32, 5, 2, 4), [[0, 0]], [1], [5, 5], tol=16)
    refuse("CTCLoss", rand(f32, 5, 1, 4), [[1, 0]], [1], [5])
    refuse("CTCLoss", rand(f32, 5, 0, 4), rand(i64, 0, 2), rand(i32, 0), rand(i32, 0))


def test_ctc_decoders():
    for dtype, merge in itertools.product((f32, f64), (False, True)):
        logits = rand(dtype, 12, 3, 5)
        for blank in (-1, 0, 5):
            agree("CTCGreedyDecoder", logits, [12, 0, 7], merge_repeated=merge, blank_index=blank, tol=4)
        for width, paths in [(1, 1), (4, 3), (50, 5), (2, 3)]:
            agree(
                "CTCBeamSearchDecoder",
                logits,
                [12, 3, 7],
                beam_width=width,
                top_paths=paths,
                merge_repeated=merge,
                tol=UNIT[f32] / UNIT[dtype],
            )
    for shape, lengths in [((3, 1, 2), [4]), ((3, 1, 2), [1, 1]), ((0, 1, 2), [0]), ((3, 2), [1, 1])]:
        refuse("CTCGreedyDecoder", rand(f32, *shape), lengths)
        refuse("CTCBeamSearchDecoder", rand(f32, *shape), lengths, beam_width=2, top_paths=1)


def test_sparse_bincount():
    for dtype, shape in itertools.product(dtypes("SparseBincount"), [(30,), (4, 9), (3, 0), (2, 3, 4)]):
        indices, _, dims = sparse(dtype, *shape, shuffled=True)
        values = rand(i64, len(indices), low=0, high=9)
        for weights, binary in itertools.product((rand(dtype, 0), rand(dtype, len(indices))), (False, True)):
            check("SparseBincount", indices, values, dims, 7, weights, binary_output=binary, tol=4)
    for index, value, size in [([2, 0], 1, 3), ([1, 0], -1, 3), ([0], -1, 3), ([0, 0], 1, -3)]:
        agree("SparseBincount", [index], [value], [2] * len(index), size, rand(f32, 0))
    assert "shape" in on_ours(Op("SparseBincount", [[0], [1]], [1, 1], [2], 3, rand(f32, 1)))[1]


def test_dense_shape_that_overflows():
    sparse = np.zeros((1, 2), i64), np.ones(1, f32), np.array([2**32, 2**31], i64)
    refuse("SparseSoftmax", *sparse)
    refuse("SparseDenseCwiseMul", *sparse, np.ones(1, f32))
    for op in "SparseReduceMax", "SparseReduceSum":
        code, message = on_ours(Op(op, *sparse, [0]))
        assert (code, "overflow" in message) == (3, True)
