// Splits a function into one partition for each task and stage.
#include "cluster/remote/partition.h"

#include <limits.h>
#include <stdlib.h>

#include "graph/function.h"

// Partitions run in order of depth, then level. Collectives of one depth thus start together, on all their
// tasks.
typedef struct Position {
  int depth;  // How many blocking nodes lie on the longest path to it.
  int level;  // How often such a path changes task since then. Blocking nodes come last.
  Place place;
  bool is_spanning;  // It spans tasks itself.
  Node *node;
  bool is_effect;
} Position;

enum { BLOCKING_LEVEL = INT_MAX, NO_NUMBER = -1 };

typedef struct Partitioner {
  const View *view;
  FunctionLibrary *library;
  PartitionedFunction *result;
  FunctionBody body;
  Place fallback;
  Arena arena;
  Position *positions;  // By node id, as is the next.
  int **numbers;        // For each output that crosses partitions.
  Nodes order;
} Partitioner;

static void partitioner_free(Partitioner *partitioner) {
  void *lists[] = {&partitioner->body.arguments, &partitioner->body.results, &partitioner->body.effects,
                   &partitioner->order};
  for (size_t i = 0; i < COUNT_OF(lists); i++) vec_free(lists[i]);
  arena_free(&partitioner->arena);
}

static bool is_argument(const Node *node) { return node_is(node, "_Arg"); }
// Each partition that needs one of these gets a copy.
static bool is_copied(const Node *node) { return node_is(node, "Const") && !node->control_inputs.count; }

static bool share_a_partition(const Position *a, const Position *b) {
  return a == b || (a->depth == b->depth && a->level == b->level && a->place.link == b->place.link &&
                    !a->is_spanning && !b->is_spanning);
}

// A resource that is only passed along is taken from where it came in.
static Port origin_of(Port port) {
  while (port_type(port) == DT_RESOURCE && !port.node->function &&
         (node_is(port.node, "Identity") || strstr(port.node->op, "While")))
    port = port.node->inputs[port.index];
  return port;
}

static Status *place_node(Partitioner *partitioner, Node *node, Position *position, bool *blocks) {
  DeviceSpec wanted;
  bool names_task = device_spec_parse(str_of(node->device), &wanted) && (wanted.job.size || wanted.task >= 0);
  position->place = names_task ? view_place(partitioner->view, &wanted) : partitioner->fallback;
  SCOPED(reach_free) Reach reach = {0};
  TRY(find_reach(partitioner->library, node, &reach));
  *blocks = reach.blocks;
  bool calls = first_callee(node);
  position->is_spanning = calls && reach_leaves(&reach, partitioner->view, position->place.link);
  for (int i = 0; i < node->num_inputs; i++) {
    node->inputs[i] = origin_of(node->inputs[i]);
    Place home = partitioner->positions[node->inputs[i].node->id].place;
    bool is_packed = is_argument(node->inputs[i].node) && !home.device;
    if (node->input_types[i] != DT_RESOURCE || is_packed || home.link == position->place.link) continue;
    position->is_spanning |= calls;
    if (calls) continue;
    position->place = home;
    node->device = "";
  }
  return OK;
}

static void follow(Position *position, const Position *source) {
  if (is_argument(source->node) || is_copied(source->node)) return;
  bool after_blocking = source->level == BLOCKING_LEVEL,
       moves = source->place.link != position->place.link || source->is_spanning || position->is_spanning;
  int depth = source->depth + after_blocking, level = after_blocking ? 0 : source->level + moves;
  if (depth > position->depth) position->level = 0;
  position->depth = MAX(position->depth, depth);
  if (depth == position->depth) position->level = MAX(position->level, level);
}

