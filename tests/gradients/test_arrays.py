"""Gradients of the ops that move, slice, join and scatter elements."""

import numpy as np
import pytest

from gradients.checks import check_gradient, check_program, real
from support.harness import Op
from support.signatures import c128, f64, i64
from support.values import rand, rng, tensor

SLICE = [1, 3, 0], [0, 0, 0], [1, -2, 1]
MASKS = {"shrink_axis_mask": 1, "new_axis_mask": 4}
# The op, the shape of its first input, its other inputs, and its attrs.
MOVES = [
    ("Reshape", (2, 3), [[3, -1]], {}),
    ("Squeeze", (2, 1), [], {}),
    ("ExpandDims", (2,), [-1], {}),
    ("BroadcastTo", (2, 1), [[3, 2, 2]], {}),
    ("Tile", (2, 3), [tensor([3, 2], i64)], {}),
    ("Transpose", (2, 3, 4), [[2, 0, 1]], {}),
    ("Reverse", (2, 3), [[False, True]], {}),
    ("ReverseV2", (2, 3), [[-1]], {}),
    ("ReverseSequence", (2, 3), [[2, 3]], {"seq_dim": 1}),
    ("Roll", (2, 3), [[1], [1]], {}),
    ("Slice", (3, 4), [tensor([1, 1], i64), tensor([-1, 2], i64)], {}),
    ("StridedSlice", (2, 4, 2), SLICE, MASKS),
    ("Pad", (2, 2), [[[1, 0], [2, 1]]], {}),
    ("PadV2", (2, 2), [[[1, 0], [2, 1]], np.float64(3)], {}),
    ("MirrorPad", (3, 3), [[[1, 0], [2, 1]]], {"mode": "REFLECT"}),
    ("MirrorPadGrad", (5,), [[[1, 1]]], {"mode": "SYMMETRIC"}),
    ("SpaceToBatch", (1, 3, 2, 1), [[[1, 0], [0, 0]]], {"block_size": 2}),
    ("BatchToSpace", (4, 2, 1, 1), [[[1, 0], [0, 0]]], {"block_size": 2}),
    ("SpaceToBatchND", (1, 5, 2), [[3], [[1, 0]]], {}),
    ("BatchToSpaceND", (3, 2, 2), [[3], [[1, 0]]], {}),
    ("SpaceToDepth", (1, 2, 4, 2), [], {"block_size": 2}),
    ("DepthToSpace", (1, 2, 1, 8), [], {"block_size": 2}),
    ("Diag", (3,), [], {}),
    ("DiagPart", (3, 3), [], {}),
    ("MatrixBandPart", (2, 3, 3), [1, 0], {}),
    ("MatrixDiag", (2, 3), [], {}),
    ("MatrixDiagV2", (2, 3), [1, -1, -1, np.float64(2)], {}),
    ("MatrixDiagV3", (2, 3), [[-1, 0], 3, 3, np.float64(2)], {"align": "LEFT_RIGHT"}),
    ("MatrixDiagPart", (2, 3, 4), [], {}),
    ("MatrixDiagPartV2", (3, 3), [-1, np.float64(2)], {}),
    ("MatrixDiagPartV3", (3, 3), [[-1, 1], np.float64(2)], {}),
    ("Unpack", (2, 3), [], {"num": 3, "axis": -1}),
    ("SplitV", (2, 5), [[1, -1, 2], 1], {"num_split": 3}),
    ("Gather", (4, 2), [[[3, 0], [3, 1]]], {}),
    ("GatherV2", (4, 2), [3, 0], {}),
    ("GatherV2", (2, 4, 3), [tensor([[3, 0], [3, 1]], i64), -2], {}),
    ("GatherV2", (2, 3, 4), [[[3, 3, 0], [1, 0, 2]], 2], {"batch_dims": 1}),
    ("GatherV2", (2, 4), [[[3, 3, 0], [1, 0, 2]], 1], {"batch_dims": -1}),
    ("GatherNd", (3, 2, 2), [[[2, 0], [0, 1], [2, 0]]], {}),
    ("DynamicPartition", (4, 2), [[1, 0, 1, 1]], {"num_partitions": 3}),
    (
        "ExtractImagePatches",
        (2, 4, 3, 2),
        [],
        {"ksizes": [1, 2, 2, 1], "strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"},
    ),
]


@pytest.mark.parametrize(("op", "shape", "inputs", "attrs"), MOVES, ids=[move[0] for move in MOVES])
def test_move(op, shape, inputs, attrs):
    check_gradient(op, real(*shape), *inputs, **attrs)


def test_what_stock_cannot_differentiate():
    check_gradient("GatherNd", real(3, 2, 2), [2, 0], skip=["stock"])
    # It aligns a band as the third version of the op does.
    check_gradient("MatrixDiagPartV2", real(3, 3), [-1, 1], real(), skip=["stock"])
    check_gradient("Transpose", real(2, 3), [-1, 0], skip=["stock"])


