#include "runtime/planner/rewrite.h"

#include <math.h>

bool step_is(const Step *step, const char *op) {
  if (!step || step->kind != STEP_KERNEL) return false;
  const char *name = step->op->name;
  if (text_equal(name, op)) return true;
  if (!text_equal(op, "Add")) return false;
  return text_equal(name, "AddV2") ||
         (text_equal(name, "BiasAdd") && !attr_is(step->attrs, "data_format", "NCHW"));
}

bool is_plain_batch_norm(const Step *step) {
  if (!step_is(step, "FusedBatchNorm") && !step_is(step, "FusedBatchNormV2") &&
      !step_is(step, "FusedBatchNormV3"))
    return false;
  for (int i = 1; i < step->num_outputs; i++)
    if (step->outputs[i]->uses) return false;
  return true;
}

Step *source_of(const Fuser *fuser, const Value *value) {
  Step *source = value->is_argument || value->index ? NULL : value->producer;
  return source && source->is_pure && source->device == fuser->step->device ? source : NULL;
}

Step *made_by(const Fuser *fuser, const Value *value, const char *op) {
  Step *source = source_of(fuser, value);
  return step_is(source, op) ? source : NULL;
}

Step *made_only_by(const Fuser *fuser, const Value *value, const char *op) {
  return value->readers == 1 ? made_by(fuser, value, op) : NULL;
}

Value *before_views(const Fuser *fuser, Value *value) {
  for (const Step *view; value->readers == 1 && (view = source_of(fuser, value)); value = view->inputs[0])
    if (!(view->op->flags & OP_VIEW) || view->rule != RULE_SETTLED ||
        view->inputs[0]->tensor.dtype != value->tensor.dtype ||
        shape_count(&view->inputs[0]->tensor.shape) != shape_count(&value->tensor.shape))
      break;
  return value;
}

bool scalar_of_value(const Value *value, float *scalar) {
  if (!is_constant(value) || value->tensor.dtype != DT_FLOAT || tensor_count(&value->tensor) != 1)
    return false;
  *scalar = *(const float *)value->tensor.data;
  return true;
}

bool is_per_channel(const Value *value, const Shape *shape, int64_t channels) {
  const Shape *own = &value->tensor.shape;
  if (value->tensor.dtype != DT_FLOAT || channels <= 0 || shape_count(own) != channels ||
      own->rank > shape->rank)
    return false;
  int64_t covered = 1;
  for (int back = 1; covered < channels; covered *= shape_dim(own, -back++))
    if (shape_dim(own, -back) != shape_dim(shape, -back)) return false;
  return true;
}

Status *new_channels(Fuser *fuser, int64_t channels, Value **value, float **data) {
  SCOPED(tensor_release) Tensor tensor = {0};
  TRY(tensor_alloc(&tensor, DT_FLOAT, &SHAPE(channels)));
  TRY_ALLOC(*value = plan_new_constant(fuser->builder->plan, &tensor));
  *data = tensor.data;
  return OK;
}

Status *draft_new(Fuser *fuser, const char *op, const Attrs *attrs, Value *const *inputs, int count,
                  Draft *draft) {
  *draft = (Draft){op, plan_new_attrs(fuser->builder->plan), .num_inputs = count};
  TRY_ALLOC(draft->attrs);
  for (int i = 0; i < count; i++) draft->inputs[i] = inputs[i];
  return attrs ? attrs_put_all(draft->attrs, attrs) : OK;
}

static Status *take_on(Fuser *fuser, Step *step, const Draft *draft) {
  step->op = kernel_find(str_of(draft->op));
  step->attrs = draft->attrs;
  step->is_pure = true;
  for (int i = 0; i < draft->num_inputs; i++) draft->inputs[i]->readers++;
  return infer_step(fuser->builder, step);
}

Status *insert_typed(Fuser *fuser, const Draft *draft, DType dtype, Value **output) {
  const Step *current = fuser->step;
  Site site = {&(Scope){.path = current->scope}, &(Node){.name = current->name, .op = current->op_name},
               current->device, .guards = current->inputs + current->num_inputs,
               .num_guards = current->num_guards};
  Step *step;
  TRY(add_step(fuser->builder, &site, STEP_KERNEL, draft->inputs, draft->num_inputs, &dtype, 1, &step));
  step->is_live = true;
  *output = step->outputs[0];
  return take_on(fuser, step, draft);
}

Status *insert(Fuser *fuser, const Draft *draft, Value **output) {
  return insert_typed(fuser, draft, fuser->step->outputs[0]->tensor.dtype, output);
}

Status *new_shape_constant(Fuser *fuser, const Shape *shape, Value **value) {
  SCOPED(tensor_release) Tensor dims = {0};
  TRY(tensor_from_ints(&dims, DT_INT64, &SHAPE(shape->rank), shape->dims));
  TRY_ALLOC(*value = plan_new_constant(fuser->builder->plan, &dims));
  return OK;
}

static Status *draft_reshape(Fuser *fuser, Value *value, const Shape *shape, Draft *draft) {
  Value *constant;
  TRY(new_shape_constant(fuser, shape, &constant));
  return draft_new(fuser, "Reshape", NULL, (Value *[]){value, constant}, 2, draft);
}

Status *insert_reshape(Fuser *fuser, Value *value, const Shape *shape, Value **output) {
  Draft draft;
  TRY(draft_reshape(fuser, value, shape, &draft));
  return insert(fuser, &draft, output);
}

static bool has_readers(const Step *step) {
  for (int i = 0; i < step->num_outputs; i++)
    if (step->outputs[i]->readers) return true;
  return false;
}

