// The compiler's intermediate representation: values in SSA form, with use lists, and instructions in nested
// regions. A region may use the values of the regions around it.
//
// Shapes are checked as instructions are built, so none but `opaque` and `gather` fails on its operands.
//
// A value is *dead* when it lies on the side of a `switch` that was not taken, and then has no data. An
// instruction with a *predicate* runs only if that value is alive. Its predicate covers all its operands, so
// whatever replaces it may take the same one.
#pragma once

#include "compiler/assumption.h"
#include "compiler/ir/dim.h"
#include "compiler/ir/map_ops.h"
#include "compute/conv/pooling.h"
#include "core/op/kernel.h"
#include "core/tensor/weight.h"

typedef struct Value Value;
typedef struct Instr Instr;
typedef struct Region Region;
typedef VEC(Value *) Values;
typedef VEC(Instr *) Instrs;

// A constant of up to this many elements is computed while compiling. A larger one is a Weight.
enum { SMALL_CONSTANT = 1 << 14, MAX_ELEMENTS = 2 * MAX_RANK };

#define EACH_OPCODE(X)                                                                                     \
  X(RESHAPE, "reshape")     /* The same elements in the same order. */                                     \
  X(PERMUTE, "permute")     /* Axis i of the result is axis order[i] of the operand. */                    \
  X(BROADCAST, "broadcast") /* Repeats axes of size 1. */                                                  \
  X(SLICE, "slice")         /* From starts[i], every steps[i]-th element along each axis. */               \
  X(CONCAT, "concat")       /* Along `axis`. */                                                            \
  X(PAD, "pad")             /* With zeros. */                                                              \
  X(GATHER, "gather")       /* (table, indices) along `axis`. An index out of range is an error. */        \
  X(IOTA, "iota")           /* start + i * step */                                                         \
  X(SIZES, "sizes")         /* The result's symbolic elements, as a tensor. */                             \
  X(MAP, "map")             /* Operands have the result's rank, and each size is the result's or 1. */     \
  X(REDUCE, "reduce")       /* Over `axes`, which stay with size 1. */                                     \
  X(SOFTMAX, "softmax")     /* Over the last axis. */                                                      \
  X(NORM, "norm")           /* x, less its mean if centred, over the root of its mean square + epsilon. */ \
  X(CONTRACT, "contract")   /* [..., m, k] by [..., k, n], or [..., k] by [k, n]. */                       \
  X(CONV, "conv")           /* Channels last, by a filter [taps..., inputs of a group, outputs]. */        \
  X(POOL, "pool")           /* Channels last. */                                                           \
  X(ATTENTION, "attention") /* contract(softmax(contract(q, k)), v), with the regions below. */            \
  X(FUSED, "fused")         /* The maps of its region, in one pass. */                                     \
  X(READ, "read")           /* The value of a variable that the program does not write. */                 \
  X(BUFFER, "buffer")       /* Memory that later instructions fill: see `destination`. */                  \
  X(OPAQUE, "opaque")       /* Any kernel of the op tables. */                                             \
  X(SWITCH, "switch")       /* (value, condition): one result is the value, and the other dead. */         \
  X(MERGE, "merge")         /* The first operand that is alive, and its index. */                          \
  X(JOIN, "join")           /* Is done, and alive, if its operand is as well as its predicate. */          \
  X(GATE, "gate")           /* Its operand, which no rewrite may take out from under the predicate. */     \
  X(IF, "if")               /* Runs the region that its operand picks, or else its only one. */            \
  X(WHILE, "while")         /* Its operands are carried through a condition and a body. */                 \
  X(SCAN, "scan")           /* A loop of known length: carried... -> (carried..., stacked items...) */     \
  X(FRAME, "frame")         /* Repeats its region until all that it carries is dead. */                    \
  X(CALL, "call")           /* Runs a node as a program of its own, compiled when it is reached. */        \
  X(FAIL, "fail")           /* A mistake, which counts only if a run reaches it. */                        \
  X(YIELD, "yield")         /* Ends a region, with its results. */

