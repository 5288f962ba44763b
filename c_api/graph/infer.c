// Inferring the shapes, and where possible the values, of the tensors of a graph.
#include "graph/infer.h"

#include "core/op/added_kernels.h"
#include "core/op/attr_proto.h"
#include "graph/build_checks.h"

enum {
  SMALL_CONSTANT = 256,     // The elements of a tensor that is worth computing for the sake of shapes.
  LAST_SCALAR_AS_ANY = 21,  // Up to this GraphDef version, a placeholder's scalar shape meant "unknown".
};

void node_forget_values(Node *node) {
  for (int i = 0; node->facts && i < node->num_outputs; i++) tensor_release(&node->facts[i].tensor);
}

static Facts *new_facts(Node *node, const DType *types, size_t count) {
  Facts *facts = ARENA_NEW(&node->graph->arena, Facts, count);
  for (size_t i = 0; facts && i < count; i++)
    facts[i].tensor = (Tensor){.dtype = dtype_base(types[i]), .shape = UNKNOWN_SHAPE};
  return facts;
}

Status *node_grow_facts(Node *node, const DType *output_types, size_t count) {
  if (!node->facts) return OK;
  Facts *facts = new_facts(node, output_types, count);
  TRY_ALLOC(facts);
  node->facts = memcpy(facts, node->facts, (size_t)node->num_outputs * sizeof *facts);
  return OK;
}

// The node's kernel, if its attrs are ones that the kernel's functions can be trusted with.
static const OpKernel *kernel_of(const Node *node) {
  VEC_EACH (attr, &node->attrs) {
    if ((*attr)->kind == ATTR_PLACEHOLDER) return NULL;
  }
  return node->function ? NULL : kernel_find(str_of(node->op));
}

static bool is_pure(const Node *node, const OpKernel *op) {
  if (!op || node->def->is_stateful || (op->flags & (OP_IMPURE | OP_BY_RUNTIME | OP_BLOCKS))) return false;
  for (int i = 0; i < node->num_inputs; i++)
    if (dtype_is_ref(node->input_types[i])) return false;
  for (int i = 0; i < node->num_outputs; i++)
    if (dtype_is_ref(node->output_types[i]) || node->output_types[i] == DT_RESOURCE) return false;
  return !node_is(node, "PlaceholderWithDefault");
}

static bool can_evaluate(const OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++)
    if (!IN(i)->data && !((ctx->op->flags & OP_SHAPES_ONLY) && shape_count(IN_SHAPE(i)) >= 0)) return false;
  return true;
}

static bool is_small(const Shape *shape) {
  return shape_count(shape) >= 0 && shape_count(shape) <= SMALL_CONSTANT;
}

static bool is_cheap(const OpContext *ctx) {
  if (!ctx->num_inputs) return true;
  for (int i = 0; i < ctx->num_outputs; i++)
    if (!is_small(OUT_SHAPE(i))) return false;
  for (int i = 0; !(ctx->op->flags & OP_SHAPES_ONLY) && i < ctx->num_inputs; i++)
    if (!is_small(IN_SHAPE(i))) return false;
  return true;
}

// The context for a node's kernel, in `scratch`. A loop's back edge is not inferred yet, and reads as
// unknown.
static Status *context_for(const Node *node, const OpKernel *op, Arena *scratch, OpContext *ctx) {
  const Tensor **inputs = ARENA_NEW(scratch, const Tensor *, node->num_inputs);
  const Hints **hints = ARENA_NEW(scratch, const Hints *, node->num_inputs);
  *ctx = (OpContext){.op = op,
                     .attrs = &node->attrs,
                     .num_inputs = node->num_inputs,
                     .num_outputs = node->num_outputs,
                     .inputs = inputs,
                     .input_hints = hints};
  ctx->outputs = ARENA_NEW(scratch, Tensor, node->num_outputs);
  ctx->output_hints = ARENA_NEW(scratch, Hints, node->num_outputs);
  TRY_ALLOC(inputs && hints && ctx->outputs && ctx->output_hints);
  for (int i = 0; i < node->num_outputs; i++) OUT(i)->dtype = dtype_base(node->output_types[i]);
  for (int i = 0; i < node->num_inputs; i++) {
    Port source = node->inputs[i];
    if (source.node->facts) {
      inputs[i] = &source.node->facts[source.index].tensor;
      hints[i] = source.node->facts[source.index].hints;
    } else {
      Tensor unknown = {.dtype = dtype_base(port_type(source)), .shape = UNKNOWN_SHAPE};
      TRY_ALLOC(inputs[i] = arena_copy(scratch, &unknown, sizeof unknown));
    }
  }
  return OK;
}

static Status *evaluate(const OpContext *ctx) {
  return op_evaluate(ctx->op, ctx->attrs, ctx->inputs, ctx->num_inputs, ctx->outputs, ctx->num_outputs, NULL);
}

