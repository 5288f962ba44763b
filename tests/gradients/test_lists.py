"""Lists, optionals, tensor arrays, and branches of Switch and Merge."""

import pytest

from gradients.checks import check_program, real
from support.harness import Op
from support.signatures import f64, i64
from support.values import tensor

ROW, OF_DOUBLES = [2], {"element_dtype": f64}


def stacked(elements):
    return Op("Sin", Op("TensorListStack", elements, ROW, **OF_DOUBLES))


def listed(rows):
    return Op("TensorListFromTensor", real(rows, 2), ROW)


def test_ends():
    pushed = Op("TensorListPushBack", listed(2), real(2))
    check_program(stacked(pushed))
    popped = Op("TensorListPopBack", pushed, ROW, **OF_DOUBLES)
    check_program(Op("Mul", stacked(popped[0]), popped[1]))
    check_program(Op("Sin", popped[1]))
    for size in (1, 4):
        check_program(stacked(Op("TensorListResize", listed(3), size)))


def test_items():
    elements = Op("TensorListSetItem", listed(3), 1, real(2))
    check_program(Op("Mul", stacked(elements), Op("TensorListGetItem", elements, 2, ROW, **OF_DOUBLES)))
    check_program(stacked(Op("TensorListSetItem", listed(1), 3, real(2), resize_if_index_out_of_bounds=True)))
    check_program(Op("Sin", Op("TensorListGather", listed(3), [2, 0], ROW, **OF_DOUBLES)))
    # Stock loses the gradient of an element that is gathered twice.
    check_program(Op("Sin", Op("TensorListGather", listed(3), [2, 0, 2], ROW, **OF_DOUBLES)), skip=["stock"])


def test_scatters():
    check_program(stacked(Op("TensorListScatter", real(2, 2), [2, 0], ROW)))
    check_program(stacked(Op("TensorListScatterV2", real(2, 2), [2, 0], ROW, 4)))
    check_program(stacked(Op("TensorListScatterIntoExistingList", listed(3), real(2, 2), [2, 0])))


def test_pieces():
    lengths = tensor([1, 0, 3], i64)
    pieces = Op("TensorListSplit", real(4, 2), [-1, 2], lengths)
    check_program(Op("Sin", Op("TensorListConcat", pieces, **OF_DOUBLES)))
    check_program(Op("Sin", Op("TensorListConcatV2", pieces, [-1, 2], lengths, **OF_DOUBLES)))
    check_program(Op("Sin", Op("TensorListGetItem", pieces, 2, [-1, 2], **OF_DOUBLES)), skip=["stock"])


def test_optionals():
    wrapped = Op("OptionalFromValue", [real(2), real()])
    parts = Op("OptionalGetValue", wrapped, output_types=[f64, f64], output_shapes=[[2], []])
    check_program(Op("Mul", parts[0], parts[1]))
    check_program(Op("Sin", parts[1]))


def test_tensor_arrays():
    def check(op):
        check_program(Op("Sin", op), skip=["tape", "second", "forward"])

    array = Op("TensorArrayV3", 3, dtype=f64, clear_after_read=False)
    flow = Op("TensorArrayScatterV3", array, [2, 0], real(2, 2), array[1])
    flow = Op("TensorArrayWriteV3", array, 1, real(2), flow)
    check(
        Op(
            "Mul",
            Op("TensorArrayGatherV3", array, [1, 2], flow, dtype=f64),
            Op("TensorArrayReadV3", array, 2, flow, dtype=f64),
        )
    )
    check(
        Op(
            "TensorArrayConcatV3",
            array,
            Op("TensorArraySplitV3", array, real(4, 2), [1, 2, 1], array[1]),
            dtype=f64,
        )
    )


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_branches(outer, inner):
    x, y = Op("Switch", real(3), outer), Op("Switch", real(3), outer)
    nested = Op("Switch", Op("Mul", x[1], y[1]), Op("Switch", inner, outer)[1])
    taken = Op("Merge", [Op("Sign", nested[0]), Op("Sin", nested[1])])
    check_program(Op("Merge", [Op("Exp", x[0]), taken]), skip=["tape"])


def test_maps():
    entries = Op("EmptyTensorMap")
    for key in 1, 2, 1, 3:
        entries = Op("TensorMapInsert", entries, key, real(2))
    entries = Op("TensorMapErase", entries, 3, value_dtype=f64)
    first, second, again = (Op("TensorMapLookup", entries, key, value_dtype=f64) for key in (1, 2, 1))
    check_program(Op("Mul", Op("Mul", first, second), again))
