// The gradients of one step of an LSTM and of a GRU, as far as the sums that enter their gates.
#include "ops/drivers/compose.h"

#define FLOATS(tensor) ((float *)(tensor)->data)

// Checks that the inputs [first, end) are like `state`, which learns from them.
static Status *merge_states(const OpContext *ctx, int first, int end, Shape *state) {
  for (int i = first; i < end; i++) TRY(shape_merge(state, IN_SHAPE(i)));
  return OK;
}

// --- LSTM ---

enum {
  X,
  CELL_BEFORE,
  HIDDEN_BEFORE,
  WEIGHTS,
  PEEPHOLES,
  BIAS = PEEPHOLES + 3,
  INPUT_GATE,
  CELL,
  FORGET_GATE,
  OUTPUT_GATE,
  CANDIDATE,
  SQUASHED_CELL,
  CELL_GRADIENT,
  HIDDEN_GRADIENT
};

static Status *shape_lstm(OpContext *ctx) {
  TRY(require_rank(ctx, X, 2));
  Shape state = SHAPE(tensor_dim(IN(X), 0), UNKNOWN);
  TRY(merge_states(ctx, CELL_BEFORE, WEIGHTS, &state));
  TRY(merge_states(ctx, INPUT_GATE, ctx->num_inputs, &state));
  int64_t units = state.dims[1];
  int64_t gates = dim_multiply(units, 4);
  TRY(require_shape(ctx, WEIGHTS, &SHAPE(dim_add(tensor_dim(IN(X), 1), units), gates)));
  TRY(require_shape(ctx, BIAS, &SHAPE(gates)));
  *OUT_SHAPE(0) = state;
  *OUT_SHAPE(1) = SHAPE(state.dims[0], gates);
  for (int i = 0; i < 3; i++) {
    TRY(require_shape(ctx, PEEPHOLES + i, &SHAPE(units)));
    *OUT_SHAPE(2 + i) = SHAPE(units);
  }
  return OK;
}

static Status *run_lstm(OpContext *ctx) {
  int64_t units = tensor_dim(OUT(0), 1);
  bool peeps = attr_bool(ctx->attrs, "use_peephole");
  for (int i = 2; i < ctx->num_outputs; i++) memset(OUT(i)->data, 0, tensor_bytes(OUT(i)));
  for (int64_t at = 0, count = tensor_count(OUT(0)); at < count; at++) {
    int64_t unit = at % units;
    float v[HIDDEN_GRADIENT + 1];
    for (int i = INPUT_GATE; i <= HIDDEN_GRADIENT; i++) v[i] = FLOATS(IN(i))[at];
    float before = FLOATS(IN(CELL_BEFORE))[at];
    float output = v[OUTPUT_GATE] * (1 - v[OUTPUT_GATE]) * v[HIDDEN_GRADIENT] * v[SQUASHED_CELL];
    float cell =
        (1 - v[SQUASHED_CELL] * v[SQUASHED_CELL]) * v[HIDDEN_GRADIENT] * v[OUTPUT_GATE] + v[CELL_GRADIENT];
    if (peeps) cell += output * FLOATS(IN(PEEPHOLES + 2))[unit];
    float input = v[INPUT_GATE] * (1 - v[INPUT_GATE]) * cell * v[CANDIDATE];
    float forget = v[FORGET_GATE] * (1 - v[FORGET_GATE]) * cell * before;
    float gates[] = {input, (1 - v[CANDIDATE] * v[CANDIDATE]) * cell * v[INPUT_GATE], forget, output};
    for (int i = 0; i < 4; i++) FLOATS(OUT(1))[4 * (at - unit) + i * units + unit] = gates[i];
    FLOATS(OUT(0))[at] = cell * v[FORGET_GATE];
    if (!peeps) continue;
    FLOATS(OUT(0))[at] += input * FLOATS(IN(PEEPHOLES))[unit] + forget * FLOATS(IN(PEEPHOLES + 1))[unit];
    FLOATS(OUT(2))[unit] += input * before;
    FLOATS(OUT(3))[unit] += forget * before;
    FLOATS(OUT(4))[unit] += output * v[CELL];
  }
  return OK;
}

