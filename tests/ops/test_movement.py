"""Ops that cut, join, reorder and pad. All are exact, but for the sums of a gradient."""

import itertools

import numpy as np
import pytest

from support.harness import Op, agree, check, dtypes, on_ours, on_stock, refuse
from support.signatures import boolean, c64, f32, f64, i8, i32, i64, string, u8
from support.values import USUAL_TYPES, rand, rng, tensor

NONE = tensor([], i32)
MASKS = ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]


def test_concat():
    for dtype in dtypes("ConcatV2"):
        check("ConcatV2", [rand(dtype, 2, 3), rand(dtype, 2, 0), rand(dtype, 2, 1)], -1)
    for axis in (0, 1, 2, -3, 3, -4, [1], [1, 1]):
        agree("Concat", axis, [rand(f32, 2, 3, 4)] * 3)
    for shapes in [((2, 3), (3, 3)), ((2, 3), (2,)), ((), ()), ((0, 3), (0, 2)), ((900, 3), (900, 70))]:
        agree("ConcatV2", [rand(f32, *shape) for shape in shapes], tensor(1, i64))
    for axis, shapes in itertools.product((1, -1, 0, 2), [([2, 3], [2, 5], [2, 1]), ([2, 3], [2])]):
        agree("ConcatOffset", axis, shapes)


def test_pack():
    for dtype in dtypes("Pack"):
        check("Pack", [rand(dtype, 2, 3), rand(dtype, 2, 3)], axis=1)
    for dtype in dtypes("Unpack"):
        check("Unpack", rand(dtype, 2, 3), num=3, axis=1)
    for shape, axis in itertools.product([(), (2,), (2, 0), (2, 2, 16), (2, 700, 2)], (0, 1, -1, 3, -4)):
        agree("Pack", [rand(f32, *shape), rand(f32, *shape)], axis=axis)
        agree("Unpack", rand(f32, *shape), num=2, axis=axis)
    refuse("Pack", [rand(f32, 2), rand(f32, 3)])


def test_split():
    for dtype in dtypes("Split"):
        check("Split", 1, rand(dtype, 2, 6), num_split=3)
    for dtype in dtypes("SplitV"):
        check("SplitV", rand(dtype, 2, 6), [1, -1, 2], 1, num_split=3)
    for shape, axis, parts in itertools.product([(4, 48), (0, 6), ()], (0, -1, 2), (1, 2, 3)):
        agree("Split", axis, rand(f32, *shape), num_split=parts)
    for sizes in [[6], [0, 6], [2, -1], [-1, -1], [2, 3], [7, -1], [-2, 8], tensor([2, 4], i8)]:
        agree("SplitV", rand(f32, 6, 16), sizes, 0, num_split=len(sizes))
    refuse("SplitV", rand(f32, 6), [6], 0, num_split=2)


def test_slice():
    for dtype in dtypes("Slice"):
        check("Slice", rand(dtype, 4, 5), [1, 2], [2, -1])
    for _ in range(60):
        agree(
            "Slice",
            rand(f32, 3, 4, 16),
            rng.choice([0, 0, 0, 1, 1, 3, 4], 3),
            rng.choice([-1, -1, 0, 1, 2], 3),
        )
    check("Slice", rand(f32), NONE, NONE)
    check("Slice", rand(f32, *(2,) * 8), [0, 1] * 4, [2, 1] * 4)
    for begin, size in [([0], [1]), ([-1, 0], [1, 1]), ([0, 0], [-2, 1]), ([[0, 0]], [[1, 1]])]:
        refuse("Slice", rand(f32, 2, 2), begin, size)


def test_slices_that_are_moved_to_fit():
    for dtype, starts in [(f32, [1, 2]), (f32, [-3, 9]), (i32, tensor([2**20, 0], i64))]:
        check("XlaDynamicUpdateSlice", rand(dtype, 4, 5), rand(dtype, 2, 3), starts)
    for starts, sizes in [([1, 2], [2, 3]), ([-3, 9], [2, 3]), ([1, 1], [0, 5])]:
        check("XlaDynamicSlice", rand(f32, 4, 5), starts, sizes)
    check("XlaDynamicUpdateSlice", rand(f32, 4, 5), rand(f32, 0, 3), [1, 1])
    for starts, sizes in [([0], [1, 1]), ([0, 0], [1]), ([0, 0], [5, 1])]:
        refuse("XlaDynamicSlice", rand(f32, 4, 5), starts, sizes)
        refuse("XlaDynamicUpdateSlice", rand(f32, 4, 5), rand(f32, *sizes), starts)


