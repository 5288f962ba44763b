// The gradient of a whole LSTM over time. As in stock, the clipping of cells is passed straight through.
#include "ops/nn/bridge.h"

// The inputs are the forward op's inputs, its outputs, and the gradients of two of those.
enum { STEPS, X, FIRST_CELL, FIRST_HIDDEN, WEIGHTS, INPUT_PEEPHOLE, FORGET_PEEPHOLE, OUTPUT_PEEPHOLE, BIAS };
enum {
  INPUT_GATE = BIAS + 1,
  CELL,
  FORGET_GATE,
  OUTPUT_GATE,
  CANDIDATE,
  SQUASHED_CELL,
  HIDDEN,
  FOR_CELL,
  FOR_HIDDEN
};
#define GRADIENT_OF(input) ((float *)OUT((input) - X)->data)
#define FLOATS(input) ((const float *)IN(input)->data)

static Status *shape_gradient(OpContext *ctx) {
  Shape x, state;
  TRY(require_rank(ctx, STEPS, 0));
  TRY(shape_with_rank(ctx, X, 3, &x));
  TRY(shape_with_rank(ctx, FIRST_CELL, 2, &state));
  TRY(dim_merge(&state.dims[0], x.dims[1]));
  TRY(require_shape(ctx, FIRST_HIDDEN, &state));
  int64_t units = state.dims[1], gates = dim_multiply(4, units);
  TRY(require_shape(ctx, WEIGHTS, &SHAPE(dim_add(x.dims[2], units), gates)));
  for (int i = INPUT_PEEPHOLE; i <= BIAS; i++) TRY(require_shape(ctx, i, &SHAPE(i == BIAS ? gates : units)));
  for (int i = INPUT_GATE; i <= FOR_HIDDEN; i++)
    TRY(require_shape(ctx, i, &SHAPE(x.dims[0], state.dims[0], units)));
  for (int i = X; i <= BIAS; i++) *OUT_SHAPE(i - X) = *IN_SHAPE(i);
  return OK;
}

// The gradients of the first states stand for those of the states that this step leaves, and then of those
// that it takes. `sums` gets the gradients of the gates' inputs.
static void step_back(OpContext *ctx, int64_t step, float *sums) {
  int64_t batch = tensor_dim(IN(X), 1), units = tensor_dim(IN(FIRST_CELL), 1), first = step * batch * units;
  int64_t forget_at = (2 - ctx->op->variant) * units, candidate_at = (1 + ctx->op->variant) * units;
  const float *old_cells = step ? FLOATS(CELL) + first - batch * units : FLOATS(FIRST_CELL);
  bool has_peepholes = attr_bool(ctx->attrs, "use_peephole");
  for (int64_t row = 0, at = 0; row < batch; row++, sums += 4 * units) {
    for (int64_t unit = 0; unit < units; unit++, at++) {
      int64_t now = first + at;
      float input = FLOATS(INPUT_GATE)[now], forget = FLOATS(FORGET_GATE)[now],
            output = FLOATS(OUTPUT_GATE)[now];
      float candidate = FLOATS(CANDIDATE)[now], squashed = FLOATS(SQUASHED_CELL)[now];
      float for_hidden = FLOATS(FOR_HIDDEN)[now] + GRADIENT_OF(FIRST_HIDDEN)[at];
      float for_output = sums[3 * units + unit] = for_hidden * squashed * output * (1 - output);
      float for_cell = FLOATS(FOR_CELL)[now] + GRADIENT_OF(FIRST_CELL)[at] +
                       for_hidden * output * (1 - squashed * squashed);
      if (has_peepholes) for_cell += for_output * FLOATS(OUTPUT_PEEPHOLE)[unit];
      float for_input = for_cell * candidate * input * (1 - input);
      float for_forget = for_cell * old_cells[at] * forget * (1 - forget);
      sums[unit] = for_input;
      sums[forget_at + unit] = for_forget;
      sums[candidate_at + unit] = for_cell * input * (1 - candidate * candidate);
      GRADIENT_OF(FIRST_CELL)[at] = for_cell * forget;
      if (!has_peepholes) continue;
      GRADIENT_OF(FIRST_CELL)
      [at] += for_input * FLOATS(INPUT_PEEPHOLE)[unit] + for_forget * FLOATS(FORGET_PEEPHOLE)[unit];
      GRADIENT_OF(INPUT_PEEPHOLE)[unit] += for_input * old_cells[at];
      GRADIENT_OF(FORGET_PEEPHOLE)[unit] += for_forget * old_cells[at];
      GRADIENT_OF(OUTPUT_PEEPHOLE)[unit] += for_output * FLOATS(CELL)[now];
    }
  }
}