// --- GRU ---

enum {
  STATE_BEFORE = 1,
  GATE_WEIGHTS,
  NEW_WEIGHTS,
  GATE_BIAS,
  NEW_BIAS,
  RESET,
  UPDATE,
  NEW_STATE,
  STATE_GRADIENT
};
enum { FOR_X, FOR_STATE, FOR_NEW, FOR_GATES };

static Status *shape_gru(OpContext *ctx) {
  TRY(shape_with_rank(ctx, X, 2, OUT_SHAPE(FOR_X)));
  Shape state = SHAPE(tensor_dim(IN(X), 0), UNKNOWN);
  TRY(merge_states(ctx, STATE_BEFORE, GATE_WEIGHTS, &state));
  TRY(merge_states(ctx, RESET, ctx->num_inputs, &state));
  for (int i = 0; i < 2; i++) {
    int64_t width = dim_multiply(state.dims[1], 2 - i);
    TRY(require_shape(ctx, GATE_WEIGHTS + i, &SHAPE(dim_add(tensor_dim(IN(X), 1), state.dims[1]), width)));
    TRY(require_shape(ctx, GATE_BIAS + i, &SHAPE(width)));
    *OUT_SHAPE(FOR_GATES - i) = SHAPE(state.dims[0], width);
  }
  *OUT_SHAPE(FOR_STATE) = state;
  return OK;
}

static Status *run_gru(OpContext *ctx) {
  int64_t depth = tensor_dim(IN(X), 1);
  int64_t units = tensor_dim(OUT(FOR_STATE), 1);
  int64_t count = tensor_count(OUT(FOR_STATE));
  const float *before = IN(STATE_BEFORE)->data;
  const float *reset = IN(RESET)->data;
  const float *update = IN(UPDATE)->data;
  const float *fresh = IN(NEW_STATE)->data;
  const float *gradient = IN(STATE_GRADIENT)->data;
  SCOPED(attrs_free) Attrs transposed = {0};
  // Each has the gradient of x, and beside it that of the state.
  SCOPED(tensor_release) Tensor through_new = {0};
  SCOPED(tensor_release) Tensor through_gates = {0};
  TRY(attrs_set_bool(&transposed, "transpose_b", true));
  for (int64_t i = 0; i < count; i++)
    FLOATS(OUT(FOR_NEW))[i] = gradient[i] * (1 - update[i]) * (1 - fresh[i] * fresh[i]);
  TRY(sub_op_run(ctx, SUB_OP("MatMul", &transposed, OUT(FOR_NEW), IN(NEW_WEIGHTS)), &through_new));
  for (int64_t i = 0; i < count; i++) {
    float for_reset_state = FLOATS(&through_new)[(i / units + 1) * depth + i];
    float *gates = FLOATS(OUT(FOR_GATES)) + i / units * units + i;
    gates[0] = for_reset_state * before[i] * reset[i] * (1 - reset[i]);
    gates[units] = gradient[i] * (before[i] - fresh[i]) * update[i] * (1 - update[i]);
    FLOATS(OUT(FOR_STATE))[i] = for_reset_state * reset[i] + gradient[i] * update[i];
  }
  TRY(sub_op_run(ctx, SUB_OP("MatMul", &transposed, OUT(FOR_GATES), IN(GATE_WEIGHTS)), &through_gates));
  for (int64_t i = 0; i < count; i++)
    FLOATS(OUT(FOR_STATE))[i] += FLOATS(&through_gates)[(i / units + 1) * depth + i];
  for (int64_t i = 0; i < tensor_count(OUT(FOR_X)); i++) {
    int64_t at = i / depth * units + i;
    FLOATS(OUT(FOR_X))[i] = FLOATS(&through_gates)[at] + FLOATS(&through_new)[at];
  }
  return OK;
}

OP_FAMILY(cell_gradient_ops,  //
          {"LSTMBlockCellGrad", shape_lstm, run_lstm, .flags = OP_WIDEN_HALVES},
          {"GRUBlockCellGrad", shape_gru, run_gru});
