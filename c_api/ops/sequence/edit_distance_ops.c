// The Levenshtein distance between sequences, which are the innermost rows of two sparse tensors.
#include "core/op/run_time_checks.h"
#include "ops/drivers/loops.h"
#include "ops/drivers/sort.h"
#include "ops/drivers/walk.h"
#include "ops/sparse/sparse.h"

static Status *shape_distance(OpContext *ctx) {
  Shape sizes, shapes[2];
  for (int i = 0; i < 2; i++) {
    TRY(sparse_sizes(ctx, 3 * i, 1, &sizes));
    TRY(shape_from_input(ctx, 3 * i + 2, &shapes[i]));
  }
  if (shapes[0].rank == UNKNOWN || shapes[1].rank == UNKNOWN) return OK;
  REQUIRE_AT_RUN_TIME(shapes[0].rank == shapes[1].rank && shapes[0].rank >= 2,
                      "The hypothesis and the truth must have one rank of at least 2, but have %d and %d",
                      shapes[0].rank, shapes[1].rank);
  OUT_SHAPE(0)->rank = shapes[0].rank - 1;
  for (int axis = 0; axis < shapes[0].rank - 1; axis++) {
    int64_t a = shapes[0].dims[axis], b = shapes[1].dims[axis];
    OUT_SHAPE(0)->dims[axis] = MIN(a, b) == UNKNOWN ? UNKNOWN : MAX(a, b);
  }
  return OK;
}

// One of the two sparse tensors, read a sequence at a time.
typedef struct Side {
  Sparse sparse;
  const int64_t *places;  // Of each entry's sequence, in the output.
  uint64_t *keys;         // Equal values have equal keys.
  int64_t begin, end;     // The current sequence.
} Side;

static Status *read_side(OpContext *ctx, int first, Side *side) {
  int64_t strides[MAX_RANK] = {0};
  TRY(read_sparse(ctx, first, 1, &side->sparse));
  const Tensor *values = side->sparse.values;
  Sparse leading = side->sparse;
  Shape bounds = *OUT_SHAPE(0);
  bounds.dims[bounds.rank] = INT64_MAX;
  leading.dims = bounds.dims;
  TRY(check_bounds(&leading));
  dense_strides(bounds.dims, bounds.rank, strides);
  side->places = sparse_offsets(ctx, &side->sparse, strides);
  TRY_ALLOC(side->places && (side->keys = SCRATCH(uint64_t, leading.count)));
  if (dtype_in(values->dtype, REAL_TYPES | TYPE(BOOL))) {
    order_keys(values->dtype, side->keys, values->data, leading.count);
    return OK;
  }
  for (int64_t i = 0; i < leading.count; i++)
    side->keys[i] =
        str_hash(values->dtype == DT_STRING ? tensor_str(values, i)
                                            : (Str){tensor_at(values, i), dtype_size(values->dtype)});
  return OK;
}

static int64_t next_place(const Side *side) {
  return side->end < side->sparse.count ? side->places[side->end] : INT64_MAX;
}

static void take_sequence(Side *side, int64_t place) {
  side->begin = side->end;
  while (next_place(side) == place) side->end++;
}

static bool same_value(const Side *a, int64_t i, const Side *b, int64_t j) {
  const Tensor *left = a->sparse.values, *right = b->sparse.values;
  if (a->keys[i] != b->keys[j]) return false;
  if (left->dtype == DT_STRING) return str_equal(tensor_str(left, i), tensor_str(right, j));
  return !dtype_in(left->dtype, COMPLEX_TYPES) ||
         !memcmp(tensor_at(left, i), tensor_at(right, j), dtype_size(left->dtype));
}

// `costs` has room for one more than b's length.
static int64_t count_edits(const Side *a, const Side *b, int64_t *costs) {
  int64_t length = b->end - b->begin;
  for (int64_t j = 0; j <= length; j++) costs[j] = j;
  for (int64_t i = a->begin; i < a->end; i++) {
    int64_t diagonal = costs[0]++;
    for (int64_t j = 0; j < length; j++) {
      int64_t replaced = diagonal + !same_value(a, i, b, b->begin + j);
      diagonal = costs[j + 1];
      costs[j + 1] = MIN(replaced, MIN(diagonal, costs[j]) + 1);
    }
  }
  return costs[length];
}

static Status *run_distance(OpContext *ctx) {
  Side hypothesis = {0}, truth = {0};
  TRY(read_side(ctx, 0, &hypothesis));
  TRY(read_side(ctx, 3, &truth));
  int64_t *costs = SCRATCH(int64_t, truth.sparse.count + 1);
  TRY_ALLOC(costs);
  bool normalizes = attr_bool(ctx->attrs, "normalize");
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  for (int64_t place; (place = MIN(next_place(&hypothesis), next_place(&truth))) < INT64_MAX;) {
    take_sequence(&hypothesis, place);
    take_sequence(&truth, place);
    ((float *)OUT(0)->data)[place] =
        (float)count_edits(&hypothesis, &truth, costs) / (normalizes ? (float)(truth.end - truth.begin) : 1);
  }
  return OK;
}

OP_FAMILY(edit_distance_ops,
          {"EditDistance", shape_distance, run_distance, NUMBER_TYPES | TYPE(BOOL) | TYPE(STRING)});