static Status *position_node(Partitioner *partitioner, Node *node) {
  REQUIRE_OR(UNIMPLEMENTED, !node_is(node, "Switch") && !node_is(node, "Enter"),
             "A function with %s nodes cannot be split over tasks: use If and While", node->op);
  Position *position = &partitioner->positions[node->id];
  bool blocks = false;
  TRY(place_node(partitioner, node, position, &blocks));
  for (int i = 0; i < node->num_inputs; i++)
    follow(position, &partitioner->positions[node->inputs[i].node->id]);
  VEC_EACH (source, &node->control_inputs) follow(position, &partitioner->positions[(*source)->id]);
  if (blocks && !position->is_spanning) position->level = BLOCKING_LEVEL;
  // Stages keep the order that an edge between partitions asked for.
  size_t kept = 0;
  VEC_EACH (source, &node->control_inputs) {
    Position *before = &partitioner->positions[(*source)->id];
    if (!is_argument(*source) && !is_copied(*source) && share_a_partition(before, position))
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
  if (a->is_spanning != b->is_spanning) return a->is_spanning - b->is_spanning;
  int order =
      strcmp(a->place.link ? a->place.link->task->name : "", b->place.link ? b->place.link->task->name : "");
  return order ? order : a->node->id - b->node->id;
}

static Status *number_port(Partitioner *partitioner, Port port, int *number) {
  int **numbers = &partitioner->numbers[port.node->id];
  if (!*numbers) {
    TRY_ALLOC(*numbers = ARENA_NEW(&partitioner->arena, int, port.node->num_outputs));
    for (int i = 0; i < port.node->num_outputs; i++) (*numbers)[i] = NO_NUMBER;
  }
  if ((*numbers)[port.index] == NO_NUMBER) (*numbers)[port.index] = partitioner->result->num_tensors++;
  *number = (*numbers)[port.index];
  return OK;
}

static bool crosses(const Partitioner *partitioner, const Position *consumer, Port source) {
  if (is_argument(source.node) || consumer->is_spanning) return true;
  return !is_copied(source.node) && !share_a_partition(&partitioner->positions[source.node->id], consumer);
}

static Status *number_all(Partitioner *partitioner, const Ports *ports, int **numbers) {
  TRY_ALLOC(*numbers = ARENA_NEW(&partitioner->result->arena, int, ports->count));
  for (size_t i = 0; i < ports->count; i++) TRY(number_port(partitioner, ports->items[i], &(*numbers)[i]));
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

static Status *add_contents(const Partitioner *partitioner, const Position *position, Contents *contents) {
  Node *node = position->node;
  TRY_ALLOC(VEC_PUSH(&contents->nodes, node) && (!position->is_effect || VEC_PUSH(&contents->effects, node)));
  for (int i = 0; i < node->num_inputs; i++) {
    Port source = node->inputs[i];
    bool is_listed = !crosses(partitioner, position, source);
    if (is_listed && is_copied(source.node)) TRY_ALLOC(VEC_PUSH(&contents->nodes, source.node));
    VEC_EACH (known, &contents->inputs)
      is_listed |= !position->is_spanning && known->node == source.node && known->index == source.index;
    if (!is_listed) TRY_ALLOC(VEC_PUSH(&contents->inputs, source));
  }
  for (int i = 0; i < node->num_outputs; i++)
    if (position->is_spanning ||
        (partitioner->numbers[node->id] && partitioner->numbers[node->id][i] != NO_NUMBER))
      TRY_ALLOC(VEC_PUSH(&contents->outputs, (Port){node, i}));
  return OK;
}

static Status *add_partition(Partitioner *partitioner, Position *const *members, size_t count, int stage) {
  SCOPED(contents_free) Contents contents = {0};
  for (size_t i = 0; i < count; i++) TRY(add_contents(partitioner, members[i], &contents));
  const Position *first = members[0];
  Partition partition = {.stage = stage,
                         .op = first->node->op,
                         .attrs = &first->node->attrs,
                         .device = first->place.device,
                         .num_inputs = (int)contents.inputs.count,
                         .num_outputs = (int)contents.outputs.count};
  if (!first->is_spanning && !contents.outputs.count && !contents.effects.count) return OK;
  TRY(number_all(partitioner, &contents.inputs, &partition.inputs));
  TRY(number_all(partitioner, &contents.outputs, &partition.outputs));
  if (!first->is_spanning) {
    SCOPED(function_release_scoped) Function *function = NULL;
    FunctionSpec spec = {.name = "partition",
                         .append_hash = true,
                         .body = contents.nodes.items,
                         .num_body = (int)contents.nodes.count,
                         .inputs = contents.inputs.items,
                         .outputs = contents.outputs.items,
                         .num_inputs = partition.num_inputs,
                         .num_outputs = partition.num_outputs,
                         .effects = contents.effects.items,
                         .num_effects = (int)contents.effects.count};
    TRY(graph_to_function(partitioner->body.graph, &spec, &function));
    TRY(library_add(partitioner->library, function));
    TRY_ALLOC(partition.op = arena_strdup(&partitioner->result->arena, function_name(function)));
    partition.attrs = NULL;
  }
  TRY_ALLOC(VEC_PUSH(&partitioner->result->partitions, partition));
  return OK;
}

static Status *position_all(Partitioner *partitioner, const Place *homes) {
  FunctionBody *body = &partitioner->body;
  SCOPED(vec_free) Nodes roots = {0};
  VEC_EACH (node, &body->graph->nodes) partitioner->positions[(*node)->id].node = *node;
  for (size_t i = 0; i < body->arguments.count; i++) {
    partitioner->positions[body->arguments.items[i]->id].place = homes[i];
    TRY(number_port(partitioner, (Port){body->arguments.items[i]}, &(int){0}));
  }
  VEC_EACH (result, &body->results) {
    *result = origin_of(*result);
    TRY_ALLOC(VEC_PUSH(&roots, result->node));
  }
  VEC_EACH (effect, &body->effects) {
    partitioner->positions[(*effect)->id].is_effect = true;
    TRY_ALLOC(VEC_PUSH(&roots, *effect));
  }
  TRY(graph_walk(body->graph, roots.items, roots.count, NULL, NULL, &partitioner->order));
  VEC_EACH (node, &partitioner->order)
    if (!is_argument(*node)) TRY(position_node(partitioner, *node));
  return OK;
}

static Status *make_partitions(Partitioner *partitioner) {
  Position **sorted = ARENA_NEW(&partitioner->arena, Position *, partitioner->order.count);
  size_t count = 0;
  TRY_ALLOC(sorted);
  TRY(number_all(partitioner, &(Ports){partitioner->body.results.items, partitioner->body.results.count},
                 &partitioner->result->results));
  VEC_EACH (item, &partitioner->order) {
    const Node *node = *item;
    if (is_argument(node)) continue;
    sorted[count++] = &partitioner->positions[node->id];
    for (int i = 0; i < node->num_inputs; i++)
      if (crosses(partitioner, sorted[count - 1], node->inputs[i]))
        TRY(number_port(partitioner, node->inputs[i], &(int){0}));
  }
  qsort((void *)sorted, count, sizeof *sorted, compare_positions);
  int stage = 0;
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && share_a_partition(sorted[first], sorted[end])) end++;
    const Position *next = sorted[first], *previous = first ? sorted[first - 1] : NULL;
    if (previous && (next->is_spanning || next->depth != previous->depth || next->level != previous->level))
      stage++;
    TRY(add_partition(partitioner, sorted + first, end - first, stage));
  }
  return OK;
}

