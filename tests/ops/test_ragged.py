"""Ragged tensors. All results are exact, but for ranges of floats."""

import itertools

import numpy as np

from support.harness import Op, agree, check, check_steps, dtypes, refuse, refuse_steps
from support.signatures import f32, i32, i64, string
from support.values import rand, tensor

OUTER, INNER = tensor([0, 2, 2, 5], i64), tensor([0, 1, 4, 4, 6, 7], i64)
BAD_SPLITS = [[], [0, 9], [0, 5, 3, 7], [-1, 7]]


def test_range():
    for dtype in dtypes("RaggedRange"):
        check(
            "RaggedRange",
            tensor([0, 5, 2, 9], dtype),
            tensor(7, dtype),
            tensor([2, -1, 1, -1], dtype),
            Tsplits=i32,
        )
    for arguments in [
        (0, 3, 1),
        (tensor([], i32), 3, 1),
        ([0, 1], [3], 1),
        (0, 3, 0),
        ([[0]], 3, 1),
        (0.5, 2.0, 0.4),
    ]:
        agree("RaggedRange", *arguments)


def test_gather():
    for dtype in (f32, string):
        for splits, indices in itertools.product(
            [[INNER], [OUTER, INNER]], [2, [2, 0, 1, 2], [[0, 1], [2, 2]], tensor([], i32), [5], [-1]]
        ):
            agree(
                "RaggedGather",
                splits,
                rand(dtype, 7, 2),
                indices,
                OUTPUT_RAGGED_RANK=len(splits) + np.ndim(indices) - 1,
            )
    for splits in BAD_SPLITS:
        refuse("RaggedGather", [tensor(splits, i64)], rand(f32, 7), [0], OUTPUT_RAGGED_RANK=1)


def test_to_sparse():
    for dtype, splits, inner in itertools.product((f32, string), [[INNER], [OUTER, INNER]], [(), (2, 3)]):
        check("RaggedTensorToSparse", splits, rand(dtype, 7, *inner))
    check("RaggedTensorToSparse", [[0]], rand(f32, 0))
    for splits in BAD_SPLITS:
        refuse("RaggedTensorToSparse", [tensor(splits, i64)], rand(f32, 7))


def rows_of(splits):
    return np.repeat(np.arange(len(splits) - 1), np.diff(splits))


def test_to_dense():
    forms = [
        ([OUTER, INNER], ["ROW_SPLITS", "ROW_SPLITS"]),
        (
            [tensor(3, i64), rows_of(OUTER), rows_of(INNER)],
            ["FIRST_DIM_SIZE", "VALUE_ROWIDS", "VALUE_ROWIDS"],
        ),
        ([OUTER, rows_of(INNER)], ["ROW_SPLITS", "VALUE_ROWIDS"]),
    ]
    shapes = [-1, [-1, -1, -1, -1], [2, 2, 2, 2], [4, 5, 4, -1], [0, 1, 1, 2], [3, 3], [3, 3, 3, 3]]
    for (partitions, types), shape in itertools.product(forms, shapes):
        agree(
            "RaggedTensorToTensor",
            shape,
            rand(f32, 7, 2),
            rand(f32, 2),
            partitions,
            row_partition_types=types,
        )
    for dtype in dtypes("RaggedTensorToTensor"):
        check(
            "RaggedTensorToTensor",
            -1,
            rand(dtype, 7),
            rand(dtype),
            [INNER],
            row_partition_types=["ROW_SPLITS"],
        )
    refuse(
        "RaggedTensorToTensor", -1, rand(f32, 7), rand(f32, 2), [INNER], row_partition_types=["ROW_SPLITS"]
    )
    refuse("RaggedTensorToTensor", -1, rand(f32, 7), 0.0, [INNER], row_partition_types=["ROWS"])


def decoded(encoded, dtype, own_levels, levels):
    return Op(
        "RaggedTensorFromVariant",
        encoded,
        Tvalues=dtype,
        input_ragged_rank=own_levels,
        output_ragged_rank=levels,
    )


def test_variants():
    for dtype, splits, batched in itertools.product(
        (f32, string), [[], [INNER], [OUTER, INNER]], (False, True)
    ):
        encoded = Op("RaggedTensorToVariant", splits, rand(dtype, 7, 2), batched_input=batched)
        check_steps(decoded(encoded, dtype, -1, len(splits)))
        if splits:
            stacked = Op("Pack", [encoded, encoded])
            check_steps(decoded(stacked, dtype, len(splits) - batched, len(splits) + 1))
            refuse_steps(decoded(encoded, i32, -1, len(splits)))
            refuse_steps(decoded(encoded, dtype, -1, len(splits) + 1))
    refuse("RaggedTensorToVariant", [tensor([0, 9], i64)], rand(f32, 7), batched_input=True)


def test_variant_gradients():
    for batched in (False, True):
        encoded = Op("RaggedTensorToVariant", [INNER], rand(f32, 7, 2), batched_input=batched)
        check_steps(Op("RaggedTensorToVariantGradient", encoded, INNER, [7, 2], Tvalues=f32))
    encoded = Op("RaggedTensorToVariant", [INNER], rand(f32, 7), batched_input=False)
    check_steps(decoded(Op("AddN", [encoded, Op("ZerosLike", encoded), encoded]), f32, 1, 1))
