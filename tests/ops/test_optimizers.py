"""Optimisers' steps: within eight units."""

import numpy as np
import pytest

from support.harness import Op, check_steps, dtypes, on_ours, refuse_steps
from support.signatures import f32, f64
from support.values import rand, tensor
from support.variables import assigned, read, reference

G = "gradient"
ADAM = [0.8, 0.9, 0.1, 0.5, 0.75, 0.01, G]
# The op, its kin for references, the number of variables, the other inputs, and a boolean attr.
OPTIMIZERS = [
    ("ResourceApplyGradientDescent", "ApplyGradientDescent", 1, [0.1, G], None),
    ("ResourceApplyMomentum", "ApplyMomentum", 2, [0.1, G, 0.9], "use_nesterov"),
    ("ResourceApplyKerasMomentum", None, 2, [0.1, G, 0.9], "use_nesterov"),
    ("ResourceApplyAdagrad", "ApplyAdagrad", 2, [0.1, G], "update_slots"),
    ("ResourceApplyAdagradV2", "ApplyAdagradV2", 2, [0.1, 0.01, G], "update_slots"),
    ("ResourceApplyRMSProp", "ApplyRMSProp", 3, [0.1, 0.9, 0.5, 0.01, G], None),
    ("ResourceApplyAdam", "ApplyAdam", 3, ADAM, "use_nesterov"),
    ("ResourceApplyAdamWithAmsgrad", None, 4, ADAM, None),
    ("ResourceApplyFtrlV2", "ApplyFtrlV2", 3, [G, 0.5, 0.7, 0.2, 0.1, -0.5], "multiply_linear_by_lr"),
    ("ResourceApplyFtrlV2", "ApplyFtrlV2", 3, [G, 0.5, 0.7, 0.2, 0.1, -0.3], "multiply_linear_by_lr"),
    ("ResourceApplyFtrl", "ApplyFtrl", 3, [G, 0.5, 0.7, 0.2, -0.5], "multiply_linear_by_lr"),
    ("ResourceApplyAdaMax", "ApplyAdaMax", 3, [0.8, 0.1, 0.5, 0.75, 0.01, G], None),
    ("ResourceApplyAdadelta", "ApplyAdadelta", 3, [0.1, 0.9, 0.01, G], None),
    ("ResourceApplyAdagradDA", "ApplyAdagradDA", 3, [G, 0.5, 0.2, 0.1, np.int64(3)], None),
    ("ResourceApplyCenteredRMSProp", "ApplyCenteredRMSProp", 4, [0.1, 0.9, 0.5, 20.0, G], None),
    ("ResourceApplyProximalAdagrad", "ApplyProximalAdagrad", 2, [0.5, 0.7, 0.2, G], None),
    ("ResourceApplyProximalGradientDescent", "ApplyProximalGradientDescent", 1, [0.5, 0.7, 0.2, G], None),
    ("ResourceApplyProximalGradientDescent", "ApplyProximalGradientDescent", 1, [0.5, 0.0, 0.2, G], None),
]
# Each op that updates some rows, and its kin for references.
SPARSE = {
    "ResourceSparseApplyMomentum": "SparseApplyMomentum",
    "ResourceSparseApplyKerasMomentum": None,
    "ResourceSparseApplyAdagrad": "SparseApplyAdagrad",
    "ResourceSparseApplyAdagradV2": "SparseApplyAdagradV2",
    "ResourceSparseApplyAdagradDA": "SparseApplyAdagradDA",
    "ResourceSparseApplyAdadelta": "SparseApplyAdadelta",
    "ResourceSparseApplyRMSProp": "SparseApplyRMSProp",
    "ResourceSparseApplyCenteredRMSProp": "SparseApplyCenteredRMSProp",
    "ResourceSparseApplyFtrl": "SparseApplyFtrl",
    "ResourceSparseApplyFtrlV2": "SparseApplyFtrlV2",
    "ResourceSparseApplyProximalAdagrad": "SparseApplyProximalAdagrad",
    "ResourceSparseApplyProximalGradientDescent": "SparseApplyProximalGradientDescent",
}


def arguments(inputs, dtype, shape):
    return [
        rand(dtype, *shape) if value is G else tensor(value, dtype) if isinstance(value, float) else value
        for value in inputs
    ]


def steps(op, count, inputs, dtype=f32, shape=(3, 7), **attrs):
    variables, assigns = zip(*(assigned(rand(dtype, *shape, low=0.5)) for _ in range(count)), strict=True)
    return *assigns, Op(op, *variables, *inputs, **attrs), *map(read, variables)


@pytest.mark.parametrize(("op", "on_references", "count", "inputs", "option"), OPTIMIZERS)
def test_step(op, on_references, count, inputs, option):
    for dtype in dtypes(op):
        for attrs in [{option: False}, {option: True}] if option else [{}]:
            check_steps(*steps(op, count, arguments(inputs, dtype, (3, 7)), dtype, **attrs), tol=8)
    for shape in [(), (0,), (70_000,)]:
        check_steps(*steps(op, count, arguments(inputs, f32, shape), shape=shape), tol=8)
    refuse_steps(*steps(op, count, arguments(inputs, f32, (7,))))
    refuse_steps(
        *steps(op, count, arguments([G if isinstance(x, float) else x for x in inputs], f32, (3, 7)))
    )
    if on_references:
        references = [reference(rand(f32, 5, low=0.5)) for _ in range(count)]
        check_steps(Op(on_references, *references, *arguments(inputs, f32, (5,))), tol=8)


@pytest.mark.parametrize("op", SPARSE)
def test_sparse_step(op):
    _, _, count, inputs, option = next(row for row in OPTIMIZERS if row[0] == op.replace("Sparse", ""))

    def with_rows(indices, dtype=f32, row=(3,)):
        given = arguments(inputs, dtype, (len(indices), *row))
        given.insert(inputs.index(G) + 1, indices)
        return given

    for dtype in f32, f64:
        for attrs in [{option: False}, {option: True}] if option else [{}]:
            check_steps(*steps(op, count, with_rows([3, 0, 3], dtype), dtype, (5, 3), **attrs), tol=8)
    check_steps(*steps(op, count, with_rows(np.array([1]), row=()), shape=(5,)), tol=8)
    assert "indices" in on_ours(*steps(op, count, with_rows([5]), shape=(5, 3))[: count + 1])[1]
    refuse_steps(*steps(op, count, with_rows([1]), shape=(5, 4)))
    if SPARSE[op]:
        references = [reference(rand(f32, 5, 3, low=0.5)) for _ in range(count)]
        check_steps(Op(SPARSE[op], *references, *with_rows([4, 1])), tol=8)


def test_penalties_must_not_be_negative():
    for wrong in [0.0, 0.7, 0.2, -0.5], [0.5, -0.7, 0.2, -0.5], [0.5, 0.7, 0.2, 0.5]:
        refuse_steps(*steps("ResourceSparseApplyFtrl", 3, arguments([G, [1], *wrong], f32, (1, 7))))
    refuse_steps(*steps("ResourceApplyProximalAdagrad", 2, arguments([0.5, 0.7, -0.2, G], f32, (3, 7))))
