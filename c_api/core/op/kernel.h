// How an op is implemented: one row in its family's table, with a shape rule and a run function.
//
// The shape rule serves static inference and run-time checking alike. It checks the inputs' shapes and the
// attrs, and sets the outputs' shapes. While a graph is built, shapes may be partly unknown and values
// absent, and it says what it can. Before a run, it sees real tensors; then each output whose shape it has
// fully given is allocated, and `run` fills it, relying on every check that the rule made.
#pragma once

#include "base/cancel.h"
#include "base/confinement.h"
#include "base/memory.h"
#include "base/pool.h"
#include "core/device/device.h"
#include "core/op/op_def.h"
#include "core/tensor/workspace.h"

typedef struct OpContext OpContext;
typedef struct Kernel Kernel;

enum OpFlag {
  // Nothing is allocated for `run`, which gives every output itself (op_alloc, op_share, op_forward).
  OP_OWN_OUTPUTS = 1 << 0,
  // Output 0 is input 0's elements, under the shape that the rule gives. It needs no `run`.
  OP_VIEW = 1 << 1,
  // Output 0 may be the very memory of an input that has its type and element count, if that is no longer
  // needed.
  OP_IN_PLACE = 1 << 2,
  // The outputs depend on the inputs' shapes alone, so `run` may be given inputs without data.
  OP_SHAPES_ONLY = 1 << 3,
  // Not to be folded or merged, though its signature is not stateful: it reads a file, say.
  OP_IMPURE = 1 << 4,
  // It writes to no variable that it is given, so plans may take those for constants.
  OP_READS_RESOURCES = 1 << 5,
  // It may wait for another op. It does so with stop_wait.
  OP_BLOCKS = 1 << 6,
  // The runtime carries it out itself (calls, control flow); the row has at most a shape rule.
  OP_BY_RUNTIME = 1 << 7,
  // `run` is given half and bfloat16 inputs and outputs as float32 tensors.
  OP_WIDEN_HALVES = 1 << 8,
  // It takes and gives dead values, which have no data.
  OP_DEAD_VALUES = 1 << 9,
  // It calls functions, which may write to any variable and not only to those that it is given.
  OP_CALLS_FUNCTIONS = 1 << 12,
  // The row is that of an AddedKernel.
  OP_ADDED = 1 << 15,
};

typedef struct OpKernel {
  const char *name;
  Status *(*shape)(OpContext *ctx);  // NULL leaves every output unknown.
  // Is not called for a pure op whose outputs are all allocated and empty. Threads may call it at once.
  Status *(*run)(OpContext *ctx);
  DTypeSet types;  // What it serves of attr "T", or else "dtype"; 0 for all that the signature allows.
  unsigned flags;
  int variant;  // These two tell apart the rows that share functions.
  const void *data;
  // For what is costly or must last (a compiled pattern, a random stream): `prepare` fills `state_size`
  // zeroed bytes once for each node, and `destroy` releases them, even after `prepare` failed. Shape rules
  // get no state.
  size_t state_size;
  Status *(*prepare)(Kernel *kernel, void *state);
  void (*destroy)(void *state);
} OpKernel;

typedef struct OpFamily {
  const OpKernel *rows;
  size_t count;
} OpFamily;

