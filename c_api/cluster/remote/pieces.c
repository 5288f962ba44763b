#include "cluster/remote/pieces.h"

#include <limits.h>
#include <stdlib.h>

#include "graph/function.h"

// Pieces run in order of depth, then level. Collectives of one depth thus start together, on all their tasks.
typedef struct Position {
  int depth;  // How many blocking nodes lie on the longest path to it.
  int level;  // How often such a path changes task since then. Blocking nodes come last.
  Place place;
  bool is_alone;  // It spans tasks itself.
  Node *node;
  bool is_effect;
} Position;

enum { BLOCKING_LEVEL = INT_MAX, NO_NUMBER = -1 };

typedef struct Cutter {
  const View *view;
  FunctionLibrary *library;
  Pieces *pieces;
  FunctionBody body;
  Place fallback;
  Arena arena;
  Position *positions;  // By node id, as is the next.
  int **numbers;        // For each output that crosses pieces.
  Nodes order;
} Cutter;

static void cutter_free(Cutter *cutter) {
  void *lists[] = {&cutter->body.arguments, &cutter->body.results, &cutter->body.effects, &cutter->order};
  for (size_t i = 0; i < COUNT_OF(lists); i++) vec_free(lists[i]);
  arena_free(&cutter->arena);
}

static bool is_argument(const Node *node) { return node_is(node, "_Arg"); }
// Each piece that needs one of these gets a copy.
static bool is_copied(const Node *node) { return node_is(node, "Const") && !node->control_inputs.count; }

static bool share_a_piece(const Position *a, const Position *b) {
  return a == b || (a->depth == b->depth && a->level == b->level && a->place.link == b->place.link &&
                    !a->is_alone && !b->is_alone);
}

// A resource that is only passed along is taken from where it came in.
static Port origin_of(Port port) {
  while (port_type(port) == DT_RESOURCE && !port.node->function &&
         (node_is(port.node, "Identity") || strstr(port.node->op, "While")))
    port = port.node->inputs[port.index];
  return port;
}

static Status *place_node(Cutter *cutter, Node *node, Position *position, bool *blocks) {
  DeviceSpec wanted;
  bool names_task = device_spec_parse(str_of(node->device), &wanted) && (wanted.job.size || wanted.task >= 0);
  position->place = names_task ? view_place(cutter->view, &wanted) : cutter->fallback;
  SCOPED(reach_free) Reach reach = {0};
  TRY(find_reach(cutter->library, node, &reach));
  *blocks = reach.blocks;
  bool calls = first_callee(node);
  position->is_alone = calls && reach_leaves(&reach, cutter->view, position->place.link);
  for (int i = 0; i < node->num_inputs; i++) {
    node->inputs[i] = origin_of(node->inputs[i]);
    Place home = cutter->positions[node->inputs[i].node->id].place;
    bool is_packed = is_argument(node->inputs[i].node) && !home.device;
    if (node->input_types[i] != DT_RESOURCE || is_packed || home.link == position->place.link) continue;
    position->is_alone |= calls;
    if (!calls) position->place = home, node->device = "";
  }
  return OK;
}

static void follow(Position *position, const Position *source) {
  if (is_argument(source->node) || is_copied(source->node)) return;
  bool after_blocking = source->level == BLOCKING_LEVEL,
       moves = source->place.link != position->place.link || source->is_alone || position->is_alone;
  int depth = source->depth + after_blocking, level = after_blocking ? 0 : source->level + moves;
  if (depth > position->depth) position->level = 0;
  position->depth = MAX(position->depth, depth);
  if (depth == position->depth) position->level = MAX(position->level, level);
}

static Status *position_node(Cutter *cutter, Node *node) {
  REQUIRE_OR(UNIMPLEMENTED, !node_is(node, "Switch") && !node_is(node, "Enter"),
             "A function with %s nodes cannot be split over tasks: use If and While", node->op);
  Position *position = &cutter->positions[node->id];
  bool blocks = false;
  TRY(place_node(cutter, node, position, &blocks));
  for (int i = 0; i < node->num_inputs; i++) follow(position, &cutter->positions[node->inputs[i].node->id]);
  VEC_EACH (source, &node->control_inputs) follow(position, &cutter->positions[(*source)->id]);
  if (blocks && !position->is_alone) position->level = BLOCKING_LEVEL;
  // Stages keep the order that an edge between pieces asked for.
  size_t kept = 0;
  VEC_EACH (source, &node->control_inputs) {
    Position *before = &cutter->positions[(*source)->id];
    if (!is_argument(*source) && !is_copied(*source) && share_a_piece(before, position))
      node->control_inputs.items[kept++] = *source;
    else
      before->is_effect = true;
  }
  node->control_inputs.count = kept;
  return OK;
}