static void destroy_partitions(Object *object) {
  PartitionedFunction *partitions = (PartitionedFunction *)object;
  graph_release_scoped(&partitions->graph);
  vec_free(&partitions->partitions);
  arena_free(&partitions->arena);
}

Status *partition_function(const View *view, FunctionLibrary *library, const Node *call, const Place *homes,
                           Place place, PartitionedFunction **partitions) {
  static const ObjectType type = {"partitions of a function", sizeof(PartitionedFunction),
                                  destroy_partitions};
  SCOPED(object_release_scoped) PartitionedFunction *made = object_new(&type);
  TRY_ALLOC(made);
  SCOPED(partitioner_free)
  Partitioner partitioner = {.view = view, .library = library, .result = made, .fallback = place};
  Status *status = function_body_parse(function_encoded(call->function), call->def, library, &call->attrs,
                                       &partitioner.body, &(bool){0});
  made->graph = partitioner.body.graph;
  TRY(status);
  TRY_ALLOC(partitioner.positions = ARENA_NEW(&partitioner.arena, Position, made->graph->nodes.count));
  TRY_ALLOC(partitioner.numbers = ARENA_NEW(&partitioner.arena, int *, made->graph->nodes.count));
  TRY(position_all(&partitioner, homes));
  TRY(make_partitions(&partitioner));
  *partitions = TAKE(made);
  return OK;
}

static void destroy_call_info(Object *object) {
  CallInfo *info = (CallInfo *)object;
  reach_free(&info->reach);
  builder_free(&info->key);
  object_release(info->partitions);
}

Status *call_info(FunctionLibrary *library, Prepared *call, CallInfo **info) {
  static const ObjectType type = {"call info", sizeof(CallInfo), destroy_call_info};
  *info = (CallInfo *)call->cluster_info;
  if (*info) return OK;
  SCOPED(object_release_scoped) CallInfo *made = object_new(&type);
  TRY_ALLOC(made);
  TRY(find_reach(library, &call->node, &made->reach));
  if (atomic_compare_exchange_strong(&call->cluster_info, &(Object *){NULL}, &made->object)) made = NULL;
  *info = (CallInfo *)call->cluster_info;
  return OK;
}
