// Closures, and the checks on the lists of tensors that go in and out of them.
#include "ops/control/calling.h"

#include "core/op/callable.h"

Status *keep_inputs(const OpContext *ctx, int first, int end, Elements *elements) {
  for (int i = first; i < end; i++) {
    TRY(elements_push(elements, &(Tensor){0}));
    TRY(tensor_keep(&VEC_LAST(elements), IN(i)));
  }
  return OK;
}

Status *closure_init(Closure *closure, const OpContext *ctx, const char *attr, int end, int num_captured) {
  const FunctionRef *ref = attr_function(ctx->attrs, attr);
  REQUIRE(ref, "Attr '%s' names no function", attr);
  REQUIRE_OR(FAILED_PRECONDITION, ctx->run->functions, "%s needs a session or a context", ctx->op->name);
  TRY(ctx->run->functions->find(ctx->run, ref, &closure->callable));
  return keep_inputs(ctx, end - num_captured, end, &closure->captured);
}

void closure_free(Closure *closure) {
  object_release(TAKE(closure->callable));
  elements_free(&closure->captured);
}

Status *closure_call(const Closure *closure, const OpContext *ctx, const Elements *first,
                     const Elements *second, Elements *results) {
  const FunctionCaller *caller = ctx->run->functions;
  const Elements *groups[] = {first, second, &closure->captured};
  SCOPED(vec_free) VEC(const Tensor *) arguments = {0};
  for (size_t g = 0; g < COUNT_OF(groups); g++)
    for (size_t i = 0; groups[g] && i < groups[g]->count; i++)
      TRY_ALLOC(VEC_PUSH(&arguments, &groups[g]->items[i]));
  TRY(elements_resize(results, caller->num_results(closure->callable)));
  Status *status = caller->call(ctx->run, ctx->kernel->device, closure->callable, arguments.items,
                                (int)arguments.count, results->items);
  if (status) results->count = 0;
  return status;
}

Status *check_components(const Attrs *attrs, const Elements *components) {
  const Attr *types = attr_list(attrs, "output_types", ATTR_TYPE);
  const Attr *shapes = attr_list(attrs, "output_shapes", ATTR_SHAPE);
  REQUIRE(!types->count || (size_t)types->count == components->count,
          "Number of components does not match: expected %d types but got %zu.", types->count,
          components->count);
  for (int i = 0; (size_t)i < components->count; i++) {
    const Tensor *component = &components->items[i];
    REQUIRE(i >= types->count || component->dtype == types->types[i],
            "Data type mismatch at component %d: expected %s but got %s.", i, dtype_name(types->types[i]),
            dtype_name(component->dtype));
    REQUIRE(i >= shapes->count || shapes_compatible(&component->shape, &shapes->shapes[i]),
            "Incompatible shapes at component %d: expected %s but got %s.", i, SHAPE_TEXT(&shapes->shapes[i]),
            SHAPE_TEXT(&component->shape));
  }
  return OK;
}

Status *output_components(OpContext *ctx, const Elements *components) {
  REQUIRE(components->count == (size_t)ctx->num_outputs, "Expected %d results, but got %zu", ctx->num_outputs,
          components->count);
  TRY(check_components(ctx->attrs, components));
  for (int i = 0; i < ctx->num_outputs; i++) {
    const Tensor *component = &components->items[i];
    REQUIRE(component->dtype == OUT(i)->dtype, "Result %d is %s, but %s is expected", i,
            dtype_name(component->dtype), dtype_name(OUT(i)->dtype));
    op_share(ctx, i, component);
  }
  return OK;
}

Status *shape_from_output_shapes(OpContext *ctx) {
  const Attr *shapes = attr_list(ctx->attrs, "output_shapes", ATTR_SHAPE);
  REQUIRE(shapes->count == ctx->num_outputs,
          "`output_shapes` must be the same length as `output_types` (%d vs. %d)", shapes->count,
          ctx->num_outputs);
  for (int i = 0; i < shapes->count; i++) *OUT_SHAPE(i) = shapes->shapes[i];
  return OK;
}
