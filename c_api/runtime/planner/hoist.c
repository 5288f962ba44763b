// A loop that takes one slice of a tensor in each iteration, and multiplies it by weights, may as well take a
// slice of one large product. That reads the weights once, and leaves the cache to the rest of the body.
#include "runtime/planner/rewrite.h"

enum { FEWEST_SLICES = 4, MOST_SLICE_ROWS = 12, LARGEST_PRODUCT = 1 << 22 };

// The loop's use of a list that it only reads.
typedef struct Reading {
  Step *make, *take;  // The list, outside; an item, inside.
  int index;          // Among the loop's variables.
} Reading;

static bool find_reading(const Fuser *fuser, const Step *step, Reading *reading) {
  const Step *loop = fuser->step;
  if (!step->is_pure || step->num_inputs != 2) return false;
  Step *take = made_only_by(fuser, step->inputs[0], "TensorListGetItem");
  const Value *list = take ? take->inputs[0] : NULL;
  if (!list || !list->is_argument || take->num_guards || step->num_guards) return false;
  int index = list->index;
  bool is_only_passed_on = list->uses == 2 && loop->blocks[1].results[index] == list;
  if (!is_only_passed_on || loop->blocks[0].arguments[index]->uses || loop->outputs[index]->uses)
    return false;
  *reading = (Reading){made_by(fuser, loop->inputs[index], "TensorListFromTensor"), take, index};
  return reading->make;
}

static bool is_worth_hoisting(const Step *step, const Shape *whole) {
  if (step->rule != RULE_SETTLED || !is_constant(step->inputs[1]) ||
      step->outputs[0]->tensor.dtype != DT_FLOAT || whole->rank != 3 || shape_count(whole) <= 0 ||
      !shape_equal(&step->inputs[0]->tensor.shape, &SHAPE(whole->dims[1], whole->dims[2])))
    return false;
  int64_t slices = whole->dims[0], size = shape_count(&step->outputs[0]->tensor.shape);
  if (slices < FEWEST_SLICES || whole->dims[1] > MOST_SLICE_ROWS || size > LARGEST_PRODUCT / slices)
    return false;
  if (step_is(step, "MatMul")) return !attr_bool(step->attrs, "transpose_a");
  return step_is(step, "Add") && shape_equal(&step->inputs[1]->tensor.shape, &SHAPE(whole->dims[2]));
}

// The step's work for all slices at once.
static Status *insert_whole(Fuser *fuser, const Step *step, Value *whole, Value **result) {
  bool multiplies = step_is(step, "MatMul");
  Value *inputs[] = {whole, step->inputs[1], fuser->unused, fuser->unused, fuser->unused, fuser->unused};
  Draft draft;
  TRY(draft_new(fuser, multiplies ? "_TFCMatMul" : "AddV2", step->attrs, inputs,
                multiplies ? 2 + TAIL_INPUTS : 2, &draft));
  return insert_typed(fuser, &draft, DT_FLOAT, result);
}

static Status *hoist(Fuser *fuser, Step *step, const Reading *reading) {
  Step *loop = fuser->step;
  Value *whole, *item_shape, *list, *argument = reading->take->inputs[0];
  Draft draft;
  TRY(insert_whole(fuser, step, reading->make->inputs[0], &whole));
  TRY(new_shape_constant(fuser, &step->outputs[0]->tensor.shape, &item_shape));
  TRY(draft_new(fuser, reading->make->op->name, reading->make->attrs, (Value *[]){whole, item_shape}, 2,
                &draft));
  TRY(insert_typed(fuser, &draft, DT_VARIANT, &list));
  replace_input(loop, reading->index, list);
  argument->hints = loop->outputs[reading->index]->hints = list->hints;

  Fuser inside = {fuser->builder, step, fuser->unused};
  TRY(draft_new(&inside, reading->take->op->name, reading->take->attrs,
                (Value *[]){argument, reading->take->inputs[1], item_shape}, 3, &draft));
  return rewrite(&inside, &draft);
}

Status *hoist_projections(Fuser *fuser) {
  const Step *loop = fuser->step;
  if (loop->may_block || loop->num_guards) return OK;
  VEC_EACH (step, &loop->blocks[1].steps) {
    Reading reading;
    if ((*step)->is_live && find_reading(fuser, *step, &reading) &&
        is_worth_hoisting(*step, &reading.make->inputs[0]->tensor.shape))
      TRY(hoist(fuser, *step, &reading));
  }
  return OK;
}
