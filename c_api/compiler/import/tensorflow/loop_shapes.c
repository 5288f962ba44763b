// The shapes of what a loop carries. Each is guessed to stay as it starts, until an attempt shows otherwise.
#include "compiler/import/tensorflow/importer.h"

// Below these, bit i stands for axis i.
enum { RANK_VARIES = 1 << MAX_RANK, HINTS_VARY = 2 << MAX_RANK, SIZES_VARY = RANK_VARIES - 1 };
// One loop's change may show in the next only in the next attempt, so patience has an end.
enum { ATTEMPTS_AT_SIZES = 5, ATTEMPTS_AT_RANKS = 8 };

typedef struct Variation {
  const Node *loop;
  int64_t index;
  uint32_t varies;
} Variation;

static Str key_of(const Variation *variation) {
  return (Str){(const char *)variation, offsetof(Variation, varies)};
}

void guess_loop_shape(Importer *importer, const Node *loop, int index, const Value *first, Value *carried) {
  const Findings *findings = importer->findings;
  const Variation *known = map_get(&findings->loops, key_of(&(Variation){loop, index}));
  uint32_t varies = known ? known->varies : 0;
  if (findings->attempts >= ATTEMPTS_AT_SIZES) varies |= SIZES_VARY | HINTS_VARY;
  if (findings->attempts >= ATTEMPTS_AT_RANKS) varies |= RANK_VARIES;
  Dims dims = varies & RANK_VARIES ? (Dims){UNKNOWN} : *first->shape;
  for (int axis = 0; axis < dims.rank; axis++)
    if (varies >> axis & 1) dims.at[axis] = ir_late_size(importer->module, carried, axis);
  const Dims *kept = module_copy(importer->module, &dims, sizeof dims);
  if (kept) carried->shape = kept;
  carried->hints = varies & HINTS_VARY || first->dtype != DT_VARIANT ? NULL : first->hints;
}

static bool implies(const Hints *known, const Hints *assumed) {
  if (!assumed) return true;
  if (!known || known->held_dtype != assumed->held_dtype) return false;
  Shape common = assumed->held_shape;
  shape_relax(&common, &known->held_shape);
  return shape_equal(&common, &assumed->held_shape);
}

void check_loop_shape(Importer *importer, const Node *loop, int index, const Value *carried,
                      const Value *next) {
  // Halves that are about to be widened will have sharper shapes.
  bool is_outdated =
      importer->findings->widens_halves && !importer->module->widens_halves && !importer->is_plain;
  if (next == importer->dead || is_outdated) return;
  uint32_t varies = implies(next->hints, carried->hints) ? 0 : HINTS_VARY;
  if (ir_rank(carried) != UNKNOWN && ir_rank(carried) != ir_rank(next)) varies |= RANK_VARIES;
  for (int axis = 0; ir_rank(carried) == ir_rank(next) && axis < ir_rank(carried); axis++)
    if (!ir_binds_size(carried, axis) && !dim_assume_equal(ir_dim(carried, axis), ir_dim(next, axis)))
      varies |= 1U << axis;
  if (!varies) return;
  Findings *findings = importer->findings;
  Variation *known = map_get(&findings->loops, key_of(&(Variation){loop, index}));
  if (!known) known = arena_copy(&findings->arena, &(Variation){loop, index}, sizeof *known);
  if (!known || !map_put(&findings->loops, key_of(known), known)) {
    module_note(importer->module, out_of_memory());
    return;
  }
  known->varies |= varies;
  findings->must_retry = true;
}
