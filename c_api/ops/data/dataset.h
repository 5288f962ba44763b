// tf.data. A dataset is an immutable recipe in a variant, and a cursor is one pass over its elements. All
// work is done in order, on the thread that asks for an element.
#pragma once

#include "ops/control/calling.h"

enum { INFINITE_CARDINALITY = -1, UNKNOWN_CARDINALITY = -2, AUTOTUNE = -1 };

typedef struct Dataset Dataset;
typedef struct DataCursor DataCursor;

// The `data` of a dataset op's row.
typedef struct DatasetKind {
  // Checks the op's inputs, and fills in what the kind needs of the dataset. May be NULL.
  Status *(*init)(OpContext *ctx, Dataset *dataset);
  // Appends the components of the next element, or nothing at the end. It is not called again after that.
  Status *(*next)(OpContext *ctx, DataCursor *cursor, Elements *element);
  bool has_input;      // The op's first input is a dataset. A cursor over it is opened with this one's.
  size_t cursor_size;  // Of a struct that starts with a DataCursor, if the kind needs more.
  Status *(*open)(OpContext *ctx, DataCursor *cursor);  // Both may be NULL.
  void (*close)(DataCursor *cursor);
} DatasetKind;

struct Dataset {
  Object object;
  const DatasetKind *kind;
  Attrs attrs;          // The op's.
  Elements inputs;      // The op's.
  Dataset *input;       // Held by `inputs`.
  int64_t cardinality;  // The input's, unless `init` changes it.
  int64_t numbers[4];   // These three are the kind's to use.
  Closure function;
  Object *shared;           // What its cursors have in common.
  Confinement confinement;  // What it was made under, since another run may ask for its elements.
};

struct DataCursor {
  Dataset *dataset;
  DataCursor *input;
  int64_t position;  // The kind's to use.
  bool has_ended;
};

MUST_USE Status *tensor_dataset(const Tensor *tensor, Dataset **dataset);
// A dataset whose elements are the tensors in turn.
MUST_USE Status *dataset_of_tensors(const Elements *tensors, Tensor *variant);

// In these, `ctx` is that of the op that is asking for elements.
MUST_USE Status *cursor_open(OpContext *ctx, Dataset *dataset, DataCursor **cursor);
MUST_USE Status *cursor_open_tensor(OpContext *ctx, const Tensor *variant, DataCursor **cursor);
// `element` comes empty, and stays so at the end or on failure. After a failure, the cursor can go on.
MUST_USE Status *cursor_next(OpContext *ctx, DataCursor *cursor, Elements *element);
// Drops up to `count` elements.
MUST_USE Status *cursor_skip(OpContext *ctx, DataCursor *cursor, int64_t count);
void cursor_close(DataCursor *cursor);  // Accepts NULL.
DEFINE_SCOPED(DataCursor, cursor_close)

// Elements that are waiting, oldest first. All zeros is empty.
typedef struct Backlog {
  VEC(Elements) slots;
  size_t first;
} Backlog;

static inline int64_t backlog_size(const Backlog *backlog) {
  return (int64_t)(backlog->slots.count - backlog->first);
}
static inline Elements *backlog_at(const Backlog *backlog, int64_t index) {
  return &backlog->slots.items[backlog->first + (size_t)index];
}
// Both move the element.
MUST_USE Status *backlog_push(Backlog *backlog, Elements *element);
void backlog_pop(Backlog *backlog, Elements *element);
// Takes elements from the cursor until there are `size`, or it ends.
MUST_USE Status *backlog_fill(OpContext *ctx, Backlog *backlog, DataCursor *cursor, int64_t size);
void backlog_free(Backlog *backlog);

// For `init`. Reads an input that must be an integer or bool scalar.
MUST_USE Status *scalar_input(const OpContext *ctx, int index, int64_t *value);
// The same, for one that must be above zero. `name` is for the message.
MUST_USE Status *positive_input(const OpContext *ctx, int index, const char *name, int64_t *value);
// Reads an input that is a number of parallel calls, which nothing else here depends on.
MUST_USE Status *parallelism_input(const OpContext *ctx, int index, int64_t *value);
// Sets the dataset's function, whose captured values start at that input. Gives the input after them.
MUST_USE Status *function_input(const OpContext *ctx, Dataset *dataset, int first, int *end);

Status *run_dataset(OpContext *ctx);
#define DATASET_ROW(name, kind, ...)                         \
  {name,                                                     \
   shape_scalars,                                            \
   run_dataset,                                              \
   .flags = OP_OWN_OUTPUTS | OP_IMPURE | OP_READS_RESOURCES, \
   .data = &(kind),                                          \
   __VA_ARGS__}

// What two families share: applying the dataset's function to the next element of the cursor's input.
MUST_USE Status *next_mapped(OpContext *ctx, DataCursor *cursor, Elements *element);
extern const DatasetKind shuffle_kind;

// A negative `times` is without end.
static inline int64_t repeated_cardinality(int64_t cardinality, int64_t times) {
  if (cardinality == 0 || times == 0) return 0;
  if (times < 0) return INFINITE_CARDINALITY;
  return cardinality < 0 ? cardinality : dim_multiply(cardinality, times);
}
