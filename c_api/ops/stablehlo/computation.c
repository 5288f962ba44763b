#include "ops/stablehlo/computation.h"

#include "base/work.h"
#include "ops/drivers/strided.h"

enum { VECTOR_LENGTH = 4096 };

static const Attr *steps_of(const OpContext *ctx) { return attr_list(ctx->attrs, "_body", ATTR_FUNC); }

int count_own_inputs(const OpContext *ctx) {
  return ctx->num_inputs - (int)attr_int(&steps_of(ctx)->functions[0].attrs, "num_captures");
}

static RowLoop find_loop(const Attrs *summary, DType dtype) {
  static const struct {
    const char *name;
    BinaryOp op;
  } combiners[] = {{"Add", BINARY_ADD},    {"AddV2", BINARY_ADD},      {"LogicalOr", BINARY_ADD},
                   {"Mul", BINARY_MUL},    {"LogicalAnd", BINARY_MUL}, {"Maximum", BINARY_MAX},
                   {"Minimum", BINARY_MIN}};
  for (size_t i = 0; i < COUNT_OF(combiners); i++)
    if (attr_is(summary, "combiner", combiners[i].name)) return row_loop(combiners[i].op, dtype);
  return NULL;
}

Status *body_open(OpContext *ctx, Body *body) {
  Steps steps;
  TRY(steps_open(ctx, steps_of(ctx), &steps));
  const Attrs *summary = &steps_of(ctx)->functions[0].attrs;
  const Attr *types = steps.argument_types, *results = steps.results;
  int num_captures = ctx->num_inputs - count_own_inputs(ctx);
  *body = (Body){.ctx = ctx,
                 .summary = summary,
                 .steps = steps,
                 .num_arguments = types->count - num_captures,
                 .num_captures = num_captures,
                 .num_results = results->count,
                 .types = types->types,
                 .results = results->ints,
                 .width = attr_bool(summary, "takes_vectors") ? VECTOR_LENGTH : 1,
                 .loop = find_loop(summary, types->types[0]),
                 .replaces = types->count == 2 && results->count == 1 && results->ints[0] == 1};
  TRY_ALLOC(body->pointers = SCRATCH(void *, types->count));
  return OK;
}

static char *element_at(void *data, DType dtype, int64_t index) {
  return (char *)data + (size_t)index * dtype_size(dtype);
}

static Status *evaluate(const Body *body, void *const *arguments, void *const *results, int64_t first,
                        int64_t count) {
  const OpContext *ctx = body->ctx;
  Shape shape = body->width > 1 ? SHAPE(count) : SCALAR_SHAPE;
  for (int i = 0; i < body->num_arguments; i++)
    TRY(tensor_from(&body->steps.values[i], body->types[i], &shape,
                    element_at(arguments[i], body->types[i], first)));
  for (int i = 0; i < body->num_captures; i++)
    tensor_share(&body->steps.values[body->num_arguments + i], IN(ctx->num_inputs - body->num_captures + i));
  TRY(steps_run(&body->steps));
  for (int i = 0; i < body->num_results; i++) {
    const Tensor *value = &body->steps.values[body->results[i]];
    REQUIRE(!tensor_rank(value) || shape_equal(&value->shape, &shape),
            "The body gives a result that is not a scalar");
    copy_row(dtype_size(value->dtype), element_at(results[i], value->dtype, first), 1, value->data,
             tensor_rank(value), count);
  }
  return OK;
}

Status *body_apply(const Body *body, void *const *arguments, void *const *results, int64_t count) {
  for (int64_t first = 0; first < count && !work_should_stop(); first += body->width) {
    Status *status = evaluate(body, arguments, results, first, MIN(body->width, count - first));
    steps_clear(&body->steps);
    TRY(status);
  }
  return OK;
}

Status *body_fold(const Body *body, void *const *totals, void *const *next, int64_t count) {
  if (body->loop) {
    body->loop(totals[0], totals[0], next[0], count);
  } else if (body->replaces) {
    memcpy(totals[0], next[0], (size_t)count * dtype_size(body->types[0]));
  } else {
    for (int i = 0; i < body->num_results; i++) {
      body->pointers[i] = totals[i];
      body->pointers[body->num_results + i] = next[i];
    }
    return body_apply(body, body->pointers, totals, count);
  }
  return OK;
}

void **scratch_columns(OpContext *ctx, int first, int count, int64_t length) {
  void **columns = SCRATCH(void *, count);
  for (int i = 0; columns && i < count; i++) {
    columns[i] = op_scratch(ctx, length, dtype_size(IN(first + i)->dtype));
    if (!columns[i]) return NULL;
  }
  return columns;
}

Status *common_shape(const OpContext *ctx, int first, int count, Shape *shape) {
  *shape = *IN_SHAPE(first);
  for (int i = 1; i < count; i++) TRY(shape_merge(shape, IN_SHAPE(first + i)));
  return OK;
}

#define TAKE_ELEMENTS(T) \
  for (int64_t i = 0; i < count; i++) memcpy((T *)into + i, (const T *)from + places[i], sizeof(T))

void take_elements(DType dtype, void *into, const void *from, const int64_t *places, int64_t count) {
  size_t size = dtype_size(dtype);
  if (size == sizeof(uint32_t))
    TAKE_ELEMENTS(uint32_t);
  else if (size == sizeof(uint64_t))
    TAKE_ELEMENTS(uint64_t);
  else
    for (int64_t i = 0; i < count; i++)
      memcpy((char *)into + (size_t)i * size, (const char *)from + (size_t)places[i] * size, size);
}