def random_slice():
    count = rng.integers(0, 5)
    bounds = [*rand(i64, 2, count, low=-5, high=6), rng.choice([1, 1, 1, 1, -1, 2, -2, 9], count)]
    masks = {name: int(rng.integers(1 << count) & rng.integers(1 << count)) for name in MASKS}
    return bounds, masks


def test_strided_slice():
    for dtype in dtypes("StridedSlice"):
        check("StridedSlice", rand(dtype, 4, 5), [3, 0], [0, 5], [-1, 2])
    for _ in range(300):
        bounds, masks = random_slice()
        agree(
            "StridedSlice", rand(f32, *rng.choice([0, 1, 3, 4, 4, 5], rng.integers(0, 5))), *bounds, **masks
        )
    check("StridedSlice", rand(f32, 5), *(tensor([n], i64) for n in (-(2**63), 2**63 - 1, 2**63 - 1)))
    for bounds in [([0], [1], [0]), ([0], [1, 1], [1]), (0, 1, 1)]:
        refuse("StridedSlice", rand(f32, 2, 2), *bounds)


def test_writing_slices():
    for dtype in dtypes("StridedSliceGrad"):
        check("StridedSliceGrad", [4, 5], [3, 0], [0, 5], [-1, 2], rand(dtype, 3, 3))
    for dtype in USUAL_TYPES:
        check("TensorStridedSliceUpdate", rand(dtype, 4, 5), [3, 0], [0, 5], [-1, 2], rand(dtype, 3, 3))
    for _ in range(60):
        whole, (bounds, masks) = rand(f32, 3, 4, 5), random_slice()
        part = on_stock(Op("StridedSlice", whole, *bounds, **masks))
        if isinstance(part, list):
            check("StridedSliceGrad", tensor(whole.shape, i64), *bounds, part[0], **masks)
            check("TensorStridedSliceUpdate", whole, *bounds, part[0] + f32.type(1), **masks)
    for shape in [(), (3,), (2, 1), (1, 2, 3), (2, 2), (2, 2, 3)]:
        agree("TensorStridedSliceUpdate", rand(f32, 4, 3), [1], [3], [1], rand(f32, *shape))
    refuse("StridedSliceGrad", [4], [1], [3], [1], rand(f32, 3))


@pytest.mark.parametrize("op", ["Transpose", "ConjugateTranspose"])
def test_transpose(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 2, 9, 17), [2, 0, 1])
    for rank in range(9):
        check(op, rand(c64, *rng.integers(1, 4, rank)), rng.permutation(rank))
    for dtype, permutation in itertools.product((u8, f32, f64), [(0, 2, 1), (2, 1, 0), (1, 0, 2)]):
        check(op, rand(dtype, 3, 130, 270), permutation)
    for permutation in [[-1, 0], [0, 0], [0, 2], [0], [[0, 1]]]:
        agree(op, rand(f32, 0, 3), permutation)


def test_reverse():
    for dtype in dtypes("ReverseV2"):
        check("ReverseV2", rand(dtype, 2, 3, 4), [0, -1])
    for dtype in dtypes("Reverse"):
        check("Reverse", rand(dtype, 2, 3, 4), [True, False, True])
    for shape, axes in itertools.product([(), (2, 0), (3, 4)], [NONE, [1], [1, -1], [2]]):
        agree("ReverseV2", rand(f32, *shape), axes)
    refuse("ReverseV2", rand(f32, 2), 0)
    refuse("Reverse", rand(f32, 2, 3), [True])


def test_reverse_sequence():
    for dtype in dtypes("ReverseSequence"):
        check("ReverseSequence", rand(dtype, 3, 4, 2), [0, 4, 3], seq_dim=1)
    for time_axis, batch_axis in itertools.product((0, 2, 3, -1), (0, 1, 2)):
        agree("ReverseSequence", rand(f32, 3, 3, 3), [2, 3, 1], seq_dim=time_axis, batch_dim=batch_axis)
    for lengths in [[5, 1], [-1, 1], [1], [[1, 1]]]:
        refuse("ReverseSequence", rand(f32, 2, 4), lengths, seq_dim=1)


