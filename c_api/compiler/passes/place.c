// Producers write straight into a concatenation, which then has nothing of theirs to copy.
//
//     %a = conv %x                  %whole = buffer
//     %c = concat %a, %y     ->     %part = slice %whole
//                                   %a = conv %x into %part
//                                   %c = concat %part, %y into %whole
//
// A view of the buffer has its elements only after they are written, so no later pass may move instructions.
#include "compiler/ir/layout.h"
#include "compiler/passes/passes.h"

enum { FEWEST_ELEMENTS = 4096, DEEPEST_NESTING = 128 };

typedef struct Placer {
  Builder b;  // Before the outermost concatenation.
  Value *buffer;
  Instr *earliest;  // Of those that write into the buffer.
} Placer;

static bool can_write_into(const Instr *instr, const Layout *layout) {
  const Dims *shape = ir_result(instr)->shape;
  Dim strides[MAX_RANK];
  if (instr->opcode == IR_CONCAT) return layout_strides(layout, shape, strides);
  bool is_product = instr->opcode == IR_CONTRACT && ir_rank(ir_operand(instr, 1)) == 2;
  if (!is_product && instr->opcode != IR_CONV) return false;
  bool is_last_of_job = instr->join != JOIN_MERGED && !instr->next->join;
  return is_last_of_job && layout_row_stride(layout, shape, strides);
}

// Whether all users but one can take the value with gaps between its rows.
static bool others_read_strided(const Value *value, const Use *own) {
  EACH_USE(use, value) {
    Opcode opcode = use->user->opcode;
    bool reads_strided = ir_is_view(use->user) || opcode == IR_MAP || opcode == IR_CONCAT ||
                         opcode == IR_CONTRACT || opcode == IR_ATTENTION;
    if (use != own && !reads_strided) return false;
  }
  return true;
}

static void redirect_others(Module *module, Instr *instr, const Use *own, const Instr *view) {
  Builder after = builder_at(module, instr);
  after.position = instr->next;
  Value *written = NULL;
  for (Use *use = ir_result(instr)->uses, *next; use; use = next) {
    next = use->next;
    if (use == own || use == &use->user->predicate) continue;
    if (!written) written = ir_view_like(&after, view, ir_operand(view, 0));
    ir_set_use(use, written);
  }
}

static void place_parts(Placer *placer, Instr *concat, Value *whole, int depth);

// Tells whether what gives the operand now writes into the view.
static bool place_part(Placer *placer, const Use *operand, Value *view, int depth) {
  while (ir_made_by(operand->value, IR_RESHAPE) && ir_has_one_use(operand->value)) {
    operand = operand->value->producer->operands;
    view = ir_reshape(&placer->b, view, operand->value->shape);
  }
  Value *part = operand->value;
  Instr *instr = part->producer;
  Layout layout = layout_of(view);
  if (!instr || instr->parent != placer->b.region || instr->predicate.value != placer->b.predicate ||
      part->is_invariant || view == placer->buffer || layout.base != placer->buffer ||
      !can_write_into(instr, &layout) || instr->destination)
    return false;
  if (!layout_is_contiguous(&layout) && !others_read_strided(part, operand)) return false;
  instr->destination = view;
  instr->is_kept = true;
  if (instr->order < placer->earliest->order) placer->earliest = instr;
  redirect_others(placer->b.module, instr, operand, view->producer);
  if (instr->opcode == IR_CONCAT) place_parts(placer, instr, view, depth + 1);
  return true;
}

static void place_parts(Placer *placer, Instr *concat, Value *whole, int depth) {
  Dim start = DIM(0);
  for (int i = 0; depth < DEEPEST_NESTING && i < concat->num_operands; i++) {
    Value *part = ir_operand(concat, i);
    Dim length = ir_dim(part, concat->axis);
    const Instr *latest = placer->b.position->previous;
    Value *view = ir_slice_axis(&placer->b, whole, concat->axis, start, length);
    start = dim_plus(start, length);
    if (!dims_are_late(part->shape) && place_part(placer, &concat->operands[i], view, depth)) {
      ir_set_use(&concat->operands[i], view);
      ir_erase_if_unused(part->producer);
    } else {
      while (placer->b.position->previous != latest) ir_erase(placer->b.position->previous);
    }
  }
}

static void place_concat(Module *module, Instr *concat) {
  Placer placer = {.b = builder_at(module, concat), .earliest = concat};
  Instr *buffer = ir_add(&placer.b, IR_BUFFER, NULL, 0, 1);
  if (!buffer) return;
  placer.buffer = ir_add_result(module, buffer, DT_FLOAT, ir_result(concat)->shape);
  place_parts(&placer, concat, placer.buffer, 0);
  if (placer.earliest == concat) {
    ir_erase(buffer);
    return;
  }
  concat->destination = placer.buffer;
  while (placer.earliest->join) placer.earliest = placer.earliest->previous;
  for (Instr *instr = buffer, *next; instr != concat; instr = next) {
    next = instr->next;
    ir_move(instr, concat->parent, placer.earliest);
  }
}

static bool is_worth_placing(const Instr *instr) {
  if (instr->opcode != IR_CONCAT || instr->destination) return false;
  const Value *result = ir_result(instr);
  if (result->dtype != DT_FLOAT || result->is_invariant || dims_are_late(result->shape)) return false;
  int64_t count = dim_static(dims_count(result->shape));
  return count == UNKNOWN || count >= FEWEST_ELEMENTS;
}

static void place_in(Pass *pass, Region *region) {
  ir_renumber(region);
  for (Instr *instr = region->last; instr && !region->may_block; instr = instr->previous)
    if (module_is_sound(pass->module) && is_worth_placing(instr)) place_concat(pass->module, instr);
}

void place_concats(Pass *pass) { visit_regions(pass, place_in); }
