"""Making, reading and assigning variables of both generations."""

import numpy as np
import pytest

from support.harness import Op, check, check_against, check_steps, dtypes, refuse, refuse_steps
from support.signatures import f32, i32, i64
from support.values import USUAL_TYPES, rand
from support.variables import assigned, read, reference


@pytest.mark.parametrize("dtype", USUAL_TYPES, ids=str)
def test_read_what_was_assigned(dtype):
    variable, first = assigned(rand(dtype, 2, 3))
    before = read(variable)
    check_steps(
        first,
        before,
        Op("AssignVariableOp", variable, rand(dtype, 2, 3)),
        Op("DisableCopyOnRead", variable),
        read(variable),
    )
    check_steps(Op("Identity", Op("Assign", reference(rand(dtype, 2)), rand(dtype, 2))))


@pytest.mark.parametrize(
    ("op", "old_op"), [("AssignAddVariableOp", "AssignAdd"), ("AssignSubVariableOp", "AssignSub")]
)
def test_update(op, old_op):
    for dtype in dtypes(op):
        variable, first = assigned(rand(dtype, 3, 37))
        check_steps(first, read(variable), Op(op, variable, rand(dtype, 3, 37)), read(variable))
    for dtype in dtypes(old_op):
        check_steps(Op(old_op, reference(rand(dtype, 37)), rand(dtype, 37)))
    variable, first = assigned(rand(f32, 3))
    refuse_steps(first, Op(op, variable, rand(f32, 1)))
    refuse_steps(Op(old_op, reference(rand(f32, 3)), rand(f32, 1)))
    refuse_steps(Op(old_op, Op("VariableV2", dtype=f32, shape=[1]), rand(f32, 1)))


def test_life_of_a_variable():
    variable = Op("VarHandleOp", dtype=f32, shape=None, shared_name="test_life")
    check_steps(
        Op("VarIsInitializedOp", variable),
        Op("AssignVariableOp", variable, rand(f32, 2, 0, 3)),
        Op("VarIsInitializedOp", variable),
        *(Op("VariableShape", variable, out_type=dtype) for dtype in (i32, i64)),
        Op("AssignVariableOp", variable, rand(f32, 4)),
        read(variable),
    )
    refuse_steps(Op("AssignVariableOp", variable, rand(f32, 5), validate_shape=True))
    refuse_steps(Op("AssignVariableOp", variable, rand(i32, 4)))
    refuse_steps(Op("ReadVariableOp", variable, dtype=i32))
    check_steps(
        Op("DestroyResourceOp", variable),
        Op("DestroyResourceOp", variable),
        Op("VarIsInitializedOp", variable),
    )
    refuse_steps(read(variable))
    refuse_steps(Op("DestroyResourceOp", variable, ignore_lookup_error=False))


@pytest.mark.parametrize("op", ["Variable", "VariableV2"])
def test_reference(op):
    check_steps(Op("IsVariableInitialized", Op(op, dtype=f32, shape=[2])))
    check_steps(Op("IsVariableInitialized", Op("Assign", Op(op, dtype=f32, shape=[2]), rand(f32, 2))))
    check_steps(
        Op(
            "Assign",
            Op("Assign", Op(op, dtype=f32, shape=[2]), rand(f32, 2)),
            rand(f32, 3),
            validate_shape=False,
        )
    )
    refuse_steps(Op("Assign", Op(op, dtype=f32, shape=[2]), rand(f32, 3)))


@pytest.mark.parametrize("op", ["ScatterMul", "ScatterDiv", "ScatterMax", "ScatterMin"])
def test_scatter_rows_of_a_reference(op):
    for dtype in f32, i32:
        check_steps(Op(op, reference(rand(dtype, 4, 3)), [3, 0, 3], rand(dtype, 3, 3, low=1)))
    refuse_steps(Op(op, reference(rand(f32, 4, 3)), [4], rand(f32, 1, 3)))


@pytest.mark.parametrize(
    "op", ["ScatterNdUpdate", "ScatterNdAdd", "ScatterNdSub", "ScatterNdMax", "ScatterNdMin"]
)
def test_scatter_coordinates_of_a_reference(op):
    check_steps(Op(op, reference(rand(f32, 4, 3, 2)), [[3, 0], [1, 2]], rand(f32, 2, 2)))
    refuse_steps(Op(op, reference(rand(f32, 4, 3)), [[4]], rand(f32, 1, 3)))


@pytest.mark.parametrize("op", ["ResourceScatterNdMax", "ResourceScatterNdMin"])
def test_scatter_extremes(op):
    variable, assign = assigned(rand(i64, 4, 3))
    check_steps(assign, Op(op, variable, [[3], [1], [3]], rand(i64, 3, 3)), read(variable))


def test_changed_copies():
    check("ScatterNdNonAliasingAdd", rand(f32, 4, 3), [[3], [1], [3]], rand(f32, 3, 3))
    for op in "InplaceUpdate", "InplaceAdd", "InplaceSub":
        check(op, rand(f32, 4, 3), [-1, 5], rand(f32, 2, 3))
        refuse(op, rand(f32, 4, 3), [1], rand(f32, 1, 2))
    rows = [rand(i32, 1, 3) for _ in range(2)]
    check_against([np.concatenate(rows)], Op("ParallelConcat", rows, shape=[2, 3]))


def test_counting():
    variable, assign = assigned(np.array(1, i64))
    counts = [Op("ResourceCountUpTo", variable, limit=3, T=i64) for _ in range(3)]
    refuse_steps(assign, *counts, read(variable))
    check_steps(Op("CountUpTo", reference(np.array(1, i32)), limit=3))
    refuse_steps(Op("CountUpTo", reference(np.array(3, i32)), limit=3))
