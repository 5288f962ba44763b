"""Ops that pass values on, tell or change shapes, or fill tensors. All are exact."""

import itertools
import time

import numpy as np
import pytest

from support.harness import Op, agree, check, check_against, check_steps, dtypes, on_ours, refuse
from support.signatures import boolean, c64, f16, f32, f64, i32, i64, string, u8
from support.values import USUAL_TYPES, edges, rand, tensor

NONE = tensor([], i32)
SHAPES = [(), (0,), (3,), (2, 0, 3), (1, 2, 1, 2, 1, 2, 1, 2)]


@pytest.mark.parametrize(
    "op",
    ["Identity", "StopGradient", "PreventGradient", "GuaranteeConst", "Snapshot", "Shape", "Size",
     "Rank", "ZerosLike", "OnesLike"],
)  # fmt: skip
def test_any_tensor(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 2, 3))
    for shape in SHAPES:
        check(op, rand(i32, *shape, low=0, high=2))


def test_deep_copy():
    for dtype in USUAL_TYPES:
        check("DeepCopy", rand(dtype, 2, 3))


def test_where():
    for dtype in [dtype for dtype in dtypes("Where") if dtype != f16]:
        check("Where", rand(dtype, 2, 3) * rand(boolean, 2, 3))
    for shape in [*SHAPES[1:], (3000,)]:
        check("Where", rand(boolean, *shape))
    # Stock refuses halves and scalars.
    check_against([tensor([[1]], i64)], Op("Where", tensor([0, 2], f16)))
    check_against([np.zeros((1, 0), i64)], Op("Where", True))


def test_stand_ins():
    check("NoOp")
    check("IdentityN", [rand(f32, 2), rand(string)])
    check("ShapeN", [rand(f32, *shape) for shape in SHAPES], out_type=i64)
    for dtype in (f32, f16, string, boolean):
        check("Const", value=rand(dtype, 2, 3), dtype=dtype)
    refuse("Const", value=rand(f32, 2), dtype=i32)
    refuse("Placeholder", dtype=f32)
    # Stock keeps this one for old graphs alone.
    assert on_ours(Op("PlaceholderV2", dtype=f32, shape=[2]))[0] == on_ours(Op("Placeholder", dtype=f32))[0]
    assert on_ours(Op("FakeParam", dtype=f32, shape=[2, 3]))[0].shape == (2, 3)
    for shape in (None, [None, 3], [2, 3]):
        check("PlaceholderWithDefault", rand(f32, 2, 3), shape=shape)
        check("EnsureShape", rand(f32, 2, 3), shape=shape)
    for shape in ([], [None, 2]):
        refuse("EnsureShape", rand(f32, 2, 3), shape=shape)


def test_reshape():
    targets = [
        NONE,
        [6],
        [-1],
        [3, -1],
        [-1, -1],
        [4, -1],
        [0, -1],
        [-1, 0],
        [0],
        [-2, 3],
        [1, 1],
        6,
        [[6]],
        [2**31 - 1] * 3,
    ]
    for shape, target in itertools.product([(2, 3), (), (0, 4)], targets):
        agree("Reshape", rand(f32, *shape), target)
    check("Reshape", rand(string, 4), tensor([2, 2], i64))


def test_squeeze_and_expand():
    for axes in [[], [0], [-2], [0, 2], [0, 0], [1], [4], [-5]]:
        agree("Squeeze", rand(f32, 1, 2, 1, 3), squeeze_dims=axes)
    for shape, axis in itertools.product([(), (2, 3)], [0, -1, 2, -3, 3, -4, [1], [0, 0]]):
        agree("ExpandDims", rand(f32, *shape), axis)


def test_bitcast():
    for source, target in itertools.product((u8, f16, i32, f64, c64), (u8, i32, i64)):
        for shape in [(), (3, 2), (2, 4), (0, 8)]:
            agree("Bitcast", rand(source, *shape), type=target)


@pytest.mark.parametrize("op", ["BroadcastArgs", "BroadcastGradientArgs"])
def test_broadcast_arguments(op):
    for left, right in itertools.product([[], [1], [3], [2, 1], [1, 1, 3], [0], [2, 3], [1, 1]], repeat=2):
        agree(op, tensor(left, i32), tensor(right, i32))
    refuse(op, [[1]], [1])


def test_broadcast_arguments_with_open_sizes():
    for left, right in itertools.product([[], [1], [3], [-1], [6, -1], [-2, 1]], repeat=2):
        agree("BroadcastArgs", tensor(left, i32), tensor(right, i32))


