// Completing and freeing a node that belongs to no graph.
#include "runtime/lone_node.h"

#include "base/memory.h"

static Status *list_types(const ArgDef *args, int count, const Attrs *attrs, DType **types, int *total) {
  SCOPED(vec_free) DTypes list = {0};
  TRY(arg_types(args, count, attrs, &list));
  *total = (int)list.count;
  *types = TAKE(list.items);
  return OK;
}

Status *lone_node_finish(Node *node) {
  const OpDef *def = node->def;
  TRY(op_def_add_defaults(def, &node->attrs));
  TRY(op_def_check_attrs(def, &node->attrs));
  TRY(list_types(def->inputs, def->num_inputs, &node->attrs, &node->input_types, &node->num_inputs));
  return list_types(def->outputs, def->num_outputs, &node->attrs, &node->output_types, &node->num_outputs);
}

void lone_node_free(Node *node) {
  if (node->function) function_release(node->function);
  attrs_free(&node->attrs);
  mem_free(node->input_types);
  mem_free(node->output_types);
}
