// For the kernels that call a function of their graph or context.
#pragma once

#include "ops/state/elements.h"

#define CALLER_FLAGS (OP_OWN_OUTPUTS | OP_IMPURE | OP_CALLS_FUNCTIONS)

// A function, with the values that follow its other arguments. All zeros is none.
typedef struct Closure {
  Object *callable;
  Elements captured;
} Closure;

// The function that the attr names, over the op's last `num_captured` inputs before input `end`.
MUST_USE Status *closure_init(Closure *closure, const OpContext *ctx, const char *attr, int end,
                              int num_captured);
void closure_free(Closure *closure);
// Calls it on the tensors of `first` and then `second`, either of which may be NULL. `results` comes empty.
MUST_USE Status *closure_call(const Closure *closure, const OpContext *ctx, const Elements *first,
                              const Elements *second, Elements *results);

// Appends the inputs [first, end), to be held beyond the run.
MUST_USE Status *keep_inputs(const OpContext *ctx, int first, int end, Elements *elements);
// Checks the tensors against attrs "output_types" and "output_shapes", or whichever of them is there.
MUST_USE Status *check_components(const Attrs *attrs, const Elements *components);
// Gives them as the op's outputs, whose types they must have.
MUST_USE Status *output_components(OpContext *ctx, const Elements *components);
// A shape rule: the outputs have the shapes of attr "output_shapes".
Status *shape_from_output_shapes(OpContext *ctx);

static inline int attr_type_count(const OpContext *ctx, const char *name) {
  return attr_list(ctx->attrs, name, ATTR_TYPE)->count;
}
