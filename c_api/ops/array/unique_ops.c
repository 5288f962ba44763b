// Finding equal elements, by hashing.
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/gather.h"
#include "ops/drivers/sort.h"
#include "ops/drivers/strided.h"

enum { FIRST_CAPACITY = 64 };

// Rows, sorted into classes of equal ones that are numbered in order of appearance. NaN equals nothing.
typedef struct Classes {
  int64_t count, *of_row, *first_rows;
} Classes;

// A key for each number of a row; a string's is its hash, and so may be shared.
typedef struct Rows {
  const TString *strings;
  const uint64_t *keys;
  int64_t width;
  uint64_t nan_key;  // Zero for types without NaN.
} Rows;

static uint64_t hash_row(const Rows *rows, int64_t row, bool *has_nan) {
  uint64_t hash = 0;
  for (const uint64_t *key = rows->keys + row * rows->width, *end = key + rows->width; key < end; key++) {
    *has_nan |= rows->nan_key && *key == rows->nan_key;
    hash = (hash ^ *key ^ *key >> 32) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
  }
  return hash >> 20;
}

static bool rows_equal(const Rows *rows, int64_t a, int64_t b) {
  for (int64_t i = 0; i < rows->width; i++) {
    int64_t x = a * rows->width + i, y = b * rows->width + i;
    if (rows->keys[x] != rows->keys[y] ||
        (rows->strings && !str_equal(tstring_str(rows->strings + x), tstring_str(rows->strings + y))))
      return false;
  }
  return true;
}

static Status *make_keys(OpContext *ctx, const Tensor *tensor, int64_t count, Rows *rows) {
  DType dtype = tensor->dtype == DT_COMPLEX64    ? DT_FLOAT
                : tensor->dtype == DT_COMPLEX128 ? DT_DOUBLE
                                                 : tensor->dtype;
  int64_t numbers = tensor_count(tensor) * (dtype == tensor->dtype ? 1 : 2);
  uint64_t *keys = SCRATCH(uint64_t, numbers);
  TRY_ALLOC(keys);
  *rows = (Rows){dtype == DT_STRING ? tensor->data : NULL, keys, count ? numbers / count : 0,
                 dtype == DT_DOUBLE             ? UINT64_MAX
                 : dtype_in(dtype, FLOAT_TYPES) ? UINT32_MAX
                                                : 0};
  if (dtype != DT_STRING) order_keys(dtype, keys, tensor->data, numbers);
  for (int64_t i = 0; dtype == DT_STRING && i < numbers; i++) keys[i] = str_hash(tensor_str(tensor, i));
  return OK;
}

// The slot of the row's class in an open table of first rows, or else the free one where it belongs.
static int64_t *find_slot(const Rows *rows, int64_t row, int64_t *slots, int64_t capacity) {
  bool has_nan = false;
  uint64_t at = hash_row(rows, row, &has_nan), mask = (uint64_t)capacity - 1;
  if (has_nan) return NULL;
  while (slots[at & mask] >= 0 && !rows_equal(rows, slots[at & mask], row)) at++;
  return &slots[at & mask];
}

static Status *classify(OpContext *ctx, const Tensor *tensor, int64_t count, Classes *classes) {
  Rows rows;
  TRY(make_keys(ctx, tensor, count, &rows));
  *classes = (Classes){0, SCRATCH(int64_t, count), SCRATCH(int64_t, count)};
  TRY_ALLOC(classes->of_row && classes->first_rows);
  int64_t capacity = 0, *slots = NULL;
  for (int64_t row = 0; row < count; row++) {
    if (2 * classes->count >= capacity) {
      capacity = MAX(FIRST_CAPACITY, capacity * (count > 4 * capacity ? 8 : 4));
      TRY_ALLOC(slots = SCRATCH(int64_t, capacity));
      memset(slots, -1, (size_t)capacity * sizeof *slots);
      for (int64_t i = 0; i < classes->count; i++) {
        int64_t *slot = find_slot(&rows, classes->first_rows[i], slots, capacity);
        if (slot) *slot = classes->first_rows[i];
      }
    }
    int64_t *slot = find_slot(&rows, row, slots, capacity);
    if (slot && *slot >= 0) {
      classes->of_row[row] = classes->of_row[*slot];
      continue;
    }
    if (slot) *slot = row;
    classes->of_row[row] = classes->count;
    classes->first_rows[classes->count++] = row;
  }
  return OK;
}