static Status *explain(Status *status, const Node *node, const OpContext *ctx) {
  SCOPED(builder_free) StrBuilder shapes = {0};
  for (int i = 0; i < MIN(ctx->num_inputs, 16); i++)
    builder_format(&shapes, "%s%s", i ? ", " : "", SHAPE_TEXT(IN_SHAPE(i)));
  return status_suffix(status, " for '%s' (op: '%s') with input shapes: %s.", node->name, node->op,
                       builder_text(&shapes));
}

static Status *keep_hints(Node *node, Facts *facts, const Hints *hints) {
  if (!hints->has_elements && !hints->held_dtype) return OK;
  TRY_ALLOC(facts->hints = arena_copy(&node->graph->arena, hints, sizeof *hints));
  Tensor *tensor = &facts->tensor;
  Shape shape = tensor->shape;
  if (tensor->data || !hints->has_elements || !shape_is_known(&hints->elements) ||
      !dtype_in(tensor->dtype, INDEX_TYPES) || shape_count(&shape) != hints->elements.rank)
    return OK;
  return tensor_from_ints(tensor, tensor->dtype, &shape, hints->elements.dims);
}

static Status *check_has_rule(Node *node) {
  const OpKernel *added = node->graph->requires_shape_functions ? added_shape_rule(str_of(node->op)) : NULL;
  REQUIRE(
      !added || added->shape,
      "No shape inference function exists for op '%s'. Define one, or call TF_SetRequireShapeInferenceFns",
      node->op);
  return OK;
}

static Status *apply_rule(Node *node) {
  const OpKernel *op = kernel_of(node);
  if (!op) return OK;
  SCOPED(arena_free) Arena scratch = {0};
  OpContext context, *ctx = &context;
  TRY(context_for(node, op, &scratch, ctx));
  bool is_valid = false;
  Status *status = infer_for_graph(node, ctx, &scratch, &is_valid);
  if (status) return explain(status, node, ctx);
  for (int i = 0; i < node->num_outputs; i++) node->facts[i].tensor.shape = *OUT_SHAPE(i);
  if (is_valid && is_pure(node, op) && can_evaluate(ctx) && is_cheap(ctx) && succeeded(evaluate(ctx)))
    for (int i = 0; i < node->num_outputs; i++) node->facts[i].tensor = *OUT(i);
  for (int i = 0; i < node->num_outputs; i++) TRY(keep_hints(node, &node->facts[i], &ctx->output_hints[i]));
  if (node->graph->producer <= LAST_SCALAR_AS_ANY && node_is(node, "Placeholder") && OUT_SHAPE(0)->rank == 0)
    node->facts[0].tensor.shape = UNKNOWN_SHAPE;
  return OK;
}

static Status *apply_recorded_shapes(Node *node) {
  if (!node->recorded_shapes.size) return OK;
  SCOPED(attr_release_scoped) const Attr *recorded = NULL;
  TRY(attr_decode(str_of("_output_shapes"), node->recorded_shapes, &recorded));
  if (!recorded->is_list || recorded->kind != ATTR_SHAPE) return OK;
  for (int i = 0; i < MIN(recorded->count, node->num_outputs); i++) {
    Shape *shape = &node->facts[i].tensor.shape;
    REQUIRE(shapes_compatible(shape, &recorded->shapes[i]),
            "Node '%s' has an _output_shapes attribute inconsistent with the GraphDef for output #%d: %s is "
            "recorded, but %s is inferred",
            node->name, i, SHAPE_TEXT(&recorded->shapes[i]), SHAPE_TEXT(shape));
    TRY(shape_merge(shape, &recorded->shapes[i]));
  }
  return OK;
}

static Status *infer_before(Graph *graph, size_t end, bool strict) {
  for (; graph->num_inferred < end; graph->num_inferred++) {
    Node *node = graph->nodes.items[graph->num_inferred];
    TRY_ALLOC(node->facts = new_facts(node, node->output_types, (size_t)node->num_outputs));
    Status *(*const steps[])(Node *) = {check_has_rule, apply_rule, apply_recorded_shapes};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
      Status *status = steps[i](node);
      if (status && (strict || status->code == RESOURCE_EXHAUSTED)) {
        node_forget_values(node);
        return status;
      }
      status_free(status);
    }
  }
  return OK;
}

Status *graph_check_shapes_from(Graph *graph, size_t first) {
  TRY(infer_before(graph, first, false));
  return infer_before(graph, graph->nodes.count, true);
}

static Status *facts_to_change(Port port, Facts **facts) {
  TRY(infer_before(port.node->graph, (size_t)port.node->id + 1, false));
  *facts = &port.node->facts[port.index];
  return OK;
}

Status *port_facts(Port port, const Facts **facts) { return facts_to_change(port, (Facts **)facts); }

