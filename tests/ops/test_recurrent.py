"""Whole LSTM and GRU cells: within 8 units of the harness's tolerance."""

import pytest

from support.harness import Op, check, check_against, dtypes, on_stock, refuse
from support.signatures import f32
from support.values import rand


def small(dtype, *shapes):
    return [rand(dtype, *shape, low=-0.7, high=0.7) for shape in shapes]


def lstm_inputs(dtype, batch, depth, units, *steps):
    state, weights = (batch, units), (depth + units, 4 * units)
    return small(dtype, (*steps, batch, depth), state, state, weights, *[(units,)] * 3, (4 * units,))


def test_lstm_cell():
    for dtype in dtypes("LSTMBlockCell"):
        for sizes in (1, 3, 2), (5, 9, 19):
            inputs = lstm_inputs(dtype, *sizes)
            check("LSTMBlockCell", *inputs, tol=8)
            check("LSTMBlockCell", *inputs, use_peephole=True, forget_bias=0.5, cell_clip=0.25, tol=8)
    inputs = lstm_inputs(f32, 2, 3, 4)
    for index in 0, 1, 2, 3, 7:
        refuse("LSTMBlockCell", *inputs[:index], inputs[index][1:], *inputs[index + 1 :])


@pytest.mark.parametrize("op", ["BlockLSTM", "BlockLSTMV2"])
def test_lstm_block(op):
    for dtype in dtypes(op):
        inputs = lstm_inputs(dtype, 3, 5, 18, 4)
        check(op, 4, *inputs, tol=8)
        check(op, 4, *inputs, use_peephole=True, cell_clip=0.25, tol=8)
    inputs = lstm_inputs(f32, 2, 3, 4, 5)
    expected = on_stock(Op(op, 5, *inputs))
    for output in expected:  # Past the last step, stock leaves most outputs uninitialised.
        output[3:] = 0
    check_against(expected, Op(op, 3, *inputs), tol=8)
    refuse(op, 5, inputs[0][0], *inputs[1:])
    refuse(op, 5, *inputs[:-1], inputs[-1][1:])


def test_gru_cell():
    for batch, depth, units in (1, 3, 2), (5, 9, 19):
        weights = (depth + units, 2 * units), (depth + units, units)
        inputs = small(f32, (batch, depth), (batch, units), *weights, (2 * units,), (units,))
        check("GRUBlockCell", *inputs, tol=8)
    for index in range(len(inputs)):
        refuse("GRUBlockCell", *inputs[:index], inputs[index][1:], *inputs[index + 1 :])


@pytest.mark.parametrize(
    ("op", "forward"), [("BlockLSTMGrad", "BlockLSTM"), ("BlockLSTMGradV2", "BlockLSTMV2")]
)
def test_block_lstm_gradient(op, forward):
    for steps, peepholes in (4, False), (3, True):
        inputs = lstm_inputs(f32, 3, 5, 9, 4)
        states = on_stock(Op(forward, steps, *inputs, use_peephole=peepholes))
        gradients = small(f32, *[states[0].shape] * 2)
        check(op, steps, *inputs, *states, *gradients, use_peephole=peepholes, tol=8, zero_signs=False)
    refuse(op, 4, inputs[0][0], *inputs[1:], *states, *gradients, use_peephole=False)


def test_gradients_of_cells():
    state, unit = (3, 5), (5,)
    inputs = small(f32, (3, 4), state, state, (9, 20), unit, unit, unit, (20,), *[state] * 8)
    for peeps in False, True:
        check("LSTMBlockCellGrad", *inputs, use_peephole=peeps, tol=4)
    check("GRUBlockCellGrad", *small(f32, (3, 4), state, (9, 10), (9, 5), (10,), unit, *[state] * 4), tol=8)
