// Datasets that gather elements into batches or windows, or take batches apart.
#include "ops/data/dataset.h"
#include "ops/drivers/strided.h"

enum { SIZE, DROPS_REMAINDER, SHIFT, STRIDE };

// --- Batches ---

// `size` is the input that gives it. A last input of type bool says whether to drop a short batch.
static Status *init_batches(OpContext *ctx, Dataset *dataset, int size, bool has_flag) {
  int64_t *numbers = dataset->numbers;
  TRY(positive_input(ctx, size, "Batch size", &numbers[SIZE]));
  if (has_flag) TRY(scalar_input(ctx, ctx->num_inputs - 1, &numbers[DROPS_REMAINDER]));
  int64_t count = dataset->cardinality;
  if (count >= 0)
    dataset->cardinality = numbers[DROPS_REMAINDER] ? count / numbers[SIZE] : ceil_div(count, numbers[SIZE]);
  return OK;
}

static Status *init_batch(OpContext *ctx, Dataset *dataset) {
  return init_batches(ctx, dataset, 1, ctx->num_inputs > 2);
}

static Status *init_map_and_batch(OpContext *ctx, Dataset *dataset) {
  int end = 0;
  TRY(function_input(ctx, dataset, 1, &end));
  TRY(parallelism_input(ctx, end + 1, &(int64_t){0}));
  if (!attr_bool(ctx->attrs, "preserve_cardinality")) dataset->cardinality = UNKNOWN_CARDINALITY;
  return init_batches(ctx, dataset, end, true);
}

// Leaves `batch` empty if there is none to give.
static Status *collect(OpContext *ctx, DataCursor *cursor, Backlog *batch) {
  const Dataset *dataset = cursor->dataset;
  int64_t size = dataset->numbers[SIZE];
  while (dataset->function.callable && backlog_size(batch) < size) {
    SCOPED(elements_free) Elements mapped = {0};
    TRY(next_mapped(ctx, cursor, &mapped));
    cursor->input->has_ended |= !mapped.count;
    if (!mapped.count) break;
    TRY(backlog_push(batch, &mapped));
  }
  TRY(backlog_fill(ctx, batch, cursor->input, size));
  if (dataset->numbers[DROPS_REMAINDER] && backlog_size(batch) < size) backlog_free(batch);
  return OK;
}

static Status *stack_component(const Dataset *dataset, const Backlog *batch, size_t component, Tensor *out) {
  const Tensor *first = &backlog_at(batch, 0)->items[component];
  Shape shape;
  TRY(stacked_shape(backlog_size(batch), &first->shape, &shape));
  TRY(tensor_alloc(out, first->dtype, &shape));
  int64_t size = tensor_count(first);
  for (int64_t i = 0; i < backlog_size(batch); i++) {
    const Tensor *row = &backlog_at(batch, i)->items[component];
    REQUIRE(row->dtype == first->dtype && shape_equal(&row->shape, &first->shape),
            "Cannot batch tensors with different shapes in component %zu. First element had shape %s and "
            "element %jd had shape %s.",
            component, SHAPE_TEXT(&first->shape), i, SHAPE_TEXT(&row->shape));
    TRY(copy_elements(row->dtype, tensor_at(out, i * size), row->data, size));
  }
  return OK;
}

typedef Status *(*JoinComponent)(const Dataset *dataset, const Backlog *batch, size_t component, Tensor *out);

static Status *next_joined(OpContext *ctx, DataCursor *cursor, JoinComponent join, Elements *element) {
  SCOPED(backlog_free) Backlog batch = {0};
  TRY(collect(ctx, cursor, &batch));
  if (!backlog_size(&batch)) return OK;
  TRY(elements_resize(element, (int64_t)backlog_at(&batch, 0)->count));
  for (size_t i = 0; i < element->count; i++) TRY(join(cursor->dataset, &batch, i, &element->items[i]));
  return OK;
}

static Status *next_batch(OpContext *ctx, DataCursor *cursor, Elements *element) {
  return next_joined(ctx, cursor, stack_component, element);
}

static const DatasetKind batch_kind = {init_batch, next_batch, .has_input = true};
static const DatasetKind map_and_batch_kind = {init_map_and_batch, next_batch, .has_input = true};

// --- Padded batches. The inputs from 2 on are a shape for each component, and then a value for each. ---

static Status *init_padded(OpContext *ctx, Dataset *dataset) {
  int width = (int)attr_int(ctx->attrs, "N");
  REQUIRE(attr_type_count(ctx, "Toutput_types") == width, "There are %d padded shapes, but %d padding values",
          width, attr_type_count(ctx, "Toutput_types"));
  for (int i = 0; i < width; i++) {
    TRY(require_rank(ctx, 2 + i, 1));
    TRY(require_rank(ctx, 2 + width + i, 0));
  }
  return init_batches(ctx, dataset, 1, ctx->num_inputs > 2 + 2 * width);
}