def test_roll():
    for dtype in dtypes("Roll"):
        check("Roll", rand(dtype, 3, 4, 5), [1, -7], [0, 2])
    for shift, axis in [(2, -1), ([1, 1, 9], [1, 1, 0]), (0, 0), (1, 2), ([1], [0, 1]), ([[1]], [[0]])]:
        agree("Roll", rand(f32, 3, 4), shift, axis)
    refuse("Roll", 1.0, 0, 0)


def test_pad():
    for dtype in dtypes("Pad"):
        check("Pad", rand(dtype, 2, 3), [[1, 0], [2, 3]])
        check("PadV2", rand(dtype, 2, 3), [[1, 0], [2, 3]], rand(dtype))
    for rank in range(7):
        check("PadV2", rand(f32, *rng.integers(0, 4, rank)), rng.integers(0, 3, (rank, 2)), 7.0)
    check("Pad", rand(f32, 1, 100, 100, 24), [[0, 0], [1, 2], [2, 1], [0, 0]])
    for paddings in [[[-1, 0]], [[1, 1, 1]], [1, 1], [[1, 1], [1, 1]]]:
        refuse("Pad", rand(f32, 2), paddings)
    refuse("PadV2", rand(f32, 2), [[1, 1]], [1.0])


@pytest.mark.parametrize("mode", ["REFLECT", "SYMMETRIC"])
@pytest.mark.parametrize("op", ["MirrorPad", "MirrorPadGrad"])
def test_mirror(op, mode):
    for dtype in dtypes(op):
        check(op, rand(dtype, 5, 7), [[1, 0], [2, 1]], mode=mode, tol=2)
    for rank in [0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4, 5]:
        agree(op, rand(i32, *rng.integers(rank, 7, rank)), rng.integers(0, 3, (rank, 2)), mode=mode)
    refuse(op, rand(f32, 2), [[3, 0]], mode=mode)
    refuse(op, rand(f32, 2), [[-1, 0]], mode=mode)


def test_space_and_batch():
    for dtype in dtypes("SpaceToBatchND"):
        check("SpaceToBatchND", rand(dtype, 2, 5, 2), [3], [[1, 0]])
        check("BatchToSpaceND", rand(dtype, 6, 2, 2), [3], [[1, 2]])
    for _ in range(40):
        block, sizes = rng.integers(1, 4, (2, rng.integers(0, 4)))
        margins = rng.integers(0, 3, (len(block), 2))
        agree("BatchToSpaceND", rand(f32, 2 * block.prod(), *sizes, 2), block, margins)
        agree(
            "SpaceToBatchND", rand(f32, 2, *np.maximum(block * sizes - margins.sum(1), 1), 2), block, margins
        )
    for op, whole in itertools.product(
        ("SpaceToBatch", "BatchToSpace"), [(4, 3, 2, 2), (3, 3, 3, 1), (4, 3, 2)]
    ):
        agree(op, rand(f32, *whole), [[1, 0], [0, 2]], block_size=2)
    for op in ("SpaceToBatchND", "BatchToSpaceND"):
        for block, margins in [
            ([0], [[0, 0]]),
            ([-2], [[0, 0]]),
            ([2], [[-1, 1]]),
            ([2], [0, 0]),
            ([1] * 3, [[0, 0]] * 3),
        ]:
            refuse(op, rand(f32, 2, 2, 1), block, margins)


@pytest.mark.parametrize("op", ["SpaceToDepth", "DepthToSpace"])
def test_space_and_depth(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 2, 4, 6, 8), block_size=2)
    for shape in [(1, 3, 6, 9), (1, 4, 3, 10), (0, 3, 3, 9), (3, 3, 9)]:
        agree(op, rand(f32, *shape), block_size=3)
    # Stock has channels first on GPUs alone.
    image = rand(f32, 2, 4, 6, 8)
    [ours] = on_ours(Op(op, image.transpose(0, 3, 1, 2).copy(), block_size=2, data_format="NCHW"))
    np.testing.assert_array_equal(ours.transpose(0, 2, 3, 1), on_stock(Op(op, image, block_size=2))[0])


