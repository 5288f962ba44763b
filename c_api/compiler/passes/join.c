// Putting side by side the instructions that run as one job: see Join.
#include "compiler/backend/plan.h"
#include "compiler/passes/passes.h"
#include "compute/gemm/product.h"

static bool is_joined(const Instr *instr) { return instr->join || (instr->next && instr->next->join); }

// --- Moving an instruction up beside another ---

enum { MOST_MOVED = 64 };

// What must come before the leader if the instruction is to follow it, each after its own inputs.
typedef struct Mover {
  const Instr *leader;
  int mark;
  Instr *moved[MOST_MOVED];
  int count, visited;
  bool fails;
} Mover;

static void collect(Value *value, void *context) {
  Mover *mover = context;
  Instr *maker = value->producer ? value->producer : value->owner ? value->owner->owner : NULL;
  Instr *instr = ir_ancestor_in(maker, mover->leader->parent);
  if (!instr || instr->order < mover->leader->order || instr->mark == mover->mark || mover->fails) return;
  instr->mark = mover->mark;
  bool is_pure = ir_is_total(instr) || instr->opcode == IR_GATHER ||
                 (instr->opcode == IR_OPAQUE && instr->opaque.is_pure);
  mover->fails =
      instr->order == mover->leader->order || !is_pure || is_joined(instr) || ++mover->visited > MOST_MOVED;
  if (!mover->fails) ir_visit_inputs(instr, collect, mover);
  if (!mover->fails) mover->moved[mover->count++] = instr;
}

// Those that are joined have the leader's `order`.
static bool join_to(Module *module, Instr *leader, Instr *instr, Join join) {
  if (instr->parent != leader->parent || instr->order <= leader->order || is_joined(instr) ||
      instr->predicate.value != leader->predicate.value)
    return false;
  Mover mover = {.leader = leader, .mark = ir_new_mark(module)};
  instr->mark = mover.mark;
  ir_visit_inputs(instr, collect, &mover);
  if (mover.fails) return false;
  for (int i = 0; i < mover.count; i++) {
    ir_move(mover.moved[i], leader->parent, leader);
    mover.moved[i]->order = leader->order - 1;
  }
  Instr *position = leader->next;
  while (position->join) position = position->next;
  ir_move(instr, leader->parent, position);
  instr->order = leader->order;
  instr->join = join;
  return true;
}

// --- Loops, such as the two directions of a recurrent layer ---

// An iteration is usually too short to share among threads, and a whole loop is not.
enum { FEWEST_LOOP_ELEMENTS = 4096, FARTHEST_COMPANION = 512, LARGEST_IMBALANCE = 2 };

static void add_elements(Value *value, void *total) {
  if (value->dtype == DT_FLOAT && ir_rank(value) != UNKNOWN)
    *(double *)total += (double)dim_sample(dims_count(value->shape));
}

// The elements that an iteration reads. 0 for a loop that must keep its turn.
static double iteration_size(const Instr *loop) {
  double size = 0;
  if ((loop->opcode != IR_WHILE && loop->opcode != IR_SCAN) || loop->has_effect) return 0;
  EACH_INSTR(instr, &loop->regions[loop->num_regions - 1]) {
    if (instr->opcode == IR_READ) return 0;
    if (!ir_is_view(instr)) ir_visit_inputs(instr, add_elements, &size);
  }
  return size;
}

static void join_loops_in(Pass *pass, Region *region) {
  if (region->owner) return;
  ir_renumber(region);
  for (Instr *leader = region->first; leader; leader = leader->next) {
    double size = leader->join ? 0 : iteration_size(leader);
    int room = MIN(pass->module->threads, MOST_CONCURRENT_LOOPS) - 1, distance = 0;
    for (Instr *other = leader->next, *next;
         size >= FEWEST_LOOP_ELEMENTS && room && other && distance++ < FARTHEST_COMPANION; other = next) {
      next = other->next;
      double other_size = iteration_size(other);
      if (other_size * LARGEST_IMBALANCE >= size && size * LARGEST_IMBALANCE >= other_size)
        room -= join_to(pass->module, leader, other, JOIN_CONCURRENT);
    }
  }
}

void join_loops(Pass *pass) { visit_regions(pass, join_loops_in); }

// --- Products of one left operand, such as queries, keys and values ---

static bool is_single_product(const Instr *instr) {
  return instr->opcode == IR_CONTRACT && ir_rank(ir_operand(instr, 1)) == 2 &&
         !ir_result(instr)->is_invariant;
}

static void join_products_in(Pass *pass, Region *region) {
  enum { MOST_USES = 32 };
  ir_renumber(region);
  for (Instr *leader = region->first; leader; leader = leader->next) {
    if (!is_single_product(leader) || leader->join) continue;
    int count = 1, seen = 0;
    EACH_USE(use, ir_operand(leader, 0)) {
      if (count == MOST_PRODUCTS || ++seen > MOST_USES) break;
      if (is_single_product(use->user) && use == use->user->operands)
        count += join_to(pass->module, leader, use->user, JOIN_MERGED);
    }
  }
}

