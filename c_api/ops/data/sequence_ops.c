// Datasets that pick, repeat or join the elements of others, and leave each as it is.
#include "ops/data/dataset.h"

enum { COUNT, INDEX };

// --- Hints about speed, which change no element ---

static Status *next_unchanged(OpContext *ctx, DataCursor *cursor, Elements *element) {
  return cursor_next(ctx, cursor->input, element);
}

static Status *init_prefetch(OpContext *ctx, Dataset *dataset) {
  int64_t size = 0;
  TRY(scalar_input(ctx, 1, &size));
  REQUIRE(size >= AUTOTUNE, "buffer_size must be >= 0, or -1 for auto-tuning");
  return OK;
}

static const DatasetKind unchanged_kind = {.next = next_unchanged, .has_input = true};
static const DatasetKind prefetch_kind = {init_prefetch, next_unchanged, .has_input = true};

// --- A part. A negative count stands for all. ---

static Status *init_take(OpContext *ctx, Dataset *dataset) {
  TRY(scalar_input(ctx, 1, &dataset->numbers[COUNT]));
  int64_t count = dataset->numbers[COUNT];
  int64_t *all = &dataset->cardinality;
  if (count >= 0 && (*all == INFINITE_CARDINALITY || *all > count)) *all = count;
  return OK;
}

static Status *next_taken(OpContext *ctx, DataCursor *cursor, Elements *element) {
  if (cursor->position == cursor->dataset->numbers[COUNT]) return OK;
  TRY(cursor_next(ctx, cursor->input, element));
  cursor->position++;
  return OK;
}

static Status *init_skip(OpContext *ctx, Dataset *dataset) {
  TRY(scalar_input(ctx, 1, &dataset->numbers[COUNT]));
  int64_t count = dataset->numbers[COUNT];
  if (dataset->cardinality >= 0) dataset->cardinality = count < 0 ? 0 : MAX(0, dataset->cardinality - count);
  return OK;
}

// Drops the input's elements until the cursor's position, which counts them, is `position`.
static Status *skip_to(OpContext *ctx, DataCursor *cursor, int64_t position) {
  for (; cursor->position < position && !cursor->input->has_ended; cursor->position++)
    TRY(cursor_skip(ctx, cursor->input, 1));
  return OK;
}

static Status *next_after_skip(OpContext *ctx, DataCursor *cursor, Elements *element) {
  int64_t count = cursor->dataset->numbers[COUNT];
  if (count < 0) return OK;
  TRY(skip_to(ctx, cursor, count));
  return cursor_next(ctx, cursor->input, element);
}

static Status *init_shard(OpContext *ctx, Dataset *dataset) {
  int64_t *numbers = dataset->numbers;
  TRY(positive_input(ctx, 1, "Number of shards", &numbers[COUNT]));
  TRY(scalar_input(ctx, 2, &numbers[INDEX]));
  REQUIRE(numbers[INDEX] >= 0 && numbers[INDEX] < numbers[COUNT],
          "Index must be between 0 and %jd (currently index = %jd).", numbers[COUNT] - 1, numbers[INDEX]);
  if (dataset->cardinality >= 0)
    dataset->cardinality = ceil_div(MAX(0, dataset->cardinality - numbers[INDEX]), numbers[COUNT]);
  return OK;
}

static Status *next_of_shard(OpContext *ctx, DataCursor *cursor, Elements *element) {
  const Dataset *dataset = cursor->dataset;
  int64_t shards = dataset->numbers[COUNT];
  int64_t ahead = (dataset->numbers[INDEX] - cursor->position) % shards;
  TRY(skip_to(ctx, cursor, dim_add(cursor->position, ahead < 0 ? ahead + shards : ahead)));
  TRY(cursor_next(ctx, cursor->input, element));
  cursor->position++;
  if (!element->count || cursor->position >= shards || !attr_bool(&dataset->attrs, "require_non_empty"))
    return OK;
  TRY(skip_to(ctx, cursor, shards));
  REQUIRE(!cursor->input->has_ended, "The dataset has too few elements for %jd shards", shards);
  return OK;
}

static const DatasetKind take_kind = {init_take, next_taken, .has_input = true};
static const DatasetKind skip_kind = {init_skip, next_after_skip, .has_input = true};
static const DatasetKind shard_kind = {init_shard, next_of_shard, .has_input = true};

// --- A promised length ---

static Status *init_assert(OpContext *ctx, Dataset *dataset) {
  return scalar_input(ctx, 1, &dataset->cardinality);
}

static Status *next_counted(OpContext *ctx, DataCursor *cursor, Elements *element) {
  int64_t expected = cursor->dataset->cardinality;
  TRY(cursor_next(ctx, cursor->input, element));
  cursor->position += element->count > 0;
  bool is_right = element->count ? expected == INFINITE_CARDINALITY || cursor->position <= expected
                                 : cursor->position == expected;
  REQUIRE_OR(FAILED_PRECONDITION, is_right,
             "Input dataset was expected to contain %jd elements but contained %s %jd.", expected,
             element->count ? "at least" : "only", cursor->position);
  return OK;
}

static const DatasetKind assert_kind = {init_assert, next_counted, .has_input = true};

// --- Repeating ---

static Status *init_repeat(OpContext *ctx, Dataset *dataset) {
  TRY(scalar_input(ctx, 1, &dataset->numbers[COUNT]));
  dataset->cardinality = repeated_cardinality(dataset->cardinality, dataset->numbers[COUNT]);
  return OK;
}

