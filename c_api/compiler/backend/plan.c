// A plan's end, and the requests that it is for.
#include "compiler/backend/plan.h"

void plan_release(Plan *plan) {
  if (!ref_release(&plan->refs)) return;
  for (int i = 0; plan->accepted && i < plan->main.num_arguments; i++) tensor_release(&plan->accepted[i]);
  VEC_EACH (constant, &plan->constants) tensor_release(constant);
  VEC_EACH (object, &plan->objects) object_release(*object);
  VEC_EACH (kernel, &plan->kernels) kernel_release(*kernel);
  VEC_EACH (status, &plan->statuses) status_free(*status);
  vec_free(&plan->constants);
  vec_free(&plan->objects);
  vec_free(&plan->kernels);
  vec_free(&plan->statuses);
  assumptions_free(&plan->assumptions);
  size_table_free(&plan->sizes);
  mem_free(plan->idle);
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
