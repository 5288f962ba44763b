// A plan is a graph or a function made ready to run: blocks of steps over values. It never changes once it is
// built, and holds no state. runtime/planner/ builds plans, and runtime/execution/interpreter.h runs them.
//
// A value is "dead" when it lies on the side of a Switch that was not taken. At run time it then has no data.
#pragma once

#include "core/device/variable.h"
#include "runtime/runtime.h"

typedef struct Value Value;
typedef struct Step Step;
typedef struct Block Block;
typedef struct Program Program;
typedef VEC(Value *) Values;

enum { NO_SLOT = -1, MAX_ABREAST = 8 };

struct Value {
  Tensor tensor;       // Its type and what is known of its shape. It has elements only if it is a constant.
  const Hints *hints;  // Or NULL.
  const DeviceName *device;
  Step *producer;  // For an argument, the step that runs its block, if any.
  int index;       // Among the producer's outputs, or the block's arguments.
  Value *gate;     // A constant is there only once, and if, this value is. Or NULL.
  bool is_argument, may_be_dead;
  Variable *origin;  // Of a constant that is a large variable's value, and has one use.
  bool is_ref;       // A version 1 variable, whose tensor is a resource.
  bool is_polled;    // It may depend on a variable that is read inside a loop.

  bool is_live;
  int uses, readers;  // The second leaves out its uses as a guard.
  int slot;           // Where it is in its block's activation.
  const void *mark;
  Value *next;
};

static inline bool is_constant(const Value *value) { return value->tensor.data; }

// A step that runs blocks passes its first inputs as their arguments.
typedef enum StepKind {
  STEP_KERNEL,
  STEP_SWITCH,
  STEP_MERGE,
  STEP_BRANCH,  // Runs one of its blocks. With several, its last input chooses.
  STEP_WHILE,   // Its blocks are the condition and the body.
  STEP_FRAME,   // A loop of Enter, NextIteration and Exit nodes.
  STEP_CALL,    // Runs another program, which is planned when it is reached.
  STEP_FAIL,    // A mistake, which counts only if a run reaches it.
} StepKind;

typedef enum RuleUse {
  RULE_EACH_RUN,
  RULE_SETTLED,  // The planner gave the shape rule all that it looks at.
  RULE_SKIPPED,  // For an op on references.
} RuleUse;

struct Step {
  StepKind kind;
  int num_inputs, num_guards, num_outputs;
  Value **inputs;   // Then the guards, which it waits for and dies with. An input that is not needed is NULL.
  Value **outputs;  // Then, if `done` is set, that.
  Value *done;      // A value without elements that stands for the step's having run.
  bool may_be_dead, has_effect, may_block, is_live;
  bool is_pure;  // A kernel whose outputs depend on its inputs alone.
  const char *name, *op_name, *scope;
  Device *device;

  const OpKernel *op;
  const Attrs *attrs;  // Until it has a kernel.
  Kernel *kernel;
  RuleUse rule;
  bool checks_shapes;  // Later steps rely on output shapes that only a run can confirm.
  bool has_weights;    // An input has an origin, and every run reads it in the same way.
  bool is_long;        // Worth asking first whether the run should stop.

  Block *blocks;
  int num_blocks;
  int num_companions;  // The loops after this one that run at the same time.
  bool is_companion;
  bool chooses_by_truth;  // Else by index.
  int num_carried;        // A frame's last arguments come from its first results; the other results exit.
  const bool *repeats;    // For each of a frame's inputs: whether every iteration has it, or just the first.
  const Node *called;     // With `callee`.
  Program *callee;
  Status *error;

  int first_slot, first_input;  // In the activation.
  uint64_t last_uses;           // As in OpContext.
  bool *moves;                  // The same for every input.
  int *releases, num_releases;  // The slots that nothing needs after this step.
  Step *next;
};

struct Block {
  VEC(Step *) steps;
  Value **arguments, **results;  // A result that is not needed is NULL.
  int num_arguments, num_results;
  bool has_effect;
  bool may_block;  // Its steps then run as their inputs come, rather than in order.

  bool *moves;  // For each result: whether it is the last to come from its slot.
  int num_slots, num_inputs;
  struct Activation *_Atomic idle;
  Block *next;
};

// What a plan assumes of a variable: its version, or else only its shape.
typedef struct Assumption {
  Variable *variable;
  bool is_of_version;
  uint64_t version;
  const Buffer *value;  // At that version. It is only compared.
  Shape shape;
} Assumption;

typedef struct Plan {
  RefCount refs;
  Arena arena;
  Block main;
  Tensor *accepted;  // For each argument, the shapes that the plan is for, or the very resource.
  VEC(Assumption) assumptions;
  bool is_provisional;  // It lacks a function that may yet be added.
  Value *dead;          // Stands for every value that is dead in all runs.

  // All that was made for it, in use or not.
  Value *values;
  Step *steps;
  Block *blocks;
  VEC(Attrs *) attrs;
} Plan;

MUST_USE Status *plan_new(Plan **plan);
void plan_release(Plan *plan);
DEFINE_SCOPED(Plan, plan_release)

bool plan_accepts(const Plan *plan, const Tensor *const *arguments);
// False once a variable is no longer as the plan assumes.
bool plan_holds(const Plan *plan);

// Each gives NULL or false without memory.
MUST_USE Value *plan_new_value(Plan *plan, DType dtype, const Shape *shape);
MUST_USE Value *plan_new_constant(Plan *plan, const Tensor *tensor);
MUST_USE Block *plan_new_blocks(Plan *plan, int count);
MUST_USE Attrs *plan_new_attrs(Plan *plan);
