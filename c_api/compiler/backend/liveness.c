// Finding each slot's last use, where it is released or given away.
#include "compiler/backend/backend.h"

typedef struct Liveness {
  Arena *arena;
  bool *is_live;  // Whether a later step reads the slot.
  int *readings;  // How often the step at hand does. Otherwise 0.
} Liveness;

static Status *scan_block(Liveness *liveness, Block *block);

static bool ends_here(const Liveness *liveness, Slot slot) {
  return !slot_is_constant(slot) && !liveness->is_live[slot];
}

static void set_live(Liveness *liveness, const Slot *slots, int count, bool is_live) {
  for (int i = 0; i < count; i++) liveness->is_live[slots[i]] = is_live;
}

// What a step reads twice, it cannot give away through either. Its predicate is only looked at beforehand.
static void find_moves(Liveness *liveness, Step *step) {
  for (int i = 0; i < step->num_reads; i++)
    if (ends_here(liveness, step->reads[i]) && !(step->has_predicate && i == step->num_inputs))
      liveness->readings[step->reads[i]]++;
  bool runs_alone = !step->is_companion && !step->num_companions;
  for (int i = 0; runs_alone && i < step->num_inputs; i++) {
    step->moves[i] = ends_here(liveness, step->reads[i]) && liveness->readings[step->reads[i]] == 1;
    if (i < 64) step->last_uses |= (uint64_t)step->moves[i] << i;
  }
  for (int i = 0; i < step->num_reads; i++)
    if (!slot_is_constant(step->reads[i])) liveness->readings[step->reads[i]] = 0;
}

static Status *scan_step(Liveness *liveness, Step *step, bool is_in_order) {
  int made = step->num_outputs + step->has_done;
  TRY_ALLOC(step->moves = ARENA_NEW(liveness->arena, bool, step->num_inputs));
  TRY_ALLOC(step->releases = ARENA_NEW(liveness->arena, Slot, step->num_reads + made));
  if (is_in_order) find_moves(liveness, step);
  for (int i = 0; i < step->num_reads; i++) {
    if (!ends_here(liveness, step->reads[i])) continue;
    liveness->is_live[step->reads[i]] = true;
    step->releases[step->num_releases++] = step->reads[i];
  }
  // A branch runs once, so it may make the last use itself.
  bool passes_last_uses = step->kind == STEP_BRANCH && is_in_order;
  for (int r = 0; r < step->num_blocks; r++) {
    if (passes_last_uses) set_live(liveness, step->releases, step->num_releases, false);
    TRY(scan_block(liveness, &step->blocks[r]));
    set_live(liveness, step->releases, step->num_releases, true);
  }
  for (Slot slot = step->first_output; slot < step->first_output + made; slot++)
    if (!liveness->is_live[slot]) step->releases[step->num_releases++] = slot;
  if (!is_in_order) step->num_releases = 0;
  return OK;
}

static Status *scan_block(Liveness *liveness, Block *block) {
  for (Step *step = block->yield + 1; step-- > block->steps;)
    TRY(scan_step(liveness, step, !block->may_block));
  size_t size = (size_t)block->num_arguments * sizeof(bool);
  TRY_ALLOC(block->is_used = arena_copy(liveness->arena, liveness->is_live + block->first_slot, size));
  return OK;
}

Status *plan_liveness(Plan *plan) {
  SCOPED(mem_free_scoped) bool *is_live = NEW_ARRAY(bool, plan->main.end_slot);
  SCOPED(mem_free_scoped) int *readings = NEW_ARRAY(int, plan->main.end_slot);
  TRY_ALLOC(is_live && readings);
  return scan_block(&(Liveness){&plan->arena, is_live, readings}, &plan->main);
}
