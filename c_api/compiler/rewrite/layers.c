// Padding that a window can take over, means of windows, and products whose rows have been flattened.
#include "compiler/rewrite/pattern.h"

enum { NAME_X, NAME_WEIGHTS, NAME_PADDED, NAME_SUMS, NAME_COUNTS };
#define X ANY(NAME_X)
#define WEIGHTS ANY(NAME_WEIGHTS)
#define PADDED NAMED(NAME_PADDED, INSTR(PAD, X))

// Adds the padding to the root's window. False unless only the images' sides are padded, and these are not
// empty.
static bool take_padding(const Match *match, Windowing *window) {
  const Value *x = match->values[NAME_X];
  const int64_t *padding = match->values[NAME_PADDED]->producer->padding;
  *window = *match->root->window;
  for (int64_t axis = 0; axis < ir_rank(x); axis++) {
    bool is_spatial = axis > 0 && axis < ir_rank(x) - 1;
    if (is_spatial ? !dim_assume_at_least(ir_dim(x, (int)axis), DIM(1))
                   : padding[2 * axis] || padding[2 * axis + 1])
      return false;
    if (is_spatial) window->before[axis - 1] = dim_plus(window->before[axis - 1], DIM(padding[2 * axis]));
  }
  return !window->is_transposed;
}

static Value *emit_padded_conv(Builder *b, Match *match) {
  Windowing window;
  if (!take_padding(match, &window)) return NULL;
  return ir_conv(b, match->values[NAME_X], match->values[NAME_WEIGHTS], &window,
                 ir_result(match->root)->shape);
}

// StableHLO's SAME padding of open sizes is a general pad, whose amounts are sizes.
static Value *emit_openly_padded_conv(Builder *b, Match *match) {
  enum { FILLER = 1, LOW, HIGH, INTERIOR };
  const Instr *pad = ir_made_by_op(match->values[NAME_X], "_HloPad");
  Windowing window = *match->root->window;
  double filler;
  if (!pad || window.is_transposed || !ir_is_number(ir_operand(pad, FILLER), &filler) || filler != 0)
    return NULL;
  Value *x = ir_operand(pad, 0);
  const Dim *low = ir_operand(pad, LOW)->elements, *high = ir_operand(pad, HIGH)->elements,
            *gaps = ir_operand(pad, INTERIOR)->elements;
  if (!low || !high || !gaps || ir_rank(x) != ir_rank(ir_result(pad))) return NULL;
  for (int axis = 0; axis < ir_rank(x); axis++) {
    bool is_spatial = axis > 0 && axis < ir_rank(x) - 1;
    Dim most = DIM(is_spatial ? (window.taps[axis - 1] - 1) * window.dilations[axis - 1] : 0);
    if (!dim_is(gaps[axis], 0) || !dim_assume_between(low[axis], DIM(0), most) ||
        !dim_assume_between(high[axis], DIM(0), most) || !dim_assume_at_least(ir_dim(x, axis), DIM(1)))
      return NULL;
    if (is_spatial) window.before[axis - 1] = dim_plus(window.before[axis - 1], low[axis]);
  }
  return ir_conv(b, x, match->values[NAME_WEIGHTS], &window, ir_result(match->root)->shape);
}

// Whether no window lies partly outside the images.
static bool is_unpadded(const Instr *pool) {
  const Windowing *window = pool->window;
  for (int i = 0; i < ir_rank(ir_result(pool)) - 2; i++) {
    Dim reach = dim_plus(dim_times(ir_dim(ir_result(pool), 1 + i), DIM(window->strides[i])),
                         DIM(window->taps[i] - window->strides[i]));
    if (!dim_is(window->before[i], 0) || !dim_assume_at_least(ir_dim(ir_operand(pool, 0), 1 + i), reach))
      return false;
  }
  return true;
}

static Value *emit_padded_pool(Builder *b, Match *match) {
  const Windowing *own = match->root->window;
  const int64_t *padding = match->values[NAME_PADDED]->producer->padding;
  for (int64_t axis = 1; axis < ir_rank(match->values[NAME_X]) - 1; axis++)
    if (MAX(padding[2 * axis], padding[2 * axis + 1]) >= own->taps[axis - 1]) return NULL;
  Windowing window;
  if (own->pooling == POOL_AVERAGE || !is_unpadded(match->root) || !take_padding(match, &window)) return NULL;
  window.counts_padding = own->pooling != POOL_SUM;
  return ir_pool(b, match->values[NAME_X], &window, ir_result(match->root)->shape);
}

static bool is_all_ones(const Value *value) {
  while (value->producer && ir_is_view(value->producer)) value = ir_operand(value->producer, 0);
  for (int64_t i = 0; value->constant && i < tensor_count(value->constant); i++)
    if (tensor_real(value->constant, i) != 1) return false;
  return value->constant;
}

// The number of the window's taps that lie inside the images, along one spatial axis.
static int64_t taps_inside(const Instr *pool, int axis, int64_t position) {
  const Windowing *window = pool->window;
  int64_t start = position * window->strides[axis] - dim_static(window->before[axis]);
  return MIN(start + window->taps[axis], dim_static(ir_dim(ir_operand(pool, 0), 1 + axis))) - MAX(start, 0);
}