#define OPCODE_CONSTANT(name, text) IR_##name,
typedef enum Opcode { EACH_OPCODE(OPCODE_CONSTANT) } Opcode;

enum { WHILE_CONDITION, WHILE_BODY };
// A contract, conv or norm may have one region, its epilogue, whose argument is the bare result. Attention
// has two, whose arguments are the scores and the softmax's result. All these regions hold only maps.
enum { ATTENTION_SCORING, ATTENTION_WEIGHTING, ATTENTION_REGIONS };

typedef enum Reduction { REDUCE_SUM, REDUCE_MEAN, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN } Reduction;

// How an instruction runs together with the one before it.
typedef enum Join {
  JOIN_NONE,
  JOIN_MERGED,      // Products of one left operand, as a single job.
  JOIN_CHAINED,     // Convolutions that hand over bands of lines, so the earlier result is never whole.
  JOIN_CONCURRENT,  // Independent loops, each on its own thread.
} Join;

// For each spatial axis, in order. A transposed convolution has the window of the one that it reverses.
typedef struct Windowing {
  int64_t taps[WINDOW_AXES], strides[WINDOW_AXES], dilations[WINDOW_AXES];
  Dim before[WINDOW_AXES];  // The padding after follows from the sizes.
  int64_t groups;
  bool is_transposed;
  PoolKind pooling;
  bool counts_padding;  // As zeros, for a maximum.
} Windowing;

// The node that an instruction came from, for errors and traces.
typedef struct Origin {
  const char *scope, *name, *op;
  Device *device;
} Origin;

typedef struct Use {
  Value *value;  // NULL only for an absent predicate.
  Instr *user;
  struct Use *next, **link;
} Use;

struct Value {
  DType dtype;  // DT_INVALID for one that only says whether it is alive.
  const Dims *shape;
  Instr *producer;  // NULL for a constant or an argument.
  Region *owner;    // Of an argument.
  int index;        // Among its producer's results or its owner's arguments.
  Use *uses;

  const Tensor *constant;  // A constant is either of these two.
  Weight *weight;
  const Dim *elements;  // Of a short integer tensor that is constant or depends only on sizes.
  const Hints *hints;   // What a list holds, or NULL.
  bool is_invariant;    // It depends only on constants, so is the same in every run.
  bool is_ref;          // A version 1 variable, whose tensor is a resource.

  int id;
  int mark;    // See ir_new_mark.
  void *note;  // The current pass's own.
};

struct Instr {
  Opcode opcode;
  Region *parent;
  Instr *previous, *next;
  const Origin *origin;
  Use *operands, predicate;
  Value **results;
  Value *done;         // Alive once it has run. NULL unless something waits for that.
  Value *destination;  // If set, a buffer or a view of one, in which its one result is written.
  Region *regions;
  int num_operands, num_results, num_regions;

  bool has_effect;  // It, or something inside it, reads or changes state. Such instructions keep their order.
  bool is_kept;     // It runs even if nothing uses its results.
  bool may_block;
  bool runs_if_dead;  // It only waits for its predicate.
  bool is_int8;       // A contract, conv or gather whose weights are rounded to 8 bits.
  Join join;
  int order;  // See ir_renumber.
  int mark;
  void *note;

