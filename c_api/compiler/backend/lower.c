// Turning regions into blocks of steps, and values into slots.
#include "base/stack.h"
#include "compiler/kernels/kernels.h"

enum { LONG_STEP_ELEMENTS = 1 << 14 };

typedef struct Note {
  bool is_required, has_slot;
  Slot slot;
  SlotType type;
} Note;

// A step whose inputs and outputs are still values.
typedef struct Draft {
  Step step;
  Value **inputs, **outputs, *predicate, *done;
  struct Drafts *regions;
  struct Draft *next;
} Draft;

typedef struct Drafts {
  const Region *region;
  Draft *first;
  int count;
} Drafts;

static Note *note_of(Lowering *lowering, Value *value) {
  static _Thread_local Note spare;  // For use after a failure.
  if (value->mark != lowering->mark) value->note = MODULE_NEW(lowering->module, Note, 1);
  value->mark = lowering->mark;
  return value->note ? value->note : &spare;
}

void require_value(Lowering *lowering, Value *value) { note_of(lowering, value)->is_required = true; }

bool is_value_required(Lowering *lowering, Value *value) { return note_of(lowering, value)->is_required; }

static void note_memory(Lowering *lowering, bool is_there) {
  if (!is_there) module_note(lowering->module, out_of_memory());
}

int add_input(Lowering *lowering, Value *value) {
  Value *folded = ir_fold_weight(lowering->module, value);
  note_memory(lowering, VEC_PUSH(&lowering->inputs, folded ? folded : value));
  require_value(lowering, folded ? folded : value);
  return (int)lowering->inputs.count - 1;
}

void add_output(Lowering *lowering, Value *value) {
  note_memory(lowering, VEC_PUSH(&lowering->outputs, value));
}

void *plan_memory(Lowering *lowering, size_t count, size_t size) {
  void *memory = module_is_sound(lowering->module) ? arena_alloc(&lowering->plan->arena, count, size) : NULL;
  note_memory(lowering, memory);
  return memory;
}

void keep_object(Lowering *lowering, void *object) {
  if (VEC_PUSH(&lowering->plan->objects, object))
    object_share(object);
  else
    note_memory(lowering, false);
}

void *use_kernel(Lowering *lowering, const OpKernel *kernel, size_t size) {
  void *parameters = plan_memory(lowering, 1, size);
  lowering->step->op = kernel;
  lowering->step->parameters = parameters;
  return parameters;
}

// --- From instructions to drafts ---

static void add_operands(Lowering *lowering, const Instr *instr) {
  for (int i = 0; i < instr->num_operands; i++) add_input(lowering, ir_operand(instr, i));
}

static Status *make_kernel(Lowering *lowering, const Origin *origin, const OpKernel *op, const Attrs *attrs) {
  const Environment *environment = lowering->environment;
  Plan *plan = lowering->plan;
  const char *path =
      op->state_size ? arena_format(&lowering->module->arena, "%s%s", origin->scope, origin->name) : "";
  TRY_ALLOC(path && VEC_RESERVE(&plan->kernels, plan->kernels.count + 1) &&
            VEC_RESERVE(&plan->statuses, plan->statuses.count + 1));
  Step *step = lowering->step;
  Status *mistake =
      environment->make_kernel(environment, path, op, origin->name, attrs, origin->device, &step->kernel);
  if (mistake && mistake->code == RESOURCE_EXHAUSTED) return mistake;
  step->op = op;
  if (!mistake) {
    plan->kernels.items[plan->kernels.count++] = step->kernel;
    return OK;
  }
  plan->statuses.items[plan->statuses.count++] = mistake;
  step->kind = STEP_FAIL;
  step->error = mistake;
  return OK;
}

static void lower_opaque(Lowering *lowering, const Instr *instr) {
  add_operands(lowering, instr);
  lowering->step->rule = instr->opaque.has_no_rule ? RULE_SKIPPED
                         : instr->opaque.is_static ? RULE_STATIC
                                                   : RULE_EACH_RUN;
  module_note(lowering->module, make_kernel(lowering, instr->origin, instr->opaque.op, instr->opaque.attrs));
}

static void lower_as_op(Lowering *lowering, Instr *instr) {
  Instr *opaque = ir_as_opaque(lowering->module, instr);
  if (!opaque) {
    module_note(lowering->module, fail(INTERNAL, "Nothing can run the %s from node %s", ir_opcode_name(instr),
                                       instr->origin->name));
    return;
  }
  lower_opaque(lowering, opaque);
  ir_erase(opaque);
}

static void lower_failure(Lowering *lowering, const Instr *instr) {
  Status *copy = status_copy(instr->error);
  lowering->step->error = copy;
  if (VEC_PUSH(&lowering->plan->statuses, copy)) return;
  status_free(copy);
  note_memory(lowering, false);
}