static int compare_positions(const void *first, const void *second) {
  const Position *a = *(Position *const *)first, *b = *(Position *const *)second;
  if (a->depth != b->depth) return a->depth - b->depth;
  if (a->level != b->level) return a->level < b->level ? -1 : 1;
  if (a->is_alone != b->is_alone) return a->is_alone - b->is_alone;
  int order =
      strcmp(a->place.link ? a->place.link->task->name : "", b->place.link ? b->place.link->task->name : "");
  return order ? order : a->node->id - b->node->id;
}

static Status *number_port(Cutter *cutter, Port port, int *number) {
  int **numbers = &cutter->numbers[port.node->id];
  if (!*numbers) {
    TRY_ALLOC(*numbers = ARENA_NEW(&cutter->arena, int, port.node->num_outputs));
    for (int i = 0; i < port.node->num_outputs; i++) (*numbers)[i] = NO_NUMBER;
  }
  if ((*numbers)[port.index] == NO_NUMBER) (*numbers)[port.index] = cutter->pieces->num_tensors++;
  *number = (*numbers)[port.index];
  return OK;
}

static bool crosses(const Cutter *cutter, const Position *consumer, Port source) {
  if (is_argument(source.node) || consumer->is_alone) return true;
  return !is_copied(source.node) && !share_a_piece(&cutter->positions[source.node->id], consumer);
}

static Status *number_all(Cutter *cutter, const Ports *ports, int **numbers) {
  TRY_ALLOC(*numbers = ARENA_NEW(&cutter->pieces->arena, int, ports->count));
  for (size_t i = 0; i < ports->count; i++) TRY(number_port(cutter, ports->items[i], &(*numbers)[i]));
  return OK;
}

typedef struct Contents {
  Nodes nodes, effects;
  Ports inputs, outputs;
} Contents;

static void contents_free(Contents *contents) {
  void *lists[] = {&contents->nodes, &contents->effects, &contents->inputs, &contents->outputs};
  for (size_t i = 0; i < COUNT_OF(lists); i++) vec_free(lists[i]);
}

static Status *add_contents(const Cutter *cutter, const Position *position, Contents *contents) {
  Node *node = position->node;
  TRY_ALLOC(VEC_PUSH(&contents->nodes, node) && (!position->is_effect || VEC_PUSH(&contents->effects, node)));
  for (int i = 0; i < node->num_inputs; i++) {
    Port source = node->inputs[i];
    bool is_listed = !crosses(cutter, position, source);
    if (is_listed && is_copied(source.node)) TRY_ALLOC(VEC_PUSH(&contents->nodes, source.node));
    VEC_EACH (known, &contents->inputs)
      is_listed |= !position->is_alone && known->node == source.node && known->index == source.index;
    if (!is_listed) TRY_ALLOC(VEC_PUSH(&contents->inputs, source));
  }
  for (int i = 0; i < node->num_outputs; i++)
    if (position->is_alone || (cutter->numbers[node->id] && cutter->numbers[node->id][i] != NO_NUMBER))
      TRY_ALLOC(VEC_PUSH(&contents->outputs, (Port){node, i}));
  return OK;
}

static Status *add_piece(Cutter *cutter, Position *const *members, size_t count, int stage) {
  SCOPED(contents_free) Contents contents = {0};
  for (size_t i = 0; i < count; i++) TRY(add_contents(cutter, members[i], &contents));
  const Position *first = members[0];
  Piece piece = {stage,
                 first->node->op,
                 &first->node->attrs,
                 first->place.device,
                 .num_inputs = (int)contents.inputs.count,
                 .num_outputs = (int)contents.outputs.count};
  if (!first->is_alone && !contents.outputs.count && !contents.effects.count) return OK;
  TRY(number_all(cutter, &contents.inputs, &piece.inputs));
  TRY(number_all(cutter, &contents.outputs, &piece.outputs));
  if (!first->is_alone) {
    SCOPED(function_release_scoped) Function *function = NULL;
    FunctionSpec spec = {"piece",
                         NULL,
                         true,
                         contents.nodes.items,
                         (int)contents.nodes.count,
                         contents.inputs.items,
                         contents.outputs.items,
                         piece.num_inputs,
                         piece.num_outputs,
                         contents.effects.items,
                         (int)contents.effects.count};
    TRY(graph_to_function(cutter->body.graph, &spec, &function));
    TRY(library_add(cutter->library, function));
    TRY_ALLOC(piece.op = arena_strdup(&cutter->pieces->arena, function_name(function)));
    piece.attrs = NULL;
  }
  TRY_ALLOC(VEC_PUSH(&cutter->pieces->pieces, piece));
  return OK;
}

