// Maps of one shape, of which only the last is used elsewhere, become one pass over memory. If they continue
// the result of a product, a convolution or a norm, they become its epilogue, and take no pass at all.
#include "compiler/passes/passes.h"
#include "compute/elementwise/mapping.h"

typedef struct Group {
  Instr *maps[MAPPING_STEPS];  // In order, so the last gives the result.
  int count;
} Group;

static Instr *last_of(const Group *group) { return group->maps[group->count - 1]; }

static bool holds(const Group *group, const Instr *instr) {
  for (int i = 0; i < group->count; i++)
    if (group->maps[i] == instr) return true;
  return false;
}

static bool has_room_for_inputs(const Group *group) {
  const Value *inputs[3 * MAPPING_STEPS];
  int count = 0;
  for (int m = 0; m < group->count; m++)
    for (int i = 0; i < group->maps[m]->num_operands; i++) {
      int at = 0;
      inputs[count] = ir_operand(group->maps[m], i);
      while (inputs[at] != inputs[count]) at++;
      count += at == count && !holds(group, inputs[count]->producer);
    }
  return count <= MAPPING_INPUTS;
}

// Whether the value is made beside the group, in its shape, and for it alone.
static bool belongs_with(const Group *group, const Value *value) {
  const Instr *instr = value->producer, *last = last_of(group);
  if (!instr || instr->parent != last->parent || value->is_invariant ||
      (instr->is_kept && instr->predicate.value != last->predicate.value) || holds(group, instr) ||
      !dims_same(value->shape, ir_result(last)->shape))
    return false;
  EACH_USE(use, value)
  if (!holds(group, use->user)) return false;
  return true;
}

static bool grow(Group *group) {
  for (int m = group->count - 1; m >= 0 && group->count < MAPPING_STEPS; m--)
    for (int i = 0; i < group->maps[m]->num_operands; i++) {
      const Value *operand = ir_operand(group->maps[m], i);
      if (!belongs_with(group, operand) || !ir_is_float_map(operand->producer)) continue;
      Group larger = *group;
      int at = larger.count++;
      for (; at > 0 && larger.maps[at - 1]->order > operand->producer->order; at--)
        larger.maps[at] = larger.maps[at - 1];
      larger.maps[at] = operand->producer;
      if (!has_room_for_inputs(&larger)) continue;
      *group = larger;
      return true;
    }
  return false;
}

// Whether its last axis is all of the channels: it takes one run of axes, which ends there or just before.
static bool ends_in_channels(const Instr *norm) {
  uint32_t axes = norm->norm.axes;
  return __builtin_popcount(axes & ~(axes << 1)) == 1 && axes >> MAX(0, ir_rank(ir_result(norm)) - 2);
}

static bool takes_epilogue(const Instr *instr) {
  if (instr->num_regions) return false;
  if (instr->opcode == IR_NORM) return ends_in_channels(instr);
  return instr->opcode == IR_CONV || (instr->opcode == IR_CONTRACT && ir_rank(ir_operand(instr, 1)) == 2);
}

static Instr *choose_host(const Group *group) {
  Instr *host = NULL;
  for (int m = 0; ir_result(last_of(group))->dtype == DT_FLOAT && m < group->count; m++)
    for (int i = 0; i < group->maps[m]->num_operands; i++) {
      const Value *operand = ir_operand(group->maps[m], i);
      if (belongs_with(group, operand) && takes_epilogue(operand->producer) &&
          (!host || host->order < operand->producer->order))
        host = operand->producer;
    }
  return host;
}

// The others are left for an epilogue of their own.
static Group maps_after(const Group *group, const Instr *host) {
  Group after = {0};
  for (int m = 0; m < group->count; m++) {
    bool depends = false;
    for (int i = 0; i < group->maps[m]->num_operands; i++) {
      const Instr *source = ir_operand(group->maps[m], i)->producer;
      depends |= source == host || holds(&after, source);
    }
    if (depends) after.maps[after.count++] = group->maps[m];
  }
  return after;
}

static void move_into(Builder *b, const Group *group, Instr *owner) {
  Value *result = ir_result(last_of(group));
  ir_replace_uses(result, ir_result(owner));
  for (int m = 0; m < group->count; m++) {
    ir_move(group->maps[m], owner->regions, NULL);
    ir_set_use(&group->maps[m]->predicate, NULL);
  }
  ir_add_yield(b, owner->regions, &result, 1);
}

// Gives the instruction that now does the work of this map.
static Instr *fuse_up_to(Module *module, Instr *last) {
  Group group = {{last}, 1};
  while (grow(&group)) continue;
  Builder b = builder_at(module, last);
  Instr *host = choose_host(&group);
  Group epilogue = host ? maps_after(&group, host) : group;
  if (host && has_room_for_inputs(&epilogue)) {
    if (!ir_add_regions(module, host, 1) || !ir_add_arguments(module, host->regions, host->results, 1))
      return last;
    ir_move(host, last->parent, last);
    ir_set_use(&host->predicate, last->predicate.value);
    ir_replace_uses(ir_result(host), host->regions->arguments[0]);
    move_into(&b, &epilogue, host);
    return host;
  }
  Instr *fused = group.count > 1 ? ir_add(&b, IR_FUSED, NULL, 0, 1) : NULL;
  if (!fused || !ir_add_regions(module, fused, 1)) return last;
  ir_add_result(module, fused, ir_result(last)->dtype, ir_result(last)->shape);
  move_into(&b, &group, fused);
  return fused;
}

static void fuse_in(Pass *pass, Region *region) {
  ir_renumber(region);
  for (Instr *instr = region->last; instr && module_is_sound(pass->module); instr = instr->previous)
    if (instr->opcode == IR_MAP && !ir_result(instr)->is_invariant && ir_is_float_map(instr))
      instr = fuse_up_to(pass->module, instr);
}

void fuse_maps(Pass *pass) { visit_regions(pass, fuse_in); }
