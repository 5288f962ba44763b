// Visiting nodes in the order of their dependencies, without recursion.
#include "graph/build.h"

// The node's inputs, and then its control inputs.
static Port source_of(const Node *node, size_t edge) {
  if (edge < (size_t)node->num_inputs) return node->inputs[edge];
  return (Port){node->control_inputs.items[edge - (size_t)node->num_inputs], CONTROL_EDGE};
}

static size_t edge_count(const Node *node) { return (size_t)node->num_inputs + node->control_inputs.count; }

static bool is_back_edge(const Node *node, const Node *source) {
  return (node_is(node, "Merge") || node_is(node, "RefMerge")) &&
         (node_is(source, "NextIteration") || node_is(source, "RefNextIteration"));
}

typedef struct Visit {
  Node *node;
  size_t next_edge;
} Visit;

Status *graph_walk(Graph *graph, Node *const *roots, size_t count, EdgeFilter follow, void *context,
                   Nodes *order) {
  uint64_t open = graph_new_mark(graph), done = graph_new_mark(graph);
  SCOPED(vec_free) VEC(Visit) stack = {0};
  SCOPED(vec_free) Nodes postponed = {0};
  for (size_t i = 0; i < count + postponed.count; i++) {
    Node *root = i < count ? roots[i] : postponed.items[i - count];
    if (root->mark == done) continue;
    root->mark = open;
    TRY_ALLOC(VEC_PUSH(&stack, (Visit){root, 0}));
    while (stack.count) {
      Node *node = VEC_LAST(&stack).node;
      if (VEC_LAST(&stack).next_edge == edge_count(node)) {
        node->mark = done;
        stack.count--;
        TRY_ALLOC(VEC_PUSH(order, node));
        continue;
      }
      Port source = source_of(node, VEC_LAST(&stack).next_edge++);
      if (source.node->mark == done || (follow && !follow(context, node, source))) continue;
      if (is_back_edge(node, source.node)) {
        TRY_ALLOC(VEC_PUSH(&postponed, source.node));
        continue;
      }
      REQUIRE(source.node->mark != open, "The graph has a cycle through node '%s'", source.node->name);
      source.node->mark = open;
      TRY_ALLOC(VEC_PUSH(&stack, (Visit){source.node, 0}));
    }
  }
  return OK;
}

static bool is_recent(void *first, const Node *node, Port source) {
  return (size_t)source.node->id >= *(size_t *)first;
}

Status *graph_sort_from(Graph *graph, size_t first) {
  if (first == graph->nodes.count) return OK;
  SCOPED(vec_free) Nodes order = {0};
  TRY(graph_walk(graph, graph->nodes.items + first, graph->nodes.count - first, is_recent, &first, &order));
  for (size_t i = 0; i < order.count; i++) {
    graph->nodes.items[first + i] = order.items[i];
    order.items[i]->id = (int)(first + i);
  }
  return OK;
}
