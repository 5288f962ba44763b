// Which tasks a call would run on.
#include "cluster/cluster.h"
#include "graph/function.h"

typedef struct Search {
  FunctionLibrary *library;
  Reach *reach;
  Map seen;  // Functions, by name.
  VEC(const FunctionBody *) pending;
} Search;

static void search_free(Search *search) {
  map_free(&search->seen);
  vec_free(&search->pending);
}

// A function that cannot be read names no task. Whoever runs it will say what is wrong.
static Status *visit_function(Search *search, const char *name, const Attrs *attrs) {
  Function *function =
      map_get(&search->seen, str_of(name)) ? NULL : library_lend(search->library, str_of(name));
  const FunctionBody *body;
  if (!function || !succeeded(function_instantiate(function, search->library, attrs, &body))) return OK;
  TRY_ALLOC(map_put(&search->seen, str_of(name), function) && VEC_PUSH(&search->pending, body));
  return OK;
}

static Status *note_device(Reach *reach, const char *name) {
  DeviceSpec spec;
  if (!name || !device_spec_parse(str_of(name), &spec) || (!spec.job.size && spec.task < 0)) return OK;
  spec.type.size = 0;
  spec.index = -1;
  VEC_EACH (known, &reach->devices)
    if (str_equal(known->job, spec.job) && known->task == spec.task) return OK;
  TRY_ALLOC(VEC_PUSH(&reach->devices, spec));
  return OK;
}

static Status *visit_callees(Search *search, const Node *node) {
  const OpKernel *op = node->function ? NULL : kernel_find(str_of(node->op));
  search->reach->blocks |= op && (op->flags & OP_BLOCKS);
  if (node->function) TRY(visit_function(search, node->op, &node->attrs));
  VEC_EACH (attr, &node->attrs)
    for (int i = 0; (*attr)->kind == ATTR_FUNC && i < (*attr)->count; i++)
      TRY(visit_function(search, (*attr)->functions[i].name, &(*attr)->functions[i].attrs));
  return OK;
}

Status *find_reach(FunctionLibrary *library, const Node *node, Reach *reach) {
  SCOPED(search_free) Search search = {library, reach};
  TRY(visit_callees(&search, node));
  while (search.pending.count) {
    const Nodes *nodes = &VEC_POP(&search.pending)->graph->nodes;
    VEC_EACH (inner, nodes) {
      TRY(note_device(reach, (*inner)->device));
      TRY(visit_callees(&search, *inner));
    }
  }
  return OK;
}

bool reach_leaves(const Reach *reach, const View *view, const Link *link) {
  VEC_EACH (device, &reach->devices)
    if (link ? !device_set_find(&link->devices, device) || str_is(device->job, "localhost")
             : view_place(view, device).link != NULL)
      return true;
  return false;
}

const char *first_callee(const Node *node) {
  if (node->function) return node->op;
  VEC_EACH (attr, &node->attrs)
    if ((*attr)->kind == ATTR_FUNC && (*attr)->count) return (*attr)->functions[0].name;
  return NULL;
}
