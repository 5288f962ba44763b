// Lowering StableHLO's ops, one at a time, with every call inlined. An op is a row in one of the tables
// below.
//
// Quantized numbers and float8 are held as floats, and each result is rounded to its type's grid. Integers of
// 2 and 4 bits are held in bytes, and each result is wrapped.
#pragma once

#include "stablehlo/building/primitives.h"
#include "stablehlo/bytecode/vhlo.h"

typedef struct HloValue {
  const HloType *type;
  Port port;                     // None for a token or a tuple.
  Port sizes;                    // If there are any, `port` has yet to be broadcast to them.
  const struct HloValue *items;  // Of a tuple.
} HloValue;

typedef struct Lowering {
  Emitter emitter;
  Bytecode code;
  Map functions;          // Of HloFunction, by name.
  Map constants;          // Of Tensor, by the address of the attribute.
  const Attr *callbacks;  // The TensorFlow functions that the module may call.
  bool skips_assertions, error_has_origin;
  bool is_resizing;  // Within jax.image.resize. It is only a hint, and changes no answer.
  int depth;
  int64_t work;  // Ops and values so far, which calls multiply.
} Lowering;

typedef struct HloFunction {
  const Block *body;
  bool is_running;
} HloFunction;

typedef struct Site {
  Lowering *lowering;
  Emitter *e;
  const Operation *op;
  const struct Rule *rule;
  int count, num_results;
  const HloValue *operands;
  Port *inputs;       // The operands' ports, each of a known rank.
  HloValue *results;  // They come with their types.
} Site;

enum RuleFlag {
  BROADCASTS = 1 << 0,    // It is elementwise, so its inputs need not be broadcast.
  TAKES_VALUES = 1 << 1,  // It reads `operands` and sets `results` itself, and these may be tuples or tokens.
  WHOLE_BYTES = 1 << 2,   // It depends on the width of its type, so does not serve narrow ones.
};
enum { ANY_COUNT = -1 };

typedef struct Rule {
  const char *name;  // NULL ends a table.
  // Gives the first result, and sets the ports of any others.
  Port (*lower)(Site *site);
  int num_operands;  // Or ANY_COUNT, for at least one unless it takes values.
  unsigned flags;
  const char *op;  // These two tell apart the rows that share a function.
  int variant;
} Rule;

extern const Rule hlo_elementwise_rules[], hlo_movement_rules[], hlo_layer_rules[], hlo_control_rules[],
    hlo_custom_call_rules[];
const Rule *find_lapack_rule(Str target);

#define INPUT(index) (site->inputs[index])
static inline const HloType *result_type(const Site *site) { return site->results[0].type; }
static inline DType result_dtype(const Site *site) { return result_type(site)->dtype; }
// Makes the node's outputs the results, and gives the first.
Port give_outputs(Site *site, Port first);
// The sizes of a result that must have a static shape.
Port result_sizes(Site *site);

// --- The driver ---

void lowering_free(Lowering *lowering);
// Reads the module, and finds its function "main".
MUST_USE Status *lowering_open(Lowering *lowering, Str module, HloFunction **main);
const HloType *type_of(Lowering *lowering, const SsaValue *value);
HloFunction *find_function(Lowering *lowering, Str name);
// Each gives the values that the block returns, and NULL after a failure.
const HloValue *lower_block(Lowering *lowering, const Block *block, const HloValue *arguments, int count,
                            int *num_results);
const HloValue *lower_function(Lowering *lowering, HloFunction *function, const HloValue *arguments,
                               int count, int *num_results);
// Checks the site against the rule, prepares its inputs, and lowers it.
void apply_rule(Site *site, const Rule *rule);
const Rule *find_rule(const Rule *table, Str name);
// False, after a failure, once the module has grown past its limit.
bool add_work(Lowering *lowering, int64_t amount);
// The tensor with all its elements.
Port dense(Emitter *e, const HloValue *value);
void lower_computation(Site *site, const Block *block, Computation *computation);
// The op's region, which fails if there is no such one.
const Block *region_of(Site *site, int index);

// --- Attributes. One that is absent or of another kind is a failure, and reads as zero or empty. ---

const HloAttr *find_attr(Site *site, const char *name);  // NULL, and no failure, if it is absent.
const HloAttr *find_entry(Site *site, const HloAttr *dictionary, const char *name);
const HloAttr *attr_of_kind(Site *site, const HloAttr *attr, const char *name, int kind);
int64_t int_attr(Site *site, const char *name);
int64_t int_entry(Site *site, const HloAttr *dictionary, const char *name);
Str string_attr(Site *site, const char *name);
Ints ints_attr(Site *site, const char *name);
int axis_attr(Site *site, const char *name, int rank);
const HloAttr *backend_config(Site *site);  // Of a custom call, or NULL.
// A function that the op lists in "called_computations".
HloFunction *called_computation(Site *site);

// --- Types that TensorFlow lacks ---

Port from_stored(Emitter *e, Port stored, const HloType *type);
Port to_stored(Emitter *e, Port x, const HloType *type);
// The nearest value that the type can hold.
Port fit_to_type(Emitter *e, Port x, const HloType *type);

// --- Rules that others build on ---

// Integer arithmetic in the ops that the compiler can follow sizes through. The divisor is a positive
// constant.
Port size_quotient(Emitter *e, Port x, Port divisor);
Port size_remainder(Emitter *e, Port x, Port divisor);
Port size_sign(Emitter *e, Port x);
// The function that a select ends the expansion of, or else the select.
Port contract_expansion(Emitter *e, Port select);
Port lower_custom_call(Site *site);
Port lower_passing(Site *site);
Port lower_callback(Site *site);
Port solve_triangle(Emitter *e, Port a, Port b, bool on_left, bool is_lower, bool has_unit_diagonal,
                    char form);