static void lower_control(Lowering *lowering, const Instr *instr) {
  static const StepKind kinds[] = {
      [IR_SWITCH] = STEP_SWITCH, [IR_MERGE] = STEP_MERGE, [IR_JOIN] = STEP_PASS,  [IR_GATE] = STEP_PASS,
      [IR_IF] = STEP_BRANCH,     [IR_WHILE] = STEP_WHILE, [IR_SCAN] = STEP_SCAN,  [IR_FRAME] = STEP_FRAME,
      [IR_CALL] = STEP_CALL,     [IR_FAIL] = STEP_FAIL,   [IR_YIELD] = STEP_YIELD};
  const Environment *environment = lowering->environment;
  Step *step = lowering->step;
  step->kind = kinds[instr->opcode];
  step->rule = RULE_SKIPPED;
  add_operands(lowering, instr);
  if (instr->opcode == IR_IF) step->picks_by_truth = instr->picks_by_truth;
  if (instr->opcode == IR_MERGE) step->gives_index = is_value_required(lowering, instr->results[1]);
  if (instr->opcode == IR_FAIL) lower_failure(lowering, instr);
  if (instr->opcode == IR_SCAN || instr->opcode == IR_FRAME) step->num_carried = instr->loop.num_carried;
  if (instr->opcode == IR_CALL)
    module_note(lowering->module,
                environment->find_program(environment, instr->callee, instr->origin->device, &step->callee));
  if (instr->opcode != IR_SCAN) return;
  step->length = add_size(lowering, instr->loop.length);
  step->iteration = add_size(lowering, ir_dim(instr->regions->arguments[0], 0));
}

static void add_destination(Lowering *lowering, Value *destination) {
  Step *step = lowering->step;
  Layout layout = layout_of(destination);
  Dim stride;
  OpKernel *kernel = PLAN_NEW(lowering, OpKernel, 1);
  if (!kernel) return;
  *kernel = *step->op;
  kernel->flags |= OP_OWN_OUTPUTS;
  step->op = kernel;
  step->has_destination = true;
  step->offset = add_size(lowering, layout.offset);
  step->row_stride =
      add_size(lowering, layout_row_stride(&layout, destination->shape, &stride) ? stride : DIM(0));
  add_input(lowering, layout.base);
}

static void choose_kernel(Lowering *lowering, Instr *first, Instr *last) {
  if (last->opcode > IR_OPAQUE)
    lower_control(lowering, last);
  else if (last->opcode == IR_OPAQUE)
    lower_opaque(lowering, last);
  else if (!lower_to_own_kernel(lowering, first, last))
    lower_as_op(lowering, last);
  if (last->destination) add_destination(lowering, last->destination);
  for (Instr *instr = last->join == JOIN_MERGED ? first : last; instr != last->next; instr = instr->next)
    for (int i = 0; i < instr->num_results; i++) add_output(lowering, instr->results[i]);
}

// With `is_given`, the step relies on the plan for the shape. With `is_checked`, nothing else vouches for it.
static void describe_slot(Lowering *lowering, Value *value, bool is_given, bool is_checked) {
  SlotType type = {.dtype = value->dtype, .rank = ir_rank(value)};
  Size *dims = PLAN_NEW(lowering, Size, MAX(0, type.rank));
  for (int axis = 0; dims && axis < type.rank; axis++) {
    Dim dim = ir_dim(value, axis);
    uint32_t bit = 1U << axis;
    if (ir_binds_size(value, axis))
      type.bound |= bit;
    else if (is_given && !dim_is_static(dim))
      type.given |= bit;
    else if (dim_is_late(dim))
      continue;
    else if (is_checked)
      type.checked |= bit;
    dims[axis] = add_size(lowering, dim);
  }
  type.dims = dims;
  note_of(lowering, value)->type = type;
}

static bool is_long(const Value *value) {
  Shape shape = dims_static(value->shape);
  return shape_count(&shape) == UNKNOWN || shape_count(&shape) >= LONG_STEP_ELEMENTS;
}

static void describe_outputs(Lowering *lowering) {
  Step *step = lowering->step;
  bool is_checked = step->kind == STEP_KERNEL && step->kernel &&
                    (step->rule != RULE_STATIC || (step->op->flags & OP_OWN_OUTPUTS));
  VEC_EACH (input, &lowering->inputs) step->is_long |= is_long(*input);
  for (size_t i = 0; i < lowering->outputs.count; i++) {
    Value *output = lowering->outputs.items[i];
    bool is_stacked = step->kind == STEP_SCAN && (int)i >= step->num_carried;
    describe_slot(lowering, output, step->rule == RULE_STATIC || is_stacked, is_checked);
    const SlotType *type = &note_of(lowering, output)->type;
    step->gives_sizes |= type->given != 0;
    step->takes_sizes |= type->bound || (is_checked && type->rank != UNKNOWN);
    step->is_long |= is_long(output);
  }
}

