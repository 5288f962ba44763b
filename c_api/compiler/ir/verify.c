// Checking that a module keeps the rules of ir.h.
#include "compiler/ir/ir.h"

#define CHECK(condition)                                                                           \
  REQUIRE_OR(INTERNAL, condition, "The %s from node %s breaks the rule %s", ir_opcode_name(instr), \
             instr->origin->name, #condition)

// A value has the verifier's mark from its definition to the end of its region.
typedef struct Verifier {
  int mark;
  bool lacks_a_symbol;
} Verifier;

static bool is_in_scope(const Verifier *verifier, const Value *value) {
  return ir_is_constant(value) || value->mark == verifier->mark;
}

static void mark_values(Value *const *values, int count, int mark) {
  for (int i = 0; i < count; i++) values[i]->mark = mark;
}

static void mark_results(const Instr *instr, int mark) {
  mark_values(instr->results, instr->num_results, mark);
  if (instr->done) instr->done->mark = mark;
}

static void check_symbol(const Symbol *symbol, void *context) {
  Verifier *verifier = context;
  const Value *binder = symbol->source;
  // A loop's symbols hold inside it too.
  verifier->lacks_a_symbol |=
      !is_in_scope(verifier, binder) && !(binder->producer && binder->producer->mark == verifier->mark);
}

static void check_dim(Dim dim, void *verifier) { dim_visit_late(dim, check_symbol, verifier); }

// A guard may hold two sizes equal and leave them looking different, so samples are compared.
static bool agree(Dim a, Dim b) { return dim_is_late(a) || dim_is_late(b) || dim_sample(a) == dim_sample(b); }

static Status *check_stretches(const Instr *instr, const Value *from, const Value *to) {
  CHECK(ir_rank(from) == ir_rank(to));
  for (int axis = 0; axis < ir_rank(to); axis++)
    CHECK(dim_is(ir_dim(from, axis), 1) || dim_same(ir_dim(from, axis), ir_dim(to, axis)));
  return OK;
}

static Status *check_shapes(const Instr *instr) {
  const Value *result = ir_result(instr), *x = instr->num_operands ? ir_operand(instr, 0) : result;
  CHECK(dtype_is_plain(result->dtype) && ir_rank(result) != UNKNOWN);
  for (int axis = 0; axis < ir_rank(result); axis++)
    CHECK(dim_is_late(ir_dim(result, axis)) || dim_sample(ir_dim(result, axis)) >= 0);
  switch (instr->opcode) {
    case IR_RESHAPE:
      CHECK(agree(dims_count(x->shape), dims_count(result->shape)));
      break;
    case IR_PERMUTE:
      for (int axis = 0; axis < ir_rank(result); axis++)
        CHECK(dim_same(ir_dim(result, axis), ir_dim(x, instr->order_of_axes[axis])));
      break;
    case IR_BROADCAST:
    case IR_MAP:
      for (int i = 0; i < instr->num_operands; i++) TRY(check_stretches(instr, ir_operand(instr, i), result));
      break;
    case IR_REDUCE:
      return check_stretches(instr, result, x);
    case IR_CONCAT:
      for (int i = 0; i < instr->num_operands; i++)
        for (int axis = 0; axis < ir_rank(result); axis++)
          CHECK(axis == instr->axis || agree(ir_dim(ir_operand(instr, i), axis), ir_dim(result, axis)));
      break;
    case IR_CONTRACT:
      CHECK(agree(ir_dim(x, -1), ir_dim(ir_operand(instr, 1), -2)));
      CHECK(ir_rank(ir_operand(instr, 1)) == 2 || ir_rank(ir_operand(instr, 1)) == ir_rank(x));
      break;
    default:
      break;
  }
  return OK;
}

static Status *check_region(Verifier *verifier, const Region *region);

static Status *check_instr(Verifier *verifier, Instr *instr) {
  for (int i = 0; i <= instr->num_operands; i++) {
    const Use *use = i < instr->num_operands ? &instr->operands[i] : &instr->predicate;
    if (use == &instr->predicate && !use->value) continue;
    CHECK(use->user == instr && *use->link == use);
    CHECK(is_in_scope(verifier, use->value));
  }
  CHECK(!instr->destination || is_in_scope(verifier, instr->destination));
  instr->mark = verifier->mark;
  for (int r = 0; r < instr->num_regions; r++) {
    CHECK(instr->regions[r].owner == instr && instr->regions[r].last);
    TRY(check_region(verifier, &instr->regions[r]));
  }
  instr->mark = 0;
  for (int i = 0; i < instr->num_results; i++) {
    CHECK(instr->results[i]->producer == instr && instr->results[i]->index == i);
    EACH_USE(use, instr->results[i]) CHECK(use->user->parent);
  }
  mark_results(instr, verifier->mark);
  ir_visit_dims(instr, check_dim, verifier);
  CHECK(!verifier->lacks_a_symbol);
  CHECK((instr->opcode == IR_YIELD) == !instr->next);
  CHECK(!instr->join || instr->previous);
  return instr->opcode < IR_READ ? check_shapes(instr) : OK;
}

static Status *check_region(Verifier *verifier, const Region *region) {
  mark_values(region->arguments, region->num_arguments, verifier->mark);
  for (Instr *instr = region->first; instr; instr = instr->next) {
    CHECK(instr->parent == region);
    TRY(check_instr(verifier, instr));
  }
  mark_values(region->arguments, region->num_arguments, 0);
  for (const Instr *instr = region->first; instr; instr = instr->next) mark_results(instr, 0);
  return OK;
}

Status *ir_verify(Module *module) { return check_region(&(Verifier){ir_new_mark(module)}, &module->body); }
