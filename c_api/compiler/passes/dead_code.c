// Removing what nothing needs: instructions, results of branches, and values that loops carry.
#include "compiler/passes/passes.h"

typedef struct Marker {
  Module *module;
  int mark;
  Values waiting;
} Marker;

static void mark_value(Value *value, void *context) {
  Marker *marker = context;
  if (value->mark == marker->mark) return;
  value->mark = marker->mark;
  if (!VEC_PUSH(&marker->waiting, value)) module_note(marker->module, out_of_memory());
}

static void mark_operands(Marker *marker, const Instr *instr) {
  for (int i = 0; i < instr->num_operands; i++) mark_value(ir_operand(instr, i), marker);
}

static void mark_binder(const Symbol *symbol, void *marker) { mark_value(symbol->source, marker); }

static bool carries(const Instr *instr) { return instr->opcode == IR_WHILE || instr->opcode == IR_SCAN; }
static Region *body_of(const Instr *loop) { return &loop->regions[loop->num_regions - 1]; }
// The arguments before the carried ones.
static int own_arguments(const Instr *loop) { return loop->opcode == IR_SCAN; }

static void mark_kept(Marker *marker, Region *region);

static void mark_instr(Marker *marker, Instr *instr) {
  if (instr->mark == marker->mark) return;
  instr->mark = marker->mark;
  if (instr->opcode <= IR_OPAQUE) {
    ir_visit_inputs(instr, mark_value, marker);
    return;
  }
  if (instr->predicate.value) mark_value(instr->predicate.value, marker);
  if (!carries(instr)) mark_operands(marker, instr);
  if (instr->opcode == IR_WHILE || instr->opcode == IR_FRAME) mark_operands(marker, instr->regions->last);
  for (int r = 0; r < instr->num_regions; r++) mark_kept(marker, &instr->regions[r]);
}

static void mark_kept(Marker *marker, Region *region) {
  EACH_INSTR(instr, region)
  if (instr->is_kept) mark_instr(marker, instr);
}

static void follow(Marker *marker, Value *value) {
  for (int axis = 0; axis < ir_rank(value); axis++) dim_visit_late(ir_dim(value, axis), mark_binder, marker);
  Instr *owner = value->owner ? value->owner->owner : NULL, *instr = value->producer;
  if (owner && carries(owner) && value->index >= own_arguments(owner))
    mark_value(owner->results[value->index - own_arguments(owner)], marker);
  if (!instr) return;
  mark_instr(marker, instr);
  if (value == instr->done) return;
  for (int r = 0; instr->opcode == IR_IF && r < instr->num_regions; r++)
    mark_value(ir_operand(instr->regions[r].last, value->index), marker);
  if (carries(instr)) mark_value(ir_operand(body_of(instr)->last, value->index), marker);
  if (carries(instr) && value->index < instr->num_operands)
    mark_value(ir_operand(instr, value->index), marker);
}

static void drop_results(Marker *marker, Instr *instr) {
  // The first stands for a scan's own argument.
  bool *all = MODULE_NEW(marker->module, bool, 1 + instr->num_results);
  if (!all) return;
  bool *keeps = all + 1;
  all[0] = true;
  for (int i = 0; i < instr->num_results; i++) keeps[i] = instr->results[i]->mark == marker->mark;
  for (Region *region = instr->regions; region < instr->regions + instr->num_regions; region++) {
    if (!carries(instr) || region == body_of(instr)) ir_keep_operands(region->last, keeps);
    region->num_arguments =
        ir_keep_values(region->arguments, region->num_arguments, keeps - own_arguments(instr));
  }
  instr->num_results = ir_keep_values(instr->results, instr->num_results, keeps);
  if (carries(instr)) ir_keep_operands(instr, keeps);
  if (instr->opcode == IR_SCAN) instr->loop.num_carried = instr->num_operands;
}

static void sweep(Marker *marker, Region *region) {
  EACH_INSTR(instr, region) {
    if (instr->opcode == IR_YIELD) return;
    if (instr->mark != marker->mark) {
      ir_erase(instr);
      continue;
    }
    if (instr->opcode == IR_IF || carries(instr)) drop_results(marker, instr);
    for (int r = 0; instr->opcode > IR_OPAQUE && r < instr->num_regions; r++)
      sweep(marker, &instr->regions[r]);
  }
}

void remove_dead_code(Pass *pass) {
  Module *module = pass->module;
  Marker marker = {.module = module, .mark = ir_new_mark(module)};
  mark_operands(&marker, module->body.last);
  mark_kept(&marker, &module->body);
  while (marker.waiting.count) follow(&marker, VEC_POP(&marker.waiting));
  vec_free(&marker.waiting);
  if (module_is_sound(module)) sweep(&marker, &module->body);
}
