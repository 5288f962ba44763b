// What the fusion rules share. A rule looks back from one step at those that feed it, and may rewrite it to
// do their work too. Steps that are left with no reader fall away, and the rewritten step inherits their
// guards.
#pragma once

#include "core/op/fused.h"
#include "runtime/planner/builder.h"

typedef struct Fuser {
  Builder *builder;
  Step *step;     // The one that rules look back from.
  Value *unused;  // An empty vector, for the parts that a tail lacks.
} Fuser;

// A rule leaves the step alone unless it matches.
typedef Status *(*Rule)(Fuser *fuser);

bool step_is(const Step *step, const char *op);  // "Add" stands for AddV2 and BiasAdd too. Accepts NULL.
bool is_plain_batch_norm(const Step *step);      // One whose statistics nothing reads.
// The pure step on the same device whose first output this is, or NULL.
Step *source_of(const Fuser *fuser, const Value *value);
// The same, if it is of that op and, for the second, nothing else reads the value.
Step *made_by(const Fuser *fuser, const Value *value, const char *op);
Step *made_only_by(const Fuser *fuser, const Value *value, const char *op);
// Looks back through reshapes that nothing else reads.
Value *before_views(const Fuser *fuser, Value *value);

bool is_all_ones(const Attrs *attrs, const char *name);   // A list of integers.
bool scalar_of_value(const Value *value, float *scalar);  // For a float constant of one element.
// Whether it is a float vector, in effect, with an element for each of the last `channels` of `shape`.
bool is_per_channel(const Value *value, const Shape *shape, int64_t channels);
// For a scalar or per-channel constant.
static inline float channel_at(const Value *value, int64_t channel) {
  return ((const float *)value->tensor.data)[tensor_count(&value->tensor) == 1 ? 0 : channel];
}
// A constant vector for the caller to fill.
MUST_USE Status *new_channels(Fuser *fuser, int64_t channels, Value **value, float **data);
MUST_USE Status *new_shape_constant(Fuser *fuser, const Shape *shape, Value **value);

// An op with one output, on its way to becoming a step.
enum { MAX_DRAFT_INPUTS = 1 + MAX_LINKS * LINK_INPUTS };
typedef struct Draft {
  const char *op;
  Attrs *attrs;
  Value *inputs[MAX_DRAFT_INPUTS];
  int num_inputs;
} Draft;

// Starts with a copy of the attrs, which may be NULL.
MUST_USE Status *draft_new(Fuser *fuser, const char *op, const Attrs *attrs, Value *const *inputs, int count,
                           Draft *draft);
// Puts a new step before the current one.
MUST_USE Status *insert(Fuser *fuser, const Draft *draft, Value **output);
MUST_USE Status *insert_typed(Fuser *fuser, const Draft *draft, DType dtype, Value **output);
MUST_USE Status *insert_reshape(Fuser *fuser, Value *value, const Shape *shape, Value **output);
MUST_USE Status *rewrite(Fuser *fuser, const Draft *draft);
void replace_input(Step *step, int index, Value *value);
// Makes the current step give the value's elements, under the shape that it had.
MUST_USE Status *rewrite_as_view(Fuser *fuser, Value *value);
// Passes the guards of the steps that fell away on to those that were guarded by them.
MUST_USE Status *inherit_guards(Builder *builder, Step *step);

// The rules: see the file of each.
MUST_USE Status *simplify(Fuser *fuser);
MUST_USE Status *fuse_activation(Fuser *fuser);
MUST_USE Status *fuse_layer_norm(Fuser *fuser);
MUST_USE Status *fuse_padding(Fuser *fuser);
MUST_USE Status *fuse_dilation(Fuser *fuser);
MUST_USE Status *fuse_projection(Fuser *fuser);
MUST_USE Status *fuse_transposes(Fuser *fuser);
MUST_USE Status *fuse_attention(Fuser *fuser);
MUST_USE Status *fuse_tail(Fuser *fuser);
MUST_USE Status *fuse_chain(Fuser *fuser);
MUST_USE Status *hoist_projections(Fuser *fuser);  // This one is for loops.

// A product of up to MAX_FACTORS values and a number.
enum { MAX_FACTORS = 3 };
typedef struct Product {
  double coefficient;
  Value *factors[MAX_FACTORS];
  int count;  // Past MAX_FACTORS if there are too many.
} Product;

// Takes apart multiplications, negations and divisions by scalars, as far as nothing else reads them.
Product product_of(const Fuser *fuser, Value *value);
Product product_made_by(const Fuser *fuser, const Step *step);  // However many read the step itself.
// Takes a factor that this op makes out of the product. NULL if it has none.
Step *take_factor(const Fuser *fuser, Product *product, const char *op);
// Takes out a constant with an element for each channel of `shape`, or gives NULL.
Value *take_channels(Product *product, const Shape *shape);
bool is_near(double value, double wanted);  // To the precision that constants are written with.
