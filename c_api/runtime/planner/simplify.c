// Steps that do less than they seem to.
#include "runtime/planner/rewrite.h"

// The axes that are longer than one keep their order.
static bool moves_nothing(const Step *transpose) {
  const Tensor *order = &transpose->inputs[1]->tensor;
  const Shape *shape = &transpose->inputs[0]->tensor.shape;
  int64_t last = -1;
  for (int i = 0; i < shape->rank; i++) {
    int64_t axis = tensor_int(order, i);
    if (axis < 0) axis += shape->rank;
    if (shape->dims[axis] == 1) continue;
    if (axis < last) return false;
    last = axis;
  }
  return true;
}

// The input whose elements the step's output has, or NULL.
static Value *same_elements(const Fuser *fuser, const Step *step) {
  if (step->num_outputs != 1 || !step->num_inputs) return NULL;
  Value *first = step->inputs[0];
  const Tensor *output = &step->outputs[0]->tensor;
  if (first->tensor.dtype != output->dtype) return NULL;
  if (step_is(step, "Cast")) return first;
  if (step_is(step, "Sum") && is_constant(step->inputs[1]) && !tensor_count(&step->inputs[1]->tensor))
    return first;
  float scalar;
  for (int i = 0; step_is(step, "Mul") && i < 2; i++)
    if (scalar_of_value(step->inputs[i], &scalar) && scalar == 1 && !tensor_rank(&step->inputs[i]->tensor))
      return step->inputs[!i];
  if (step->rule != RULE_SETTLED) return NULL;
  if (step_is(step, "Transpose")) return is_constant(step->inputs[1]) && moves_nothing(step) ? first : NULL;
  if (step_is(step, "Pack") && step->num_inputs == 1) return first;
  Value *origin = step->op->flags & OP_VIEW ? before_views(fuser, first) : first;
  return origin != first ? origin : NULL;
}

static void skip_identities(const Fuser *fuser, Step *step) {
  for (int i = 0; i < step->num_inputs; i++) {
    Step *identity = made_by(fuser, step->inputs[i], "Identity");
    if (!identity || identity->done) continue;
    step->inputs[i] = identity->inputs[0];
    if (--identity->outputs[0]->readers) {
      step->inputs[i]->readers++;
    } else {
      step->has_effect |= identity->has_effect;
      identity->is_live = identity->has_effect = false;
    }
  }
}

Status *simplify(Fuser *fuser) {
  skip_identities(fuser, fuser->step);
  Value *same = same_elements(fuser, fuser->step);
  return same ? rewrite_as_view(fuser, same) : OK;
}
