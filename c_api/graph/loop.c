// Building a loop of Enter, Merge, Switch, NextIteration and Exit nodes.
#include "graph/loop.h"

#include "graph/build.h"
#include "graph/graph_def.h"
#include "graph/infer.h"

typedef struct Loop {
  Graph *graph;
  const char *name;
  int count;
  Arena arena;
} Loop;

static Status *add(Loop *loop, const char *op, const Port *inputs, int num_inputs, const Attrs *attrs,
                   Port *output) {
  *output = (Port){0};
  NodeSpec spec = {.op = op, .attrs = attrs, .inputs = inputs, .num_inputs = num_inputs};
  return graph_emit(loop->graph, loop->name, spec, &output->node);
}

// The part's nodes run only after `pivot`, which keeps even its constants inside the loop.
static Status *copy_part(Loop *loop, const char *scope, const LoopPart *part, const Port *inputs, Node *pivot,
                         int num_outputs, Port *outputs) {
  SCOPED(import_options_free)
  ImportOptions options = {.uniquify_prefix = true, .any_names = true, .allow_absent_colocation = true};
  TRY_ALLOC(options.prefix = arena_format(&loop->arena, "%s/%s", loop->name, scope));
  TRY_ALLOC(VEC_PUSH(&options.control_dependencies, pivot));
  for (int i = 0; i < loop->count; i++) {
    const char *name = part->inputs[i].node->name;
    TRY_ALLOC(VEC_PUSH(&options.mappings, (InputMapping){{name, 0}, inputs[i]}));
    TRY_ALLOC(VEC_PUSH(&options.mappings, (InputMapping){{name, CONTROL_EDGE}, inputs[i]}));
  }
  for (int i = 0; i < num_outputs; i++) {
    TRY(graph_check_port(part->graph, part->outputs[i]));
    TRY_ALLOC(
        VEC_PUSH(&options.return_outputs, (TensorName){part->outputs[i].node->name, part->outputs[i].index}));
  }
  SCOPED(builder_free) StrBuilder graph_def = {0};
  SCOPED(import_results_free) ImportResults results = {0};
  TRY(graph_encode(part->graph, &graph_def));
  TRY(graph_import(loop->graph, builder_str(&graph_def), &options, &results));
  for (int i = 0; i < num_outputs; i++) outputs[i] = results.outputs.items[i];
  return OK;
}

static Status *check_condition(Port condition) {
  const Facts *facts;
  TRY(port_facts(condition, &facts));
  REQUIRE(facts->tensor.dtype == DT_BOOL,
          "BuildWhileLoop: 'cond' argument must return a boolean output, got %s",
          dtype_name(facts->tensor.dtype));
  return OK;
}

// A second loop of the same name must not share the first one's frame.
static Status *name_frame(Loop *loop, Attrs *attrs) {
  const char *enter = arena_format(&loop->arena, "%s/Enter", loop->name), *frame = loop->name;
  TRY_ALLOC(enter);
  if (graph_find(loop->graph, str_of(enter))) TRY(graph_unique_name(loop->graph, str_of(enter), &frame));
  return attrs_set_string(attrs, "frame_name", frame);
}

static Status *build(Loop *loop, const Port *initial, const LoopPart *condition, const LoopPart *body,
                     Port *results) {
  int count = loop->count;
  Port *merges = ARENA_NEW(&loop->arena, Port, count), *values = ARENA_NEW(&loop->arena, Port, count);
  Port *switches = ARENA_NEW(&loop->arena, Port, count), *nexts = ARENA_NEW(&loop->arena, Port, count);
  TRY_ALLOC(merges && values && switches && nexts);
  SCOPED(attrs_free) Attrs frame = {0};
  TRY(name_frame(loop, &frame));
  for (int i = 0; i < count; i++) {
    Port enter;
    TRY(add(loop, "Enter", &initial[i], 1, &frame, &enter));
    TRY(add(loop, "Merge", (Port[]){enter, enter}, 2, NULL, &merges[i]));
  }
  Port test, go_on;
  TRY(copy_part(loop, "cond", condition, merges, merges[0].node, 1, &test));
  TRY(check_condition(test));
  TRY(add(loop, "LoopCond", &test, 1, NULL, &go_on));
  for (int i = 0; i < count; i++) {
    TRY(add(loop, "Switch", (Port[]){merges[i], go_on}, 2, NULL, &switches[i]));
    TRY(add(loop, "Identity", &(Port){switches[i].node, 1}, 1, NULL, &values[i]));
  }
  TRY(copy_part(loop, "body", body, values, values[0].node, count, nexts));
  for (int i = 0; i < count; i++) {
    Port next;
    TRY(add(loop, "NextIteration", &nexts[i], 1, NULL, &next));
    TRY(node_connect(merges[i].node, 1, next));
  }
  for (int i = 0; i < count; i++) TRY(add(loop, "Exit", &switches[i], 1, NULL, &results[i]));
  return OK;
}

Status *graph_add_loop(Graph *graph, const char *name, const Port *initial, int count,
                       const LoopPart *condition, const LoopPart *body, Port *results) {
  Loop loop = {graph, name, count};
  size_t before = graph->nodes.count;
  Status *status = build(&loop, initial, condition, body, results);
  if (status) graph_truncate(graph, before);
  arena_free(&loop.arena);
  return status;
}