Status *port_merge_shape(Port port, const Shape *shape) {
  Facts *facts;
  TRY(facts_to_change(port, &facts));
  Shape merged = facts->tensor.shape;
  TRY(shape_merge(&merged, shape));
  facts->tensor.shape = merged;
  return OK;
}

Status *port_forget_value(Port port, bool keeps_shape) {
  Facts *facts;
  TRY(facts_to_change(port, &facts));
  tensor_release(&facts->tensor);
  facts->hints = NULL;
  if (!keeps_shape) facts->tensor.shape = UNKNOWN_SHAPE;
  return OK;
}

Status *port_handle_data(Port port, StrBuilder *out) {
  const Facts *facts;
  TRY(port_facts(port, &facts));
  builder_add(out, facts->handle_data);
  if (!facts->handle_data.size && facts->hints && facts->hints->held_dtype) {
    SCOPED(arena_free) Arena arena = {0};
    PbHandleShapeAndType held = {.dtype = (int32_t)facts->hints->held_dtype};
    TRY_ALLOC(held.shape = shape_to_new_proto(&facts->hints->held_shape, &arena));
    PbHandleData data = {.is_set = true, .shape_and_type = {&held, 1}};
    PB_ENCODE(HandleData, &data, out);
  }
  TRY_ALLOC(!out->failed);
  return OK;
}

Status *port_set_handle_data(Port port, Str handle_data) {
  SCOPED(arena_free) Arena scratch = {0};
  PbHandleData data = {0};
  TRY(PB_DECODE(HandleData, handle_data, &scratch, &data));
  Facts *facts;
  TRY(facts_to_change(port, &facts));
  Arena *arena = &port.node->graph->arena;
  Hints *hints = ARENA_NEW(arena, Hints, 1);
  const char *copy = arena_copy(arena, handle_data.data, handle_data.size);
  TRY_ALLOC(hints && copy);
  const PbHandleShapeAndType *held = data.shape_and_type.count ? data.shape_and_type.items : NULL;
  if (held && dtype_is_valid((DType)held->dtype)) {
    hints->held_dtype = (DType)held->dtype;
    TRY(shape_from_proto(held->shape, &hints->held_shape));
  }
  facts->hints = hints;
  facts->handle_data = (Str){copy, handle_data.size};
  return OK;
}

static bool needs_computing(void *context, const Node *node, Port source) {
  const OpKernel *op = kernel_of(node);
  if (source.index == CONTROL_EDGE || !is_pure(node, op)) return false;
  const Tensor *known = &source.node->facts[source.index].tensor;
  return !known->data && !((op->flags & OP_SHAPES_ONLY) && shape_count(&known->shape) >= 0);
}

// Leaves the outputs of each node of `order` in `values`, by node id, until it meets one that is no constant.
static Status *evaluate_in_order(const Nodes *order, Arena *scratch, Tensor **values) {
  VEC_EACH (item, order) {
    const Node *node = *item;
    const OpKernel *op = kernel_of(node);
    if (!is_pure(node, op)) return OK;
    OpContext ctx;
    TRY(context_for(node, op, scratch, &ctx));
    for (int i = 0; i < node->num_inputs; i++) {
      const Tensor *computed = values[node->inputs[i].node->id];
      if (computed) ((const Tensor **)ctx.inputs)[i] = &computed[node->inputs[i].index];
    }
    if (!can_evaluate(&ctx) || !succeeded(evaluate(&ctx))) return OK;
    values[node->id] = ctx.outputs;
  }
  return OK;
}

Status *port_evaluate(Port port, Tensor *value) {
  Graph *graph = port.node->graph;
  TRY(infer_before(graph, graph->nodes.count, false));
  const Tensor *known = &port.node->facts[port.index].tensor;
  // After an edit, what inference computed may be out of date, so all is computed afresh.
  if (known->data && !graph->edits) {
    tensor_share(value, known);
    return OK;
  }
  if (graph->edits)
    VEC_EACH (node, &graph->nodes) {
      if ((*node)->num_inputs) node_forget_values(*node);
    }
  SCOPED(vec_free) Nodes order = {0};
  TRY(graph_walk(graph, &port.node, 1, needs_computing, NULL, &order));
  SCOPED(arena_free) Arena scratch = {0};
  Tensor **values = ARENA_NEW(&scratch, Tensor *, graph->nodes.count);
  TRY_ALLOC(values);
  Status *status = evaluate_in_order(&order, &scratch, values);
  if (!status && values[port.node->id]) tensor_share(value, &values[port.node->id][port.index]);
  VEC_EACH (node, &order) {
    for (int i = 0; values[(*node)->id] && i < (*node)->num_outputs; i++)
      tensor_release(&values[(*node)->id][i]);
  }
  return status;
}
