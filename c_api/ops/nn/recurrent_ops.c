// Whole LSTM and GRU cells.
#include "ops/nn/bridge.h"

// Adds `rows` rows of x times some rows of the weights, from `first` on, to the output's epilogue.
static Status *project(OpContext *ctx, const float *x, int64_t rows, int64_t depth, const Tensor *weights,
                       int64_t first, Output output) {
  int64_t columns = tensor_dim(weights, 1);
  if (!depth) {
    output_store(&output, memset(output.data, 0, (size_t)(rows * columns) * sizeof(float)), rows, columns);
    return OK;
  }
  Tensor part = *weights;
  part.data = tensor_at(weights, first * columns);
  OpHost host = op_host(ctx, &part);
  TRY_ALLOC(matmul_floats(
      &host.host,
      &(Matmul){
          .rows = rows, .depth = depth, .columns = columns, .a = {x, depth, 1}, .b = {part.data, columns, 1}},
      &output));
  return OK;
}

// The state is [batch, units]. `x` may have an axis of time before its two.
static Status *shape_of_state(OpContext *ctx, int x, int x_rank, int state, Shape *shape) {
  TRY(require_rank(ctx, x, x_rank));
  TRY(shape_with_rank(ctx, state, 2, shape));
  return dim_merge(&shape->dims[0], tensor_dim(IN(x), -2));
}

// --- LSTM ---

enum { LSTM_CELL, LSTM_BLOCK, LSTM_BLOCK_V2 };
// A block's inputs come after its number of steps.
enum { X, OLD_CELL, OLD_HIDDEN, WEIGHTS, INPUT_PEEPHOLE, FORGET_PEEPHOLE, OUTPUT_PEEPHOLE, BIAS };
enum { INPUT_GATE, CELL, FORGET_GATE, OUTPUT_GATE, CANDIDATE, SQUASHED_CELL, HIDDEN, LSTM_OUTPUTS };

static Status *shape_lstm(OpContext *ctx) {
  int base = ctx->op->variant != LSTM_CELL;
  if (base) TRY(require_rank(ctx, 0, 0));
  Shape state;
  TRY(shape_of_state(ctx, base + X, 2 + base, base + OLD_CELL, &state));
  TRY(shape_merge(&state, IN_SHAPE(base + OLD_HIDDEN)));
  int64_t units = state.dims[1], gates = dim_multiply(4, units);
  TRY(require_shape(ctx, base + WEIGHTS, &SHAPE(dim_add(tensor_dim(IN(base + X), -1), units), gates)));
  for (int i = INPUT_PEEPHOLE; i <= BIAS; i++)
    TRY(require_shape(ctx, base + i, &SHAPE(i == BIAS ? gates : units)));
  if (base) TRY(shape_insert(&state, 0, tensor_dim(IN(base + X), 0)));
  for (int i = 0; i < LSTM_OUTPUTS; i++) *OUT_SHAPE(i) = state;
  return OK;
}

typedef struct Lstm {
  const Tensor *const *inputs;
  const Tensor *outputs;
  int64_t units, forget_at, candidate_at;
  float forget_bias, clip;
  bool has_peepholes;
  // For the step at hand.
  const float *gates, *old_cells;
  int64_t first_row;
} Lstm;

static void open_gate(const Lstm *lstm, float *gate, const float *sums, const float *cell, int peephole) {
  if (lstm->has_peepholes) {
    const float *weights = lstm->inputs[peephole]->data;
    for (int64_t i = 0; i < lstm->units; i++) gate[i] = sums[i] + cell[i] * weights[i];
    sums = gate;
  }
  floats_unary(UNARY_SIGMOID, gate, sums, lstm->units);
}

static void update_cells(void *context, int64_t begin, int64_t end, int worker) {
  const Lstm *lstm = context;
  int64_t units = lstm->units;
  for (int64_t row = begin; row < end; row++) {
    const float *gates = lstm->gates + 4 * units * row, *old_cell = lstm->old_cells + row * units;
    float *out[LSTM_OUTPUTS];
    for (int i = 0; i < LSTM_OUTPUTS; i++)
      out[i] = tensor_at(&lstm->outputs[i], (lstm->first_row + row) * units);
    open_gate(lstm, out[INPUT_GATE], gates, old_cell, INPUT_PEEPHOLE);
    floats_with_scalar(BINARY_ADD, out[FORGET_GATE], gates + lstm->forget_at, lstm->forget_bias, units);
    open_gate(lstm, out[FORGET_GATE], out[FORGET_GATE], old_cell, FORGET_PEEPHOLE);
    floats_unary(UNARY_TANH, out[CANDIDATE], gates + lstm->candidate_at, units);
    floats_binary(BINARY_MUL, out[CELL], out[CANDIDATE], out[INPUT_GATE], units);
    floats_binary(BINARY_MUL, out[HIDDEN], old_cell, out[FORGET_GATE], units);
    floats_accumulate(out[CELL], out[HIDDEN], units);
    if (lstm->clip > 0) floats_unary_loop(UNARY_CLAMP)(out[CELL], out[CELL], units, -lstm->clip, lstm->clip);
    floats_unary(UNARY_TANH, out[SQUASHED_CELL], out[CELL], units);
    open_gate(lstm, out[OUTPUT_GATE], gates + 3 * units, out[CELL], OUTPUT_PEEPHOLE);
    floats_binary(BINARY_MUL, out[HIDDEN], out[SQUASHED_CELL], out[OUTPUT_GATE], units);
  }
}

