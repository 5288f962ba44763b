// Padding that a window can take over, and products whose rows have been flattened.
#include "compiler/rewrite/pattern.h"

enum { NAME_X, NAME_WEIGHTS, NAME_PADDED };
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

static Value *emit_padded_pool(Builder *b, Match *match) {
  const Value *padded = match->values[NAME_PADDED], *result = ir_result(match->root);
  const Windowing *own = match->root->window;
  for (int64_t i = 0; i < ir_rank(result) - 2; i++) {
    const int64_t *padding = padded->producer->padding + 2 * (i + 1);
    Dim reach = dim_plus(dim_times(ir_dim(result, 1 + (int)i), DIM(own->strides[i])),
                         DIM(own->taps[i] - own->strides[i]));
    if (own->pooling != POOLS_MAX || MAX(padding[0], padding[1]) >= own->taps[i] ||
        !dim_is(own->before[i], 0) || !dim_assume_at_least(ir_dim(padded, 1 + (int)i), reach))
      return NULL;
  }
  Windowing window;
  if (!take_padding(match, &window)) return NULL;
  window.pooling = POOLS_MAX_WITH_ZEROS;
  return ir_pool(b, match->values[NAME_X], &window, result->shape);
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

// Products of one operand can then be seen to be so.
static Value *emit_whole_rows(Builder *b, Match *match) {
  const Value *flat = ir_operand(match->root, 0), *weights = ir_operand(match->root, 1);
  if (!ir_made_by(flat, IR_RESHAPE) || ir_rank(weights) != 2) return NULL;
  Value *x = ir_operand(flat->producer, 0);
  if (ir_rank(x) <= ir_rank(flat) || !dim_same(ir_dim(x, -1), ir_dim(flat, -1))) return NULL;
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
  return ir_contract(b, ir_reshape(b, x, &shape), weights);
}

const Rule layout_rules[] = {
    {"padded_conv", INSTR(CONV, PADDED, WEIGHTS), emit_padded_conv},
    {"padded_pool", INSTR(POOL, PADDED), emit_padded_pool},
    {"unflattened_product", INSTR(RESHAPE, INSTR(CONTRACT, X, WEIGHTS)), emit_unflattened},
    {"reshaped_padding", INSTR(RESHAPE, PADDED), emit_reshaped_padding},
    {"flattened_rows", INSTR(CONTRACT, X, WEIGHTS), emit_whole_rows},
    {0},
};
