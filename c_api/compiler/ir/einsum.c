// Any product of two tensors as one `contract` between permutes and reshapes, most of which are then views.
#include "compiler/ir/build.h"

typedef struct Labels {
  int count;
  uint8_t items[MAX_RANK];
} Labels;

static int position(const Labels *labels, uint8_t label) {
  const uint8_t *found = memchr(labels->items, label, (size_t)labels->count);
  return found ? (int)(found - labels->items) : UNKNOWN;
}

// Those of `all` that `first` has, and that `second` has or lacks as asked.
static Labels select_labels(const Labels *all, const Labels *first, const Labels *second, bool is_in_second) {
  Labels chosen = {0};
  for (int i = 0; i < all->count; i++)
    if (position(first, all->items[i]) != UNKNOWN &&
        (position(second, all->items[i]) != UNKNOWN) == is_in_second)
      chosen.items[chosen.count++] = all->items[i];
  return chosen;
}

static Labels concatenate(const Labels *a, const Labels *b, const Labels *c) {
  Labels all = *a;
  for (int i = 0; i < b->count; i++) all.items[all.count++] = b->items[i];
  for (int i = 0; i < c->count; i++) all.items[all.count++] = c->items[i];
  return all;
}

static Value *reorder(Builder *b, Value *x, const Labels *from, const Labels *to) {
  int order[MAX_RANK];
  for (int axis = 0; axis < to->count; axis++) order[axis] = position(from, to->items[axis]);
  return ir_permute(b, x, order);
}

// Keeps the first `kept` axes, and merges the rest into those before `split` and those from it on.
static Value *as_matrices(Builder *b, Value *x, int kept, int split) {
  Dims shape = *x->shape;
  shape.rank = kept;
  if (split >= kept) shape.at[shape.rank++] = dims_product(x->shape, kept, split);
  shape.at[shape.rank++] = dims_product(x->shape, MAX(kept, split), ir_rank(x));
  return ir_reshape(b, x, &shape);
}

Value *ir_einsum(Builder *b, Value *const operands[2], const uint8_t *const labels[3], int result_rank) {
  Value *left = operands[0], *right = operands[1];
  Labels own[] = {{ir_rank(left)}, {ir_rank(right)}, {result_rank}};
  for (size_t i = 0; i < COUNT_OF(own); i++) memcpy(own[i].items, labels[i], (size_t)own[i].count);
  const Labels *result = &own[2];
  Labels batch = select_labels(result, &own[0], &own[1], true);
  // Weights go on the right. Otherwise the result's last axis should be the columns, so that it is in order.
  bool ends_in_left = result_rank && position(&own[1], result->items[result_rank - 1]) == UNKNOWN;
  if (!batch.count && left->is_invariant != right->is_invariant ? left->is_invariant : ends_in_left) {
    SWAP(left, right);
    SWAP(own[0], own[1]);
  }
  Labels rows = select_labels(batch.count ? result : &own[0], &own[0], &own[1], false);
  Labels columns = select_labels(&own[1], &own[1], &own[0], false);
  Labels depth = select_labels(&own[1], &own[0], result, false);

  Labels left_order = concatenate(&batch, &rows, &depth), right_order = concatenate(&batch, &depth, &columns);
  left = reorder(b, left, &own[0], &left_order);
  right = reorder(b, right, &own[1], &right_order);
  Dims shape = *left->shape;
  shape.rank = batch.count + rows.count;
  for (int i = 0; i < columns.count; i++) shape.at[shape.rank++] = ir_dim(right, i - columns.count);

  // Without a batch, the rows may keep their axes.
  left = batch.count ? as_matrices(b, left, batch.count, batch.count + rows.count)
                     : as_matrices(b, left, rows.count, UNKNOWN);
  right = as_matrices(b, right, batch.count, batch.count + depth.count);
  Labels made = concatenate(&batch, &rows, &columns);
  return reorder(b, ir_reshape(b, ir_contract(b, left, right), &shape), &made, result);
}