static const char *keep_text(Lowering *lowering, const char *text) {
  const char *kept = arena_strdup(&lowering->plan->arena, text);
  note_memory(lowering, kept);
  return kept;
}

static void name_step(Lowering *lowering, const Origin *origin, const Draft *next) {
  Step *step = lowering->step;
  bool shares_scope = next && text_equal(next->step.scope, origin->scope);
  step->scope = shares_scope ? next->step.scope : keep_text(lowering, origin->scope);
  step->name = keep_text(lowering, origin->name);
  step->op_name = step->kind == STEP_KERNEL && step->op ? step->op->name
                  : step->kind == STEP_VIEW             ? "view"
                                                        : keep_text(lowering, origin->op);
  step->device = origin->device;
}

static Status *draft_region(Lowering *lowering, const Region *region, Drafts *drafts);

static Status *draft_step(Lowering *lowering, Instr *first, Instr *last, Drafts *drafts) {
  Module *module = lowering->module;
  Draft *draft = MODULE_NEW(module, Draft, 1);
  int num_blocks = last->opcode > IR_OPAQUE ? last->num_regions : 0;
  TRY_ALLOC(draft && (draft->regions = MODULE_NEW(module, Drafts, num_blocks)));
  for (int r = 0; r < num_blocks; r++) TRY(draft_region(lowering, &last->regions[r], &draft->regions[r]));
  Step *step = &draft->step;
  *step = (Step){.runs_if_dead = last->runs_if_dead,
                 .may_block = last->may_block,
                 .num_blocks = num_blocks,
                 .is_companion = last->join == JOIN_CONCURRENT};
  if (drafts->first && drafts->first->step.is_companion)
    step->num_companions = 1 + drafts->first->step.num_companions;
  lowering->b = builder_at(module, first);
  lowering->step = step;
  lowering->inputs.count = 0;
  lowering->outputs.count = 0;
  lowering->late_sizes.count = 0;
  choose_kernel(lowering, first, last);
  describe_outputs(lowering);
  name_step(lowering, first->origin, drafts->first);

  draft->predicate = last->predicate.value;
  if (draft->predicate) require_value(lowering, draft->predicate);
  draft->done = last->done;
  step->num_inputs = (int)lowering->inputs.count;
  step->num_outputs = (int)lowering->outputs.count;
  draft->inputs = module_copy(module, lowering->inputs.items, lowering->inputs.count * sizeof(Value *));
  draft->outputs = module_copy(module, lowering->outputs.items, lowering->outputs.count * sizeof(Value *));
  size_t count = lowering->late_sizes.count;
  if (count)
    TRY_ALLOC(step->late_sizes.steps =
                  arena_copy(&lowering->plan->arena, lowering->late_sizes.items, count * sizeof(SizeStep)));
  step->late_sizes.count = count;
  draft->next = drafts->first;
  drafts->first = draft;
  drafts->count++;
  return module_status(module);
}

static bool is_required(Lowering *lowering, const Instr *instr) {
  bool is_asked_for = instr->done && is_value_required(lowering, instr->done);
  for (int i = 0; i < instr->num_results; i++) is_asked_for |= is_value_required(lowering, instr->results[i]);
  return is_asked_for || instr->is_kept || instr->join || instr->opcode == IR_YIELD ||
         (instr->next && instr->next->join);
}

static Status *draft_region(Lowering *lowering, const Region *region, Drafts *drafts) {
  TRY(stack_check());
  drafts->region = region;
  for (Instr *last = region->last, *first; last; last = first->previous) {
    for (first = last; first->join == JOIN_MERGED || first->join == JOIN_CHAINED;) first = first->previous;
    if (is_required(lowering, last)) TRY(draft_step(lowering, first, last, drafts));
  }
  for (int i = 0; i < region->num_arguments; i++) describe_slot(lowering, region->arguments[i], false, false);
  return OK;
}

// --- From drafts to steps ---

typedef struct Numbering {
  Lowering *lowering;
  VEC(SlotType) types;
  VEC(const Step *) readers;  // For each slot: the last step that was found to read it from its blocks.
} Numbering;

static void numbering_free(Numbering *numbering) {
  vec_free(&numbering->types);
  vec_free(&numbering->readers);
}

static Status *give_slot(Numbering *numbering, Value *value, const Step *maker) {
  Note *note = note_of(numbering->lowering, value);
  note->has_slot = true;
  note->slot = (Slot)numbering->types.count;
  note->type.maker = maker;
  TRY_ALLOC(VEC_PUSH(&numbering->types, note->type) && VEC_PUSH(&numbering->readers, NULL));
  return OK;
}

