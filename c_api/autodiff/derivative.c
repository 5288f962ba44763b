#include "autodiff/derivative.h"

static void destroy_derivative(Object *object) {
  Derivative *derivative = (Derivative *)object;
  object_release(derivative->next);
  status_free(derivative->error);
  arena_free(&derivative->arena);
}

static const ObjectType derivative_type = {"derivative", sizeof(Derivative), destroy_derivative};

// A function that holds just this node, so that the rules for graphs serve it.
static Status *wrap(Derivation *derivation, const Node *node, const char **name) {
  SCOPED(graph_emitter_free) GraphEmitter draft = {0};
  TRY(draft_init(&draft, derivation, NULL));
  Grad *g = &(Grad){&draft.emitter};
  Sym **arguments = SYMS(node->num_inputs), **results = SYMS(node->num_outputs);
  TRY(TAKE(draft.emitter.error));
  for (int i = 0; i < node->num_inputs; i++) arguments[i] = draft_argument(&draft, node->input_types[i]);
  Sym *outputs = emit_with(&draft.emitter, node->op, &node->attrs, arguments, node->num_inputs);
  for (int i = 0; i < node->num_outputs; i++) results[i] = nth(outputs, i);
  return draft_finish(&draft, "call", results, node->num_outputs, name);
}

static Status *split_call(Derivation *derivation, const Node *node, Derivative *derivative) {
  DType *seed_types = ARENA_NEW(&derivative->arena, DType, node->num_outputs);
  TRY_ALLOC(seed_types);
  for (int i = 0; i < node->num_outputs; i++)
    if (is_differentiable(node->output_types[i]) && node->output_types[i] != DT_RESOURCE)
      seed_types[i] = node->output_types[i];
  FunctionRef wrapper = {0};
  TRY(wrap(derivation, node, &wrapper.name));
  return function_split(derivation, &wrapper, derivative->wants, node->num_inputs, seed_types,
                        node->num_outputs, &derivative->arena, &derivative->split);
}

Status *derivative_find(Context *context, Prepared *call, const bool *wants, Derivative **derivative) {
  size_t size = (size_t)call->node.num_inputs;
  for (*derivative = (Derivative *)call->derivatives; *derivative; *derivative = (*derivative)->next)
    if (memcmp((*derivative)->wants, wants, size) == 0) return OK;
  SCOPED(object_release_scoped) Derivative *made = object_new(&derivative_type);
  TRY_ALLOC(made && (made->wants = arena_copy(&made->arena, wants, size)));
  // Other threads may have come to use its functions, so they stay even after a failure.
  Derivation derivation = {context->runtime.library};
  made->error = split_call(&derivation, &call->node, made);
  derivation_end(&derivation, true);
  if (made->error && made->error->code == RESOURCE_EXHAUSTED) return TAKE(made->error);
  Object *first = call->derivatives;
  do made->next = (Derivative *)first;
  while (!atomic_compare_exchange_weak(&call->derivatives, &first, &made->object));
  *derivative = TAKE(made);
  return OK;
}
