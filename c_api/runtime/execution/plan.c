#include "runtime/execution/plan.h"

#include "runtime/execution/interpreter.h"

Status *plan_new(Plan **plan) {
  SCOPED(plan_release_scoped) Plan *made = NEW(Plan);
  TRY_ALLOC(made);
  made->refs = 1;
  made->blocks = &made->main;
  TRY_ALLOC(made->dead = plan_new_value(made, DT_INVALID, &UNKNOWN_SHAPE));
  made->dead->may_be_dead = true;
  *plan = TAKE(made);
  return OK;
}

void plan_release(Plan *plan) {
  if (!ref_release(&plan->refs)) return;
  for (Block *block = plan->blocks; block; block = block->next) {
    activation_free(block->idle);
    vec_free(&block->steps);
  }
  for (Step *step = plan->steps; step; step = step->next) {
    kernel_release(step->kernel);
    status_free(step->error);
  }
  for (Value *value = plan->values; value; value = value->next) tensor_release(&value->tensor);
  for (int i = 0; plan->accepted && i < plan->main.num_arguments; i++) tensor_release(&plan->accepted[i]);
  VEC_EACH (attrs, &plan->attrs) attrs_free(*attrs);
  VEC_EACH (assumption, &plan->assumptions) object_release(assumption->variable);
  vec_free(&plan->attrs);
  vec_free(&plan->assumptions);
  arena_free(&plan->arena);
  mem_free(plan);
}

bool plan_accepts(const Plan *plan, const Tensor *const *arguments) {
  for (int i = 0; i < plan->main.num_arguments; i++) {
    const Tensor *accepted = &plan->accepted[i];
    if (!shapes_compatible(&accepted->shape, &arguments[i]->shape)) return false;
    if (accepted->data && tensor_resource(accepted) != tensor_resource(arguments[i])) return false;
  }
  return true;
}

static bool has_shape(Variable *variable, const Shape *shape) {
  LOCK(&variable->mutex);
  return variable->value.buffer && shape_equal(&variable->value.shape, shape);
}

bool plan_holds(const Plan *plan) {
  bool holds = true;
  VEC_EACH (assumption, &plan->assumptions) {
    Variable *variable = assumption->variable;
    if (!assumption->is_of_version) {
      holds &= has_shape(variable, &assumption->shape);
    } else if (UNLIKELY(variable->version != assumption->version)) {
      variable->spoilt_plans++;
      holds = false;
    }
  }
  return holds;
}

Value *plan_new_value(Plan *plan, DType dtype, const Shape *shape) {
  Value *value = ARENA_NEW(&plan->arena, Value, 1);
  if (!value) return NULL;
  value->is_ref = dtype_is_ref(dtype);
  value->tensor.dtype = value->is_ref ? DT_RESOURCE : dtype;
  value->tensor.shape = *shape;
  value->slot = NO_SLOT;
  value->next = plan->values;
  return plan->values = value;
}

Value *plan_new_constant(Plan *plan, const Tensor *tensor) {
  Value *value = plan_new_value(plan, tensor->dtype, &tensor->shape);
  if (!value) return NULL;
  tensor_share(&value->tensor, tensor);
  buffer_mark(tensor->buffer, BUFFER_CONSTANT | BUFFER_KEPT);
  return value;
}

Block *plan_new_blocks(Plan *plan, int count) {
  Block *blocks = ARENA_NEW(&plan->arena, Block, count);
  for (int i = 0; blocks && i < count; i++) {
    blocks[i].next = plan->blocks;
    plan->blocks = &blocks[i];
  }
  return blocks;
}

Attrs *plan_new_attrs(Plan *plan) {
  Attrs *attrs = ARENA_NEW(&plan->arena, Attrs, 1);
  return attrs && VEC_PUSH(&plan->attrs, attrs) ? attrs : NULL;
}
