"""Gathers and scatters, on tensors and on variables. Exact, but for sums."""

import itertools

import numpy as np
import pytest

from support.harness import Op, agree, agree_steps, check, check_steps, dtypes, on_ours, refuse, refuse_steps
from support.signatures import f32, i16, i32, i64, string
from support.values import rand, tensor
from support.variables import assigned, read, reference

COORDINATES = [[[1], [3], [1]], [[[0, 2]], [[3, 1]]], [[3, 2, 1]], np.zeros((0, 2), i32)]


def test_gather():
    for dtype in dtypes("GatherV2", "Tparams"):
        check("GatherV2", rand(dtype, 2, 4, 3), [[3, 0], [1, 1]], 1)
    for indices, axis in itertools.product(
        [1, [2, 0], tensor([[1]], i16), tensor([], i64), [3], [-1]], (0, -1, 2, 3, [0])
    ):
        agree("GatherV2", rand(f32, 3, 4, 3), indices, axis)
    for shape, batch_dims, axis in itertools.product(
        [(2, 3), (2, 3, 2), (3, 3)], (1, 2, -1, 3), (0, 1, 2, -1)
    ):
        agree(
            "GatherV2", rand(f32, 2, 3, 4, 2), rand(i32, *shape, low=0, high=2), axis, batch_dims=batch_dims
        )
    check("Gather", rand(f32, 900, 64), rand(i64, 4, 900, low=0, high=900))
    for shape in [(), (0, 2), (2, 0)]:
        agree("Gather", rand(f32, *shape), [0])


def test_gather_nd():
    for dtype in dtypes("GatherNd", "Tparams"):
        check("GatherNd", rand(dtype, 4, 3, 2), COORDINATES[1])
    for indices in [*COORDINATES, [1, 2], np.zeros((2, 0), i32), [[4]], [[0, -1]], [[0, 0, 0, 0]], 0]:
        agree("GatherNd", rand(f32, 4, 3, 2), indices)
    check("GatherNd", rand(f32, 4, 3), [[4], [1]], bad_indices_policy="IGNORE")
    refuse("GatherNd", rand(f32, 4, 3), [[1]], bad_indices_policy="SHRUG")
    refuse("GatherNd", rand(f32, 0, 3), [[0]])


def updates_for(dtype, indices):
    shape = np.shape(indices)
    return rand(dtype, *shape[:-1], *(4, 3, 2)[shape[-1] :])


def test_scatter_nd():
    for dtype in dtypes("ScatterNd"):
        check("ScatterNd", COORDINATES[0], updates_for(dtype, COORDINATES[0]), [4, 3, 2])
    for indices in [*COORDINATES, [[4]], [[0, -1]], [1]]:
        agree("ScatterNd", indices, updates_for(f32, indices), [4, 3, 2])
    check("ScatterNd", [[4], [1]], rand(f32, 2), [4], bad_indices_policy="IGNORE")
    for updates, shape in [((2,), [4]), ((1, 2), [4]), ((1,), [0]), ((1,), [-1])]:
        refuse("ScatterNd", [[0]], rand(f32, *updates), shape)


@pytest.mark.parametrize(
    "op",
    ["TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub", "TensorScatterMax", "TensorScatterMin"],
)
def test_tensor_scatter(op):
    for dtype in dtypes(op):
        check(op, rand(dtype, 4, 3, 2), COORDINATES[1], updates_for(dtype, COORDINATES[1]))
    for indices in [*COORDINATES, [[4]], [[0, -1]], [1]]:
        agree(op, rand(f32, 4, 3, 2), indices, updates_for(f32, indices))
    refuse(op, rand(f32, 4), [[0]], rand(f32, 2))


