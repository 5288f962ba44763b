"""Optimisers' steps: within eight units."""

import pytest

from support.harness import Op, check_steps, dtypes, refuse_steps
from support.signatures import f32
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
]


def arguments(inputs, dtype, shape):
    return [rand(dtype, *shape) if value == G else tensor(value, dtype) for value in inputs]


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
    refuse_steps(*steps(op, count, arguments([G] * len(inputs), f32, (3, 7))))
    if on_references:
        references = [reference(rand(f32, 5, low=0.5)) for _ in range(count)]
        check_steps(Op(on_references, *references, *arguments(inputs, f32, (5,))), tol=8)
