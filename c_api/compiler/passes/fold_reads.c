// A loop whose condition depends on a variable may be waiting for another thread, and so may what comes after
// it.
#include "compiler/passes/passes.h"

// Marks the values that may depend on what a loop reads.
typedef struct Taint {
  Module *module;
  int mark;
  Values waiting;
  bool has_reads;
} Taint;

static void taint_value(Taint *taint, Value *value) {
  if (value->mark == taint->mark) return;
  value->mark = taint->mark;
  if (!VEC_PUSH(&taint->waiting, value)) module_note(taint->module, out_of_memory());
}

static void taint_results(Taint *taint, const Instr *instr) {
  for (int i = 0; i < instr->num_results; i++) taint_value(taint, instr->results[i]);
}

// What holds it is marked too.
static void note_polling(Taint *taint, Instr *loop) {
  for (; loop; loop = loop->parent->owner) loop->mark = taint->mark;
}

// A size, too, may depend on a variable, as that of a Where does.
static bool tells_late_size(const Instr *instr) {
  for (int i = 0; instr->opcode == IR_SIZES && i < dim_static(dims_count(ir_result(instr)->shape)); i++)
    if (dim_is_late(ir_result(instr)->elements[i])) return true;
  return false;
}

static void find_sources(Taint *taint, const Region *region, bool is_in_loop) {
  EACH_INSTR(instr, region) {
    bool reads = instr->opcode == IR_READ || instr->opcode == IR_CALL ||
                 (instr->opcode == IR_OPAQUE && !instr->opaque.is_pure);
    taint->has_reads |= instr->opcode == IR_READ;
    if (is_in_loop && (reads || tells_late_size(instr))) taint_results(taint, instr);
    if (instr->opcode == IR_FRAME) note_polling(taint, instr);
    for (int r = 0; r < instr->num_regions; r++)
      find_sources(taint, &instr->regions[r], is_in_loop || ir_is_loop(instr));
  }
}

static void spread(Taint *taint, const Use *use) {
  Instr *user = use->user, *owner = user->opcode == IR_YIELD ? user->parent->owner : user;
  if (!owner) return;
  if (owner->opcode == IR_WHILE && user == owner->regions[WHILE_CONDITION].last) {
    note_polling(taint, owner);
    return;
  }
  bool is_by_index =
      use != &user->predicate && owner->opcode != IR_FRAME && (user != owner || ir_is_loop(owner));
  if (!is_by_index) {
    taint_results(taint, owner);
    return;
  }
  int index = (int)(use - user->operands);
  taint_value(taint, owner->results[index]);
  for (int r = 0; ir_is_loop(owner) && index < owner->num_operands && r < owner->num_regions; r++)
    taint_value(taint, owner->regions[r].arguments[index + (owner->opcode == IR_SCAN)]);
}

// False once it has met a loop that polls.
static bool fold_until_polling(Taint *taint, Region *region) {
  EACH_INSTR(instr, region) {
    if (ir_is_loop(instr) && instr->mark == taint->mark) return false;
    for (int r = 0; r < instr->num_regions; r++)
      if (!fold_until_polling(taint, &instr->regions[r])) return false;
    if (instr->opcode != IR_READ) continue;
    Value *value = ir_variable_value(taint->module, instr->variable), *read = ir_result(instr);
    if (value && value->dtype == read->dtype && dims_same(value->shape, read->shape))
      replace_instr(taint->module, instr, value);
  }
  return true;
}

void fold_reads(Pass *pass) {
  Taint taint = {.module = pass->module, .mark = ir_new_mark(pass->module)};
  find_sources(&taint, &pass->module->body, false);
  while (taint.has_reads && taint.waiting.count) EACH_USE(use, VEC_POP(&taint.waiting)) spread(&taint, use);
  vec_free(&taint.waiting);
  if (taint.has_reads) fold_until_polling(&taint, &pass->module->body);
}
