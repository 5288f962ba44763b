// Emitting a rule's ops, and keeping its first failure.
#include "autodiff/emitter.h"

bool emitter_note(Emitter *emitter, Status *status) {
  if (emitter->error)
    status_free(status);
  else
    emitter->error = status;
  return !emitter->error;
}

Sym *emitter_new_syms(Emitter *emitter, int count) {
  Sym *syms = ARENA_NEW(&emitter->arena, Sym, MAX(count, 1));
  for (int i = 0; syms && i < count; i++) syms[i].num_later = count - 1 - i;
  return syms;
}

void rule_fail(Grad *g, Code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  emitter_note(g->emitter, fail_with_list(code, format, arguments));
  va_end(arguments);
}

void *rule_memory(Grad *g, int64_t count, size_t size) {
  void *memory = g->emitter->error ? NULL : arena_alloc(&g->emitter->arena, (size_t)count, size);
  if (!memory) emitter_note(g->emitter, out_of_memory());
  return memory;
}

Sym *emit_with(Emitter *emitter, const char *op, const Attrs *attrs, Sym *const *inputs, int count) {
  Sym *outputs = NULL;
  for (int i = 0; i < count; i++)
    if (!inputs[i]) emitter_note(emitter, fail(INTERNAL, "Input %d of %s is absent", i, op));
  if (emitter->error ||
      !emitter_note(emitter, emitter->run(emitter, op, attrs ? attrs : &(Attrs){0}, inputs, count, &outputs)))
    return &emitter->dummy;
  return outputs;
}

static bool follows_from_inputs(const OpDef *def, const char *name) {
  for (const ArgDef *arg = def->inputs; arg < def->inputs + def->num_inputs; arg++) {
    const char *names[] = {arg->type_attr, arg->number_attr, arg->type_list_attr};
    for (size_t i = 0; i < COUNT_OF(names); i++)
      if (names[i] && text_equal(names[i], name)) return true;
  }
  return false;
}

static Status *copy_shared_attrs(const Attrs *from, const char *op, Attrs *attrs) {
  const OpDef *def;
  TRY(op_def_find(str_of(op), &def));
  VEC_EACH (attr, from)
    if (def && op_def_attr(def, (*attr)->name) && !follows_from_inputs(def, (*attr)->name))
      TRY(attrs_put(attrs, *attr));
  return OK;
}

static Status *make_attrs(const Grad *g, const char *op, const AttrSpec *spec, Attrs *attrs) {
  for (; spec && spec->name; spec++) {
    const Attr *source = spec->copied ? attrs_find(g->attrs, spec->copied) : NULL;
    if (!spec->copied)
      TRY(attrs_set(attrs, spec->name, spec->kind, spec->values, spec->count));
    else if (!*spec->copied)
      TRY(copy_shared_attrs(g->attrs, op, attrs));
    else if (source)
      TRY(attrs_put_as(attrs, spec->name, source));
  }
  return OK;
}

Sym *emit(Grad *g, const char *op, const AttrSpec *attrs, Sym *const *inputs, int count) {
  SCOPED(attrs_free) Attrs made = {0};
  if (!g->emitter->error) emitter_note(g->emitter, make_attrs(g, op, attrs, &made));
  return emit_with(g->emitter, op, &made, inputs, count);
}

Sym *nth(Sym *first, int index) { return index <= first->num_later ? first + index : first; }

Sym *constant(Grad *g, const Tensor *tensor) {
  Emitter *emitter = g->emitter;
  Sym *sym = NULL;
  return !emitter->error && emitter_note(emitter, emitter->constant(emitter, tensor, &sym)) ? sym
                                                                                            : &emitter->dummy;
}

Status *rule_apply(const GradientRule *rule, Grad *g) {
  rule->derive(g);
  return status_suffix(TAKE(g->emitter->error), "\n\tin the gradient of %s", g->node ? g->node->name : g->op);
}

Status *no_rule(const char *op) {
  return fail(
      NOT_FOUND,
      "No gradient defined for op: %s. Please see "
      "https://www.tensorflow.org/code/tensorflow/cc/gradients/README.md for instructions on how to add C++ "
      "gradients.",
      op);
}
