// What all datasets and their cursors have in common.
#include "ops/data/dataset.h"

#include "base/stack.h"
#include "ops/io/paths.h"

static void dataset_destroy(Object *object) {
  Dataset *dataset = (Dataset *)object;
  attrs_free(&dataset->attrs);
  elements_free(&dataset->inputs);
  closure_free(&dataset->function);
  object_release(dataset->shared);
  confinement_free(&dataset->confinement);
}

static const ObjectType dataset_type = {"dataset", sizeof(Dataset), dataset_destroy};

Status *tensor_dataset(const Tensor *tensor, Dataset **dataset) {
  REQUIRE(tensor->dtype == DT_VARIANT && tensor_rank(tensor) == 0,
          "A dataset is a variant scalar, not a %s tensor of shape %s", dtype_name(tensor->dtype),
          SHAPE_TEXT(&tensor->shape));
  return tensor_object(tensor, &dataset_type, dataset);
}

Status *run_dataset(OpContext *ctx) {
  SCOPED(object_release_scoped) Dataset *dataset = object_new(&dataset_type);
  TRY_ALLOC(dataset);
  dataset->kind = ctx->op->data;
  TRY(attrs_put_all(&dataset->attrs, ctx->attrs));
  op_marked_confinement(ctx, &dataset->confinement);
  if (ctx->run->confinement) TRY(confinement_copy(&dataset->confinement, ctx->run->confinement));
  TRY(keep_inputs(ctx, 0, ctx->num_inputs, &dataset->inputs));
  if (dataset->kind->has_input) TRY(tensor_dataset(IN(0), &dataset->input));
  dataset->cardinality = dataset->input ? dataset->input->cardinality : UNKNOWN_CARDINALITY;
  if (dataset->kind->init) TRY(dataset->kind->init(ctx, dataset));
  return op_output_object(ctx, 0, dataset);
}

static Status *next_tensor(OpContext *ctx, DataCursor *cursor, Elements *element) {
  const Dataset *dataset = cursor->dataset;
  if (cursor->position == dataset->cardinality) return OK;
  return elements_push(element, &dataset->inputs.items[cursor->position++]);
}

Status *dataset_of_tensors(const Elements *tensors, Tensor *variant) {
  static const DatasetKind kind = {.next = next_tensor};
  SCOPED(object_release_scoped) Dataset *dataset = object_new(&dataset_type);
  TRY_ALLOC(dataset);
  dataset->kind = &kind;
  dataset->cardinality = (int64_t)tensors->count;
  TRY(elements_push_all(&dataset->inputs, tensors));
  return tensor_from_object(variant, DT_VARIANT, dataset);
}

// A thread that is confined already keeps its own limits.
static const Confinement *confinement_for(const Dataset *dataset) {
  static const Confinement none = {0};
  return thread_is_confined() ? &none : &dataset->confinement;
}

Status *cursor_open(OpContext *ctx, Dataset *dataset, DataCursor **cursor) {
  TRY(stack_check());
  CONFINE(confinement_for(dataset));
  const DatasetKind *kind = dataset->kind;
  SCOPED(cursor_close_scoped) DataCursor *opened = mem_zeroed(1, MAX(kind->cursor_size, sizeof *opened));
  TRY_ALLOC(opened);
  opened->dataset = object_share(dataset);
  if (dataset->input) TRY(cursor_open(ctx, dataset->input, &opened->input));
  if (kind->open) TRY(kind->open(ctx, opened));
  *cursor = TAKE(opened);
  return OK;
}

Status *cursor_open_tensor(OpContext *ctx, const Tensor *variant, DataCursor **cursor) {
  Dataset *dataset = NULL;
  TRY(tensor_dataset(variant, &dataset));
  return cursor_open(ctx, dataset, cursor);
}

Status *cursor_next(OpContext *ctx, DataCursor *cursor, Elements *element) {
  if (cursor->has_ended) return OK;
  TRY(stack_check());
  TRY(stop_check(ctx->run->stop));
  CONFINE(confinement_for(cursor->dataset));
  Status *status = cursor->dataset->kind->next(ctx, cursor, element);
  if (status) elements_free(element);
  cursor->has_ended = !status && !element->count;
  return status;
}

Status *cursor_skip(OpContext *ctx, DataCursor *cursor, int64_t count) {
  for (int64_t i = 0; i < count && !cursor->has_ended; i++) {
    SCOPED(elements_free) Elements dropped = {0};
    TRY(cursor_next(ctx, cursor, &dropped));
  }
  return OK;
}

void cursor_close(DataCursor *cursor) {
  while (cursor) {
    DataCursor *input = cursor->input;
    if (cursor->dataset->kind->close) cursor->dataset->kind->close(cursor);
    object_release(cursor->dataset);
    mem_free(cursor);
    cursor = input;
  }
}

Status *backlog_push(Backlog *backlog, Elements *element) {
  size_t size = (size_t)backlog_size(backlog);
  if (backlog->first > size) {
    memmove(backlog->slots.items, backlog_at(backlog, 0), size * sizeof(Elements));
    backlog->slots.count = size;
    backlog->first = 0;
  }
  TRY_ALLOC(VEC_PUSH(&backlog->slots, *element));
  *element = (Elements){0};
  return OK;
}

void backlog_pop(Backlog *backlog, Elements *element) {
  elements_free(element);
  *element = backlog->slots.items[backlog->first++];
}

Status *backlog_fill(OpContext *ctx, Backlog *backlog, DataCursor *cursor, int64_t size) {
  while (backlog_size(backlog) < size && !cursor->has_ended) {
    SCOPED(elements_free) Elements element = {0};
    TRY(cursor_next(ctx, cursor, &element));
    if (!element.count) break;
    size_t width = backlog_size(backlog) ? backlog_at(backlog, 0)->count : element.count;
    REQUIRE(element.count == width, "An element has %zu components, and the one before it %zu", element.count,
            width);
    TRY(backlog_push(backlog, &element));
  }
  return OK;
}

void backlog_free(Backlog *backlog) {
  for (int64_t i = 0; i < backlog_size(backlog); i++) elements_free(backlog_at(backlog, i));
  vec_free(&backlog->slots);
  backlog->first = 0;
}

Status *scalar_input(const OpContext *ctx, int index, int64_t *value) {
  TRY(require_rank(ctx, index, 0));
  *value = tensor_int(IN(index), 0);
  return OK;
}

Status *positive_input(const OpContext *ctx, int index, const char *name, int64_t *value) {
  TRY(scalar_input(ctx, index, value));
  REQUIRE(*value > 0, "%s must be greater than zero, but is %jd", name, *value);
  return OK;
}

Status *parallelism_input(const OpContext *ctx, int index, int64_t *value) {
  TRY(scalar_input(ctx, index, value));
  REQUIRE(*value > 0 || *value == AUTOTUNE, "num_parallel_calls must be greater than zero, but is %jd",
          *value);
  return OK;
}

Status *function_input(const OpContext *ctx, Dataset *dataset, int first, int *end) {
  int count = attr_type_count(ctx, "Targuments");
  *end = first + count;
  return closure_init(&dataset->function, ctx, attr_function(ctx->attrs, "f") ? "f" : "predicate", *end,
                      count);
}
