// A softmax between two products becomes attention. The maps around it, and those that make their masks, move
// into its regions, so that nothing of the scores' size is ever made.
#include "compiler/passes/passes.h"
#include "compute/elementwise/mapping.h"

enum { LONGEST_PATH = 8, MOST_PATH_MAPS = 5, DEEPEST_MASK = 12 };

// The values from a product's result to the softmax's operand, or from its result to the next product's
// operand.
typedef struct Path {
  Value *values[LONGEST_PATH];
  int count, num_maps;
} Path;

static bool keeps_matrices(const Instr *reshape) {
  const Value *from = ir_operand(reshape, 0), *to = ir_result(reshape);
  return reshape->opcode == IR_RESHAPE && MIN(ir_rank(from), ir_rank(to)) >= 2 &&
         dim_same(ir_dim(from, -1), ir_dim(to, -1)) && dim_same(ir_dim(from, -2), ir_dim(to, -2));
}

// Whether the path may pass through the instruction from that operand.
static bool continues(const Instr *instr, const Value *from, const Path *path) {
  if (instr->opcode == IR_RESHAPE) return keeps_matrices(instr);
  return path->num_maps < MOST_PATH_MAPS && ir_is_float_map(instr) && ir_result(instr)->dtype == DT_FLOAT &&
         from->dtype == DT_FLOAT && dims_same(from->shape, ir_result(instr)->shape);
}

// Fills the path backwards.
static bool find_scores(Value *value, const Instr *softmax, Path *path) {
  const Instr *instr = value->producer;
  if (!instr || instr->parent != softmax->parent || path->count == LONGEST_PATH) return false;
  Path before = *path;
  path->values[path->count++] = value;
  if (instr->opcode == IR_CONTRACT) return true;
  for (int i = 0; i < instr->num_operands; i++) {
    if (!continues(instr, ir_operand(instr, i), &before)) continue;
    path->num_maps = before.num_maps + (instr->opcode == IR_MAP);
    if (find_scores(ir_operand(instr, i), softmax, path)) return true;
  }
  *path = before;
  return false;
}

// Gives the product at the path's end, or else what it stops at, or NULL if its last value has several uses.
static Instr *follow_weights(Value *value, Path *path) {
  for (;;) {
    path->values[path->count++] = value;
    if (!ir_has_one_use(value)) return NULL;
    Instr *user = value->uses->user;
    if (path->count == LONGEST_PATH || user->parent != ir_home(value) || !continues(user, value, path))
      return user;
    path->num_maps += user->opcode == IR_MAP;
    value = ir_result(user);
  }
}

typedef struct Filler {
  Builder outside, inside;
  const Dims *shape;  // Of the scores.
  int spare_inputs, spare_steps;
} Filler;

static Value *add_inner_map(Filler *filler, const Instr *map, Value *const *operands) {
  Module *module = filler->inside.module;
  Instr *copy = ir_add(&filler->inside, IR_MAP, operands, map->num_operands, 1);
  if (!copy) return &module->poison;
  copy->map = map->map;
  copy->origin = map->origin;
  return ir_add_result(module, copy, ir_result(map)->dtype, filler->shape);
}

// The views that lie between a value and the scores, the nearest to the value first.
typedef struct Views {
  const Instr *view;
  const struct Views *next;
} Views;

static Value *apply_views(Builder *b, Value *value, const Views *views) {
  for (; views; views = views->next) value = ir_view_like(b, views->view, value);
  return value;
}

