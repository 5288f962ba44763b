// The ops that stock TensorFlow's optimizer makes, which reach a worker from a stock client. Each is imported
// as the standard ops that it stands for.
#include <math.h>

#include "compiler/import/tensorflow/importer.h"
#include "graph/build.h"

// After a failure, each call does nothing and gives a dead value.
typedef struct Expansion {
  Importer *importer;
  Site *site;
  Status *error;
  Edge *outputs;  // Of the last op.
  int num_outputs;
} Expansion;

// Its types are those of its inputs, and its other attrs those of the node, unless `extra` has them.
static Status *make_node(Expansion *e, const char *op, const Attrs *extra, Value *const *inputs, int count,
                         Node *node) {
  *node = (Node){.name = e->site->node->name, .op = op};
  TRY(op_def_find(str_of(op), &node->def));
  REQUIRE_OR(UNIMPLEMENTED, node->def, "%s stands for %s, which is no op that we know", e->site->node->op,
             op);
  node->op = node->def->name;
  Attrs *attrs = module_new_attrs(e->importer->module);
  TRY_ALLOC(attrs);
  VEC_EACH (attr, &e->site->node->attrs)
    if (op_def_attr(node->def, (*attr)->name)) TRY(attrs_put(attrs, *attr));
  if (extra) TRY(attrs_put_all(attrs, extra));
  for (int i = 0; i < MIN(count, node->def->num_inputs); i++)
    if (node->def->inputs[i].type_attr)
      TRY(attrs_set_type(attrs, node->def->inputs[i].type_attr, inputs[i]->dtype));
  SCOPED(vec_free) DTypes input_types = {0};
  SCOPED(vec_free) DTypes output_types = {0};
  TRY(node_types(node->def, attrs, &input_types, &output_types));
  REQUIRE(input_types.count == (size_t)count, "%s has the wrong number of inputs for %s", e->site->node->op,
          op);
  for (int i = 0; i < count; i++)
    REQUIRE(input_types.items[i] == inputs[i]->dtype, "Input %d of %s has the wrong type for %s", i,
            e->site->node->op, op);
  node->attrs = *attrs;
  node->num_inputs = count;
  node->num_outputs = (int)output_types.count;
  TRY_ALLOC(node->output_types =
                arena_copy(&e->importer->scratch, output_types.items, output_types.count * sizeof(DType)));
  return OK;
}

static Status *import_as(Expansion *e, const char *op, const Attrs *extra, Value *const *inputs, int count) {
  Node *node = MODULE_NEW(e->importer->module, Node, 1);
  TRY_ALLOC(node);
  TRY(make_node(e, op, extra, inputs, count, node));
  Site site = *e->site;
  site.node = node;
  site.attrs = &node->attrs;
  site.used = UINT64_MAX;
  site.inputs = (Value **)inputs;
  TRY_ALLOC(e->outputs = ARENA_NEW(&e->importer->scratch, Edge, node->num_outputs + 1));
  site.outputs = e->outputs;
  e->num_outputs = node->num_outputs;
  TRY(import_kernel(&site));
  e->site->done = site.done;
  return OK;
}

static Value *apply(Expansion *e, const char *op, const Attrs *extra, Value *const *inputs, int count) {
  if (!e->error) e->error = import_as(e, op, extra, inputs, count);
  return e->error ? e->importer->dead : e->outputs[0].value;
}
#define APPLY(op, ...) apply(e, op, NULL, (Value *[]){__VA_ARGS__}, (int)COUNT_OF(((Value *[]){__VA_ARGS__})))

static Value *apply_with(Expansion *e, const char *op, const char *name, AttrKind kind, const void *value,
                         Value *const *inputs, int count) {
  SCOPED(attrs_free) Attrs extra = {0};
  if (!e->error) e->error = attrs_set(&extra, name, kind, value, NOT_A_LIST);
  return apply(e, op, &extra, inputs, count);
}