static Status *position_all(Cutter *cutter, const Place *homes) {
  FunctionBody *body = &cutter->body;
  SCOPED(vec_free) Nodes roots = {0};
  VEC_EACH (node, &body->graph->nodes) cutter->positions[(*node)->id].node = *node;
  for (size_t i = 0; i < body->arguments.count; i++) {
    cutter->positions[body->arguments.items[i]->id].place = homes[i];
    TRY(number_port(cutter, (Port){body->arguments.items[i]}, &(int){0}));
  }
  VEC_EACH (result, &body->results) {
    *result = origin_of(*result);
    TRY_ALLOC(VEC_PUSH(&roots, result->node));
  }
  VEC_EACH (effect, &body->effects) {
    cutter->positions[(*effect)->id].is_effect = true;
    TRY_ALLOC(VEC_PUSH(&roots, *effect));
  }
  TRY(graph_walk(body->graph, roots.items, roots.count, NULL, NULL, &cutter->order));
  VEC_EACH (node, &cutter->order)
    if (!is_argument(*node)) TRY(position_node(cutter, *node));
  return OK;
}

static Status *cut(Cutter *cutter) {
  Position **sorted = ARENA_NEW(&cutter->arena, Position *, cutter->order.count);
  size_t count = 0;
  TRY_ALLOC(sorted);
  TRY(number_all(cutter, &(Ports){cutter->body.results.items, cutter->body.results.count},
                 &cutter->pieces->results));
  VEC_EACH (item, &cutter->order) {
    const Node *node = *item;
    if (is_argument(node)) continue;
    sorted[count++] = &cutter->positions[node->id];
    for (int i = 0; i < node->num_inputs; i++)
      if (crosses(cutter, sorted[count - 1], node->inputs[i]))
        TRY(number_port(cutter, node->inputs[i], &(int){0}));
  }
  qsort((void *)sorted, count, sizeof *sorted, compare_positions);
  int stage = 0;
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && share_a_piece(sorted[first], sorted[end])) end++;
    stage += first && (sorted[first]->is_alone || sorted[first]->depth != sorted[first - 1]->depth ||
                       sorted[first]->level != sorted[first - 1]->level);
    TRY(add_piece(cutter, sorted + first, end - first, stage));
  }
  return OK;
}

static void destroy_pieces(Object *object) {
  Pieces *pieces = (Pieces *)object;
  graph_release_scoped(&pieces->graph);
  vec_free(&pieces->pieces);
  arena_free(&pieces->arena);
}

Status *cut_function(const View *view, FunctionLibrary *library, const Node *call, const Place *homes,
                     Place place, Pieces **pieces) {
  static const ObjectType type = {"pieces of a function", sizeof(Pieces), destroy_pieces};
  SCOPED(object_release_scoped) Pieces *made = object_new(&type);
  TRY_ALLOC(made);
  SCOPED(cutter_free) Cutter cutter = {view, library, made, .fallback = place};
  Status *status = function_body_parse(function_encoded(call->function), call->def, library, &call->attrs,
                                       &cutter.body, &(bool){0});
  made->graph = cutter.body.graph;
  TRY(status);
  TRY_ALLOC(cutter.positions = ARENA_NEW(&cutter.arena, Position, made->graph->nodes.count));
  TRY_ALLOC(cutter.numbers = ARENA_NEW(&cutter.arena, int *, made->graph->nodes.count));
  TRY(position_all(&cutter, homes));
  TRY(cut(&cutter));
  *pieces = TAKE(made);
  return OK;
}

static void destroy_facts(Object *object) {
  CallFacts *facts = (CallFacts *)object;
  reach_free(&facts->reach);
  builder_free(&facts->key);
  object_release(facts->pieces);
}

Status *call_facts(FunctionLibrary *library, Prepared *call, CallFacts **facts) {
  static const ObjectType type = {"facts of a call", sizeof(CallFacts), destroy_facts};
  if ((*facts = (CallFacts *)call->cluster_facts)) return OK;
  SCOPED(object_release_scoped) CallFacts *made = object_new(&type);
  TRY_ALLOC(made);
  TRY(find_reach(library, &call->node, &made->reach));
  if (atomic_compare_exchange_strong(&call->cluster_facts, &(Object *){NULL}, &made->object)) made = NULL;
  *facts = (CallFacts *)call->cluster_facts;
  return OK;
}
