// Maps, reductions and sorts with any body.
#include "base/work.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/sort.h"
#include "ops/drivers/strided.h"
#include "ops/stablehlo/computation.h"

static Status *shape_map(OpContext *ctx) { return common_shape(ctx, 0, count_own_inputs(ctx), OUT_SHAPE(0)); }

static Status *run_map(OpContext *ctx) {
  Body body;
  TRY(body_open(ctx, &body));
  for (int i = 0; i < body.num_arguments; i++) body.pointers[i] = IN(i)->data;
  return body_apply(&body, body.pointers, &OUT(0)->data, tensor_count(OUT(0)));
}

// --- Reducing the leading axes: the inputs are the operands and their first values ---

static Status *shape_reduce(OpContext *ctx) {
  int count = ctx->num_outputs, num_axes = (int)attr_int(ctx->attrs, "num_axes");
  Shape shape;
  TRY(common_shape(ctx, 0, count, &shape));
  TRY(require_rank_between(ctx, 0, num_axes, MAX_RANK));
  TRY(require_scalars(ctx, count, 2 * count));
  for (int i = 0; shape.rank >= num_axes && i < count; i++)
    *OUT_SHAPE(i) = shape_slice(&shape, num_axes, shape.rank);
  return OK;
}

// Neighbours are folded in pairs, which keeps their order and gives the body long vectors.
static Status *run_reduce(OpContext *ctx) {
  int count = ctx->num_outputs, threads = ctx->run->threads;
  int64_t width = tensor_count(OUT(0)), rows = tensor_count(IN(0)) / width;
  Body body;
  TRY(body_open(ctx, &body));
  void **source = SCRATCH(void *, count), **odd = scratch_columns(ctx, 0, count, rows / 2 * width);
  void **even = scratch_columns(ctx, 0, count, ceil_div(rows, 2) * width);
  void **spare = scratch_columns(ctx, 0, count, ceil_div(rows, 4) * width), **totals = SCRATCH(void *, count);
  TRY_ALLOC(source && odd && even && spare && totals);
  for (int i = 0; i < count; i++) source[i] = IN(i)->data;
  for (; rows > 1; rows = ceil_div(rows, 2)) {
    for (int i = 0; i < count; i++) {
      DType dtype = IN(i)->dtype;
      TRY(copy_matrix(threads, dtype, ceil_div(rows, 2), width, even[i], width, source[i], 2 * width));
      TRY(copy_matrix(threads, dtype, rows / 2, width, odd[i], width,
                      (char *)source[i] + (size_t)width * dtype_size(dtype), 2 * width));
      source[i] = even[i];
    }
    TRY(body_fold(&body, even, odd, rows / 2 * width));
    SWAP(even, spare);
  }
  for (int i = 0; i < count; i++) {
    totals[i] = OUT(i)->data;
    TRY(fill_elements(threads, IN(i)->dtype, totals[i], IN(count + i)->data, width));
  }
  return rows ? body_fold(&body, totals, source, width) : OK;
}

// --- Sorting: the inputs are the operands and the axis ---

static Status *shape_sort(OpContext *ctx) {
  Shape shape;
  TRY(common_shape(ctx, 0, ctx->num_outputs, &shape));
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = shape;
  return axis_from_input(ctx, ctx->num_outputs, shape.rank, &(int){0});
}

// Where each element of the outputs comes from. Rows run along the axis.
typedef struct Order {
  int64_t *places;
  Around around;
} Order;

static int64_t row_start(const Order *order, int64_t row) {
  return row / order->around.inner * order->around.length * order->around.inner + row % order->around.inner;
}

// For a body that compares a key of one element with the same key of the other.
static Status *sort_by_keys(OpContext *ctx, Body *body, const Order *order) {
  int64_t total = tensor_count(IN(0)), length = order->around.length, step = order->around.inner;
  DType dtype = attr_type(body->summary, "key_type");
  void *values = op_scratch(ctx, total, dtype_size(dtype));
  uint64_t *keys = SCRATCH(uint64_t, total), flip = attr_bool(body->summary, "descends") ? UINT64_MAX : 0;
  Keyed *items = SCRATCH(Keyed, 2 * length);
  TRY_ALLOC(values && keys && items);
  int64_t key = attr_int(body->summary, "key");
  Body keying = *body;
  keying.results = &key;
  for (int i = 0; i < body->num_arguments; i++) body->pointers[i] = IN(i / 2)->data;
  TRY(body_apply(&keying, body->pointers, &values, total));
  order_keys(dtype, keys, values, total);
  for (int64_t row = 0; row < total / length && !work_should_stop(); row++) {
    int64_t first = row_start(order, row);
    for (int64_t i = 0; i < length; i++) items[i] = (Keyed){keys[first + i * step] ^ flip, first + i * step};
    sort_keyed(items, items + length, length);
    for (int64_t i = 0; i < length; i++) order->places[first + i * step] = items[i].index;
  }
  return OK;
}