def test_main_diagonals():
    for dtype in dtypes("Diag"):
        check("Diag", rand(dtype, 2, 3))
        check("DiagPart", rand(dtype, 2, 3, 2, 3))
    for dtype in dtypes("MatrixDiag"):
        check("MatrixDiag", rand(dtype, 2, 3))
        check("MatrixDiagPart", rand(dtype, 2, 3, 4))
        check("MatrixSetDiag", rand(dtype, 2, 4, 3), rand(dtype, 2, 3))
    for op, shape in itertools.product(
        ["Diag", "DiagPart", "MatrixDiag", "MatrixDiagPart"], [(), (0,), (2, 3), (0, 0), (2, 2, 2)]
    ):
        agree(op, rand(f32, *shape))
    refuse("MatrixSetDiag", rand(f32, 2, 3), rand(f32, 3))


@pytest.mark.parametrize("align", [None, "LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"])
def test_bands(align):
    attrs = {"align": align} if align else {}
    part, build, replace = (
        ("MatrixDiagPartV3", "MatrixDiagV3", "MatrixSetDiagV3")
        if align
        else ("MatrixDiagPartV2", "MatrixDiagV2", "MatrixSetDiagV2")
    )
    for shape, band in itertools.product(
        [(3, 4), (2, 5, 3)], [0, [1], [-2, 1], [1, 2], [-2, -1], [1, 0], 4, [0, 1, 2]]
    ):
        matrices = rand(f32, *shape)
        packed = agree(part, matrices, band, 9.0, **attrs)
        if isinstance(packed, list):
            check(replace, rand(f32, *shape), packed[0], band, **attrs)
            for size in [shape[-2:], (-1, -1), (6, -1), (-1, 6), (7, 7), (1, 1)]:
                agree(build, packed[0], band, *size, 9.0, **attrs)
    refuse(replace, rand(f32, 3, 3), rand(f32, 3), 1, **attrs)


def test_band_part():
    for dtype in dtypes("MatrixBandPart"):
        check("MatrixBandPart", rand(dtype, 2, 4, 5), 1, 2)
    for shape, below, above in itertools.product([(5, 2), (2, 5), (3,)], (-1, 0, 2, 6), (-1, 0, 3)):
        agree("MatrixBandPart", rand(f32, *shape), below, above)


def test_partition():
    for dtype in dtypes("DynamicPartition"):
        check("DynamicPartition", rand(dtype, 2, 3, 2), [[0, 2, 2], [0, 0, 2]], num_partitions=3)
    for partitions in [1, [0, 1], [0, 2], [-1, 0], [0]]:
        agree("DynamicPartition", rand(f32, 2, 3), partitions, num_partitions=2)


@pytest.mark.parametrize("op", ["DynamicStitch", "ParallelDynamicStitch"])
def test_stitch(op):
    for dtype in dtypes(op):
        check(op, [3, [[0, 4], [2, 1]]], [rand(dtype, 2), rand(dtype, 2, 2, 2)])
    check(op, [[0, 1], [1], NONE], [rand(f32, 2), rand(f32, 1), rand(f32, 0)])
    check(op, [NONE], [rand(f32, 0, 2)])
    refuse(op, [[0, -1]], [rand(f32, 2)])
    refuse(op, [[0, 1]], [rand(f32, 3)])
    refuse(op, [[0], [1]], [rand(f32, 1, 2), rand(f32, 1, 3)])


def test_unique():
    for dtype in dtypes("Unique"):
        values = rand(dtype, 5)[rng.integers(0, 5, 12)]
        check("Unique", values)
        check("UniqueWithCounts", values, out_idx=i64)
    check("UniqueWithCounts", tensor([0.0, -0.0, np.nan, 1, np.nan, 1]))
    check("UniqueWithCounts", rand(i64, 20_000, high=9000))
    for op, axis in itertools.product(
        ("UniqueV2", "UniqueWithCountsV2"), [[0], [1], [-1], [3], NONE, [0, 1]]
    ):
        for values in (
            rand(boolean, 5, 2, 2),
            rand(boolean, 2, 5, 1).astype(f32),
            rand(string, 7),
            rand(f32, 0),
        ):
            agree(op, values, axis)
    refuse("Unique", rand(f32, 2, 2))


def test_list_diff():
    for dtype in dtypes("ListDiff"):
        values = rand(dtype, 9)
        check("ListDiff", values, values[2:5])
    check("ListDiff", [1, 1, 2], NONE, out_idx=i64)
    refuse("ListDiff", [[1]], [1])