static Status *reopen_input(OpContext *ctx, DataCursor *cursor, Dataset *input) {
  SCOPED(cursor_close_scoped) DataCursor *opened = NULL;
  TRY(cursor_open(ctx, input, &opened));
  SWAP(cursor->input, opened);
  return OK;
}

// The position counts the finished passes. A pass without an element is the last.
static Status *next_repeated(OpContext *ctx, DataCursor *cursor, Elements *element) {
  Dataset *input = cursor->dataset->input;
  int64_t count = cursor->dataset->numbers[COUNT];
  for (int attempt = 0; attempt < 2 && cursor->position != count; attempt++) {
    TRY(cursor_next(ctx, cursor->input, element));
    if (element->count) break;
    cursor->position++;
    // TensorFlow opens one pass too many, which uses up a shuffle's seeds, unless it has fused the two.
    if (cursor->position != count || input->kind != &shuffle_kind) TRY(reopen_input(ctx, cursor, input));
  }
  return OK;
}

static const DatasetKind repeat_kind = {init_repeat, next_repeated, .has_input = true};

// --- Joining ---

static Status *init_concatenate(OpContext *ctx, Dataset *dataset) {
  Dataset *second = NULL;
  TRY(tensor_dataset(IN(1), &second));
  int64_t a = dataset->cardinality;
  int64_t b = second->cardinality;
  if (a == INFINITE_CARDINALITY || b == INFINITE_CARDINALITY)
    dataset->cardinality = INFINITE_CARDINALITY;
  else
    dataset->cardinality = a < 0 || b < 0 ? UNKNOWN_CARDINALITY : dim_add(a, b);
  return OK;
}

static Status *next_concatenated(OpContext *ctx, DataCursor *cursor, Elements *element) {
  TRY(cursor_next(ctx, cursor->input, element));
  if (element->count || cursor->position) return OK;
  Dataset *second = NULL;
  TRY(tensor_dataset(&cursor->dataset->inputs.items[1], &second));
  TRY(reopen_input(ctx, cursor, second));
  cursor->position++;
  return cursor_next(ctx, cursor->input, element);
}

static const DatasetKind concatenate_kind = {init_concatenate, next_concatenated, .has_input = true};

typedef struct ZipCursor {
  DataCursor cursor;
  VEC(DataCursor *) inputs;
} ZipCursor;

static Status *init_zip(OpContext *ctx, Dataset *dataset) {
  int64_t *least = &dataset->cardinality;
  *least = INFINITE_CARDINALITY;
  for (int i = 0; i < ctx->num_inputs; i++) {
    Dataset *input = NULL;
    TRY(tensor_dataset(IN(i), &input));
    if (input->cardinality == INFINITE_CARDINALITY) continue;
    *least = *least == INFINITE_CARDINALITY ? input->cardinality : MIN(*least, input->cardinality);
  }
  return OK;
}

static Status *open_zip(OpContext *ctx, DataCursor *cursor) {
  ZipCursor *self = (ZipCursor *)cursor;
  VEC_EACH (input, &cursor->dataset->inputs) {
    TRY_ALLOC(VEC_PUSH(&self->inputs, NULL));
    TRY(cursor_open_tensor(ctx, input, &VEC_LAST(&self->inputs)));
  }
  return OK;
}

static void close_zip(DataCursor *cursor) {
  ZipCursor *self = (ZipCursor *)cursor;
  VEC_EACH (input, &self->inputs) cursor_close(*input);
  vec_free(&self->inputs);
}

// Every input moves on even if one fails, so that they stay in step.
static Status *next_zipped(OpContext *ctx, DataCursor *cursor, Elements *element) {
  SCOPED(status_free_scoped) Status *failure = OK;
  bool has_ended = false;
  VEC_EACH (input, &((ZipCursor *)cursor)->inputs) {
    SCOPED(elements_free) Elements part = {0};
    SCOPED(status_free_scoped) Status *status = cursor_next(ctx, *input, &part);
    if (!failure) failure = TAKE(status);
    has_ended |= (*input)->has_ended;
    TRY(elements_push_all(element, &part));
  }
  if (has_ended) elements_free(element);
  return TAKE(failure);
}

static const DatasetKind zip_kind = {init_zip, next_zipped, .cursor_size = sizeof(ZipCursor),
                                     .open = open_zip, .close = close_zip};

OP_FAMILY(sequence_ops,  //
          DATASET_ROW("PrefetchDataset", prefetch_kind), DATASET_ROW("OptionsDataset", unchanged_kind),
          DATASET_ROW("FinalizeDataset", unchanged_kind), DATASET_ROW("ModelDataset", unchanged_kind),
          DATASET_ROW("OptimizeDataset", unchanged_kind), DATASET_ROW("OptimizeDatasetV2", unchanged_kind),
          DATASET_ROW("MaxIntraOpParallelismDataset", unchanged_kind),
          DATASET_ROW("PrivateThreadPoolDataset", unchanged_kind),
          DATASET_ROW("RewriteDataset", unchanged_kind), DATASET_ROW("TakeDataset", take_kind),
          DATASET_ROW("SkipDataset", skip_kind), DATASET_ROW("ShardDataset", shard_kind),
          DATASET_ROW("AssertCardinalityDataset", assert_kind), DATASET_ROW("RepeatDataset", repeat_kind),
          DATASET_ROW("ConcatenateDataset", concatenate_kind), DATASET_ROW("ZipDataset", zip_kind));
