// What the passes share.
#include "compiler/passes/passes.h"

#include <stdarg.h>
#include <stdio.h>

static void visit_within(Pass *pass, Region *region, void (*visit)(Pass *pass, Region *region)) {
  EACH_INSTR(instr, region)
  for (int r = 0; instr->opcode > IR_OPAQUE && r < instr->num_regions; r++)
    visit_within(pass, &instr->regions[r], visit);
  if (module_is_sound(pass->module)) visit(pass, region);
}

void visit_regions(Pass *pass, void (*visit)(Pass *pass, Region *region)) {
  visit_within(pass, &pass->module->body, visit);
}

void replace_instr(Module *module, Instr *instr, Value *replacement) {
  Builder b = builder_at(module, instr);
  replacement = ir_reshape(&b, replacement, ir_result(instr)->shape);
  if (!module_is_sound(module)) return;
  ir_replace_uses(ir_result(instr), replacement);
  if (replacement->producer) replacement->producer->is_kept |= instr->is_kept;
  instr->is_kept = false;
  if (ir_is_total(instr))
    ir_erase_if_unused(instr);
  else
    ir_erase(instr);
}

void note_decline(Pass *pass, const char *rule, const Instr *instr, const char *format, ...) {
  if (!pass->declines) return;
  char line[512];
  size_t length = (size_t)snprintf(line, sizeof line, "declined %s at %.200s: ", rule, instr->origin->name);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(line + length, sizeof line - length, format, arguments);
  va_end(arguments);
  ir_print_name(line, pass->declines);
  builder_add_char(pass->declines, '\n');
}
