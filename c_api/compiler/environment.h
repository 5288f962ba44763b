// What is to be compiled, and what the compiler asks of the runtime around it.
#pragma once

#include "compiler/ir/weight_store.h"
#include "core/device/variable.h"
#include "graph/request.h"

// Part of a graph, or else one node whose inputs are the arguments.
typedef struct Subject {
  Graph *graph;
  Request request;
  const Node *node;
  Device *device;   // Of the nodes that name none.
  bool is_partial;  // Its arguments will come one by one.
} Subject;

static inline int subject_arity(const Subject *subject) {
  return subject->graph ? subject->request.num_feeds : subject->node->num_inputs;
}

typedef struct FunctionInstance {
  const Function *function;  // NULL if there is none of that name. It outlives the plan.
  const FunctionBody *body;
  bool is_refused;  // The failure is a plugin's pass's, so nothing may run.
} FunctionInstance;

struct Program;
typedef struct Environment Environment;
struct Environment {
  WeightStore *store;
  int threads;
  bool soft_placement, is_int8;

  // The function that `ref`, or else the node's op, names.
  Status *(*find_callee)(const Environment *, const Node *node, const FunctionRef *ref,
                         FunctionInstance *callee);
  // Writes the function that a SymbolicGradient node stands for.
  Status *(*write_gradient)(const Environment *, const Node *node, const char **name);
  // The same for an Xla* node, given what is known of its inputs.
  Status *(*lower_xla)(const Environment *, const Node *node, const Tensor *known, const char **name);
  Status *(*find_device)(const Environment *, const char *name, bool is_soft, Device **device);
  // A packed handle's part on the device. NULL if the tensor is no such handle, or has none there.
  const Tensor *(*unpack)(const Tensor *handle, const DeviceName *device);
  // Whether it has been written lately, and so should not be taken for a constant.
  bool (*is_changing)(const Environment *, const Variable *variable);
  // A new reference. One with state is shared by all that name the same path.
  Status *(*make_kernel)(const Environment *, const char *path, const OpKernel *op, const char *name,
                         const Attrs *attrs, Device *device, Kernel **kernel);
  // The program that runs the node alone. It outlives the plan.
  Status *(*find_program)(const Environment *, const Node *node, Device *device, struct Program **program);
};