// The wanted shape, with the largest size of the batch for each that it leaves open.
static Status *padded_shape(const Tensor *wanted, const Backlog *batch, size_t component, Shape *shape) {
  const int64_t *sizes = wanted->data;
  TRY(shape_make(shape, sizes, tensor_count(wanted)));
  for (int64_t i = 0; i < backlog_size(batch); i++) {
    const Shape *row = &backlog_at(batch, i)->items[component].shape;
    REQUIRE(row->rank == shape->rank,
            "All elements in a batch must have the same rank as the padded shape for component%zu: expected "
            "rank %d but got element with rank %d",
            component, shape->rank, row->rank);
    for (int axis = 0; axis < row->rank; axis++) {
      REQUIRE_OR(DATA_LOSS, sizes[axis] < 0 || row->dims[axis] <= sizes[axis],
                 "Attempted to pad to a smaller size than the input element.");
      shape->dims[axis] = MAX(shape->dims[axis], row->dims[axis]);
    }
  }
  return shape_insert(shape, 0, backlog_size(batch));
}

static Status *pad_component(const Dataset *dataset, const Backlog *batch, size_t component, Tensor *out) {
  size_t width = (size_t)attr_int(&dataset->attrs, "N");
  REQUIRE(component < width, "An element has more components than there are padded shapes");
  const Tensor *padding = &dataset->inputs.items[2 + width + component];
  Shape shape;
  TRY(padded_shape(&dataset->inputs.items[2 + component], batch, component, &shape));
  TRY(tensor_alloc(out, padding->dtype, &shape));
  TRY(fill_elements(1, out->dtype, out->data, padding->data, tensor_count(out)));
  for (int64_t i = 0; i < backlog_size(batch); i++) {
    const Tensor *row = &backlog_at(batch, i)->items[component];
    REQUIRE(row->dtype == out->dtype,
            "Mismatched type between padding value %zu and its component: %s vs. %s", component,
            dtype_name(out->dtype), dtype_name(row->dtype));
    TRY(copy_into_row(out, i, row));
  }
  return OK;
}

static Status *next_padded(OpContext *ctx, DataCursor *cursor, Elements *element) {
  return next_joined(ctx, cursor, pad_component, element);
}

static const DatasetKind padded_kind = {init_padded, next_padded, .has_input = true};

// --- Rows of batches ---

typedef struct UnbatchCursor {
  DataCursor cursor;  // Its position is the next row.
  Elements batch;
} UnbatchCursor;

static void close_unbatch(DataCursor *cursor) { elements_free(&((UnbatchCursor *)cursor)->batch); }

static Status *init_unbatch(OpContext *ctx, Dataset *dataset) {
  const Attr *shapes = attr_list(&dataset->input->attrs, "output_shapes", ATTR_SHAPE);
  int64_t size = UNKNOWN;
  for (int i = 0; i < shapes->count; i++) size = MAX(size, shape_dim(&shapes->shapes[i], 0));
  if (dataset->cardinality >= 0)
    dataset->cardinality = size > 0 ? dim_multiply(dataset->cardinality, size) : UNKNOWN_CARDINALITY;
  return OK;
}

static Status *next_unbatched(OpContext *ctx, DataCursor *cursor, Elements *element) {
  Elements *batch = &((UnbatchCursor *)cursor)->batch;
  while (!batch->count || cursor->position == tensor_dim(batch->items, 0)) {
    SCOPED(elements_free) Elements next = {0};
    TRY(cursor_next(ctx, cursor->input, &next));
    if (!next.count) return OK;
    VEC_EACH (component, &next) {
      REQUIRE(tensor_rank(component), "Input element must have a non-scalar value in each component.");
      REQUIRE(tensor_dim(component, 0) == tensor_dim(next.items, 0),
              "Input element must have the same batch size in each component, but has %jd and %jd",
              tensor_dim(next.items, 0), tensor_dim(component, 0));
    }
    SWAP(*batch, next);
    cursor->position = 0;
  }
  VEC_EACH (component, batch) TRY(elements_push_row(element, component, cursor->position));
  cursor->position++;
  return OK;
}

static const DatasetKind unbatch_kind = {init_unbatch, next_unbatched, .has_input = true,
                                         .cursor_size = sizeof(UnbatchCursor), .close = close_unbatch};

// --- Windows, each of which is a dataset for each component ---

// An element that failed waits with its failure, which shows only in the windows that hold it.
typedef struct WindowCursor {
  DataCursor cursor;
  Backlog waiting;
  VEC(Status *) failures;  // For each that waits; NULL if it is sound.
} WindowCursor;