// Gives the value for use in the region. What has rows and positions is computed there, as far as there is
// room.
static Value *absorb(Filler *filler, Value *value, const Views *views, int depth) {
  Value *outer = apply_views(&filler->outside, value, views);
  const Instr *instr = value->producer;
  if (!instr || value->is_invariant || depth == DEEPEST_MASK || dim_is(ir_dim(outer, -1), 1) ||
      dim_is(ir_dim(outer, -2), 1))
    return outer;
  if (ir_is_view(instr) && ir_keeps_axes(instr))
    return absorb(filler, ir_operand(instr, 0), &(Views){instr, views}, depth + 1);
  if (!filler->spare_steps || filler->spare_inputs < instr->num_operands - 1 || !ir_is_float_map(instr))
    return outer;
  filler->spare_steps--;
  filler->spare_inputs -= instr->num_operands - 1;
  Value *operands[3];
  for (int i = 0; i < instr->num_operands; i++)
    operands[i] = absorb(filler, ir_operand(instr, i), views, depth + 1);
  return add_inner_map(filler, instr, operands);
}

// The other operands of the path's maps, reshaped for the scores' shape. NULL stands for the path's own.
typedef struct Sides {
  Value *operands[LONGEST_PATH][3];
  int count;
} Sides;

static bool find_sides(Builder *b, const Path *path, const Dims *shape, Sides *sides) {
  for (int step = 1; step < path->count; step++) {
    const Instr *map = ir_made_by(path->values[step], IR_MAP);
    for (int i = 0; map && i < map->num_operands; i++) {
      if (ir_operand(map, i) == path->values[step - 1]) continue;
      sides->operands[step][i] = ir_reshape_operand(b, ir_operand(map, i), ir_result(map)->shape, shape);
      if (!sides->operands[step][i]) return false;
      sides->count++;
    }
  }
  return true;
}

static void fill_region(Builder *b, Region *region, const Dims *shape, const Path *path, const Sides *sides) {
  Filler filler = {.outside = *b,
                   .inside = {.module = b->module, .region = region, .origin = b->origin},
                   .shape = shape,
                   .spare_inputs = MAPPING_INPUTS - sides->count,
                   .spare_steps = MAPPING_STEPS - path->num_maps};
  filler.outside.position = region->owner;
  Value *value = ir_new_value(b->module, DT_FLOAT, shape);
  if (!ir_add_arguments(b->module, region, &value, 1)) return;
  value = region->arguments[0];
  for (int step = 1; step < path->count; step++) {
    const Instr *map = ir_made_by(path->values[step], IR_MAP);
    Value *operands[3];
    for (int i = 0; map && i < map->num_operands; i++)
      operands[i] = sides->operands[step][i] ? absorb(&filler, sides->operands[step][i], NULL, 0) : value;
    if (map) value = add_inner_map(&filler, map, operands);
  }
  ir_add_yield(b, region, &value, 1);
}

static Dims with_matrix(const Dims *stack, const Value *matrices) {
  Dims shape = *stack;
  shape.at[shape.rank - 2] = ir_dim(matrices, -2);
  shape.at[shape.rank - 1] = ir_dim(matrices, -1);
  return shape;
}

static Value *stacked_like(Builder *b, Value *matrices, const Dims *scores) {
  Dims shape = with_matrix(scores, matrices);
  return ir_rank(matrices) == 2 ? ir_with_rank(b, matrices, scores->rank) : ir_reshape(b, matrices, &shape);
}

static Instr *sole_user(const Value *value, Opcode opcode) {
  Instr *user = ir_has_one_use(value) ? value->uses->user : NULL;
  return user && user->opcode == opcode && user->parent == ir_home(value) ? user : NULL;
}

// The shape with the most axes among those that the scores have on their way.
static Dims finest_shape(const Path paths[ATTENTION_REGIONS], const Value *result) {
  Dims shape = with_matrix(result->shape, paths->values[0]);
  for (int r = 0; r < ATTENTION_REGIONS; r++)
    for (int i = 0; i < paths[r].count; i++)
      if (ir_rank(paths[r].values[i]) > shape.rank) shape = *paths[r].values[i]->shape;
  return shape;
}

