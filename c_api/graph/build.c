// Adding one node, with the attrs that follow from its inputs.
#include "graph/build.h"

#include "base/memory.h"
#include "graph/infer.h"

static bool is_list(const ArgDef *arg) { return arg->number_attr || arg->type_list_attr; }

static bool length_is_open(const ArgDef *arg, const Attrs *attrs) {
  return is_list(arg) && !attrs_find(attrs, arg->number_attr ? arg->number_attr : arg->type_list_attr);
}

Status *guess_lengths(const OpDef *def, const Attrs *attrs, int num_inputs, int *lengths) {
  int64_t left = num_inputs, open = 0;
  for (const ArgDef *arg = def->inputs; arg < def->inputs + def->num_inputs; arg++) {
    int64_t length = length_is_open(arg, attrs) ? 0 : arg_length(arg, attrs);
    REQUIRE(length >= 0 && length <= left, "%d inputs are too few for op %s", num_inputs, def->name);
    open += length_is_open(arg, attrs);
    left -= length;
  }
  REQUIRE(open ? left % open == 0 : left == 0, "%d inputs do not fit op %s", num_inputs, def->name);
  for (int i = 0; i < def->num_inputs; i++) {
    const ArgDef *arg = &def->inputs[i];
    int64_t length = open && length_is_open(arg, attrs) ? left / open : arg_length(arg, attrs);
    lengths[i] = is_list(arg) ? (int)length : NOT_A_LIST;
  }
  return OK;
}

static Status *imply(Attrs *attrs, const char *name, AttrKind kind, const void *values, int64_t count) {
  SCOPED(attr_release_scoped) const Attr *implied = NULL;
  TRY(attr_new(str_of(name), kind, values, count, &implied));
  const Attr *given = attrs_find(attrs, name);
  if (!given) return attrs_put(attrs, implied);
  if (attr_equal(given, implied)) return OK;
  SCOPED(builder_free) StrBuilder text = {0};
  attr_describe(given, &text);
  builder_add_text(&text, " vs. ");
  attr_describe(implied, &text);
  return fail(INVALID_ARGUMENT, "Inconsistent values for attr '%s' %s", name, builder_text(&text));
}

static Status *imply_from_arg(const ArgDef *arg, const Port *inputs, int length, Attrs *attrs) {
  REQUIRE(is_list(arg) || length == NOT_A_LIST, "List provided to input '%s' when single Tensor expected",
          arg->name);
  REQUIRE(!is_list(arg) || length != NOT_A_LIST, "Single tensor passed to '%s', expected list", arg->name);
  if (arg->number_attr) TRY(imply(attrs, arg->number_attr, ATTR_INT, &(int64_t){length}, NOT_A_LIST));
  if (arg->type_attr && length != 0)
    TRY(imply(attrs, arg->type_attr, ATTR_TYPE, &(DType){dtype_base(port_type(inputs[0]))}, NOT_A_LIST));
  if (!arg->type_list_attr) return OK;
  SCOPED(mem_free_scoped) DType *types = NEW_ARRAY(DType, length);
  TRY_ALLOC(types);
  for (int i = 0; i < length; i++) types[i] = dtype_base(port_type(inputs[i]));
  return imply(attrs, arg->type_list_attr, ATTR_TYPE, types, length);
}

static Status *imply_attrs(const OpDef *def, const NodeSpec *spec, Attrs *attrs) {
  SCOPED(mem_free_scoped) int *guessed = NULL;
  const int *lengths = spec->arg_lengths;
  if (lengths) {
    REQUIRE(spec->num_args == def->num_inputs, "%d inputs specified of %d inputs in op %s", spec->num_args,
            def->num_inputs, def->name);
  } else {
    TRY_ALLOC(guessed = NEW_ARRAY(int, def->num_inputs));
    lengths = guessed;
    TRY(guess_lengths(def, attrs, spec->num_inputs, guessed));
  }
  for (int i = 0, first = 0; i < def->num_inputs; i++) {
    TRY(imply_from_arg(&def->inputs[i], spec->num_inputs ? spec->inputs + first : NULL, lengths[i], attrs));
    first += lengths[i] == NOT_A_LIST ? 1 : lengths[i];
  }
  return OK;
}

static Status *connect_and_infer(Node *node, const NodeSpec *spec) {
  for (int i = 0; i < node->num_inputs; i++) TRY(node_connect(node, i, spec->inputs[i]));
  TRY(node_add_control_inputs(node, spec->control_inputs, (size_t)spec->num_control_inputs));
  return graph_check_shapes_from(node->graph, (size_t)node->id);
}

Status *graph_add_node(Graph *graph, const NodeSpec *spec, Node **node) {
  Callee callee;
  Status *status = callee_find(graph, str_of(spec->op), &callee);
  if (status) return status->code == NOT_FOUND ? status_recode(status, INVALID_ARGUMENT) : status;
  SCOPED(attrs_free) Attrs attrs = {0};
  if (spec->attrs) TRY(attrs_put_all(&attrs, spec->attrs));
  for (int i = 0; !status && i < spec->num_inputs; i++) status = graph_check_port(graph, spec->inputs[i]);
  if (!status) status = imply_attrs(callee.def, spec, &attrs);
  if (status) return status_suffix(status, " while building node '%s'", spec->name);

  Node *made = NULL;
  TRY(graph_append(graph, str_of(spec->name), callee, str_of(spec->device ? spec->device : ""), &attrs,
                   &made));
  status = connect_and_infer(made, spec);
  if (status)
    graph_truncate(graph, (size_t)made->id);
  else
    *node = made;
  return status;
}

Status *graph_emit(Graph *graph, const char *scope, NodeSpec spec, Node **node) {
  SCOPED(builder_free) StrBuilder wanted = {0};
  builder_format(&wanted, "%s/%s", scope, spec.op);
  TRY_ALLOC(!wanted.failed);
  TRY(graph_unique_name(graph, builder_str(&wanted), &spec.name));
  return graph_add_node(graph, &spec, node);
}
