// The emitter that runs each op at once.
#include "autodiff/eager/eager_emitter.h"

#include "autodiff/eager/recorder.h"
#include "graph/build.h"

static Status *describe(Handle *handle, Sym *sym) {
  TRY(handle_shape(handle, &sym->shape));
  sym->dtype = handle->tensor.dtype;
  sym->value = handle->state == HANDLE_READY && handle->tensor.data ? &handle->tensor : NULL;
  sym->handle = handle;
  return OK;
}

static Status *gather_inputs(Emitter *emitter, const EagerOp *op, Sym *const *syms, int count,
                             Inputs *inputs) {
  Handle **handles = ARENA_NEW(&emitter->arena, Handle *, count);
  int *groups = ARENA_NEW(&emitter->arena, int, op->def->num_inputs);
  TRY_ALLOC(handles && groups);
  for (int i = 0; i < count; i++) {
    handles[i] = syms[i]->handle;
    REQUIRE_OR(INTERNAL, handles[i], "Input %d of %s is a tensor that the rule did not keep", i,
               op->def->name);
  }
  *inputs = (Inputs){.handles = handles, .groups = groups, .count = count, .num_groups = op->def->num_inputs};
  _Static_assert((int)SINGLE_INPUT == (int)NOT_A_LIST, "lengths serve as groups");
  return guess_lengths(op->def, &op->attrs, count, groups);
}

static Status *run_op(Emitter *base, const char *name, const Attrs *attrs, Sym *const *syms, int count,
                      Sym **outputs) {
  EagerEmitter *emitter = (EagerEmitter *)base;
  SCOPED(eager_op_free) EagerOp op = {0};
  SCOPED(prepared_release_scoped) Prepared *prepared = NULL;
  Inputs inputs;
  TRY(eager_op_init(&op, emitter->context, name));
  TRY(attrs_put_all(&op.attrs, attrs));
  op.device = emitter->device;
  TRY(gather_inputs(base, &op, syms, count, &inputs));
  TRY(prepared_find(&op, &inputs, emitter->context->runtime.devices.devices[0], &prepared));
  int num_outputs = prepared->node.num_outputs;
  Handles *made = &emitter->made;
  *outputs = emitter_new_syms(base, num_outputs);
  TRY_ALLOC(*outputs && VEC_RESERVE(made, made->count + (size_t)num_outputs + 1));
  Handle **results = made->items + made->count;
  TRY(recorded_execute(&op, &inputs, results, &num_outputs));
  made->count += (size_t)num_outputs;
  for (int i = 0; i < num_outputs; i++) TRY(describe(results[i], &(*outputs)[i]));
  return OK;
}

static Status *make_constant(Emitter *base, const Tensor *tensor, Sym **sym) {
  Handles *made = &((EagerEmitter *)base)->made;
  *sym = emitter_new_syms(base, 1);
  TRY_ALLOC(*sym && VEC_RESERVE(made, made->count + 1));
  Tensor shared;
  tensor_share(&shared, tensor);
  TRY(handle_new(&shared, NULL, &made->items[made->count]));
  made->count++;
  return describe(VEC_LAST(made), *sym);
}

EagerEmitter eager_emitter(Context *context, const DeviceName *device) {
  return (EagerEmitter){{run_op, make_constant}, context, device};
}

void eager_emitter_free(EagerEmitter *emitter) {
  handles_free(&emitter->made);
  status_free(emitter->emitter.error);
  arena_free(&emitter->emitter.arena);
}

Sym *handle_sym(EagerEmitter *emitter, Handle *handle) {
  Sym *sym = emitter_new_syms(&emitter->emitter, 1);
  return emitter_note(&emitter->emitter, sym ? describe(handle, sym) : out_of_memory())
             ? sym
             : &emitter->emitter.dummy;
}