static Value *constant_of(Expansion *e, DType dtype, const Shape *shape, const void *elements) {
  SCOPED(tensor_release) Tensor tensor = {0};
  if (!e->error) e->error = tensor_from(&tensor, dtype, shape, elements);
  return e->error ? e->importer->dead : ir_constant(e->importer->module, &tensor);
}

static Value *number(Expansion *e, double value, const Value *like) {
  Value *single = constant_of(e, DT_FLOAT, &SCALAR_SHAPE, &(float){(float)value});
  return like->dtype == DT_FLOAT ? single
                                 : apply_with(e, "Cast", "DstT", ATTR_TYPE, &like->dtype, &single, 1);
}

static Value *gelu(Expansion *e, Value *x, bool is_exact) {
  Value *half = APPLY("Mul", x, number(e, 0.5, x));
  if (is_exact) return APPLY("Mul", half, APPLY("Erfc", APPLY("Mul", x, number(e, -M_SQRT1_2, x))));
  Value *cubic = APPLY("AddV2", x, APPLY("Mul", APPLY("Pow", x, number(e, 3, x)), number(e, 0.044715, x)));
  return APPLY(
      "Mul", half,
      APPLY("AddV2", APPLY("Tanh", APPLY("Mul", cubic, number(e, sqrt(M_2_PI), x))), number(e, 1, x)));
}

static Value *activate(Expansion *e, const char *name, Value *x) {
  const Attrs *attrs = &e->site->node->attrs;
  if (strstr(name, "Gelu")) return gelu(e, x, text_equal(name, "GeluExact"));
  if (strstr(name, "Swish")) return APPLY("Mul", x, APPLY("Sigmoid", x));
  if (strstr(name, "Mish")) return APPLY("Mul", x, APPLY("Tanh", APPLY("Softplus", x)));
  if (!text_equal(name, "LeakyRelu")) return APPLY(name, x);
  return apply_with(e, name, "alpha", ATTR_FLOAT, &(float){attr_float(attrs, "leakyrelu_alpha")}, &x, 1);
}

// The steps of attr "fused_ops" take the arguments in turn.
static Value *apply_fused_ops(Expansion *e, Value *x, Value *const *arguments, int count) {
  const Attr *steps = attr_list(&e->site->node->attrs, "fused_ops", ATTR_STRING);
  for (int i = 0; i < steps->count && !e->error; i++) {
    const char *name = steps->strings[i].data;
    bool is_norm = text_equal(name, "FusedBatchNorm");
    int needed =
        is_norm ? 4 : text_equal(name, "BiasAdd") || text_equal(name, "Add") || text_equal(name, "Mul");
    if (needed > count)
      e->error = fail(INVALID_ARGUMENT, "%s has too few arguments for its %s", e->site->node->op, name);
    else if (is_norm)
      x = apply_with(e, "FusedBatchNorm", "is_training", ATTR_BOOL, &(bool){false},
                     (Value *[]){x, arguments[0], arguments[1], arguments[2], arguments[3]}, 5);
    else if (needed)
      x = APPLY(text_equal(name, "BiasAdd") && ir_rank(arguments[0]) != 1 &&
                        !attr_is(&e->site->node->attrs, "data_format", "NCHW")
                    ? "Add"
                    : name,
                x, arguments[0]);
    else
      x = activate(e, name, x);
    arguments += needed;
    count -= needed;
  }
  return x;
}

static Value *normalise(Expansion *e, Value *const *inputs, const int64_t *axes, int num_axes) {
  Value *x = inputs[0], *over = constant_of(e, DT_INT64, &SHAPE(num_axes), axes),
        *epsilon = number(e, attr_float(&e->site->node->attrs, "epsilon"), x);
  Value *mean = apply_with(e, "Mean", "keep_dims", ATTR_BOOL, &(bool){true}, (Value *[]){x, over}, 2);
  Value *variance = apply_with(e, "Mean", "keep_dims", ATTR_BOOL, &(bool){true},
                               (Value *[]){APPLY("SquaredDifference", x, mean), over}, 2);
  Value *scaled = APPLY("Mul", APPLY("Sub", x, mean), APPLY("Rsqrt", APPLY("AddV2", variance, epsilon)));
  return APPLY("AddV2", APPLY("Mul", scaled, inputs[1]), inputs[2]);
}