def test_gather_from_variable():
    for dtype in (f32, i64, string):
        variable, assign = assigned(rand(dtype, 4, 3, 2))
        check_steps(assign, Op("ResourceGather", variable, [[3], [0]], dtype=dtype))
        check_steps(assign, Op("ResourceGather", variable, [[2], [0], [1], [1]], dtype=dtype, batch_dims=1))
        check_steps(assign, Op("ResourceGatherNd", variable, COORDINATES[1], dtype=dtype))
        refuse_steps(assign, Op("ResourceGather", variable, [4], dtype=dtype))
        refuse_steps(assign, Op("ResourceGatherNd", variable, [[4]], dtype=dtype))


@pytest.mark.parametrize(
    "op",
    ["ResourceScatterUpdate", "ResourceScatterAdd", "ResourceScatterSub", "ResourceScatterMul",
     "ResourceScatterDiv", "ResourceScatterMax", "ResourceScatterMin"],
)  # fmt: skip
def test_scatter_into_variable(op):
    for dtype, shape in itertools.product(dtypes(op), [(2, 2, 3), ()]):
        variable, assign = assigned(rand(dtype, 4, 3))
        check_steps(
            assign,
            read(variable),
            Op(op, variable, [[3, 0], [1, 3]], rand(dtype, *shape, low=1)),
            read(variable),
            tol=2,
        )
    for indices, shape in [([4], (1, 3)), ([-1], (1, 3)), ([0, 1], (3,))]:
        variable, assign = assigned(rand(f32, 4, 3))
        refuse_steps(assign, Op(op, variable, indices, rand(f32, *shape)))
    # Stock does not notice rows that are too short.
    assert "must have shape [1,3]" in on_ours(assign, Op(op, variable, [0], rand(f32, 1, 2)))[1]


@pytest.mark.parametrize("op", ["ResourceScatterNdUpdate", "ResourceScatterNdAdd", "ResourceScatterNdSub"])
def test_scatter_nd_into_variable(op):
    cases = [(dtype, COORDINATES[0]) for dtype in dtypes(op)] + [
        (f32, indices) for indices in [*COORDINATES, [[4]]]
    ]
    for dtype, indices in cases:
        variable, assign = assigned(rand(dtype, 4, 3, 2))
        agree_steps(assign, Op(op, variable, indices, updates_for(dtype, indices)), read(variable), tol=2)
    variable, assign = assigned(rand(f32, 4, 3))
    check_steps(assign, Op(op, variable, [2], rand(f32, 1, 3)), read(variable))
    refuse_steps(assign, Op(op, variable, [[2]], rand(f32, 1, 2)))


@pytest.mark.parametrize("op", ["ScatterUpdate", "ScatterAdd", "ScatterSub"])
def test_scatter_into_reference(op):
    for dtype, shape in itertools.product((f32, i64), [(2, 3), ()]):
        check_steps(Op(op, reference(rand(dtype, 4, 3)), [3, 0], rand(dtype, *shape)))
    refuse_steps(Op(op, reference(rand(f32, 4, 3)), [4], rand(f32, 1, 3)))


def test_assign_slice():
    for dtype, shape in itertools.product((f32, string), [(2, 2), (2,), (), (3,)]):
        arguments = [3, 0], [0, 2], [-2, 1], rand(dtype, *shape)
        variable, assign = assigned(rand(dtype, 4, 3))
        agree_steps(assign, Op("ResourceStridedSliceAssign", variable, *arguments), read(variable))
    check_steps(Op("StridedSliceAssign", reference(rand(f32, 4, 3)), [1], [3], [1], rand(f32, 2, 3)))


def test_scatter_of_nothing_with_indices_of_rank_one():
    for shape in [0], [0, 2], [3]:
        agree("ScatterNd", tensor([], i32), rand(f32, 0, *shape[1:]), tensor(shape, i32))
        agree("TensorScatterAdd", rand(f32, *shape), tensor([], i32), rand(f32, 0, *shape[1:]))
    refuse("ScatterNd", tensor([1], i32), rand(f32, 1), tensor([3], i32))
