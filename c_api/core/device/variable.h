// Variables, of both TensorFlow generations. Readers share the value; a writer copies it first if any do.
#pragma once

#include "core/device/device.h"

typedef struct Variable {
  Resource resource;
  Mutex mutex;
  Tensor value;             // None until it is assigned. Only variable.c may share it, as it may be hollow.
  Shape declared_shape;     // As its handle op gave it.
  atomic_ullong version;    // Raised by every write.
  atomic_int spoilt_plans;  // How often a write has undone a plan that took the value for a constant.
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
// Shares its value, if it has one, and gives the version that this goes with.
uint64_t variable_snapshot(Variable *variable, Tensor *value);
// With `same_shape`, a value that is there must have the new one's shape.
MUST_USE Status *variable_assign(Variable *variable, const Tensor *value, bool same_shape);
bool variable_is_initialized(Variable *variable);
// Returns whether it had a value.
bool variable_clear(Variable *variable);
// For a step that has run, is the only reader of this value in its plan, and will read just its derived form
// from now on. If nothing else holds the value, its elements are freed until the variable is next read.
void variable_hollow(Variable *variable, Buffer *value);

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