// With static sizes, the sums of ones have been folded.
static bool lists_counts(const Tensor *counts, const Instr *pool) {
  int spatial = tensor_rank(counts) - 2;
  if (tensor_dim(counts, 0) != 1 || tensor_dim(counts, -1) != 1) return false;
  for (int i = 0; i < spatial; i++)
    if (!dim_is_static(ir_dim(ir_operand(pool, 0), 1 + i)) || !dim_is_static(pool->window->before[i]) ||
        (pool->window->taps[i] > 1 && !dim_is(ir_dim(ir_result(pool), 1 + i), tensor_dim(counts, 1 + i))))
      return false;
  for (int64_t at = 0; at < tensor_count(counts); at++) {
    int64_t count = 1, rest = at;
    for (int i = spatial - 1; i >= 0; i--) {
      count *= taps_inside(pool, i, rest % tensor_dim(counts, 1 + i));
      rest /= tensor_dim(counts, 1 + i);
    }
    if (tensor_real(counts, at) != (double)count) return false;
  }
  return true;
}

// Whether the value is the number of inputs in each of the pool's windows.
static bool counts_inputs(const Value *counts, const Instr *pool) {
  const Windowing *window = pool->window;
  int spatial = ir_rank(ir_result(pool)) - 2;
  double number, taps = 1;
  for (int i = 0; i < spatial; i++) taps *= (double)window->taps[i];
  if (ir_is_number(counts, &number)) return number == taps && is_unpadded(pool);
  if (counts->constant) return lists_counts(counts->constant, pool);
  const Instr *counter = ir_made_by(counts, IR_POOL);
  if (!counter || counter->window->pooling != POOL_SUM || !is_all_ones(ir_operand(counter, 0))) return false;
  for (int i = 0; i < spatial; i++) {
    if (counter->window->taps[i] != window->taps[i]) return false;
    if (window->taps[i] == 1) continue;
    if (counter->window->strides[i] != window->strides[i] ||
        !dim_assume_equal(counter->window->before[i], window->before[i]) ||
        !dim_assume_equal(ir_dim(ir_operand(counter, 0), 1 + i), ir_dim(ir_operand(pool, 0), 1 + i)) ||
        !dim_same(ir_dim(counts, 1 + i), ir_dim(ir_result(pool), 1 + i)))
      return false;
  }
  return true;
}

static Value *emit_mean_pool(Builder *b, Match *match) {
  const Value *sums = match->values[NAME_SUMS];
  Windowing window = *sums->producer->window;
  if (window.pooling != POOL_SUM || !dims_same(sums->shape, ir_result(match->root)->shape) ||
      !counts_inputs(match->values[NAME_COUNTS], sums->producer))
    return NULL;
  window.pooling = POOL_AVERAGE;
  return ir_pool(b, match->values[NAME_X], &window, sums->shape);
}

// As a convolution of one axis has it.
static Value *emit_reshaped_padding(Builder *b, Match *match) {
  const Value *padded = match->values[NAME_PADDED];
  Dims shape = *ir_result(match->root)->shape;
  int64_t padding[2 * MAX_RANK] = {0};
  if (!ir_keeps_axes(match->root)) return NULL;
  for (int64_t axis = 0, source = 0; source < ir_rank(padded); source++) {
    const int64_t *own = padded->producer->padding + 2 * source;
    if (dim_is(ir_dim(padded, (int)source), 1) && (own[0] || own[1])) return NULL;
    if (dim_is(ir_dim(padded, (int)source), 1)) continue;
    while (dim_is(shape.at[axis], 1)) axis++;
    memcpy(padding + 2 * axis, own, 2 * sizeof *own);
    shape.at[axis++] = ir_dim(match->values[NAME_X], (int)source);
  }
  return ir_pad(b, ir_reshape(b, match->values[NAME_X], &shape), padding);
}

// A reshape that keeps the last axis keeps the number of rows too, unless that axis is empty.
static bool have_same_rows(const Dims *a, const Dims *b) {
  return dim_same(dims_product(a, 0, a->rank - 1), dims_product(b, 0, b->rank - 1));
}

// Products of one operand can then be seen to be so.
static Value *emit_whole_rows(Builder *b, Match *match) {
  const Value *flat = ir_operand(match->root, 0), *weights = ir_operand(match->root, 1);
  if (!ir_made_by(flat, IR_RESHAPE) || ir_rank(weights) != 2) return NULL;
  Value *x = ir_operand(flat->producer, 0);
  if (ir_rank(x) <= ir_rank(flat) || !dim_same(ir_dim(x, -1), ir_dim(flat, -1))) return NULL;
  if (!have_same_rows(x->shape, flat->shape)) return NULL;
  return ir_contract(b, x, match->values[NAME_WEIGHTS]);
}

// Slices and epilogues then see the rows' own axes.
static Value *emit_unflattened(Builder *b, Match *match) {
  Value *x = match->values[NAME_X], *weights = match->values[NAME_WEIGHTS];
  Dims shape = *ir_result(match->root)->shape;
  if (ir_rank(weights) != 2 || shape.rank <= ir_rank(x) ||
      !dim_same(shape.at[shape.rank - 1], ir_dim(weights, 1)))
    return NULL;
  shape.at[shape.rank - 1] = ir_dim(x, -1);
  if (!have_same_rows(x->shape, &shape)) return NULL;
  return ir_contract(b, ir_reshape(b, x, &shape), weights);
}

const Rule layout_rules[] = {
    {"padded_conv", INSTR(CONV, PADDED, WEIGHTS), emit_padded_conv},
    {"padded_conv", INSTR(CONV, X, WEIGHTS), emit_openly_padded_conv},
    {"padded_pool", INSTR(POOL, PADDED), emit_padded_pool},
    {"mean_pool", DIV(NAMED(NAME_SUMS, INSTR(POOL, X)), ANY(NAME_COUNTS)), emit_mean_pool},
    {"unflattened_product", INSTR(RESHAPE, INSTR(CONTRACT, X, WEIGHTS)), emit_unflattened},
    {"reshaped_padding", INSTR(RESHAPE, PADDED), emit_reshaped_padding},
    {"flattened_rows", INSTR(CONTRACT, X, WEIGHTS), emit_whole_rows},
    {0},
};
