// Variables, of both TensorFlow generations. Readers share the value; a writer copies it first if any do.
#pragma once

#include "core/device/device.h"
#include "core/tensor/weight.h"

typedef struct Variable {
  Resource resource;
  Mutex mutex;
  Tensor value;           // None until it is assigned. With `frozen`, only its type and shape.
  Weight *frozen;         // Holds the value from when a plan takes it for a constant, until the next write.
  Shape declared_shape;   // As its handle op gave it.
  atomic_ullong version;  // Raised by every write.
} Variable;

extern const ObjectType variable_type;

// A new reference to the variable that a handle op names. With no shared name, it goes by `node_name`.
MUST_USE Status *variable_find(Device *device, const Attrs *attrs, const char *node_name,
                               Variable **variable);

static inline MUST_USE Status *tensor_variable(const Tensor *handle, Variable **variable) {
  return tensor_object(handle, &variable_type, variable);
}

// FAILED_PRECONDITION if it has no value. `dtype` is what the caller expects, or DT_INVALID for any.
MUST_USE Status *variable_read(Variable *variable, DType dtype, Tensor *value);
// For one who will read it many times. Gives the value, if there is one, as a new reference to a weight if it
// has more than `most_small` plain elements, and otherwise as a tensor. `version` is the one that it goes
// with.
MUST_USE Status *variable_freeze(Variable *variable, int64_t most_small, Tensor *small, Weight **weight,
                                 uint64_t *version);
// False if it has no value.
bool variable_describe(Variable *variable, DType *dtype, Shape *shape);
// With `same_shape`, a value that is there must have the new one's shape.
MUST_USE Status *variable_assign(Variable *variable, const Tensor *value, bool same_shape);
// Gives a variable that has no value, and is declared with the weight's shape, that weight. Otherwise false.
bool variable_adopt(Variable *variable, Weight *weight);
bool variable_is_initialized(Variable *variable);
// Returns whether it had a value.
bool variable_clear(Variable *variable);

enum { MAX_UPDATED_VARIABLES = 8 };

// Variables that are locked for writing in place.
//
//   SCOPED(update_end) Update update = {0};
//   TRY(update_begin(&update, ctx->inputs, 3, DT_FLOAT));  // The first three inputs are handles.
//   float *weights = update.values[0]->data;
typedef struct Update {
  Tensor *values[MAX_UPDATED_VARIABLES];  // In the order of the handles.
  Variable *locked[MAX_UPDATED_VARIABLES];
  int num_locked;
} Update;

MUST_USE Status *update_begin(Update *update, const Tensor *const *handles, int count, DType dtype);
void update_end(Update *update);
