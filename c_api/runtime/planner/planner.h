// From nodes to a plan: prune, inline, fold, fuse and schedule.
#pragma once

#include "runtime/execution/plan.h"
#include "runtime/execution/request.h"

// What is to be computed: part of a graph, or else one node whose inputs are the arguments.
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

// `accepted` describes each argument: its type, what is known of its shape, and for a resource that the plan
// may count on, its element. `owner` outlives the plan, and keeps the functions that it uses.
MUST_USE Status *plan_build(Runtime *runtime, Program *owner, const Subject *subject, const Tensor *accepted,
                            Plan **plan);
