// Iterators, which are resources that hold a cursor, and the ops that read a whole dataset.
#include <stdio.h>

#include "ops/data/dataset.h"
#include "ops/lookup/table.h"
#include "ops/state/optional.h"
#include "ops/string/text.h"

typedef struct Iterator {
  Resource resource;
  Attrs attrs;  // They give the types and shapes of its elements.
  char id[17];  // Its string handle.
  Mutex mutex;
  Condition is_free;
  const void *user;    // The thread that may use the cursor, which calls functions and so holds no lock.
  DataCursor *cursor;  // NULL until it is initialized.
} Iterator;

static void iterator_destroy(Object *object) {
  Iterator *iterator = (Iterator *)object;
  cursor_close(iterator->cursor);
  attrs_free(&iterator->attrs);
  resource_destroy(object);
}

static const ObjectType iterator_type = {"iterator", sizeof(Iterator), iterator_destroy};

static bool has_no_user(void *iterator) { return !((Iterator *)iterator)->user; }

static Status *iterator_acquire(const OpContext *ctx, Iterator *iterator, Iterator **acquired) {
  static _Thread_local char this_thread;
  LOCK(&iterator->mutex);
  REQUIRE_OR(FAILED_PRECONDITION, iterator->user != &this_thread,
             "An iterator cannot be used by a function of its own dataset");
  TRY(stop_wait(ctx->run->stop, &iterator->mutex, &iterator->is_free, has_no_user, iterator));
  iterator->user = &this_thread;
  *acquired = iterator;
  return OK;
}

static void iterator_yield(Iterator *iterator) {
  LOCK(&iterator->mutex);
  iterator->user = NULL;
  condition_broadcast(&iterator->is_free);
}
DEFINE_SCOPED(Iterator, iterator_yield)

static Status *acquire_input(const OpContext *ctx, int index, Iterator **acquired) {
  Iterator *iterator = NULL;
  TRY(tensor_object(IN(index), &iterator_type, &iterator));
  return iterator_acquire(ctx, iterator, acquired);
}

// Compares what two ops say of their elements, as far as both do.
static Status *check_same_elements(const Attrs *expected, const Attrs *given) {
  const Attr *types =
      attr_list(given, attrs_find(given, "Toutput_types") ? "Toutput_types" : "output_types", ATTR_TYPE);
  const Attr *shapes = attr_list(given, "output_shapes", ATTR_SHAPE);
  SCOPED(vec_free) Elements described = {0};
  for (int i = 0; i < types->count; i++)
    TRY_ALLOC(VEC_PUSH(&described, (Tensor){types->types[i],
                                            .shape = i < shapes->count ? shapes->shapes[i] : UNKNOWN_SHAPE}));
  return described.count ? check_components(expected, &described) : OK;
}

// --- Handles ---

static Status *set_up_iterator(void *resource, void *kernel) {
  Iterator *iterator = resource;
  snprintf(iterator->id, sizeof iterator->id, "%016jx", random_seed());
  return attrs_put_all(&iterator->attrs, &((const Kernel *)kernel)->attrs);
}

static Status *prepare_handle(Kernel *kernel, void *state) {
  TRY(kernel_resource(kernel, false, &iterator_type, set_up_iterator, kernel, state));
  return check_same_elements(&kernel->attrs, &(*(Iterator **)state)->attrs);
}

static Status *run_handle(OpContext *ctx) {
  return op_output_object(ctx, 0, *(Iterator **)ctx->kernel->state);
}

// The second output of version 2 is for deleting the iterator, which here goes with its last handle.
static Status *run_anonymous(OpContext *ctx) {
  SCOPED(object_release_scoped) Iterator *iterator = NULL;
  TRY(device_resource(ctx->kernel->device, (Str){0}, (Str){0}, &iterator_type, set_up_iterator,
                      (void *)ctx->kernel, &iterator));
  if (ctx->num_outputs > 1) TRY(op_alloc(ctx, 1, &SCALAR_SHAPE));
  return op_output_object(ctx, 0, iterator);
}

static Status *start_over(OpContext *ctx, Iterator *iterator, const Tensor *variant) {
  Dataset *dataset = NULL;
  SCOPED(cursor_close_scoped) DataCursor *cursor = NULL;
  TRY(tensor_dataset(variant, &dataset));
  TRY(check_same_elements(&iterator->attrs, &dataset->attrs));
  TRY(cursor_open(ctx, dataset, &cursor));
  SWAP(iterator->cursor, cursor);
  return OK;
}

static Status *run_make(OpContext *ctx) {
  SCOPED(iterator_yield_scoped) Iterator *iterator = NULL;
  TRY(acquire_input(ctx, 1, &iterator));
  return start_over(ctx, iterator, IN(0));
}