// Gives the site the last op's outputs. Any further ones are oneDNN's own working memory.
static Value *take_outputs(Expansion *e) {
  const Node *node = e->site->node;
  const Edge *outputs = e->outputs;
  for (int i = 0, count = e->num_outputs; !e->error && i < node->num_outputs; i++)
    give_output(e->site, i,
                i < count ? outputs[i].value : constant_of(e, node->output_types[i], &SHAPE(0), NULL));
  return e->error ? e->importer->dead : outputs[0].value;
}

// `op` is the node's own without its prefix. Gives its first output.
static Value *expand(Expansion *e, Str op) {
  const Attrs *attrs = &e->site->node->attrs;
  Value **inputs = e->site->inputs;
  int count = e->site->node->num_inputs;
  if (str_is(op, "Swish") || str_is(op, "FusedMish")) return activate(e, op.data, inputs[0]);
  if (str_is(op, "LayerNorm")) return normalise(e, inputs, &(int64_t){-1}, 1);
  const Attr *axes = attr_list(attrs, "reduction_axes", ATTR_INT);
  if (str_is(op, "FusedInstanceNorm") && axes->count && axes->ints[0] == 1)
    return apply_fused_ops(e, normalise(e, inputs, axes->ints, axes->count), NULL, 0);
  if (str_is(op, "FusedBatchNormEx")) {
    apply(e, "FusedBatchNormV3", NULL, inputs, 5);
    Value *y = take_outputs(e);
    return activate(e, attr_str(attrs, "activation_mode").data, count > 5 ? APPLY("AddV2", y, inputs[5]) : y);
  }
  if (str_consume(&op, "PadWith")) {
    count--;
    inputs[0] = APPLY("Pad", inputs[0], inputs[count]);
  }
  if (str_is(op, "Conv2DWithBias")) return APPLY("BiasAdd", APPLY("Conv2D", inputs[0], inputs[1]), inputs[2]);
  if (attrs_find(attrs, "fused_ops") && count >= 2 && str_consume(&op, "Fused"))
    return apply_fused_ops(e, APPLY(op.data, inputs[0], inputs[1]), inputs + 2, count - 2);
  bool has_bias = str_is(op, "Conv2DBackpropFilterWithBias");
  apply(e, has_bias ? "Conv2DBackpropFilter" : op.data, NULL, inputs,
        str_starts_with(op, "MaxPool") ? MIN(count, 3) : count);
  Value *first = take_outputs(e);
  if (has_bias) give_output(e->site, 1, APPLY("BiasAddGrad", inputs[2]));
  return first;
}

bool is_expanded(const Node *node) {
  return !node->function &&
         (str_starts_with(str_of(node->op), "_Mkl") || str_starts_with(str_of(node->op), "_Fused"));
}

Status *import_expanded(Site *site) {
  Str op = str_of(site->node->op);
  if (!str_consume(&op, "_MklNative") && !str_consume(&op, "_Mkl")) str_consume(&op, "_");
  REQUIRE_OR(UNIMPLEMENTED, site->node->num_inputs && site->node->num_outputs, "%s has no standard form",
             site->node->op);
  Expansion e = {site->importer, site};
  give_output(site, 0, expand(&e, op));
  for (int i = 0; !e.error && i < site->node->num_outputs; i++)
    REQUIRE_OR(UNIMPLEMENTED,
               site->outputs[i].value && site->outputs[i].value->dtype == site->node->output_types[i],
               "%s has no standard form with these types", site->node->op);
  return e.error;
}