  union {
    int order_of_axes[MAX_RANK];  // Attention has one too, in which it stores its result.
    struct {
      const Dim *starts;
      const int64_t *steps;
    } slice;
    int axis;
    const int64_t *padding;  // Before and after, for each axis.
    struct {
      Dim start;
      int64_t step;
    } iota;
    MapOp map;
    struct {
      Reduction op;
      uint32_t axes;
    } reduce;
    struct {
      uint32_t axes;
      bool is_centred;
      float epsilon;
      int64_t groups;  // The last axis is cut into so many, of which each is normalised by itself.
    } norm;
    const Windowing *window;
    Variable *variable;
    struct {
      const OpKernel *op;
      const Attrs *attrs;
      bool is_pure;      // Its results depend on its operands alone.
      bool is_static;    // Its shape rule has seen all that it looks at, and need not be called again.
      bool has_no_rule;  // For an op on references.
      bool reads_a_row;  // It takes an item from a list that is known to be the rows of a tensor.
    } opaque;
    bool picks_by_truth;  // Else by index.
    struct {
      Dim length;  // A scan's first argument has no data, and its one size is the number of the iteration.
      int num_carried;  // A frame's last arguments come from its first yields, and the other yields exit.
    } loop;
    const struct Node *callee;
    const Status *error;
  };
};

struct Region {
  Instr *owner;  // NULL for the module's own.
  Value **arguments;
  int num_arguments;
  Instr *first, *last;  // Once it is complete, the last is its yield.
  bool may_block;       // Its instructions then run as their operands come, rather than in order.
};

// Sizes that an op's shape rule will tell from other sizes, before a run.
typedef struct ShapeQuery {
  const Instr *instr;  // For its kernel and attrs.
  Value **operands;
  int num_operands;
  Shape *samples;  // Of the results.
  int first_size;  // For the backend, as in an Atom.
} ShapeQuery;

typedef struct Module {
  Arena arena;
  DimTable dims;
  Region body;
  Assumptions assumptions;
  struct WeightStore *store;
  int threads;          // For folding.
  bool has_bad_sample;  // A shape rule has refused the request at hand.
  bool widens_halves;   // Values of half types stay in float32 from one op to the next.

  // After a failure, building gives `poison` and does nothing, so only drivers need to look.
  Status *error;
  Value poison;

  int num_values, last_mark;
  Map constants;
  VEC(Tensor *) tensors;  // The module holds a reference to each of these.
  VEC(Object *) objects;
  VEC(Attrs *) attrs;
  VEC(Status *) statuses;
} Module;

// --- The module ---

MUST_USE Status *module_new(struct WeightStore *store, int threads, Module **module);
void module_free(Module *module);
DEFINE_SCOPED(Module, module_free)
// Keeps the first failure, and tells whether there has been none. Takes the status.
bool module_note(Module *module, Status *status);
bool module_is_sound(Module *module);
MUST_USE Status *module_status(Module *module);
// These give NULL after noting the failure.
void *module_alloc(Module *module, size_t count, size_t size);
void *module_copy(Module *module, const void *data, size_t size);
Attrs *module_new_attrs(Module *module);
#define MODULE_NEW(module, Type, count) ((Type *)module_alloc(module, (size_t)(count), sizeof(Type)))
// A number that no value's or instruction's `mark` has yet.
static inline int ir_new_mark(Module *module) { return ++module->last_mark; }

// --- Values ---

Value *ir_new_value(Module *module, DType dtype, const Dims *shape);
// Equal small constants are one value.
Value *ir_constant(Module *module, const Tensor *tensor);
Value *ir_weight(Module *module, Weight *weight);
// The variable's present value, on the assumption that it stays. NULL if it has none.
Value *ir_variable_value(Module *module, Variable *variable);
// Gives the value these sizes, with a new late symbol for each unknown one.
void ir_set_shape(Module *module, Value *value, const Shape *shape);
Dim ir_late_size(Module *module, Value *value, int axis);

static inline int ir_rank(const Value *value) { return value->shape->rank; }
// A negative axis counts from the end.
static inline Dim ir_dim(const Value *value, int axis) {
  return value->shape->at[MAX(0, axis < 0 ? axis + ir_rank(value) : axis)];
}
static inline bool ir_is_constant(const Value *value) { return value->constant || value->weight; }
static inline bool ir_has_one_use(const Value *value) { return value->uses && !value->uses->next; }
// The instruction that makes the value, if it is of that kind.
static inline Instr *ir_made_by(const Value *value, Opcode opcode) {
  return value->producer && value->producer->opcode == opcode ? value->producer : NULL;
}
static inline Instr *ir_made_by_map(const Value *value, MapOp op) {
  return ir_made_by(value, IR_MAP) && value->producer->map == op ? value->producer : NULL;
}
Instr *ir_made_by_op(const Value *value, const char *op);
// Whether it is a real or integer constant of one element.
bool ir_is_number(const Value *value, double *number);
// The region in which it is made. NULL for a constant.
static inline Region *ir_home(const Value *value) {
  return value->producer ? value->producer->parent : value->owner;
}