static Status *find_slot(Lowering *lowering, Value *value, Slot *slot) {
  Note *note = note_of(lowering, value);
  Plan *plan = lowering->plan;
  if (!note->has_slot) {
    REQUIRE_OR(INTERNAL, ir_is_constant(value), "A step reads a value that no earlier step makes");
    TRY_ALLOC(VEC_PUSH(&plan->constants, (Tensor){0}));
    Tensor *constant = &VEC_LAST(&plan->constants);
    if (value->constant) tensor_share(constant, value->constant);
    if (value->weight) {
      keep_object(lowering, value->weight);
      TRY(weight_pin(value->weight, lowering->module->threads, constant));
    }
    if (constant->buffer) buffer_mark(constant->buffer, BUFFER_CONSTANT | BUFFER_KEPT);
    *note = (Note){.has_slot = true, .slot = ~(Slot)(plan->constants.count - 1)};
  }
  *slot = note->slot;
  return OK;
}

typedef VEC(Slot) Slots;

static Status *add_outer_reads(Numbering *numbering, const Step *owner, const Block *block, Slots *reads) {
  for (const Step *step = block->steps; step <= block->yield; step++)
    for (const Slot *slot = step->reads; slot < step->reads + step->num_reads; slot++) {
      if (slot_is_constant(*slot) || *slot >= block->first_slot || numbering->readers.items[*slot] == owner)
        continue;
      numbering->readers.items[*slot] = owner;
      TRY_ALLOC(VEC_PUSH(reads, *slot));
    }
  return OK;
}

static Status *number_block(Numbering *numbering, const Drafts *drafts, Block *block);

static Status *number_step(Numbering *numbering, const Draft *draft, Step *step) {
  Lowering *lowering = numbering->lowering;
  Plan *plan = lowering->plan;
  *step = draft->step;
  step->has_predicate = draft->predicate;
  step->has_done = draft->done;
  SCOPED(vec_free) Slots reads = {0};
  TRY_ALLOC(VEC_RESERVE(&reads, (size_t)step->num_inputs + 1));
  for (int i = 0; i < step->num_inputs + step->has_predicate; i++)
    TRY(find_slot(lowering, i < step->num_inputs ? draft->inputs[i] : draft->predicate,
                  &reads.items[reads.count++]));
  TRY_ALLOC(step->blocks = PLAN_NEW(lowering, Block, step->num_blocks));
  for (int r = 0; r < step->num_blocks; r++)
    TRY(number_block(numbering, &draft->regions[r], &step->blocks[r]));
  for (int r = 0; r < step->num_blocks; r++) TRY(add_outer_reads(numbering, step, &step->blocks[r], &reads));
  TRY_ALLOC(step->reads = arena_copy(&plan->arena, reads.items, reads.count * sizeof(Slot)));
  step->num_reads = (int)reads.count;
  step->first_read = plan->num_reads;
  plan->num_reads += step->num_inputs + step->has_predicate;
  step->first_output = (Slot)numbering->types.count;
  for (int i = 0; i < step->num_outputs; i++) TRY(give_slot(numbering, draft->outputs[i], step));
  return draft->done ? give_slot(numbering, draft->done, step) : OK;
}

static Status *number_block(Numbering *numbering, const Drafts *drafts, Block *block) {
  const Region *region = drafts->region;
  TRY_ALLOC(block->steps = PLAN_NEW(numbering->lowering, Step, drafts->count));
  block->yield = block->steps + drafts->count - 1;
  block->first_slot = (Slot)numbering->types.count;
  block->num_arguments = region->num_arguments;
  block->may_block = region->may_block;
  for (int i = 0; i < region->num_arguments; i++) TRY(give_slot(numbering, region->arguments[i], NULL));
  Step *step = block->steps;
  for (const Draft *draft = drafts->first; draft; draft = draft->next)
    TRY(number_step(numbering, draft, step++));
  block->end_slot = (Slot)numbering->types.count;
  return OK;
}

static void lowering_free(Lowering *lowering) {
  map_free(&lowering->numbers);
  vec_free(&lowering->inputs);
  vec_free(&lowering->outputs);
  vec_free(&lowering->late_sizes);
}

Status *lower_module(const Environment *environment, Module *module, Plan *plan) {
  SCOPED(lowering_free)
  Lowering lowering = {
      .environment = environment, .module = module, .plan = plan, .mark = ir_new_mark(module)};
  SCOPED(numbering_free) Numbering numbering = {.lowering = &lowering};
  Drafts drafts = {0};
  TRY(draft_region(&lowering, &module->body, &drafts));
  add_guards(&lowering);
  TRY(module_status(module));
  TRY(number_block(&numbering, &drafts, &plan->main));
  TRY_ALLOC(plan->types = PLAN_NEW(&lowering, SlotType, numbering.types.count));
  for (size_t i = 0; i < numbering.types.count; i++) plan->types[i] = numbering.types.items[i];
  return module_status(module);
}
