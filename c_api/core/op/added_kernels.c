#include "core/op/added_kernels.h"

static const AddedKernel *_Atomic newest;

void kernel_add(AddedKernel *kernel) {
  kernel->row.flags |= OP_ADDED | OP_IMPURE;
  kernel->next = newest;
  while (!atomic_compare_exchange_weak(&newest, &kernel->next, kernel)) continue;
}

const AddedKernel *added_kernels(void) { return newest; }

const OpKernel *added_shape_rule(Str op_name) {
  for (const AddedKernel *kernel = newest; kernel; kernel = kernel->next)
    if (!kernel->row.run && str_is(op_name, kernel->row.name)) return &kernel->row;
  return NULL;
}

static bool allows(const PbListValue *allowed, const Attr *attr, int index) {
  VEC_EACH (type, &allowed->type)
    if (attr->kind == ATTR_TYPE && (DType)*type == attr->types[index]) return true;
  VEC_EACH (text, &allowed->s)
    if (attr->kind == ATTR_STRING && str_equal(*text, attr->strings[index])) return true;
  VEC_EACH (number, &allowed->i)
    if (attr->kind == ATTR_INT && *number == attr->ints[index]) return true;
  VEC_EACH (truth, &allowed->b)
    if (attr->kind == ATTR_BOOL && *truth == attr->bools[index]) return true;
  return false;
}

static bool constraint_holds(const PbAttrConstraint *constraint, const Attrs *attrs) {
  const PbListValue *allowed = constraint->allowed_values ? constraint->allowed_values->list : NULL;
  VEC_EACH (attr, attrs) {
    if (!allowed || !str_is(constraint->name, (*attr)->name)) continue;
    for (int i = 0; i < (*attr)->count; i++)
      if (!allows(allowed, *attr, i)) return false;
    return true;
  }
  return false;
}

static bool serves(const PbKernelDef *def, const Attrs *attrs) {
  VEC_EACH (constraint, &def->constraint)
    if (!constraint_holds(constraint, attrs)) return false;
  return (str_is(def->device_type, "CPU") || str_is(def->device_type, "DEFAULT")) &&
         str_equal(def->label, attr_str(attrs, "_kernel"));
}

const AddedKernel *added_kernel_for(const char *op_name, const Attrs *attrs) {
  const AddedKernel *best = NULL;
  for (const AddedKernel *kernel = newest; kernel; kernel = kernel->next)
    if (kernel->row.run && text_equal(kernel->row.name, op_name) && serves(&kernel->def, attrs) &&
        (!best || kernel->def.priority > best->def.priority))
      best = kernel;
  return best;
}
