#include "runtime/execution/activation.h"

#include <inttypes.h>

static void point_reads(Activation *activation, const Block *block) {
  for (const Step *step = block->steps; step <= block->yield; step++) {
    for (int i = 0; i < step->num_inputs + step->has_predicate; i++)
      activation->reads[step->first_read + i] = activation_slot(activation, step->reads[i]);
    for (int b = 0; b < step->num_blocks; b++) point_reads(activation, &step->blocks[b]);
  }
}

Status *activation_take(Plan *plan, Activation **activation) {
  *activation = atomic_exchange(&plan->idle, NULL);
  if (LIKELY(*activation)) return OK;
  size_t num_slots = (size_t)plan->main.end_slot, num_sizes = plan->sizes.initial.count;
  Activation *made = mem_zeroed(1, sizeof *made + num_slots * sizeof(Tensor) + num_sizes * sizeof(int64_t) +
                                       (size_t)plan->num_reads * sizeof(Tensor *));
  TRY_ALLOC(made);
  made->plan = plan;
  made->sizes = (int64_t *)(made->slots + num_slots);
  made->reads = (const Tensor **)(made->sizes + num_sizes);
  for (size_t i = 0; i < num_sizes; i++) made->sizes[i] = plan->sizes.initial.items[i];
  for (size_t slot = 0; slot < num_slots; slot++) {
    const SlotType *type = &plan->types[slot];
    made->slots[slot].dtype = type->dtype;
    made->slots[slot].shape.rank = type->rank;
    sizes_read(made->sizes, type->dims, type->rank, made->slots[slot].shape.dims);
  }
  point_reads(made, &plan->main);
  *activation = made;
  return OK;
}

void activation_clear(Activation *activation, const Block *block) {
  for (Slot slot = block->first_slot; slot < block->end_slot; slot++)
    tensor_release(&activation->slots[slot]);
}

void activation_free(Activation *activation) {
  if (activation) activation_clear(activation, &activation->plan->main);
  mem_free(activation);
}

void activation_return(Activation *activation) {
  mem_free(atomic_exchange(&activation->plan->idle, activation));
}

Status *activation_give_sizes(Activation *activation, Slot slot) {
  const SlotType *type = &activation->plan->types[slot];
  for (uint32_t axes = type->given; axes; axes &= axes - 1) {
    int axis = __builtin_ctz(axes);
    int64_t size = activation->sizes[type->dims[axis]];
    REQUIRE(size >= 0, "Computed output size would be negative: %" PRId64, size);
    activation->slots[slot].shape.dims[axis] = size;
  }
  return OK;
}

static Status *refuse_shape(const Activation *activation, Slot slot) {
  const SlotType *type = &activation->plan->types[slot];
  Shape expected = {type->rank};
  for (int axis = 0; axis < type->rank; axis++)
    expected.dims[axis] = type->checked >> axis & 1 ? activation->sizes[type->dims[axis]] : UNKNOWN;
  return fail(INVALID_ARGUMENT, "Output %d has shape %s, but the graph says that it has shape %s",
              slot - (type->maker ? type->maker->first_output : 0),
              SHAPE_TEXT(&activation->slots[slot].shape), SHAPE_TEXT(&expected));
}

Status *activation_take_sizes(Activation *activation, Slot slot) {
  const SlotType *type = &activation->plan->types[slot];
  const Tensor *tensor = &activation->slots[slot];
  if (!tensor->data || type->rank == UNKNOWN) return OK;
  if (tensor_rank(tensor) != type->rank) return refuse_shape(activation, slot);
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t *size = &activation->sizes[type->dims[axis]];
    if (type->bound >> axis & 1) *size = tensor->shape.dims[axis];
    if (type->checked >> axis & 1 && *size != tensor->shape.dims[axis]) return refuse_shape(activation, slot);
  }
  return OK;
}