// The depth is that of a pattern, since the rewritten step reads what the pattern began with.
static void stop_reading(Step *heir, Value *value) {
  Step *source = value->is_argument ? NULL : value->producer;
  if (--value->readers || !source || !source->is_pure || has_readers(source)) return;
  source->is_live = false;
  heir->has_effect |= source->has_effect;
  source->has_effect = false;
  for (int i = 0; i < source->num_inputs; i++) stop_reading(heir, source->inputs[i]);
}

void replace_input(Step *step, int index, Value *value) {
  value->readers++;
  SWAP(step->inputs[index], value);
  stop_reading(step, value);
}

Status *rewrite(Fuser *fuser, const Draft *draft) {
  Step *step = fuser->step, before = *step;
  TRY_ALLOC(step->inputs =
                ARENA_NEW(&fuser->builder->plan->arena, Value *, draft->num_inputs + step->num_guards));
  step->num_inputs = draft->num_inputs;
  for (int i = 0; i < step->num_inputs; i++) step->inputs[i] = draft->inputs[i];
  for (int i = 0; i < step->num_guards; i++)
    step->inputs[step->num_inputs + i] = before.inputs[before.num_inputs + i];
  step->num_outputs = 1;
  if (step->done) (step->outputs[1] = step->done)->index = 1;

  // Later steps count on all that was known of the shape.
  Shape *shape = &step->outputs[0]->tensor.shape, promised = *shape;
  TRY(take_on(fuser, step, draft));
  TRY(shape_merge(shape, &promised));
  step->checks_shapes |= step->rule != RULE_SETTLED;
  for (int i = 0; i < before.num_inputs; i++) stop_reading(step, before.inputs[i]);
  return OK;
}

Status *rewrite_as_view(Fuser *fuser, Value *value) {
  const Shape *shape = &fuser->step->outputs[0]->tensor.shape;
  Draft draft;
  if (shape_equal(shape, &value->tensor.shape))
    TRY(draft_new(fuser, "Identity", NULL, &value, 1, &draft));
  else
    TRY(draft_reshape(fuser, value, shape, &draft));
  return rewrite(fuser, &draft);
}

static bool has_fallen_away(const Value *value) {
  return value->producer && !value->is_argument && !value->producer->is_live;
}

// The steps that fell away came earlier, and have inherited already.
Status *inherit_guards(Builder *builder, Step *step) {
  Value **guards = step->inputs + step->num_inputs;
  int most = 0;
  bool inherits = false;
  for (int i = 0; i < step->num_guards; i++) {
    inherits |= has_fallen_away(guards[i]);
    most += has_fallen_away(guards[i]) ? guards[i]->producer->num_guards : 1;
  }
  if (!inherits) return OK;
  Value **edges = ARENA_NEW(&builder->plan->arena, Value *, step->num_inputs + most + 1);
  TRY_ALLOC(edges);
  int count = 0;
  for (int i = 0; i < step->num_inputs; i++) edges[i] = step->inputs[i];
  for (int i = 0; i < step->num_guards; i++) {
    const Step *gone = has_fallen_away(guards[i]) ? guards[i]->producer : NULL;
    for (int g = 0; g < (gone ? gone->num_guards : 1); g++)
      add_guard(edges + step->num_inputs, &count, gone ? gone->inputs[gone->num_inputs + g] : guards[i]);
  }
  step->inputs = edges;
  step->num_guards = count;
  return OK;
}

enum { MAX_PRODUCT_DEPTH = 8 };

static void add_factors(const Fuser *fuser, Value *value, int depth, Product *product);

static bool add_operands(const Fuser *fuser, const Step *step, int depth, Product *product) {
  float divisor = 1;
  if (step_is(step, "Mul"))
    add_factors(fuser, step->inputs[1], depth + 1, product);
  else if (step_is(step, "Neg"))
    divisor = -1;
  else if (!step_is(step, "RealDiv") || !scalar_of_value(step->inputs[1], &divisor))
    return false;
  product->coefficient /= divisor;
  add_factors(fuser, step->inputs[0], depth + 1, product);
  return true;
}

static void add_factors(const Fuser *fuser, Value *value, int depth, Product *product) {
  float scalar;
  if (scalar_of_value(value, &scalar) && tensor_rank(&value->tensor) == 0) {
    product->coefficient *= scalar;
  } else if (value->readers != 1 || depth == MAX_PRODUCT_DEPTH ||
             !add_operands(fuser, source_of(fuser, value), depth, product)) {
    if (product->count < MAX_FACTORS) product->factors[product->count] = value;
    product->count++;
  }
}

Product product_of(const Fuser *fuser, Value *value) {
  Product product = {1};
  add_factors(fuser, value, 0, &product);
  return product;
}

Product product_made_by(const Fuser *fuser, const Step *step) {
  Product product = {1};
  if (!add_operands(fuser, step, 0, &product)) product.count = MAX_FACTORS + 1;
  return product;
}

static Value *take_at(Product *product, int index) {
  Value *taken = product->factors[index];
  product->factors[index] = product->factors[--product->count];
  return taken;
}

Step *take_factor(const Fuser *fuser, Product *product, const char *op) {
  for (int i = 0; product->count <= MAX_FACTORS && i < product->count; i++)
    if (made_by(fuser, product->factors[i], op)) return take_at(product, i)->producer;
  return NULL;
}

Value *take_channels(Product *product, const Shape *shape) {
  for (int i = 0; product->count <= MAX_FACTORS && i < product->count; i++)
    if (is_constant(product->factors[i]) && is_per_channel(product->factors[i], shape, shape_dim(shape, -1)))
      return take_at(product, i);
  return NULL;
}

bool is_near(double value, double wanted) { return fabs(value - wanted) <= 2e-6 * fabs(wanted); }
