// Reverse mode for eager ops.
#include "autodiff/eager/tape.h"

static Status *track(Tape *tape, uint64_t id) {
  if (map_get(&tape->tracked, id_key(&id))) return OK;
  uint64_t *kept = arena_copy(&tape->arena, &id, sizeof id);
  TRY_ALLOC(kept && map_put(&tape->tracked, id_key(kept), kept));
  return OK;
}

static bool is_float_variable(Handle *handle) {
  DType dtype = DT_INVALID;
  return handle->tensor.dtype == DT_RESOURCE && succeeded(handle_facts(handle, &dtype, &(Shape){0})) &&
         dtype_in(dtype, FLOAT_TYPES | COMPLEX_TYPES);
}

static bool tape_tracks(Recorder *recorder, Handle *handle) {
  Tape *tape = (Tape *)recorder;
  uint64_t id = handle_id(handle);
  return !tape->is_spent &&
         (map_get(&tape->tracked, id_key(&id)) || (tape->watches_variables && is_float_variable(handle)));
}

static Status *watch(Tape *tape, Handle *handle) {
  uint64_t id = handle_id(handle);
  if (map_get(&tape->tracked, id_key(&id))) return OK;
  if (handle->tensor.dtype == DT_RESOURCE) {
    TRY_ALLOC(VEC_PUSH(&tape->variables, handle));
    handle_share(handle);
  }
  return track(tape, id);
}

static Status *tape_record(Recorder *recorder, Entry *entry, Handle *const *inputs, Handle *const *outputs) {
  Tape *tape = (Tape *)recorder;
  for (int i = 0; i < entry->num_inputs; i++)
    if (entry->inputs[i].is_tracked && entry->inputs[i].dtype == DT_RESOURCE) TRY(watch(tape, inputs[i]));
  for (const Operand *output = entry->outputs; output < entry->outputs + entry->num_outputs; output++)
    if (is_differentiable(output->dtype) && output->dtype != DT_RESOURCE) TRY(track(tape, output->id));
  TRY_ALLOC(VEC_PUSH(&tape->entries, entry));
  object_share(entry);
  return OK;
}

static void drop_entries(Tape *tape) {
  VEC_EACH (entry, &tape->entries) object_release(*entry);
  vec_free(&tape->entries);
}

static void destroy_tape(Object *object) {
  Tape *tape = (Tape *)object;
  drop_entries(tape);
  handles_free(&tape->variables);
  map_free(&tape->tracked);
  arena_free(&tape->arena);
  context_release(tape->context);
}

static const RecorderType tape_type = {{"tape", sizeof(Tape), destroy_tape}, tape_tracks, tape_record};

Tape *tape_new(Context *context, bool is_persistent, bool watches_variables) {
  Tape *tape = object_new(&tape_type.object);
  if (!tape) return NULL;
  tape->context = context_share(context);
  tape->is_persistent = is_persistent;
  tape->watches_variables = watches_variables;
  return tape;
}

Status *tape_watch(Tape *tape, Handle *handle) {
  REQUIRE(is_differentiable(handle->tensor.dtype), "A %s tensor has no gradient, and cannot be watched",
          dtype_name(handle->tensor.dtype));
  return watch(tape, handle);
}

// The gradient of a tensor that depends on a source, summed over its consumers.
typedef struct Total {
  uint64_t id;
  Handle *gradient;  // So far, or NULL.
  bool is_source;
} Total;

typedef struct TapeBackprop {
  Context *context;
  Arena arena;
  Map totals;  // By id.
} TapeBackprop;

static void pass_free(TapeBackprop *pass) {
  MAP_EACH (entry, &pass->totals) handle_release(((Total *)entry->value)->gradient);
  map_free(&pass->totals);
  arena_free(&pass->arena);
}

static Total *total_of(const TapeBackprop *pass, uint64_t id) { return map_get(&pass->totals, id_key(&id)); }

static Status *add_total(TapeBackprop *pass, uint64_t id, bool is_source) {
  if (total_of(pass, id)) return OK;
  Total *total = arena_copy(&pass->arena, &(Total){id, NULL, is_source}, sizeof *total);
  TRY_ALLOC(total && map_put(&pass->totals, id_key(&total->id), total));
  return OK;
}

static Status *add_gradient(const TapeBackprop *pass, Total *total, Handle *gradient) {
  Handle *sum = NULL;
  if (total->gradient) TRY(handle_sum(pass->context, total->gradient, gradient, &sum));
  handle_release(total->gradient);
  total->gradient = sum ? sum : handle_share(gradient);
  return OK;
}

static bool is_wanted(const TapeBackprop *pass, const Operand *input) {
  return input->is_tracked && total_of(pass, input->id);
}