void join_products(Pass *pass) { visit_regions(pass, join_products_in); }

// --- Chains around a depthwise convolution ---

enum {
  FEWEST_PASSED_FLOATS = 64 << 10,
  LARGEST_CHAINED_FILTER = 128 << 10,
  WIDEST_WINDOW = 7,
  FEW_CHANNELS = 4
};

static bool is_image_conv(const Instr *instr) {
  if (!instr || instr->opcode != IR_CONV || instr->window->is_transposed || ir_rank(ir_result(instr)) != 4 ||
      is_joined(instr))
    return false;
  for (int axis = 0; axis < 3; axis++)
    if (!dim_assume_at_least(ir_dim(ir_operand(instr, 0), axis), DIM(1)) ||
        !dim_assume_at_least(ir_dim(ir_result(instr), axis), DIM(1)))
      return false;
  return true;
}

static bool is_pointwise(const Instr *conv) {
  const Windowing *window = conv->window;
  return window->groups == 1 && window->taps[0] == 1 && window->taps[1] == 1 &&
         dim_is(window->before[0], 0) && dim_is(window->before[1], 0);
}

// Whether what it gives can be handed to the next a few lines at a time, and is large enough for that to pay.
static bool can_hand_over(const Instr *conv, const Instr *next) {
  const Value *passed = ir_result(conv);
  if (!ir_has_one_use(passed) || ir_operand(next, 0) != passed || conv->parent != next->parent ||
      conv->predicate.value != next->predicate.value ||
      dim_sample(dims_count(passed->shape)) < FEWEST_PASSED_FLOATS)
    return false;
  for (const Instr *map = conv->regions ? conv->regions->first : NULL; map; map = map->next)
    for (int i = 0; i < map->num_operands; i++) {
      const Value *operand = ir_operand(map, i);
      if (ir_home(operand) != conv->regions && !dim_is(dims_product(operand->shape, 0, 3), 1)) return false;
    }
  return true;
}

static bool has_small_filter(const Instr *conv) {
  return conv->window->groups == 1 &&
         dim_static(dims_count(ir_operand(conv, 1)->shape)) <= LARGEST_CHAINED_FILTER;
}

static bool can_precede(const Instr *conv, const Instr *depthwise) {
  if (!is_image_conv(conv) || !has_small_filter(conv) || !can_hand_over(conv, depthwise)) return false;
  const Windowing *window = conv->window;
  for (int axis = 0; axis < 2; axis++)
    if (window->taps[axis] > WIDEST_WINDOW || window->dilations[axis] > 1 ||
        dim_sample(ir_dim(ir_result(conv), 1 + axis)) >
            dim_sample(ir_dim(ir_operand(conv, 0), 1 + axis)) + WIDEST_WINDOW)
      return false;
  if (conv->is_int8)
    return is_pointwise(conv) && window->strides[0] * window->strides[1] == 1 &&
           dim_same(dims_product(ir_result(conv)->shape, 1, 3),
                    dims_product(ir_operand(conv, 0)->shape, 1, 3));
  return is_pointwise(conv) || dim_static(ir_dim(ir_operand(conv, 0), -1)) <= FEW_CHANNELS;
}

static bool can_follow(const Instr *conv, const Instr *depthwise) {
  if (!is_image_conv(conv) || !has_small_filter(conv) || !is_pointwise(conv) ||
      !can_hand_over(depthwise, conv))
    return false;
  for (int axis = 0; axis < 2; axis++)
    if (conv->window->strides[axis] != 1 ||
        !dim_same(ir_dim(ir_result(conv), 1 + axis), ir_dim(ir_result(depthwise), 1 + axis)))
      return false;
  return true;
}

static void chain_around(Instr *depthwise) {
  Instr *before = ir_operand(depthwise, 0)->producer;
  Instr *after = ir_result(depthwise)->uses ? ir_result(depthwise)->uses->user : NULL;
  bool has_before = can_precede(before, depthwise), has_after = can_follow(after, depthwise);
  if (has_after) {
    ir_move(depthwise, after->parent, after);
    after->join = JOIN_CHAINED;
  }
  if (has_before) {
    ir_move(before, depthwise->parent, depthwise);
    depthwise->join = JOIN_CHAINED;
  }
}

static void join_convs_in(Pass *pass, Region *region) {
  EACH_INSTR(instr, region) {
    bool is_depthwise = instr->opcode == IR_CONV && instr->window->groups > 1 &&
                        dim_is(ir_dim(ir_operand(instr, 1), -2), 1) &&
                        dim_is(ir_dim(ir_result(instr), -1), instr->window->groups);
    if (is_depthwise && is_image_conv(instr)) chain_around(instr);
  }
}

void join_convs(Pass *pass) { visit_regions(pass, join_convs_in); }
