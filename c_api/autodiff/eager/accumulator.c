// Forward mode for eager ops: each result gets its tangent as its op runs.
#include "autodiff/eager/accumulator.h"

#include "autodiff/eager/tape.h"

enum { MIN_SWEEP_SIZE = 16 };

typedef struct Tangent {
  uint64_t id;
  Handle *primal, *tangent;
} Tangent;

static void free_tangent(Tangent *pair) {
  handle_release(pair->primal);
  handle_release(pair->tangent);
  mem_free(pair);
}

// Nothing can ask for the tangent of a tensor that only the accumulator holds.
static bool free_if_orphaned(void *value, const void *context) {
  Tangent *pair = value;
  bool is_orphaned = pair->primal->tensor.dtype != DT_RESOURCE && ref_is_unique(&pair->primal->refs);
  if (is_orphaned) free_tangent(pair);
  return is_orphaned;
}

static Status *set_tangent(Accumulator *accumulator, Handle *primal, Handle *tangent) {
  if (accumulator->tangents.count >= accumulator->next_sweep) {
    map_remove_if(&accumulator->tangents, free_if_orphaned, NULL);
    accumulator->next_sweep = MAX(2 * accumulator->tangents.count, (size_t)MIN_SWEEP_SIZE);
  }
  SCOPED(mem_free_scoped)
  Tangent *pair = mem_copy(&(Tangent){handle_id(primal), primal, tangent}, sizeof *pair);
  TRY_ALLOC(pair);
  Tangent *before = map_get(&accumulator->tangents, id_key(&pair->id));
  TRY_ALLOC(map_put(&accumulator->tangents, id_key(&pair->id), pair));
  handle_share(primal);
  handle_share(TAKE(pair)->tangent);
  if (before) free_tangent(before);
  return OK;
}

Handle *accumulator_tangent(const Accumulator *accumulator, Handle *handle) {
  uint64_t id = handle_id(handle);
  const Tangent *pair = map_get(&accumulator->tangents, id_key(&id));
  return pair ? pair->tangent : NULL;
}

static bool accumulator_tracks(Recorder *recorder, Handle *handle) {
  return accumulator_tangent((Accumulator *)recorder, handle);
}

static Status *record_backward(Tape *tape, Entry *entry, Handle *const *seeds, Handle **gradients) {
  SCOPED(mem_free_scoped) bool *wants = NEW_ARRAY(bool, entry->num_inputs);
  TRY_ALLOC(wants);
  for (int i = 0; i < entry->num_inputs; i++) wants[i] = entry->inputs[i].is_tracked;
  TRY(recorder_begin(&tape->recorder));
  Status *status = entry_backward(entry, seeds, wants, gradients);
  status_free(recorder_end(&tape->recorder));
  return status;
}

// A gradient is linear in its seed, so its own gradient for that seed is the tangent, whatever the seed's
// value.
static Status *accumulator_record(Recorder *recorder, Entry *entry, Handle *const *inputs,
                                  Handle *const *outputs) {
  Accumulator *accumulator = (Accumulator *)recorder;
  int num_results = entry_num_results(entry), num_targets = 0, num_seeds = 0;
  SCOPED(object_release_scoped) Tape *tape = tape_new(accumulator->context, false, false);
  SCOPED(handles_free) Handles owned = {0};
  SCOPED(mem_free_scoped) Handle **borrowed = NEW_ARRAY(Handle *, 2 * entry->num_inputs + entry->num_outputs);
  TRY_ALLOC(tape && borrowed);
  TRY(handles_of_nulls(&owned, 2 * entry->num_outputs + entry->num_inputs));
  Handle **seeds = owned.items, **results = seeds + entry->num_outputs,
         **gradients = results + entry->num_outputs;
  Handle **targets = borrowed, **tangents = targets + entry->num_inputs,
         **sources = tangents + entry->num_inputs;
  for (int i = 0; i < num_results; i++) {
    if (!is_differentiable(entry->outputs[i].dtype) || entry->outputs[i].dtype == DT_RESOURCE) continue;
    TRY(handle_filled_like(accumulator->context, outputs[i], 0, &seeds[i]));
    TRY(tape_watch(tape, seeds[i]));
    sources[num_seeds++] = seeds[i];
  }
  TRY(record_backward(tape, entry, seeds, gradients));
  for (int i = 0; i < entry->num_inputs; i++) {
    if (!gradients[i]) continue;
    targets[num_targets] = gradients[i];
    tangents[num_targets++] = accumulator_tangent(accumulator, inputs[i]);
  }
  TRY(tape_gradient(tape, targets, tangents, num_targets, sources, num_seeds, results));
  for (int i = 0, place = 0; i < num_results; i++) {
    Handle *tangent = seeds[i] ? results[place++] : NULL;
    if (tangent) TRY(set_tangent(accumulator, outputs[i], tangent));
  }
  return OK;
}

static void destroy_accumulator(Object *object) {
  Accumulator *accumulator = (Accumulator *)object;
  MAP_EACH (entry, &accumulator->tangents) free_tangent(entry->value);
  map_free(&accumulator->tangents);
  context_release(accumulator->context);
}

static const RecorderType accumulator_type = {
    {"accumulator", sizeof(Accumulator), destroy_accumulator}, accumulator_tracks, accumulator_record};

Accumulator *accumulator_new(Context *context) {
  Accumulator *accumulator = object_new(&accumulator_type.object);
  if (accumulator) accumulator->context = context_share(context);
  return accumulator;
}

Status *accumulator_watch(Accumulator *accumulator, Handle *primal, Handle *tangent) {
  REQUIRE(is_differentiable(tangent->tensor.dtype), "A %s tensor cannot be a tangent",
          dtype_name(tangent->tensor.dtype));
  TRY(check_goes_with(tangent, primal, "tangent"));
  Handle *before = accumulator_tangent(accumulator, primal);
  SCOPED(handle_release_scoped) Handle *sum = NULL;
  if (before) TRY(handle_sum(accumulator->context, before, tangent, &sum));
  return set_tangent(accumulator, primal, sum ? sum : tangent);
}
