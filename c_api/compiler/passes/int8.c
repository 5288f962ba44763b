// What changes when the precision is int8.
#include <stdlib.h>

#include "compute/narrow/narrow.h"

#include "compiler/ir/layout.h"
#include "compiler/passes/passes.h"
#include "ops/io/deferred_restore.h"

// In a narrower table, a row is more likely a few unrelated numbers than an embedding.
enum { NARROWEST_EMBEDDING = 32 };

static bool is_constant_or_stable(Value *weights) {
  const Value *base = layout_of(weights).base;
  return base->is_invariant || ir_made_by(base, IR_READ);
}

static bool gains_from_int8(const Instr *instr) {
  if (instr->opcode != IR_CONTRACT && instr->opcode != IR_CONV && instr->opcode != IR_GATHER) return false;
  Value *weights = ir_operand(instr, instr->opcode != IR_GATHER);
  Shape shape = dims_static(weights->shape);
  if (ir_result(instr)->is_invariant || shape_count(&shape) <= 0 || !is_constant_or_stable(weights))
    return false;
  if (instr->opcode == IR_CONTRACT)
    return shape.rank == 2 && narrow_pays(NARROW_ROUNDED, 1, shape.dims[0], shape.dims[1]);
  if (instr->opcode == IR_CONV)
    return narrow_pays(NARROW_ROUNDED, shape_product(&shape, 0, shape.rank - 2), shape_dim(&shape, -2),
                       shape_dim(&shape, -1) / instr->window->groups);
  return weights->dtype == DT_FLOAT && !instr->axis && shape.rank == 2 &&
         shape.dims[1] >= NARROWEST_EMBEDDING && (weights->weight || ir_made_by(weights, IR_READ)) &&
         shape_count(&shape) > SMALL_CONSTANT;
}

static bool is_named(const Origin *origin, const char *path) {
  Str rest = str_of(path);
  return str_consume(&rest, origin->scope) && str_is(rest, origin->name);
}

// `pytfc compare` names one layer at a time, to learn what error each adds.
static void choose_in(Pass *pass, Region *region) {
  const char *only = getenv("TFC_INT8_LAYER");
  EACH_INSTR(instr, region)
  instr->is_int8 = gains_from_int8(instr) && (!only || !*only || is_named(instr->origin, only));
}

void choose_int8(Pass *pass) {
  if (pass->is_int8) visit_regions(pass, choose_in);
}

static bool runs_op(const Instr *instr, const char *op) {
  return instr->opcode == IR_OPAQUE && instr->opaque.op == kernel_find(str_of(op));
}

// A tensor that is only assigned to a variable can pass as a weight that has yet to be read.
static void defer_result(Instr *restore, Value *result) {
  if (!dtype_in(result->dtype, TYPE(FLOAT) | HALF_TYPES) || ir_rank(result) != UNKNOWN ||
      !ir_has_one_use(result))
    return;
  Instr *user = result->uses->user;
  if (!(runs_op(user, "AssignVariableOp") || runs_op(user, "Assign")) || result->uses != &user->operands[1])
    return;
  result->dtype = DT_VARIANT;
  restore->opaque.op = &deferred_restore;
  user->opaque.op = &deferred_assign;
}

static void defer_in(Pass *pass, Region *region) {
  EACH_INSTR(instr, region) {
    if (!runs_op(instr, "RestoreV2")) continue;
    for (int i = 0; i < instr->num_results; i++) defer_result(instr, instr->results[i]);
  }
}

void defer_restores(Pass *pass) {
  if (pass->is_int8) visit_regions(pass, defer_in);
}