static Status *find_dependents(TapeBackprop *pass, const Tape *tape, Handle *const *sources, int count) {
  for (int i = 0; i < count; i++) {
    uint64_t id = handle_id(sources[i]);
    if (map_get(&tape->tracked, id_key(&id))) TRY(add_total(pass, id, true));
  }
  VEC_EACH (item, &tape->entries) {
    const Entry *entry = *item;
    bool depends = false;
    for (int i = 0; i < entry->num_inputs; i++) depends |= is_wanted(pass, &entry->inputs[i]);
    for (int i = 0; depends && i < entry->num_outputs; i++)
      if (entry->outputs[i].dtype != DT_RESOURCE) TRY(add_total(pass, entry->outputs[i].id, false));
  }
  return OK;
}

static Status *step_back(TapeBackprop *pass, Entry *entry) {
  SCOPED(handles_free) Handles gradients = {0};
  SCOPED(mem_free_scoped) bool *wants = NEW_ARRAY(bool, entry->num_inputs);
  TRY_ALLOC(wants);
  TRY(handles_of_nulls(&gradients, entry->num_outputs + entry->num_inputs));
  Handle **dys = gradients.items, **dxs = dys + entry->num_outputs;
  bool has_gradient = false, wants_any = false;
  for (int i = 0; i < entry->num_inputs; i++) {
    wants[i] = is_wanted(pass, &entry->inputs[i]);
    wants_any |= wants[i];
  }
  for (int i = 0; wants_any && i < entry->num_outputs; i++) {
    Total *total = entry->outputs[i].dtype == DT_RESOURCE ? NULL : total_of(pass, entry->outputs[i].id);
    if (!total || !total->gradient) continue;
    dys[i] = total->is_source ? handle_share(total->gradient) : TAKE(total->gradient);
    has_gradient = true;
  }
  if (!has_gradient) return OK;
  TRY(entry_backward(entry, dys, wants, dxs));
  for (int i = 0; i < entry->num_inputs; i++)
    if (dxs[i]) TRY(add_gradient(pass, total_of(pass, entry->inputs[i].id), dxs[i]));
  return OK;
}

static Status *check_targets(Handle *const *targets, Handle *const *seeds, int count) {
  for (int i = 0; i < count; i++) {
    DType dtype = targets[i]->tensor.dtype;
    bool is_seeded = seeds && seeds[i];
    REQUIRE(
        is_seeded ? is_differentiable(dtype) : dtype_in(dtype, FLOAT_TYPES | COMPLEX_TYPES | TYPE(RESOURCE)),
        "Target %d is a %s tensor, which has no gradient", i, dtype_name(dtype));
    if (is_seeded) TRY(check_goes_with(seeds[i], targets[i], "output gradient"));
  }
  return OK;
}

static Status *seed_targets(TapeBackprop *pass, Handle *const *targets, Handle *const *seeds, int count) {
  for (int i = 0; i < count; i++) {
    Total *total = total_of(pass, handle_id(targets[i]));
    SCOPED(handle_release_scoped) Handle *seed = seeds && seeds[i] ? handle_share(seeds[i]) : NULL;
    if (total && !seed) TRY(handle_filled_like(pass->context, targets[i], 1, &seed));
    if (total) TRY(add_gradient(pass, total, seed));
  }
  return OK;
}

// A persistent tape that is still recording grows meanwhile.
static Status *go_backward(TapeBackprop *pass, Tape *tape) {
  for (size_t i = tape->entries.count; i-- > 0;) {
    TRY(step_back(pass, tape->entries.items[i]));
    if (tape->is_spent) object_release(VEC_POP(&tape->entries));
  }
  return OK;
}

Status *tape_gradient(Tape *tape, Handle *const *targets, Handle *const *seeds, int num_targets,
                      Handle *const *sources, int num_sources, Handle **gradients) {
  REQUIRE_OR(FAILED_PRECONDITION, !tape->is_spent,
             "The tape is spent: one that is not persistent gives a single set of gradients");
  TRY(check_targets(targets, seeds, num_targets));
  SCOPED(pass_free) TapeBackprop pass = {tape->context};
  TRY(find_dependents(&pass, tape, sources, num_sources));
  tape->is_spent = !tape->is_persistent;
  Status *status = seed_targets(&pass, targets, seeds, num_targets);
  if (!status) status = go_backward(&pass, tape);
  if (tape->is_spent) drop_entries(tape);
  TRY(status);
  for (int i = 0; i < num_sources; i++) {
    const Total *total = total_of(&pass, handle_id(sources[i]));
    gradients[i] = total && total->gradient ? handle_share(total->gradient) : NULL;
  }
  return OK;
}
