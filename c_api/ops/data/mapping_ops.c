// Datasets that call a function on each element of another.
#include "base/cpus.h"
#include "ops/data/dataset.h"

// The function captures what follows the input dataset. A number of parallel calls may come last.
static Status *init_function(OpContext *ctx, Dataset *dataset) {
  int end = 0;
  TRY(function_input(ctx, dataset, 1 + attr_type_count(ctx, "Tstate"), &end));
  if (end < ctx->num_inputs) TRY(parallelism_input(ctx, end, &(int64_t){0}));
  if (!attr_bool(ctx->attrs, "preserve_cardinality")) dataset->cardinality = UNKNOWN_CARDINALITY;
  return OK;
}

// A function ends its dataset with OUT_OF_RANGE, unless the dataset has promised its length.
static Status *call_or_end(OpContext *ctx, const Dataset *dataset, const Elements *state,
                           const Elements *input, Elements *results) {
  Status *status = closure_call(&dataset->function, ctx, state, input, results);
  REQUIRE(status || results->count, "The function of a dataset must have a result");
  if (!status || status->code != OUT_OF_RANGE) return status;
  if (attr_bool(&dataset->attrs, "preserve_cardinality"))
    return status_recode(status_prefix(status, "Function invocation produced OutOfRangeError: "),
                         INVALID_ARGUMENT);
  status_free(status);
  return OK;
}

Status *next_mapped(OpContext *ctx, DataCursor *cursor, Elements *element) {
  SCOPED(elements_free) Elements input = {0};
  TRY(cursor_next(ctx, cursor->input, &input));
  return input.count ? call_or_end(ctx, cursor->dataset, NULL, &input, element) : OK;
}

static const DatasetKind map_kind = {init_function, next_mapped, .has_input = true};

// --- Predicates ---

// Gives the input's next element, if the predicate holds for it.
static Status *next_if_true(OpContext *ctx, DataCursor *cursor, Elements *element) {
  SCOPED(elements_free) Elements results = {0};
  TRY(cursor_next(ctx, cursor->input, element));
  if (!element->count) return OK;
  TRY(closure_call(&cursor->dataset->function, ctx, element, NULL, &results));
  REQUIRE(results.count == 1 && results.items->dtype == DT_BOOL && tensor_count(results.items) == 1,
          "`predicate` must return a scalar bool.");
  if (!tensor_int(results.items, 0)) elements_free(element);
  return OK;
}

static Status *next_filtered(OpContext *ctx, DataCursor *cursor, Elements *element) {
  while (!element->count && !cursor->input->has_ended) TRY(next_if_true(ctx, cursor, element));
  return OK;
}

static const DatasetKind filter_kind = {init_function, next_filtered, .has_input = true};
static const DatasetKind take_while_kind = {init_function, next_if_true, .has_input = true};

// --- With a state ---

typedef struct ScanCursor {
  DataCursor cursor;
  Elements state;
} ScanCursor;

static Status *open_scan(OpContext *ctx, DataCursor *cursor) {
  const Dataset *dataset = cursor->dataset;
  size_t count = (size_t)attr_list(&dataset->attrs, "Tstate", ATTR_TYPE)->count;
  return elements_push_all(&((ScanCursor *)cursor)->state, &(Elements){dataset->inputs.items + 1, count});
}

static void close_scan(DataCursor *cursor) { elements_free(&((ScanCursor *)cursor)->state); }

// The function gives the new state, and then the element.
static Status *next_scanned(OpContext *ctx, DataCursor *cursor, Elements *element) {
  Elements *state = &((ScanCursor *)cursor)->state;
  SCOPED(elements_free) Elements input = {0};
  SCOPED(elements_free) Elements results = {0};
  TRY(cursor_next(ctx, cursor->input, &input));
  if (input.count) TRY(call_or_end(ctx, cursor->dataset, state, &input, &results));
  if (!results.count) return OK;
  REQUIRE(results.count > state->count, "The function has %zu results, for a state of %zu and an element",
          results.count, state->count);
  TRY(elements_push_all(element, &(Elements){results.items + state->count, results.count - state->count}));
  TRY(check_components(&cursor->dataset->attrs, element));
  TRY(elements_resize(&results, (int64_t)state->count));
  SWAP(*state, results);
  return OK;
}

static const DatasetKind scan_kind = {init_function,     next_scanned,
                                      .has_input = true, .cursor_size = sizeof(ScanCursor),
                                      .open = open_scan, .close = close_scan};

// --- Functions that give datasets ---

enum { CYCLE_LENGTH, BLOCK_LENGTH };
enum { ONE_AT_A_TIME, SEQUENTIAL, PARALLEL };