def test_joins():
    check_gradient("Fill", [2, 3], real())
    check_gradient("ConjugateTranspose", rand(c128, 2, 3), [1, 0])
    check_gradient("Concat", 0, [real(2, 3), real(1, 3)])
    check_gradient("ConcatV2", [real(2, 3), real(2, 0), real(2, 1)], tensor(-1, i64))
    check_gradient("Pack", [real(2), real(2)], axis=1)
    for parts in (1, 3):
        check_gradient("Split", -1, real(2, 6), num_split=parts, outputs=[0])


def test_updates():
    check_gradient("StridedSliceGrad", [2, 4, 2], *SLICE, real(2, 1, 2), **MASKS)
    for shape in [(2, 1, 2), (2,)]:
        check_gradient("TensorStridedSliceUpdate", real(2, 4, 2), *SLICE, real(*shape), **MASKS)
    check_gradient("MatrixSetDiag", real(2, 3, 4), real(2, 3))
    check_gradient("MatrixSetDiagV3", real(3, 3), real(3, 3), [-1, 1])
    check_gradient("MatrixSetDiagV2", real(3, 3), real(2), 1)


@pytest.mark.parametrize(
    "op",
    [
        "TensorScatterUpdate",
        "TensorScatterAdd",
        "TensorScatterSub",
        "TensorScatterMax",
        "TensorScatterMin",
        "ScatterNdNonAliasingAdd",
    ],
)
def test_scatter(op):
    check_gradient(op, real(4, 2), [[3], [1]], real(2, 2))
    # Stock gives a gradient to an update that a later one replaces.
    check_gradient(
        op, real(4, 2), [[3], [1], [3]], real(3, 2), skip=["stock"] * (op == "TensorScatterUpdate")
    )


def test_weaving():
    check_gradient("ScatterNd", [[3], [1], [3]], real(3, 2), [4, 2])
    for op in ("DynamicStitch", "ParallelDynamicStitch"):
        check_gradient(op, [1, [2, 0]], [real(2), real(2, 2)])
    check_gradient("DynamicStitch", [[0, 1], [1]], [real(2), real(1)], skip=["stock"])


def sparse(*shape):
    indices = np.ascontiguousarray(np.argwhere(rng.random(shape) < 0.6))
    return indices, real(len(indices)), tensor(shape, i64)


def test_sparse():
    indices, values, shape = x = sparse(4, 5)
    check_gradient("SparseToDense", indices, shape, values, real())
    check_gradient("SparseReorder", indices[::-1].copy(), values, shape)
    check_gradient("SparseSlice", *x, [1, 1], [2, 3])
    check_gradient("SparseFillEmptyRows", indices, values, [6, 5], real())
    check_gradient("SparseAdd", *x, *sparse(4, 5), np.float64(0), wrt=[0, 1])
    check_gradient("SparseTensorDenseAdd", *x, real(4, 5))
    check_gradient("SparseReduceSum", *x, [-1])
    check_gradient("SparseSoftmax", *x)
    for dense in [(5,), (4, 1)]:
        check_gradient("SparseDenseCwiseMul", *x, real(*dense))
        check_gradient("SparseDenseCwiseDiv", *x, real(*dense) + 3)
        check_gradient("SparseDenseCwiseAdd", *x, real(*dense), skip=["stock"])  # Its rule there only raises.
    for flip_a, flip_b, dense in [(False, False, (5, 2)), (True, False, (4, 2)), (False, True, (2, 5))]:
        check_gradient("SparseTensorDenseMatMul", *x, real(*dense), adjoint_a=flip_a, adjoint_b=flip_b)


def test_ragged():
    splits = [tensor([0, 2, 2, 3], i64), tensor([0, 1, 4, 5], i64)]
    check_gradient("RaggedGather", splits, real(5, 2), [2, 0, 2], OUTPUT_RAGGED_RANK=2)
    check_gradient("RaggedTensorToSparse", splits, real(5, 2))
    check_gradient(
        "RaggedTensorToTensor", [3, 2, 2], real(5), real(), splits, row_partition_types=["ROW_SPLITS"] * 2
    )
    check_gradient("RaggedFillEmptyRows", [0, 0, 2], real(3), 4, real())
    for batched in (False, True):
        encoded = Op("RaggedTensorToVariant", splits, real(5, 2), batched_input=batched)
        decoded = Op(
            "RaggedTensorFromVariant",
            encoded,
            Tvalues=f64,
            input_ragged_rank=2 - batched,
            output_ragged_rank=2,
        )
        check_program(decoded, skip=["forward"])


def test_volume_patches():
    window = {"ksizes": [1, 2, 2, 1, 1], "strides": [1, 1, 2, 1, 1], "padding": "SAME"}
    check_gradient("ExtractVolumePatches", real(1, 3, 3, 2, 2), **window, skip=["stock second"])


@pytest.mark.parametrize("op", ["SparseSparseMaximum", "SparseSparseMinimum"])
def test_sparse_extremes(op):
    first, second = ([np.array(places)[:, None], real(3), np.array([6])] for places in ([0, 2, 3], [2, 3, 5]))
    check_gradient(op, *first, *second, outputs=[1], skip=["stock", "second", "forward"])