static Status *run_one_shot(OpContext *ctx) {
  SCOPED(iterator_yield_scoped) Iterator *iterator = NULL;
  TRY(iterator_acquire(ctx, *(Iterator **)ctx->kernel->state, &iterator));
  if (!iterator->cursor) {
    SCOPED(closure_free) Closure factory = {0};
    SCOPED(elements_free) Elements results = {0};
    TRY(closure_init(&factory, ctx, "dataset_factory", 0, 0));
    TRY(closure_call(&factory, ctx, NULL, NULL, &results));
    REQUIRE(results.count == 1,
            "The `dataset_factory` function must return a single scalar of dtype DT_VARIANT.");
    TRY(start_over(ctx, iterator, results.items));
  }
  return op_output_object(ctx, 0, iterator);
}

// --- String handles, for which the device holds the iterator under its id ---

typedef struct Alias {
  Resource resource;
  Iterator *iterator;
} Alias;

static void alias_destroy(Object *object) {
  object_release(((Alias *)object)->iterator);
  resource_destroy(object);
}

static Status *set_up_alias(void *alias, void *iterator) {
  REQUIRE_OR(NOT_FOUND, iterator, "No iterator has this string handle");
  ((Alias *)alias)->iterator = object_share(iterator);
  return OK;
}

// Makes the alias if there is none, and an iterator is given.
static Status *find_alias(const OpContext *ctx, Str id, Iterator *iterator, Alias **alias) {
  static const ObjectType alias_type = {"iterator's name", sizeof(Alias), alias_destroy};
  return device_resource(ctx->kernel->device, str_of("_iterators"), id, &alias_type, set_up_alias, iterator,
                         alias);
}

static Status *run_to_string(OpContext *ctx) {
  Iterator *iterator = NULL;
  SCOPED(object_release_scoped) Alias *alias = NULL;
  TRY(tensor_object(IN(0), &iterator_type, &iterator));
  TRY(find_alias(ctx, str_of(iterator->id), iterator, &alias));
  return set_string(OUT(0), 0, str_of(iterator->id));
}

static Status *run_from_string(OpContext *ctx) {
  SCOPED(object_release_scoped) Alias *alias = NULL;
  Str id = tensor_str(IN(0), 0);
  REQUIRE(id.size == sizeof alias->iterator->id - 1, "This is not the string handle of an iterator");
  TRY(find_alias(ctx, id, NULL, &alias));
  TRY(check_same_elements(ctx->attrs, &alias->iterator->attrs));
  return op_output_object(ctx, 0, alias->iterator);
}

static Status *run_delete(OpContext *ctx) {
  SCOPED(iterator_yield_scoped) Iterator *iterator = NULL;
  SCOPED(object_release_scoped) Alias *alias = NULL;
  TRY(acquire_input(ctx, 0, &iterator));
  cursor_close(TAKE(iterator->cursor));
  if (succeeded(find_alias(ctx, str_of(iterator->id), NULL, &alias)))
    device_forget(ctx->kernel->device, &alias->resource);
  return OK;
}

// --- The next element ---

static Status *take_next(OpContext *ctx, Elements *element) {
  SCOPED(iterator_yield_scoped) Iterator *iterator = NULL;
  TRY(acquire_input(ctx, 0, &iterator));
  REQUIRE_OR(
      FAILED_PRECONDITION, iterator->cursor,
      "GetNext() failed because the iterator has not been initialized. Run its MakeIterator op first.");
  return cursor_next(ctx, iterator->cursor, element);
}

static Status *shape_elements(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 0));
  return shape_from_output_shapes(ctx);
}

static Status *run_next(OpContext *ctx) {
  SCOPED(elements_free) Elements element = {0};
  TRY(take_next(ctx, &element));
  REQUIRE_OR(OUT_OF_RANGE, element.count, "End of sequence");
  return output_components(ctx, &element);
}

static Status *run_next_optional(OpContext *ctx) {
  SCOPED(elements_free) Elements element = {0};
  TRY(take_next(ctx, &element));
  if (element.count) TRY(check_components(ctx->attrs, &element));
  return output_optional(ctx, &element);
}

// --- Whole datasets ---

static Status *run_cardinality(OpContext *ctx) {
  Dataset *dataset = NULL;
  TRY(tensor_dataset(IN(0), &dataset));
  tensor_set_int(OUT(0), 0, dataset->cardinality);
  return OK;
}

static Status *run_single(OpContext *ctx) {
  SCOPED(cursor_close_scoped) DataCursor *cursor = NULL;
  SCOPED(elements_free) Elements element = {0};
  TRY(cursor_open_tensor(ctx, IN(0), &cursor));
  TRY(cursor_next(ctx, cursor, &element));
  REQUIRE(element.count, "Dataset was empty.");
  TRY(cursor_skip(ctx, cursor, 1));
  REQUIRE(cursor->has_ended, "Dataset had more than one element.");
  return output_components(ctx, &element);
}

