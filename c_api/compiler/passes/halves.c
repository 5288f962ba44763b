// The state of a recurrent layer of a half type stays in float32 from one step to the next.
#include "compiler/passes/passes.h"

// Makes the value float32, and gives its users a conversion, which simplifying then cancels.
static void widen_definition(Builder b, Value *value) {
  Instr *convert = ir_add(&b, IR_MAP, (Value *[]){NULL}, 1, 1);
  if (!convert) return;
  convert->map = MAP_CONVERT;
  ir_replace_uses(value, ir_add_result(b.module, convert, value->dtype, value->shape));
  ir_set_use(&convert->operands[0], value);
  value->dtype = DT_FLOAT;
}

static void widen_use(Module *module, Use *use) {
  Builder b = builder_at(module, use->user);
  ir_set_use(use, ir_convert(&b, use->value, DT_FLOAT));
}

static void widen_scan(Pass *pass, Region *body) {
  Instr *scan = body->owner;
  for (int i = 0; scan && scan->opcode == IR_SCAN && i < scan->num_results && module_is_sound(pass->module);
       i++) {
    if (!dtype_in(scan->results[i]->dtype, HALF_TYPES) || ir_rank(scan->results[i]) == UNKNOWN ||
        ir_rank(ir_operand(body->last, i)) == UNKNOWN)
      continue;
    Builder after = builder_at(pass->module, scan),
            inside = {
                .module = pass->module, .region = body, .position = body->first, .origin = scan->origin};
    after.position = scan->next;
    widen_definition(after, scan->results[i]);
    if (i < scan->loop.num_carried) {
      widen_definition(inside, body->arguments[1 + i]);
      widen_use(pass->module, &scan->operands[i]);
    }
    widen_use(pass->module, &body->last->operands[i]);
  }
}

void widen_scans(Pass *pass) {
  if (pass->module->widens_halves) visit_regions(pass, widen_scan);
}