static Status *init_interleave(OpContext *ctx, Dataset *dataset) {
  int64_t *numbers = dataset->numbers;
  int end = 0;
  TRY(function_input(ctx, dataset, 1, &end));
  // As in TensorFlow, only the parallel form takes an endless input to give an endless result.
  if (ctx->op->variant != PARALLEL || dataset->cardinality != INFINITE_CARDINALITY)
    dataset->cardinality = UNKNOWN_CARDINALITY;
  numbers[CYCLE_LENGTH] = 1;
  numbers[BLOCK_LENGTH] = 1;
  if (ctx->op->variant == ONE_AT_A_TIME) return OK;
  int64_t calls = INT64_MAX;
  if (ctx->op->variant == PARALLEL) TRY(parallelism_input(ctx, ctx->num_inputs - 1, &calls));
  TRY(positive_input(ctx, end + 1, "block_length", &numbers[BLOCK_LENGTH]));
  TRY(scalar_input(ctx, end, &numbers[CYCLE_LENGTH]));
  if (numbers[CYCLE_LENGTH] != AUTOTUNE)
    return positive_input(ctx, end, "cycle_length", &numbers[CYCLE_LENGTH]);
  // The order of elements depends on this, so it is TensorFlow's choice.
  int cpus = usable_cpu_count();
  numbers[CYCLE_LENGTH] = calls == AUTOTUNE ? ceil_div(cpus, 3) : MIN(calls, cpus);
  return OK;
}

typedef struct InterleaveCursor {
  DataCursor cursor;        // Its position counts the elements of the current block.
  VEC(DataCursor *) cycle;  // It grows up to the cycle's length. An entry is NULL once it has ended.
  size_t turn, num_open;
} InterleaveCursor;

static void close_interleave(DataCursor *cursor) {
  InterleaveCursor *self = (InterleaveCursor *)cursor;
  VEC_EACH (open, &self->cycle) cursor_close(*open);
  vec_free(&self->cycle);
}

static void pass_turn(InterleaveCursor *self) {
  DataCursor *cursor = &self->cursor;
  size_t length =
      cursor->input->has_ended ? self->cycle.count : (size_t)cursor->dataset->numbers[CYCLE_LENGTH];
  self->turn = (self->turn + 1) % length;
  cursor->position = 0;
}

// Fills the entry whose turn it is from the input's next element, if there is one.
static Status *open_entry(OpContext *ctx, InterleaveCursor *self) {
  SCOPED(elements_free) Elements input = {0};
  SCOPED(elements_free) Elements results = {0};
  TRY(cursor_next(ctx, self->cursor.input, &input));
  if (!input.count) return OK;
  TRY(closure_call(&self->cursor.dataset->function, ctx, &input, NULL, &results));
  REQUIRE(results.count == 1, "Function must return a single scalar of dtype DT_VARIANT.");
  TRY(cursor_open_tensor(ctx, results.items, &self->cycle.items[self->turn]));
  self->num_open++;
  return OK;
}

static Status *next_interleaved(OpContext *ctx, DataCursor *cursor, Elements *element) {
  InterleaveCursor *self = (InterleaveCursor *)cursor;
  while (!element->count && (self->num_open || !cursor->input->has_ended)) {
    if (self->turn == self->cycle.count) TRY_ALLOC(VEC_PUSH(&self->cycle, NULL));
    DataCursor **entry = &self->cycle.items[self->turn];
    if (!*entry) TRY(open_entry(ctx, self));
    if (*entry) TRY(cursor_next(ctx, *entry, element));
    if (*entry && !element->count) {
      cursor_close(TAKE(*entry));
      self->num_open--;
    }
    cursor->position++;
    if (!element->count || cursor->position == cursor->dataset->numbers[BLOCK_LENGTH]) pass_turn(self);
  }
  return OK;
}

static const DatasetKind interleave_kind = {init_interleave, next_interleaved, .has_input = true,
                                            .cursor_size = sizeof(InterleaveCursor),
                                            .close = close_interleave};

OP_FAMILY(mapping_ops,  //
          DATASET_ROW("MapDataset", map_kind), DATASET_ROW("ParallelMapDataset", map_kind),
          DATASET_ROW("ParallelMapDatasetV2", map_kind), DATASET_ROW("FilterDataset", filter_kind),
          DATASET_ROW("ParallelFilterDataset", filter_kind), DATASET_ROW("TakeWhileDataset", take_while_kind),
          DATASET_ROW("ScanDataset", scan_kind),
          DATASET_ROW("FlatMapDataset", interleave_kind, .variant = ONE_AT_A_TIME),
          DATASET_ROW("InterleaveDataset", interleave_kind, .variant = SEQUENTIAL),
          DATASET_ROW("ParallelInterleaveDataset", interleave_kind, .variant = SEQUENTIAL),
          DATASET_ROW("ParallelInterleaveDatasetV2", interleave_kind, .variant = PARALLEL),
          DATASET_ROW("ParallelInterleaveDatasetV3", interleave_kind, .variant = PARALLEL),
          DATASET_ROW("ParallelInterleaveDatasetV4", interleave_kind, .variant = PARALLEL));