static Status *run_reduce(OpContext *ctx) {
  SCOPED(closure_free) Closure function = {0};
  SCOPED(cursor_close_scoped) DataCursor *cursor = NULL;
  SCOPED(elements_free) Elements state = {0};
  TRY(closure_init(&function, ctx, "f", ctx->num_inputs, attr_type_count(ctx, "Targuments")));
  TRY(keep_inputs(ctx, 1, 1 + attr_type_count(ctx, "Tstate"), &state));
  TRY(cursor_open_tensor(ctx, IN(0), &cursor));
  while (true) {
    SCOPED(elements_free) Elements element = {0};
    SCOPED(elements_free) Elements next = {0};
    TRY(cursor_next(ctx, cursor, &element));
    if (!element.count) return output_components(ctx, &state);
    TRY(closure_call(&function, ctx, &state, &element, &next));
    SWAP(state, next);
  }
}

static Status *gather_column(const Backlog *pairs, size_t column, DType dtype, Tensor *values) {
  TRY(tensor_alloc(values, dtype, &SHAPE(backlog_size(pairs))));
  for (int64_t i = 0; i < backlog_size(pairs); i++) {
    const Elements *pair = backlog_at(pairs, i);
    REQUIRE(pair->count == 2, "Dataset should have two output types only");
    const Tensor *value = &pair->items[column];
    REQUIRE(value->dtype == dtype && tensor_rank(value) == 0, "The table's %s are %s scalars, not %s %s",
            column ? "values" : "keys", dtype_name(dtype), dtype_name(value->dtype),
            SHAPE_TEXT(&value->shape));
    TRY(copy_elements(dtype, tensor_at(values, i), value->data, 1));
  }
  return OK;
}

static Status *run_fill_table(OpContext *ctx) {
  Table *table = NULL;
  SCOPED(cursor_close_scoped) DataCursor *cursor = NULL;
  SCOPED(backlog_free) Backlog pairs = {0};
  SCOPED(tensor_release) Tensor keys = {0};
  SCOPED(tensor_release) Tensor values = {0};
  TRY(tensor_object(IN(0), &table_type, &table));
  REQUIRE(!table->kind.is_mutable, "Table %s is not initializable", table->resource.name);
  TRY(cursor_open_tensor(ctx, IN(1), &cursor));
  REQUIRE(cursor->dataset->cardinality != INFINITE_CARDINALITY, "A table cannot hold an endless dataset");
  TRY(backlog_fill(ctx, &pairs, cursor, INT64_MAX));
  REQUIRE_OR(OUT_OF_RANGE, backlog_size(&pairs), "The dataset for table %s is empty", table->resource.name);
  TRY(gather_column(&pairs, 0, table->kind.key_dtype, &keys));
  TRY(gather_column(&pairs, 1, table->kind.value_dtype, &values));
  return table_import(table, &keys, &values);
}

#define HANDLE(name, run, row_flags) \
  {name,                             \
   shape_scalars,                    \
   run,                              \
   .flags = (row_flags),             \
   .state_size = sizeof(Iterator *), \
   .prepare = prepare_handle,        \
   .destroy = object_release_scoped}
#define ANONYMOUS(name) {name, shape_scalars, run_anonymous, .flags = OP_OWN_OUTPUTS}
#define READER(name, shape, run) {name, shape, run, .flags = CALLER_FLAGS}

OP_FAMILY(iterator_ops,  //
          HANDLE("Iterator", run_handle, OP_OWN_OUTPUTS), HANDLE("IteratorV2", run_handle, OP_OWN_OUTPUTS),
          HANDLE("OneShotIterator", run_one_shot, CALLER_FLAGS), ANONYMOUS("AnonymousIterator"),
          ANONYMOUS("AnonymousIteratorV2"), ANONYMOUS("AnonymousIteratorV3"),
          {"MakeIterator", NULL, run_make}, {"DeleteIterator", NULL, run_delete},
          {"IteratorToStringHandle", shape_all_scalars, run_to_string},
          {"IteratorFromStringHandle", shape_all_scalars, run_from_string, .flags = OP_OWN_OUTPUTS},
          {"IteratorFromStringHandleV2", shape_all_scalars, run_from_string, .flags = OP_OWN_OUTPUTS},
          READER("IteratorGetNext", shape_elements, run_next),
          READER("IteratorGetNextSync", shape_elements, run_next),
          READER("IteratorGetNextAsOptional", shape_scalars, run_next_optional),
          READER("DatasetToSingleElement", shape_from_output_shapes, run_single),
          READER("ReduceDataset", shape_from_output_shapes, run_reduce),
          READER("InitializeTableFromDataset", NULL, run_fill_table),
          {"DatasetCardinality", shape_scalars, run_cardinality});
