// Datasets of tensors and of numbers.
#include "ops/data/dataset.h"
#include "ops/drivers/convert.h"

// --- Whole tensors, so many to an element ---

enum { WIDTH };

static Status *init_tensors(OpContext *ctx, Dataset *dataset) {
  int width = attr_type_count(ctx, "output_types");
  if (!width) width = ctx->num_inputs;
  REQUIRE(ctx->num_inputs % width == 0, "%d tensors do not make elements of %d components", ctx->num_inputs,
          width);
  dataset->numbers[WIDTH] = width;
  dataset->cardinality = ctx->num_inputs / width;
  for (int first = 0; first < ctx->num_inputs; first += width)
    TRY(check_components(ctx->attrs, &(Elements){dataset->inputs.items + first, (size_t)width}));
  return OK;
}

static Status *next_tensors(OpContext *ctx, DataCursor *cursor, Elements *element) {
  const Dataset *dataset = cursor->dataset;
  if (cursor->position == dataset->cardinality) return OK;
  int64_t width = dataset->numbers[WIDTH];
  return elements_push_all(element,
                           &(Elements){dataset->inputs.items + width * cursor->position++, (size_t)width});
}

static const DatasetKind tensors_kind = {init_tensors, next_tensors};

// --- Rows ---

static Status *init_slices(OpContext *ctx, Dataset *dataset) {
  for (int i = 0; i < ctx->num_inputs; i++) {
    REQUIRE(tensor_rank(IN(i)) > 0, "All components must be at least 1-dimensional");
    REQUIRE(tensor_dim(IN(i), 0) == tensor_dim(IN(0), 0),
            "All components must have the same size in the 0th dimension");
  }
  dataset->cardinality = tensor_dim(IN(0), 0);
  return OK;
}

static Status *next_slice(OpContext *ctx, DataCursor *cursor, Elements *element) {
  if (cursor->position == cursor->dataset->cardinality) return OK;
  VEC_EACH (tensor, &cursor->dataset->inputs) TRY(elements_push_row(element, tensor, cursor->position));
  cursor->position++;
  return OK;
}

static const DatasetKind slices_kind = {init_slices, next_slice};

// --- A range ---

enum { START, STOP, STEP, COUNT };

static Status *init_range(OpContext *ctx, Dataset *dataset) {
  int64_t *numbers = dataset->numbers;
  for (int i = START; i <= STEP; i++) TRY(scalar_input(ctx, i, &numbers[i]));
  REQUIRE(numbers[STEP], "step must be a non-zero integer.");
  DType dtype = attr_list(ctx->attrs, "output_types", ATTR_TYPE)->types[0];
  REQUIRE(dtype_in(dtype, NUMBER_TYPES), "A range cannot have type %s", dtype_name(dtype));
  bool rises = numbers[STEP] > 0;
  int64_t low = numbers[rises ? START : STOP];
  int64_t high = numbers[rises ? STOP : START];
  uint64_t stride = rises ? (uint64_t)numbers[STEP] : -(uint64_t)numbers[STEP];
  uint64_t count = low < high ? ((uint64_t)high - (uint64_t)low - 1) / stride + 1 : 0;
  numbers[COUNT] = (int64_t)MIN(count, (uint64_t)INT64_MAX);
  // This is how Dataset.counter and Dataset.enumerate spell an endless range.
  dataset->cardinality = numbers[STOP] == INT64_MAX ? INFINITE_CARDINALITY : numbers[COUNT];
  return OK;
}

static Status *next_number(OpContext *ctx, DataCursor *cursor, Elements *element) {
  const Dataset *dataset = cursor->dataset;
  if (cursor->position == dataset->numbers[COUNT]) return OK;
  int64_t value = dataset->numbers[START] + dataset->numbers[STEP] * cursor->position++;
  TRY(elements_resize(element, 1));
  Tensor *number = element->items;
  TRY(tensor_alloc(number, attr_list(&dataset->attrs, "output_types", ATTR_TYPE)->types[0], &SCALAR_SHAPE));
  convert_row(number->dtype, number->data, DT_INT64, &value, 1);
  return OK;
}

static const DatasetKind range_kind = {init_range, next_number};

OP_FAMILY(source_ops,  //
          DATASET_ROW("TensorDataset", tensors_kind), DATASET_ROW("ListDataset", tensors_kind),
          DATASET_ROW("TensorSliceDataset", slices_kind), DATASET_ROW("RangeDataset", range_kind));