static void close_window(DataCursor *cursor) {
  WindowCursor *self = (WindowCursor *)cursor;
  backlog_free(&self->waiting);
  VEC_EACH (failure, &self->failures) status_free(*failure);
  vec_free(&self->failures);
}

static int64_t window_span(const int64_t *numbers) {
  return dim_add(dim_multiply(numbers[SIZE] - 1, numbers[STRIDE]), 1);
}

static Status *init_window(OpContext *ctx, Dataset *dataset) {
  int64_t *numbers = dataset->numbers;
  TRY(positive_input(ctx, 1, "Window size", &numbers[SIZE]));
  TRY(positive_input(ctx, 2, "Window shift", &numbers[SHIFT]));
  TRY(positive_input(ctx, 3, "Window stride", &numbers[STRIDE]));
  TRY(scalar_input(ctx, 4, &numbers[DROPS_REMAINDER]));
  if (dataset->cardinality < 0) return OK;
  int64_t starts = dataset->cardinality - (numbers[DROPS_REMAINDER] ? window_span(numbers) - 1 : 0);
  dataset->cardinality = ceil_div(MAX(starts, 0), numbers[SHIFT]);
  return OK;
}

static Status *fill_window(OpContext *ctx, WindowCursor *self, int64_t size) {
  while (backlog_size(&self->waiting) < size) {
    SCOPED(elements_free) Elements element = {0};
    SCOPED(status_free_scoped) Status *failure = cursor_next(ctx, self->cursor.input, &element);
    if (self->cursor.input->has_ended) break;
    TRY(stop_check(ctx->run->stop));
    if (failure && failure->code == RESOURCE_EXHAUSTED) return TAKE(failure);
    TRY_ALLOC(VEC_RESERVE(&self->failures, self->failures.count + 1));
    TRY(backlog_push(&self->waiting, &element));
    self->failures.items[self->failures.count++] = TAKE(failure);
  }
  return OK;
}

static void drop_from_window(WindowCursor *self, size_t count) {
  SCOPED(elements_free) Elements dropped = {0};
  for (size_t i = 0; i < count; i++) {
    backlog_pop(&self->waiting, &dropped);
    status_free(self->failures.items[i]);
  }
  self->failures.count -= count;
  memmove(self->failures.items, self->failures.items + count, self->failures.count * sizeof(Status *));
}

static Status *make_window(const WindowCursor *self, int64_t stride, Elements *element) {
  const Backlog *waiting = &self->waiting;
  int64_t count = ceil_div(backlog_size(waiting), stride);
  size_t width = backlog_at(waiting, 0)->count;
  for (int64_t i = 0; i < count; i++) {
    if (self->failures.items[i * stride]) return status_copy(self->failures.items[i * stride]);
    REQUIRE(backlog_at(waiting, i * stride)->count == width,
            "A window's elements differ in their components");
  }
  TRY(elements_resize(element, (int64_t)width));
  for (size_t component = 0; component < width; component++) {
    SCOPED(elements_free) Elements column = {0};
    for (int64_t i = 0; i < count; i++)
      TRY(elements_push(&column, &backlog_at(waiting, i * stride)->items[component]));
    TRY(dataset_of_tensors(&column, &element->items[component]));
  }
  return OK;
}

static Status *next_window(OpContext *ctx, DataCursor *cursor, Elements *element) {
  WindowCursor *self = (WindowCursor *)cursor;
  const int64_t *numbers = cursor->dataset->numbers;
  TRY(fill_window(ctx, self, window_span(numbers)));
  int64_t size = backlog_size(&self->waiting);
  if (size < (numbers[DROPS_REMAINDER] ? window_span(numbers) : 1)) return OK;
  SCOPED(status_free_scoped) Status *status = make_window(self, numbers[STRIDE], element);
  drop_from_window(self, (size_t)MIN(size, numbers[SHIFT]));
  for (int64_t i = size; i < numbers[SHIFT] && !cursor->input->has_ended; i++) {
    TRY(fill_window(ctx, self, 1));
    drop_from_window(self, self->failures.count);
  }
  return TAKE(status);
}

static const DatasetKind window_kind = {init_window, next_window, .has_input = true,
                                        .cursor_size = sizeof(WindowCursor), .close = close_window};

OP_FAMILY(batch_ops,  //
          DATASET_ROW("BatchDataset", batch_kind), DATASET_ROW("BatchDatasetV2", batch_kind),
          DATASET_ROW("ParallelBatchDataset", batch_kind),
          DATASET_ROW("MapAndBatchDataset", map_and_batch_kind),
          DATASET_ROW("PaddedBatchDataset", padded_kind), DATASET_ROW("PaddedBatchDatasetV2", padded_kind),
          DATASET_ROW("UnbatchDataset", unbatch_kind), DATASET_ROW("WindowDataset", window_kind));