// Pairs of positions that are put in order together.
typedef struct Exchanges {
  int64_t count, *low, *high, *sides[2];
  void **columns[2];
  bool *is_less;
} Exchanges;

// One comparison decides a pair and keeps the sort stable: the element that came later goes first only if it
// is less.
static Status *exchange(OpContext *ctx, const Body *body, Exchanges *pairs, int64_t *places) {
  for (int64_t i = 0; i < pairs->count; i++) {
    pairs->sides[0][i] = MAX(places[pairs->low[i]], places[pairs->high[i]]);
    pairs->sides[1][i] = MIN(places[pairs->low[i]], places[pairs->high[i]]);
  }
  for (int i = 0; i < body->num_arguments; i++) {
    body->pointers[i] = pairs->columns[i % 2][i / 2];
    take_elements(body->types[i], body->pointers[i], IN(i / 2)->data, pairs->sides[i % 2], pairs->count);
  }
  memset(pairs->is_less, 0, (size_t)pairs->count);
  TRY(body_apply(body, body->pointers, (void *[]){pairs->is_less}, pairs->count));
  for (int64_t i = 0; i < pairs->count; i++) {
    places[pairs->low[i]] = pairs->sides[!pairs->is_less[i]][i];
    places[pairs->high[i]] = pairs->sides[pairs->is_less[i]][i];
  }
  return OK;
}

// Batcher's odd-even merge sort. Its comparisons come in large batches, and it permutes whatever the body
// says.
static Status *sort_by_network(OpContext *ctx, const Body *body, const Order *order) {
  int64_t total = tensor_count(IN(0)), length = order->around.length, step = order->around.inner,
          room = total / 2;
  Exchanges pairs = {
      .low = SCRATCH(int64_t, room), .high = SCRATCH(int64_t, room), .is_less = SCRATCH(bool, room)};
  TRY_ALLOC(pairs.low && pairs.high && pairs.is_less);
  for (int side = 0; side < 2; side++) {
    TRY_ALLOC(pairs.sides[side] = SCRATCH(int64_t, room));
    TRY_ALLOC(pairs.columns[side] = scratch_columns(ctx, 0, ctx->num_outputs, room));
  }
  for (int64_t run = 1; run < length; run *= 2)
    for (int64_t gap = run; gap >= 1 && !work_should_stop(); gap /= 2) {
      pairs.count = 0;
      for (int64_t row = 0; row < total / length; row++)
        for (int64_t at = gap % run, first = row_start(order, row); at + gap < length; at++) {
          if (((at - gap % run) & gap) || (at ^ (at + gap)) >= 2 * run) continue;
          pairs.low[pairs.count] = first + at * step;
          pairs.high[pairs.count++] = first + (at + gap) * step;
        }
      TRY(exchange(ctx, body, &pairs, order->places));
    }
  return OK;
}

static Status *run_sort(OpContext *ctx) {
  int64_t total = tensor_count(IN(0));
  int axis = checked_axis(tensor_int(IN(ctx->num_outputs), 0), tensor_rank(IN(0)));
  Order order = {SCRATCH(int64_t, total), around_axis(IN_SHAPE(0), axis)};
  TRY_ALLOC(order.places);
  for (int64_t i = 0; i < total; i++) order.places[i] = i;
  Body body;
  TRY(body_open(ctx, &body));
  TRY(attrs_find(body.summary, "key") ? sort_by_keys(ctx, &body, &order)
                                      : sort_by_network(ctx, &body, &order));
  for (int i = 0; i < ctx->num_outputs; i++)
    take_elements(IN(i)->dtype, OUT(i)->data, IN(i)->data, order.places, total);
  return OK;
}

OP_FAMILY(hlo_body_ops,  //
          {"_HloMap", shape_map, run_map}, {"_HloReduce", shape_reduce, run_reduce},
          {"_HloSort", shape_sort, run_sort});
