// A plan is a graph or a function made ready to run: blocks of steps over numbered slots, and the arithmetic
// that gives their sizes. It never changes once it is built. runtime/execution/ runs it.
//
// A value is "dead" when it lies on the side of a Switch that was not taken. Its slot then has no data.
#pragma once

#include "compiler/assumption.h"
#include "compiler/backend/sizes.h"

typedef struct Block Block;

// Where a tensor is in a run. The plan's constants are ~0, ~1 and so on.
typedef int32_t Slot;
static inline bool slot_is_constant(Slot slot) { return slot < 0; }

// Each mask has a bit for an axis. The others are static, or nothing depends on them.
typedef struct SlotType {
  DType dtype;
  int rank;  // Or UNKNOWN.
  const Size *dims;
  uint32_t given;            // Are set before its step runs.
  uint32_t checked;          // Must turn out as the plan says.
  uint32_t bound;            // Give late symbols their values.
  const struct Step *maker;  // NULL for an argument.
} SlotType;

typedef enum StepKind {
  STEP_KERNEL,
  STEP_VIEW,  // Its input's elements from `offset` on.
  STEP_PASS,  // Its input, if it has an output.
  STEP_SWITCH,
  STEP_MERGE,
  STEP_BRANCH,  // Runs one of its blocks. With several, its input chooses.
  STEP_WHILE,   // Its blocks are the condition and the body.
  STEP_SCAN,
  STEP_FRAME,  // A loop of Enter, NextIteration and Exit nodes.
  STEP_CALL,   // Runs another program, which is compiled when it is reached.
  STEP_FAIL,   // A mistake, which counts only if a run reaches it.
  STEP_YIELD,  // Is not run. Its inputs are its block's results.
} StepKind;

typedef enum RuleUse {
  RULE_STATIC,  // The plan gives the outputs' shapes.
  RULE_EACH_RUN,
  RULE_SKIPPED,  // For an op on references.
} RuleUse;

enum { MOST_CONCURRENT_LOOPS = 8 };

typedef struct Step {
  StepKind kind;
  // Its inputs, then its predicate if it has one, and then what its blocks use from outside.
  const Slot *reads;
  int num_inputs, num_reads;
  int first_read;  // Among those of all steps.
  bool has_predicate, runs_if_dead, may_block;
  Slot first_output;
  int num_outputs;
  bool has_done;  // One more slot, which is alive once it has run.
  SizeProgram late_sizes;
  bool gives_sizes, takes_sizes;  // Whether an output has any `given`, and whether any `checked` or `bound`.

  bool *moves;         // For each input: whether nothing else will read it.
  uint64_t last_uses;  // The same, as in OpContext.
  Slot *releases;      // What nothing needs after this step.
  int num_releases;

  const char *scope, *name, *op_name;
  Device *device;

  const OpKernel *op;
  Kernel *kernel;          // For an op of the op tables.
  const void *parameters;  // For one of the compiler's own.
  RuleUse rule;
  // Its last input is a buffer, in which its output lies from `offset` on, with rows `row_stride` apart.
  bool has_destination;
  Size row_stride;
  bool is_long;  // Worth asking first whether the run should stop.

  Block *blocks;
  int num_blocks;
  int num_companions;  // The loops after this one that run at the same time.
  bool is_companion;
  bool gives_index;     // Of a merge.
  bool picks_by_truth;  // Else by index.
  int num_carried;      // The first results of a scan's or a frame's block are its last arguments.
  Size offset, length, iteration;
  struct Program *callee;
  const Status *error;
} Step;

// Its slots, with those of the blocks within it, are [first_slot, end_slot). Its arguments come first.
struct Block {
  Step *steps, *yield;  // The yield follows the others.
  Slot first_slot, end_slot;
  int num_arguments;
  bool *is_used;   // For each argument.
  bool may_block;  // Its steps then run as their inputs come, rather than in order.
};

// What one of the compiler's own kernels is given in place of a bare OpContext.
typedef struct Launch {
  OpContext ctx;
  const int64_t *sizes;
  const void *parameters;
  int64_t row_stride;  // Of an output that lies within a larger tensor. Otherwise 0.
} Launch;

typedef struct Plan {
  RefCount refs;
  Arena arena;
  Block main;
  SlotType *types;
  int num_reads;
  SizeTable sizes;
  const DeviceName **devices;  // Of its results.

  Tensor *accepted;  // For each argument, the shapes that the plan is for, or the very resource.
  Assumptions assumptions;
  bool is_provisional;  // It is good for the request at hand alone.

  VEC(Tensor) constants;
  VEC(Object *) objects;
  VEC(Kernel *) kernels;
  VEC(Status *) statuses;
  struct Activation *_Atomic idle;  // Holds nothing but its own memory.
} Plan;

void plan_release(Plan *plan);
DEFINE_SCOPED(Plan, plan_release)

// By their shapes and resources. Its guards may still refuse them.
bool plan_accepts(const Plan *plan, const Tensor *const *arguments);