// Gives why it cannot be done, or NULL.
static const char *add_attention(Module *module, const Path paths[ATTENTION_REGIONS], Instr *product) {
  const Instr *scoring = paths[ATTENTION_SCORING].values[0]->producer;
  Instr *reshape = sole_user(ir_result(product), IR_RESHAPE),
        *last = reshape && keeps_matrices(reshape) ? reshape : product;
  Dims shape = finest_shape(paths, ir_result(last)), unpermuted = with_matrix(&shape, ir_result(last));
  if (shape.rank > MAPPING_AXES) return "the scores have too many axes";
  Instr *permute =
      dims_same(&unpermuted, ir_result(last)->shape) ? sole_user(ir_result(last), IR_PERMUTE) : NULL;
  if (permute && permute->order_of_axes[shape.rank - 1] != shape.rank - 1) permute = NULL;

  Builder b = builder_at(module, product);
  Sides sides[ATTENTION_REGIONS] = {0};
  for (int r = 0; r < ATTENTION_REGIONS; r++)
    if (!find_sides(&b, &paths[r], &shape, &sides[r]))
      return "a mask is repeated along only a part of an axis";
  Value *operands[] = {stacked_like(&b, ir_operand(scoring, 0), &shape),
                       stacked_like(&b, ir_operand(scoring, 1), &shape),
                       stacked_like(&b, ir_operand(product, 1), &shape)};
  b.origin = paths[ATTENTION_WEIGHTING].values[0]->producer->origin;
  Instr *attention = ir_add(&b, IR_ATTENTION, operands, COUNT_OF(operands), 1);
  if (!attention || !ir_add_regions(module, attention, ATTENTION_REGIONS)) return NULL;
  for (int axis = 0; axis < shape.rank; axis++)
    attention->order_of_axes[axis] = permute ? permute->order_of_axes[axis] : axis;
  Value *result =
      ir_add_result(module, attention, DT_FLOAT, permute ? ir_result(permute)->shape : &unpermuted);
  for (int r = 0; r < ATTENTION_REGIONS; r++)
    fill_region(&b, &attention->regions[r], &shape, &paths[r], &sides[r]);
  Value *old = ir_result(permute ? permute : last);
  if (module_is_sound(module)) ir_replace_uses(old, ir_reshape(&b, result, old->shape));
  return NULL;
}

static bool is_learned(const Value *value) {
  while (value->producer && ir_is_view(value->producer)) value = ir_operand(value->producer, 0);
  return ir_is_constant(value) || value->is_invariant || ir_made_by(value, IR_READ);
}

static void raise_at(Pass *pass, Instr *softmax) {
  Path paths[ATTENTION_REGIONS] = {0}, *scores = &paths[ATTENTION_SCORING],
       *weights = &paths[ATTENTION_WEIGHTING];
  if (ir_rank(ir_result(softmax)) < 2 || !find_scores(ir_operand(softmax, 0), softmax, scores)) return;
  for (int i = 0; i < scores->count / 2; i++) SWAP(scores->values[i], scores->values[scores->count - 1 - i]);
  const Instr *scoring = scores->values[0]->producer;
  if (ir_rank(ir_operand(scoring, 1)) == 2 && is_learned(ir_operand(scoring, 1))) return;
  Instr *product = follow_weights(ir_result(softmax), weights);
  const char *reason = NULL;
  for (int i = 0; i < scores->count; i++)
    if (!ir_has_one_use(scores->values[i])) reason = "the scores have another use";
  if (!product)
    reason = "the softmax's result has another use";
  else if (product->opcode != IR_CONTRACT || product->parent != softmax->parent ||
           ir_operand(product, 0) != weights->values[weights->count - 1])
    reason = "the softmax's result is not the left operand of a product";
  else if (!dim_assume_at_least(ir_dim(ir_operand(scoring, 0), -1), DIM(1)))
    reason = "the queries may be empty";
  if (!reason) reason = add_attention(pass->module, paths, product);
  if (reason) note_decline(pass, "attention", softmax, "%s", reason);
}

static void raise_in(Pass *pass, Region *region) {
  EACH_INSTR(instr, region)
  if (instr->opcode == IR_SOFTMAX && ir_result(instr)->dtype == DT_FLOAT) raise_at(pass, instr);
}

void raise_attention(Pass *pass) { visit_regions(pass, raise_in); }