static Status *run_lstm(OpContext *ctx) {
  bool is_block = ctx->op->variant != LSTM_CELL, forgets_first = ctx->op->variant == LSTM_BLOCK_V2;
  const Tensor *const *in = ctx->inputs + is_block;
  int64_t steps = is_block ? tensor_int(IN(0), 0) : 1, most_steps = is_block ? tensor_dim(in[X], 0) : 1;
  REQUIRE(steps >= 0 && steps <= most_steps, "seq_len_max must be between 0 and %jd, but is %jd", most_steps,
          steps);
  int64_t batch = tensor_dim(in[X], -2), depth = tensor_dim(in[X], -1), units = tensor_dim(OUT(0), -1),
          size = batch * units;
  for (int i = 0; i < LSTM_OUTPUTS; i++)
    memset(tensor_at(OUT(i), steps * size), 0, (size_t)((most_steps - steps) * size) * sizeof(float));
  float *projected = SCRATCH(float, 4 * size * steps), *gates = SCRATCH(float, 4 * size);
  TRY_ALLOC(projected && gates);
  TRY(project(ctx, in[X]->data, steps * batch, depth, in[WEIGHTS], 0,
              (Output){projected, 4 * units, {.bias = in[BIAS]->data}}));
  Lstm lstm = {.inputs = in,
               .outputs = ctx->outputs,
               .units = units,
               .forget_at = (2 - forgets_first) * units,
               .candidate_at = (1 + forgets_first) * units,
               .forget_bias = attr_float(ctx->attrs, "forget_bias"),
               .clip = attr_float(ctx->attrs, "cell_clip"),
               .has_peepholes = attr_bool(ctx->attrs, "use_peephole"),
               .gates = gates,
               .old_cells = in[OLD_CELL]->data};
  const float *hidden = in[OLD_HIDDEN]->data;
  for (int64_t step = 0; step < steps; step++, lstm.first_row += batch) {
    Epilogue epilogue = {.residual = projected + 4 * size * step, .residual_stride = 4 * units};
    TRY(project(ctx, hidden, batch, units, in[WEIGHTS], depth, (Output){gates, 4 * units, epilogue}));
    parallel_for(ctx->run->threads, batch, 100 + 6 * (double)units, update_cells, &lstm);
    lstm.old_cells = tensor_at(OUT(CELL), step * size);
    hidden = tensor_at(OUT(HIDDEN), step * size);
  }
  return OK;
}

// --- GRU ---

enum { GRU_X, GRU_HIDDEN, GRU_GATE_WEIGHTS, GRU_WEIGHTS, GRU_GATE_BIAS, GRU_BIAS };

static Status *shape_gru(OpContext *ctx) {
  Shape state;
  TRY(shape_of_state(ctx, GRU_X, 2, GRU_HIDDEN, &state));
  int64_t units = state.dims[1], depth = dim_add(tensor_dim(IN(GRU_X), 1), units);
  TRY(require_shape(ctx, GRU_GATE_WEIGHTS, &SHAPE(depth, dim_multiply(2, units))));
  TRY(require_shape(ctx, GRU_WEIGHTS, &SHAPE(depth, units)));
  TRY(require_shape(ctx, GRU_GATE_BIAS, &SHAPE(dim_multiply(2, units))));
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = state;
  return require_shape(ctx, GRU_BIAS, &SHAPE(units));
}

// activation([x, hidden] * weights + bias)
static Status *gru_layer(OpContext *ctx, const float *hidden, int weights, int bias, UnaryOp activation,
                         float *out) {
  int64_t batch = tensor_dim(IN(GRU_X), 0), depth = tensor_dim(IN(GRU_X), 1),
          columns = tensor_count(IN(bias));
  float *from_x = SCRATCH(float, batch *columns);
  TRY_ALLOC(from_x);
  TRY(project(ctx, IN(GRU_X)->data, batch, depth, IN(weights), 0,
              (Output){from_x, columns, {.bias = IN(bias)->data}}));
  Epilogue epilogue = {.residual = from_x, .residual_stride = columns, .activation = activation};
  return project(ctx, hidden, batch, tensor_dim(OUT(0), 1), IN(weights), depth,
                 (Output){out, columns, epilogue});
}

static Status *run_gru(OpContext *ctx) {
  int64_t units = tensor_dim(OUT(0), 1), size = tensor_count(OUT(0));
  const float *old = IN(GRU_HIDDEN)->data;
  float *reset = OUT(0)->data, *update = OUT(1)->data, *candidate = OUT(2)->data, *hidden = OUT(3)->data;
  float *gates = SCRATCH(float, 2 * size);
  TRY_ALLOC(gates);
  TRY(gru_layer(ctx, old, GRU_GATE_WEIGHTS, GRU_GATE_BIAS, UNARY_SIGMOID, gates));
  for (int64_t at = 0; at < size; at += units) {
    memcpy(reset + at, gates + 2 * at, (size_t)units * sizeof(float));
    memcpy(update + at, gates + 2 * at + units, (size_t)units * sizeof(float));
  }
  floats_binary(BINARY_MUL, hidden, old, reset, size);
  TRY(gru_layer(ctx, hidden, GRU_WEIGHTS, GRU_BIAS, UNARY_TANH, candidate));
  floats_binary(BINARY_SUB, hidden, old, candidate, size);
  floats_binary(BINARY_MUL, hidden, hidden, update, size);
  floats_accumulate(hidden, candidate, size);
  return OK;
}

OP_FAMILY(recurrent_ops,  //
          {"LSTMBlockCell", shape_lstm, run_lstm, .flags = OP_WIDEN_HALVES, LSTM_CELL},
          {"BlockLSTM", shape_lstm, run_lstm, .flags = OP_WIDEN_HALVES, LSTM_BLOCK},
          {"BlockLSTMV2", shape_lstm, run_lstm, .flags = OP_WIDEN_HALVES, LSTM_BLOCK_V2},
          {"GRUBlockCell", shape_gru, run_gru});