static Status *multiply_into(OpContext *ctx, float *out, const Matmul *matmul) {
  OpHost host = op_host(ctx, NULL);
  if (matmul->rows && matmul->columns)
    TRY_ALLOC(matmul_floats(&host.host, matmul, &(Output){out, matmul->columns}));
  return OK;
}

static Status *run_gradient(OpContext *ctx) {
  int64_t steps = tensor_int(IN(STEPS), 0), batch = tensor_dim(IN(X), 1), depth = tensor_dim(IN(X), 2),
          units = tensor_dim(IN(FIRST_CELL), 1), gates = 4 * units;
  REQUIRE(steps >= 0 && steps <= tensor_dim(IN(X), 0), "seq_len_max must be between 0 and %jd, but is %jd",
          tensor_dim(IN(X), 0), steps);
  for (int i = 0; i < ctx->num_outputs; i++) memset(OUT(i)->data, 0, tensor_bytes(OUT(i)));
  int64_t rows = steps * batch;
  if (!rows || !units) return OK;
  float *sums = SCRATCH(float, rows *gates), *old_hidden = SCRATCH(float, rows *units);
  TRY_ALLOC(sums && old_hidden);
  for (int64_t step = steps - 1; step >= 0; step--) {
    float *own = sums + step * batch * gates;
    step_back(ctx, step, own);
    TRY(multiply_into(ctx, GRADIENT_OF(FIRST_HIDDEN),
                      &(Matmul){.rows = batch,
                                .depth = gates,
                                .columns = units,
                                .a = {own, gates, 1},
                                .b = {FLOATS(WEIGHTS) + depth * gates, 1, gates}}));
  }
  memcpy(old_hidden, FLOATS(FIRST_HIDDEN), tensor_bytes(IN(FIRST_HIDDEN)));
  memcpy(old_hidden + batch * units, FLOATS(HIDDEN), (size_t)((rows - batch) * units) * sizeof(float));
  floats_sum_columns(GRADIENT_OF(BIAS), sums, rows, gates, gates);
  TRY(multiply_into(ctx, GRADIENT_OF(X),
                    &(Matmul){.rows = rows,
                              .depth = gates,
                              .columns = depth,
                              .a = {sums, gates, 1},
                              .b = {FLOATS(WEIGHTS), 1, gates}}));
  TRY(multiply_into(ctx, GRADIENT_OF(WEIGHTS),
                    &(Matmul){.rows = depth,
                              .depth = rows,
                              .columns = gates,
                              .a = {FLOATS(X), 1, depth},
                              .b = {sums, gates, 1}}));
  return multiply_into(ctx, GRADIENT_OF(WEIGHTS) + depth * gates,
                       &(Matmul){.rows = units,
                                 .depth = rows,
                                 .columns = gates,
                                 .a = {old_hidden, 1, units},
                                 .b = {sums, gates, 1}});
}

// The variant tells whether the forget gate comes before the candidate.
OP_FAMILY(lstm_gradient_ops,  //
          {"BlockLSTMGrad", shape_gradient, run_gradient, .flags = OP_WIDEN_HALVES},
          {"BlockLSTMGradV2", shape_gradient, run_gradient, .flags = OP_WIDEN_HALVES, .variant = true});
