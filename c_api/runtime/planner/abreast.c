// Lining up loops that may run at once, such as the two directions of a recurrent layer. One iteration is
// usually too short to share among threads, and a whole loop is not.
#include "runtime/planner/builder.h"

enum { FEWEST_ELEMENTS = 4096, FARTHEST_COMPANION = 512, LARGEST_IMBALANCE = 2 };

// A step is also marked as having an effect when it merely has to run.
static bool has_effects(const Step *step) {
  for (int b = 0; b < step->num_blocks; b++)
    VEC_EACH (inner, &step->blocks[b].steps)
      if (has_effects(*inner)) return true;
  return step->has_effect && !step->is_pure && !step->num_blocks;
}

// The elements that an iteration reads, as far as known. 0 for a step that must keep its turn.
static double loop_size(const Step *loop) {
  if (loop->kind != STEP_WHILE || loop->num_guards || has_effects(loop)) return 0;
  double size = 0;
  VEC_EACH (step, &loop->blocks[1].steps)
    for (int i = 0; i < (*step)->num_inputs; i++)
      if ((*step)->inputs[i]) size += (double)MAX(0, shape_count(&(*step)->inputs[i]->tensor.shape));
  return size;
}

// The values that come from a leader's line are marked with it.
static bool waits_for(const Step *step, const Step *leader) {
  for (int i = 0; i < step->num_inputs + step->num_guards; i++)
    if (step->inputs[i] && step->inputs[i]->mark == leader) return true;
  return false;
}

static void mark_outputs(const Step *step, const Step *leader) {
  for (int i = 0; i < step->num_outputs + (step->done != NULL); i++) step->outputs[i]->mark = leader;
}

static void move_back(Step **from, Step **to) {
  Step *moved = *from;
  memmove(to + 1, to, (size_t)(from - to) * sizeof(Step *));
  *to = moved;
}

// The last place before `end` of a loop that can join the one at `first`, or NULL.
static Step **find_companions(Step **first, Step **end, int most) {
  const Step *leader = *first;
  double size = loop_size(leader);
  Step **last = NULL;
  mark_outputs(leader, leader);
  for (Step **at = first + 1; size >= FEWEST_ELEMENTS && at < end && most; at++) {
    double other = loop_size(*at);
    bool waits = waits_for(*at, leader);
    if (waits && has_effects(*at)) break;
    (*at)->is_companion = !waits && other * LARGEST_IMBALANCE >= size && size * LARGEST_IMBALANCE >= other;
    if (waits || (*at)->is_companion) mark_outputs(*at, leader);
    if ((*at)->is_companion) last = at, most--;
  }
  return last;
}

// What does not wait for the loops goes before them, and what does, after. Gives the place after the line.
static Step **line_up(Step **first, Step **last) {
  Step *leader = *first;
  for (Step **at = first + 1; at <= last; at++) {
    if ((*at)->is_companion)
      move_back(at, first + ++leader->num_companions);
    else if (!waits_for(*at, leader))
      move_back(at, first++);
  }
  return first + 1 + leader->num_companions;
}

void put_loops_abreast(Block *block, int threads) {
  Step **end = block->steps.items + block->steps.count;
  for (Step **at = block->steps.items; !block->may_block && at < end;) {
    Step **last = (*at)->kind == STEP_WHILE ? find_companions(at, at + MIN(end - at, FARTHEST_COMPANION),
                                                              MIN(threads, MAX_ABREAST) - 1)
                                            : NULL;
    at = last ? line_up(at, last) : at + 1;
  }
}
