// Loops of Enter, Merge, Switch, NextIteration and Exit have no rules of their own. Such a loop is copied
// into a While node, and each of its Exits becomes an Identity of that node's output, so the loop still runs
// once.
#pragma once

#include "autodiff/graph/graph_emitter.h"

static inline bool is_loop_entry(const Node *node) {
  return node_is(node, "Enter") || node_is(node, "RefEnter");
}
static inline bool is_loop_exit(const Node *node) {
  return node_is(node, "Exit") || node_is(node, "RefExit");
}

// Rewrites the loop that this node leaves. The loops within it stay as they are.
MUST_USE Status *rewrite_as_while(GraphEmitter *emitter, Node *exit);