// Ends ops/**/NAME_ops.c, which the build finds by its name: OP_FAMILY(NAME_ops, {"Neg", ...}, {"Abs", ...});
#define OP_FAMILY(family, ...)                           \
  static const OpKernel family##_rows[] = {__VA_ARGS__}; \
  const OpFamily family = {family##_rows, COUNT_OF(family##_rows)}

// A row made ready for one node, or for one set of eager attrs.
struct Kernel {
  RefCount refs;
  const OpKernel *op;
  const char *name;  // The node's; for an eager op, the op's.
  Attrs attrs;
  Device *device;  // NULL while a graph folds constants.
  void *state;
};

// What is known of a value beyond its type and shape, during static inference. All zeros is nothing.
typedef struct Hints {
  bool has_elements;  // It is an integer scalar or vector, and these are its elements (UNKNOWN where they
                      // are).
  Shape elements;
  DType held_dtype;  // If set, it is a variable or a list, which holds tensors of this type and shape.
  Shape held_shape;
} Hints;

// What the ops of one run share, on one thread.
typedef struct RunState {
  int threads;  // The budget for parallel_for.
  const Stop *stop;
  Workspace *workspace;  // Or NULL.
  int64_t step_id;
  struct Collectives *collectives;
  const struct Rendezvous *rendezvous;     // Or NULL.
  struct Runtime *runtime;                 // For plugins' kernels. NULL while constants are folded.
  const struct FunctionCaller *functions;  // NULL while constants are folded.
  const Confinement *confinement;          // NULL unless the run is confined.
  bool forbids_spinning;
} RunState;

struct OpContext {
  const OpKernel *op;
  const Attrs *attrs;  // Checked against the signature, with defaults.
  int num_inputs, num_outputs;
  // In a shape rule, `data` may be read only after value_is_known(). An input or output whose signature says
  // "ref" is, in a run, a resource scalar that holds a Variable; the rule of such an op is then not called.
  const Tensor *const *inputs;
  Tensor *outputs;  // Each comes with its dtype, and an unknown shape.

  // For shape rules during static inference; otherwise NULL.
  const Hints *const *input_hints;  // Its entries may be NULL too.
  Hints *output_hints;
  bool missed_a_value;

  // For `run`.
  const Kernel *kernel;
  const RunState *run;
  uint64_t last_uses;  // Bit i: nothing will read input i after this op.
  Buffer *scratch;
};

#define IN(index) (ctx->inputs[index])
#define OUT(index) (&ctx->outputs[index])
#define IN_SHAPE(index) (&ctx->inputs[index]->shape)
#define OUT_SHAPE(index) (&ctx->outputs[index].shape)

// --- For shape rules ---

// Always true before a run. Asking is how a plan learns that the rule must be called again with the value.
static inline bool value_is_known(OpContext *ctx, int index) {
  ctx->missed_a_value |= !IN(index)->data;
  return IN(index)->data;
}
static inline const Hints *input_hints(const OpContext *ctx, int index) {
  return ctx->input_hints ? ctx->input_hints[index] : NULL;
}

// Both pass if the rank is unknown.
MUST_USE Status *require_rank(const OpContext *ctx, int index, int rank);
MUST_USE Status *require_rank_between(const OpContext *ctx, int index, int lowest, int highest);
MUST_USE Status *require_shape(const OpContext *ctx, int index, const Shape *shape);  // As far as known.
// Checks the rank as well, and gives the shape with that rank even if the input's is unknown.
MUST_USE Status *shape_with_rank(const OpContext *ctx, int index, int rank, Shape *shape);
// The shape that an integer vector's elements spell, as far as they are known. A negative element is an
// error.
MUST_USE Status *shape_from_input(OpContext *ctx, int index, Shape *shape);
// The same, but -1 is an unknown dimension, and the scalar -1 an unknown rank.
MUST_USE Status *partial_shape_from_input(OpContext *ctx, int index, Shape *shape);
// A scalar that gives a dimension: UNKNOWN if its value is. A negative one is an error.
MUST_USE Status *dim_from_input(OpContext *ctx, int index, int64_t *dim);

// Common rules.
Status *shape_unchanged(OpContext *ctx);    // Output 0 is like input 0.
Status *shape_all_same(OpContext *ctx);     // All inputs have one shape, which is output 0's.
Status *shape_scalars(OpContext *ctx);      // Every output is a scalar.
Status *shape_all_scalars(OpContext *ctx);  // And so must every input be.
Status *shape_broadcast_inputs(OpContext *ctx);

// --- For `run` ---

// Each replaces whatever the output holds. op_alloc's plain elements are not initialised.
MUST_USE Status *op_alloc(OpContext *ctx, int output, const Shape *shape);
MUST_USE Status *op_alloc_zeros(OpContext *ctx, int output, const Shape *shape);
MUST_USE Status *op_output_object(OpContext *ctx, int output, void *object);  // Takes a new reference.
void op_share(OpContext *ctx, int output, const Tensor *tensor);
// Gives the output the input's value, to be changed in place: its memory if that is free to take, else a
// copy.
MUST_USE Status *op_forward(OpContext *ctx, int input, int output);
// Whether this op holds the only reference to the input's memory, and so may write to it.
bool op_owns_input(const OpContext *ctx, int input);

// Aligned, uninitialised memory that lasts until `run` returns. NULL on failure or overflow.
MUST_USE void *op_scratch(OpContext *ctx, int64_t count, size_t size);
#define SCRATCH(Type, count) ((Type *)op_scratch(ctx, count, sizeof(Type)))
// An integer tensor's elements as int64_t, in scratch memory if they need converting. NULL without memory.
MUST_USE const int64_t *op_indices(OpContext *ctx, const Tensor *tensor);

// The resource that attrs "container" and "shared_name" name, on the kernel's device. With no shared name it
// is the node's own, under the node's name if `by_node_name`. For `prepare`.
MUST_USE Status *kernel_resource(Kernel *kernel, bool by_node_name, const ObjectType *type, ResourceInit init,
                                 void *context, void *resource_pointer);

// --- For those who run kernels ---

// The built-in kernels, which api/ hands over before anything is looked up.
MUST_USE Status *kernels_install(const OpFamily *const *families, size_t count);
// The built-in row, or the one that holds the shape rule of a plugin's op, or NULL.
const OpKernel *kernel_find(Str op_name);
// The row that runs the op with these attrs, which may be a plugin's. NOT_FOUND if there is none.
MUST_USE Status *kernel_choose(const char *op_name, const Attrs *attrs, const OpKernel **op);
void kernels_visit(void (*visit)(const OpKernel *op, void *context), void *context);

// NOT_FOUND if the row does not serve the attrs' type.
MUST_USE Status *kernel_check_types(const OpKernel *op, const Attrs *attrs);
// Checks the types, shares the attrs and prepares the state.
MUST_USE Status *kernel_new(const OpKernel *op, const char *name, const Attrs *attrs, Device *device,
                            Kernel **kernel);
void kernel_release(Kernel *kernel);
DEFINE_SCOPED(Kernel, kernel_release)

// Calls the shape rule. The outputs hold their dtypes, and no tensors.
MUST_USE Status *op_infer(OpContext *ctx);
// After op_infer on the same inputs: allocates and runs. On failure the outputs hold no tensors.
MUST_USE Status *op_run(OpContext *ctx);
// Runs a pure op once, outside any plan. The outputs hold their dtypes, and no tensors.
MUST_USE Status *op_evaluate(const OpKernel *op, const Attrs *attrs, const Tensor *const *inputs,
                             int num_inputs, Tensor *outputs, int num_outputs, const RunState *run);