def test_shape_arithmetic():
    x = rand(f32, 2, 3, 4)
    shape = Op("Shape", x)
    batch = Op("StridedSlice", shape, [0], [1], [1], shrink_axis_mask=1)
    rest = Op("Cast", Op("Cast", Op("Slice", shape, [1], [-1]), DstT=i64), DstT=i32)
    joined = Op("ConcatV2", [rest, Op("Pack", [batch]), Op("GatherV2", shape, [1], 0)], 0)
    check_steps(Op("Fill", joined, 1.0), Op("Reshape", x, Op("Pack", [Op("Unpack", shape, num=3)[2], -1])))


def test_fill():
    for dtype in dtypes("Fill"):
        check("Fill", [2, 19], rand(dtype))
    for dims, value in [
        (NONE, 1.0),
        ([0, 2], 1.0),
        ([-1], 1.0),
        ([[2]], 1.0),
        ([2], [1.0]),
        ([2], [1.0, 2.0]),
        (3, 1.0),
        ([700, 500], 1.0),
    ]:
        agree("Fill", dims, value)
    for dtype in dtypes("Empty"):
        check("Empty", [2, 3], dtype=dtype, init=True)
    refuse("Empty", [-2], dtype=f32)


def test_one_hot():
    for dtype in dtypes("OneHot"):
        check("OneHot", [0, 2, -1, 3], 3, rand(dtype), rand(dtype))
    for index_type, axis in itertools.product((u8, i64), (-1, 0, 1, 2, 3, -2)):
        agree("OneHot", rand(index_type, 2, 3, high=5), 4, 1.0, 0.0, axis=axis)
    for indices, depth, on in [(1, 3, 1.0), ([1], 0, 1.0), ([1], -1, 1.0), ([1], [2], 1.0), ([1], 2, [1.0])]:
        agree("OneHot", indices, depth, on, 0.0)


def test_tile_and_broadcast():
    for dtype in USUAL_TYPES:
        check("Tile", rand(dtype, 2, 3), [2, 3])
    for dtype in dtypes("BroadcastTo"):
        check("BroadcastTo", rand(dtype, 2, 1), [3, 2, 4])
    for shape, counts in itertools.product(
        [(), (1, 3), (2, 0)], [NONE, [1, 1], [4, 3], [0, 3], [2, 0], [-1, 3], [2], [5, 1, 3]]
    ):
        agree("Tile", rand(f32, *shape), counts)
        agree("BroadcastTo", rand(f32, *shape), counts)
    check("Tile", rand(f32, *(2,) * 8), [1, 2] * 4)
    check("Tile", rand(f32, 30, 1, 7), [20, 30, 2])


def test_permutations():
    for permutation in [[2, 0, 1], NONE, tensor([1, 0], i64), [0, 0], [0, 2], [-1, 0], [[0]]]:
        agree("InvertPermutation", permutation)
    for indices, dims in [
        (5, [2, 3]),
        ([0, 7, 23], [2, 3, 4]),
        ([6], [2, 3]),
        ([1], [0, 3]),
        ([1], [-1, 3]),
        ([[1]], [2]),
        ([1], 2),
        (NONE, [2]),
    ]:
        agree("UnravelIndex", indices, dims)


def test_data_formats():
    for source, target in [
        ("NHWC", "NCHW"),
        ("NCHW", "WHCN"),
        ("NDHWC", "NCDHW"),
        ("NHWC", "NHWD"),
        ("NHW", "NWH"),
    ]:
        agree("DataFormatDimMap", np.arange(-4, 4, dtype=i32), src_format=source, dst_format=target)
        for shape in [(4,), (2,), (5,), (3,), (4, 2), (2, 2), (4, 3), ()]:
            agree("DataFormatVecPermute", rand(i64, *shape), src_format=source, dst_format=target)


@pytest.mark.parametrize("op", ["CheckNumerics", "CheckNumericsV2"])
def test_check_numerics(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 9), message="here")
        for fault in (np.nan, np.inf, -np.inf):
            refuse(op, tensor([1, fault], dtype), message="here")
    assert "NaN values" in on_ours(Op(op, edges(f32), message="here"))[1]


def test_assert():
    check("Assert", True, [1.0])
    refuse("Assert", [True, True], [1.0])
    _, message = refuse("Assert", False, ["Sizes:", np.arange(6).reshape(3, 2), 0.5])
    assert "assertion failed: [Sizes:] [[0 1][2...]...] [0.5]" in message


def test_print(tmp_path):
    check("Print", rand(f32, 2), [1, "text"], first_n=0)
    path = tmp_path / "printed"
    on_ours(*(Op("PrintV2", text, output_stream=f"file://{path}", end="!") for text in "ab"))
    assert path.read_text() == "a!b!"
    refuse("PrintV2", ["a", "b"])
    refuse("PrintV2", "a", output_stream="printer")


def test_timestamp():
    before = time.time()
    assert before - 1 <= on_ours(Op("Timestamp"))[0] <= time.time() + 1
