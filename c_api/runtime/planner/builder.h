// What the parts of the planner share while they lower nodes into steps.
#pragma once

#include "runtime/planner/planner.h"

// How deep calls and loops may lie within one plan. A deeper call gets a plan of its own.
enum { MAX_NESTING = 48 };

// What one attempt at a plan has learned. If that undoes something it assumed, the planner starts again.
typedef struct Findings {
  Arena arena;
  Map variables;        // By address: see runtime/planner/variables.c.
  bool writes_unknown;  // It may write to any variable.
  bool is_ordered;      // Steps may block, so the plan must record every dependency.
  bool undo_the_plan;
} Findings;

typedef struct Builder {
  Runtime *runtime;
  Program *owner;
  const Rewrites *rewrites;
  Plan *plan;
  Findings *findings;
  Block *block;   // Where steps go.
  Arena scratch;  // For this attempt.
  int depth, loop_depth;
  size_t num_lowered, num_stateful;
  bool is_refused;  // By a plugin's pass. That error ends the attempt, so that nothing runs.
} Builder;

// What has become of a node.
typedef struct Lowered {
  Value **outputs, **fed;  // An output that is not fed is NULL there.
  Value *done;             // What a control edge from it carries, or NULL if order alone will do.
  struct Frame *frame;     // The loop that its outputs are in.
  bool is_lowered, is_required;
  bool follows_write;  // It depends on an op that takes a reference variable.
  bool decides_loop;   // A LoopCond depends on it.
} Lowered;

// One use of a graph: the session's, or a function's body at one call.
typedef struct Scope {
  const struct Scope *caller;
  const Function *function;
  const char *path;
  Device *device;
  Lowered *nodes;  // By id.
} Scope;

// A node that is being lowered, with its inputs and the results so far.
typedef struct Site {
  const Scope *scope;
  const Node *node;
  Device *device;
  Value **inputs, **guards;
  int num_guards;
  bool is_required;  // It must run even if nothing uses its outputs.
  Value **outputs, *done;
} Site;

static inline Value *port_value(const Scope *scope, Port port) {
  const Lowered *source = &scope->nodes[port.node->id];
  if (source->fed && source->fed[port.index]) return source->fed[port.index];
  return source->outputs ? source->outputs[port.index] : NULL;
}

// --- steps.c ---

// Appends a step, whose outputs have these types and unknown shapes. It has the site's guards, and dies with
// its inputs.
MUST_USE Status *add_step(Builder *builder, const Site *site, StepKind kind, Value *const *inputs,
                          int num_inputs, const DType *types, int num_outputs, Step **step);
// The same with the node's outputs, which become the site's.
MUST_USE Status *add_node_step(Builder *builder, Site *site, StepKind kind, Value *const *inputs,
                               int num_inputs, Step **step);
// A step of a kernel that needs no attrs. With DT_INVALID it has no output.
MUST_USE Status *add_helper_step(Builder *builder, const Site *site, const char *op, Value *const *inputs,
                                 int num_inputs, DType output_type, Step **step);
// Appends it unless it is NULL or there already. The array must be new memory.
void add_guard(Value **guards, int *count, Value *guard);
// Makes it run whatever becomes of its inputs and guards.
void step_never_dies(Step *step);
void step_keep(Builder *builder, Step *step);  // Marks it, and its block, as having an effect.
// One value that comes with all of the site's guards and whatever these inputs depend on, or NULL for none.
MUST_USE Status *join_guards(Builder *builder, const Site *site, Value *const *inputs, int num_inputs,
                             Value **gate);
MUST_USE Status *gated_constant(Builder *builder, const Site *site, const Value *constant, Value *gate,
                                Value **gated);
// The same value, but after the site's guards.
MUST_USE Status *pass_on(Builder *builder, const Site *site, Value *value, Value **passed);
// The same value, but not a gated constant: for where its deadness must show at run time.
MUST_USE Status *materialise(Builder *builder, const Site *site, Value *value, Value **real);
// What a control edge carries from a node whose output is this value.
Value *witness(const Builder *builder, Value *value);
void copy_facts(Value *value, const Value *source);
// Keeps only what is true of `other` too, and tells whether anything changed. May run out of memory.
MUST_USE Status *relax_facts(Builder *builder, Value *value, const Value *other, bool *changed);
// Gives a block its arguments, which are like the values given.
MUST_USE Status *add_arguments(Builder *builder, Block *block, Step *owner, Value *const *like, int count);

// --- lower.c ---

MUST_USE Status *scope_open(Builder *builder, Scope *scope, const Graph *graph);
// Lowers the nodes, which are in the order of graph_walk.
MUST_USE Status *lower_nodes(Builder *builder, const Scope *scope, const Nodes *order);
MUST_USE Status *lower_node(Builder *builder, const Scope *scope, const Node *node);
// Gathers a node's device, inputs and guards. A variable is read wherever a plain tensor is wanted.
MUST_USE Status *site_open(Builder *builder, const Scope *scope, const Node *node, Site *site);
MUST_USE Status *lower_site(Builder *builder, Site *site);
// A port as the result of a block: read, if it is a variable, and materialised.
MUST_USE Status *result_of(Builder *builder, const Scope *scope, Port port, Value **result);

// --- kernels.c ---

MUST_USE Status *lower_kernel(Builder *builder, Site *site);
// Runs the step's shape rule on what is known of its inputs, and settles how a run will use it.
MUST_USE Status *infer_step(Builder *builder, Step *step);

// --- expand.c ---

bool is_expanded(const Node *node);
MUST_USE Status *lower_expanded(Builder *builder, Site *site);

// --- calls.c ---

MUST_USE Status *lower_call(Builder *builder, Site *site);
MUST_USE Status *lower_symbolic_gradient(Builder *builder, Site *site);
MUST_USE Status *lower_xla(Builder *builder, Site *site);
MUST_USE Status *lower_if(Builder *builder, Site *site);
MUST_USE Status *lower_case(Builder *builder, Site *site);
MUST_USE Status *lower_while(Builder *builder, Site *site);

// --- frames.c ---

MUST_USE Status *lower_switch(Builder *builder, Site *site);
MUST_USE Status *lower_merge(Builder *builder, Site *site);
bool is_frame_edge(const Node *node);  // An Enter, an Exit or a NextIteration.
MUST_USE Status *lower_with_frames(Builder *builder, const Scope *scope, const Nodes *order);

// --- variables.c ---

MUST_USE Status *lower_variable(Builder *builder, Site *site);
MUST_USE Status *read_variable(Builder *builder, const Site *site, Value *handle, DType dtype, Value **value);
// Notes which variables the step may write to.
MUST_USE Status *note_writes(Builder *builder, const Step *step);
void note_unknown_writes(Builder *builder);
// What a shape rule may count on of the variable behind a constant handle, or NULL.
MUST_USE Status *variable_hints(Builder *builder, const Value *handle, const Hints **hints);
MUST_USE Status *find_origins(Plan *plan);  // See Value.
void findings_restart(Findings *findings);
void findings_free(Findings *findings);

// --- The passes over a whole plan ---

// Drops the steps that nothing needs, and counts the uses of each value.
MUST_USE Status *prune_plan(Plan *plan);
MUST_USE Status *fuse_plan(Builder *builder);
void put_loops_abreast(Block *block, int threads);
// Gives values their slots, and steps their kernels.
MUST_USE Status *schedule_plan(Builder *builder);
