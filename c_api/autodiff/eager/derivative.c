// Splitting an eager call for its gradient, and holding the functions that this needs.
#include "autodiff/eager/derivative.h"

static void destroy_derivative(Object *object) {
  Derivative *derivative = (Derivative *)object;
  Attachment *attachment = &derivative->attachment;
  object_release(attachment->next);
  if (derivative->split.forward) context_forget_calls(derivative->context, derivative->split.forward);
  if (derivative->split.backward) context_forget_calls(derivative->context, derivative->split.backward);
  VEC_EACH (function, &attachment->held) context_end_hold(derivative->context, *function);
  functions_free(&attachment->held);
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
  TRY(library_hold_reachable(derivation->library, str_of(wrapper.name), &derivation->held));
  return function_split(derivation, &wrapper, derivative->wants, node->num_inputs, seed_types,
                        node->num_outputs, &derivative->arena, &derivative->split);
}

Status *derivative_find(Context *context, Prepared *call, const bool *wants, Derivative **derivative) {
  size_t size = (size_t)call->node.num_inputs;
  for (Attachment *known = call->derivatives; known; known = known->next) {
    *derivative = (Derivative *)known;
    if (memcmp((*derivative)->wants, wants, size) == 0) return OK;
  }
  SCOPED(object_release_scoped) Derivative *made = object_new(&derivative_type);
  TRY_ALLOC(made);
  made->context = context;
  TRY_ALLOC(made->wants = arena_copy(&made->arena, wants, size));
  Derivation derivation = {context->runtime.library};
  made->error = split_call(&derivation, &call->node, made);
  made->attachment.held = derivation.held;
  if (made->error && made->error->code == RESOURCE_EXHAUSTED) return TAKE(made->error);
  Attachment *first = call->derivatives;
  do made->attachment.next = first;
  while (!atomic_compare_exchange_weak(&call->derivatives, &first, &made->attachment));
  *derivative = TAKE(made);
  return OK;
}