#define EACH_USE(use, value) for (Use *use = (value)->uses; use; use = use->next)

void ir_set_use(Use *use, Value *value);
void ir_replace_uses(Value *value, Value *replacement);

// --- Instructions and regions ---

static inline Value *ir_operand(const Instr *instr, int index) { return instr->operands[index].value; }
static inline Value *ir_result(const Instr *instr) { return instr->results[0]; }
static inline bool ir_is_view(const Instr *instr) { return instr->opcode <= IR_SLICE; }
static inline bool ir_is_loop(const Instr *instr) {
  return instr->opcode >= IR_WHILE && instr->opcode <= IR_FRAME;
}
// One that cannot fail and has no effect, so may be moved or dropped freely.
static inline bool ir_is_total(const Instr *instr) {
  return instr->opcode < IR_READ && instr->opcode != IR_GATHER;
}
const char *ir_opcode_name(const Instr *instr);

// The body may remove or move the current instruction, and add others before it.
#define EACH_INSTR(instr, region)                                                                    \
  for (Instr *instr = (region)->first, *after_##instr; instr && (after_##instr = instr->next, true); \
       instr = after_##instr)

// Puts the instruction, from wherever it is, before `position`, or with NULL at the end of the region.
void ir_move(Instr *instr, Region *region, Instr *position);
// Nothing may use its results.
void ir_erase(Instr *instr);
// Erases it if it is total and unused, and then whatever that leaves so.
void ir_erase_if_unused(Instr *instr);
// Drops the operands for which `keeps` is false. The others close up.
void ir_keep_operands(Instr *instr, const bool *keeps);
// The same for results or arguments. Gives how many are left.
int ir_keep_values(Value **values, int count, const bool *keeps);
// The instruction of `region` that is or holds this one, or NULL.
Instr *ir_ancestor_in(const Instr *instr, const Region *region);
// Gives the region's instructions ascending values of `order`.
void ir_renumber(Region *region);
// Calls `visit` for every dimension that the instruction's results and parameters hold.
void ir_visit_dims(const Instr *instr, void (*visit)(Dim dim, void *context), void *context);
// Calls `visit` for every value that must be made before it: its operands and predicate, those that give its
// late symbols their values, and the same for all that it holds. Some may be its own, or lie within it.
void ir_visit_inputs(const Instr *instr, void (*visit)(Value *value, void *context), void *context);
// Whether the value is made within the instruction's regions, or by the instruction itself.
bool ir_is_inside(const Value *value, const Instr *instr);
bool ir_is_static(const Instr *instr);  // All those are.
// False for a reshape that splits or merges axes.
bool ir_keeps_axes(const Instr *view);
// Whether that size is a late symbol that gets its value there, and whether any of its results has such a
// size.
bool ir_binds_size(const Value *value, int axis);
bool ir_binds_symbols(const Instr *instr);

// Whether a mapping can do the instruction's work: it is a map that can be computed in float32.
bool ir_is_float_map(const Instr *instr);

// --- For people and tests ---

void ir_print(Module *module, StrBuilder *text);
// A node's name may hold anything, and must not break the line.
void ir_print_name(const char *name, StrBuilder *text);
// The instruction's parameters, as the printer gives them.
void ir_print_parameters(const Instr *instr, StrBuilder *text);
// INTERNAL if the module breaks a rule of this file.
MUST_USE Status *ir_verify(Module *module);
