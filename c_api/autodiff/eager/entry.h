// One eager op as a recorder keeps it, and the way from its outputs' gradients to its inputs'.
#pragma once

#include "autodiff/rule.h"
#include "runtime/eager/prepared.h"

// What tells tensors apart on a tape. All handles of one variable have the same.
uint64_t handle_id(Handle *handle);
static inline Str id_key(const uint64_t *id) { return (Str){(const char *)id, sizeof *id}; }
// The type and shape that its gradient has: for a variable, those of its value.
MUST_USE Status *handle_facts(Handle *handle, DType *dtype, Shape *shape);
// Checks a gradient or a tangent against the tensor that it goes with.
MUST_USE Status *check_goes_with(Handle *given, Handle *tensor, const char *what);

// A gradient that a client computes. `backward` fills an array of NULLs with new references.
typedef struct Backward {
  Object object;
  Status *(*call)(struct Backward *backward, Handle *const *dys, int num_outputs, Handle **dxs,
                  int num_inputs);
} Backward;

typedef struct Operand {
  uint64_t id;
  DType dtype;
  Shape shape;
  Handle *handle;  // NULL unless the gradient needs its elements.
  bool is_tracked;
} Operand;

typedef struct Entry {
  Object object;
  Context *context;
  Prepared *prepared;  // What ran, or NULL.
  // One of these gives the gradient. With none, the op has no rule.
  const GradientRule *rule;
  struct Derivative *derivative;
  Backward *backward;
  struct Derivative *outermost;  // With nested recorders, the one whose forward half `prepared` calls.
  int num_inputs, num_outputs;
  Operand *inputs, *outputs;
} Entry;

MUST_USE Entry *entry_new(Context *context);  // NULL without memory.
// Fills in the operands, once the way to the gradient is set.
MUST_USE Status *entry_describe(Entry *entry, Handle *const *inputs, int num_inputs, Handle *const *outputs,
                                int num_outputs);
// The outputs after these were only saved for the gradient.
int entry_num_results(const Entry *entry);
// `dys` may have NULLs. Fills an array of NULLs with new references, for the wanted inputs that have a
// gradient.
MUST_USE Status *entry_backward(Entry *entry, Handle *const *dys, const bool *wants, Handle **dxs);

typedef VEC(Handle *) Handles;
void handles_free(Handles *handles);  // Releases each that is not NULL.
MUST_USE Status *handles_of_nulls(Handles *handles, int count);
// Each gives a new reference, made in the sight of the thread's recorders.
MUST_USE Status *handle_sum(Context *context, Handle *a, Handle *b, Handle **sum);
MUST_USE Status *handle_filled_like(Context *context, Handle *like, double value, Handle **filled);