static Status *read_axis(OpContext *ctx, int *axis) {
  *axis = 0;
  if (ctx->num_inputs > 1) TRY(require_rank(ctx, 1, 1));
  if (ctx->num_inputs == 1 || tensor_dim(IN(1), 0) == 0) return require_rank(ctx, 0, 1);
  return axis_from_input(ctx, 1, tensor_rank(IN(0)), axis);
}

static Status *shape_unique(OpContext *ctx) {
  int axis;
  TRY(read_axis(ctx, &axis));
  for (int i = 1; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = SHAPE(UNKNOWN);
  if (axis == UNKNOWN) return shape_of_rank(OUT_SHAPE(0), tensor_rank(IN(0)));
  *OUT_SHAPE(0) = tensor_rank(IN(0)) == UNKNOWN ? SHAPE(UNKNOWN) : *IN_SHAPE(0);
  SWAP(OUT_SHAPE(0)->dims[axis], OUT_SHAPE(1)->dims[0]);
  return OK;
}

static Status *output_counts(OpContext *ctx, const Classes *classes, int64_t rows) {
  int64_t *counts = classes->first_rows;
  memset(counts, 0, (size_t)classes->count * sizeof *counts);
  for (int64_t row = 0; row < rows; row++) counts[classes->of_row[row]]++;
  return op_output_ints(ctx, 2, &SHAPE(classes->count), counts);
}

static Status *run_unique(OpContext *ctx) {
  int axis;
  TRY(read_axis(ctx, &axis));
  Around around = around_axis(IN_SHAPE(0), axis);
  SCOPED(tensor_release) Tensor rows = {0};
  if (around.outer == 1) {
    tensor_share(&rows, IN(0));
  } else {
    Tensor planes = {IN(0)->dtype, NULL, IN(0)->data, SHAPE(around.outer, around.length, around.inner)};
    TRY(tensor_alloc(&rows, planes.dtype, &planes.shape));
    TRY(copy_permuted(ctx->run->threads, rows.data, &planes, (int[]){1, 0, 2}));
  }
  Classes classes;
  TRY(classify(ctx, &rows, around.length, &classes));
  OUT_SHAPE(0)->dims[axis] = classes.count;
  TRY(op_alloc(ctx, 0, OUT_SHAPE(0)));
  TRY(gather_slices(ctx->run->threads, rows.dtype, OUT(0)->data, IN(0)->data,
                    &(Gather){.batches = 1,
                              .outer = around.outer,
                              .rows = around.length,
                              .width = around.inner,
                              .indices = classes.first_rows,
                              .count = classes.count}));
  TRY(op_output_ints(ctx, 1, &SHAPE(around.length), classes.of_row));
  return ctx->num_outputs > 2 ? output_counts(ctx, &classes, around.length) : OK;
}

static Status *shape_difference(OpContext *ctx) {
  for (int i = 0; i < 2; i++) {
    TRY(require_rank(ctx, i, 1));
    *OUT_SHAPE(i) = SHAPE(UNKNOWN);
  }
  return OK;
}

// With y's elements in front, an element of x is kept if its class begins after them.
static Status *run_difference(OpContext *ctx) {
  int64_t count = tensor_count(IN(0)), excluded = tensor_count(IN(1)), kept = 0;
  SCOPED(tensor_release) Tensor both = {0};
  TRY(tensor_alloc(&both, IN(0)->dtype, &SHAPE(excluded + count)));
  TRY(copy_elements(both.dtype, both.data, IN(1)->data, excluded));
  TRY(copy_elements(both.dtype, tensor_at(&both, excluded), IN(0)->data, count));
  Classes classes;
  TRY(classify(ctx, &both, excluded + count, &classes));
  int64_t *positions = classes.of_row;
  for (int64_t i = 0; i < count; i++)
    if (classes.first_rows[classes.of_row[excluded + i]] >= excluded) positions[kept++] = i;
  TRY(op_output_rows(ctx, 0, IN(0), positions, kept));
  return op_output_ints(ctx, 1, &SHAPE(kept), positions);
}

#define COMPARED_TYPES (NUMBER_TYPES | TYPE(BOOL) | TYPE(STRING))
#define UNIQUE_ROW(name) {name, shape_unique, run_unique, COMPARED_TYPES, OP_OWN_OUTPUTS}

OP_FAMILY(unique_ops,  //
          UNIQUE_ROW("Unique"), UNIQUE_ROW("UniqueV2"), UNIQUE_ROW("UniqueWithCounts"),
          UNIQUE_ROW("UniqueWithCountsV2"),
          {"ListDiff", shape_difference, run_difference, COMPARED_TYPES, OP_OWN_OUTPUTS});
