// Maps as the program of a mapping.
#include "compiler/kernels/kernels.h"

typedef struct Assembler {
  MapDraft draft;
  const Region *region;
  Value *bare;
  // The maps in the order of their steps, and how often the result of each has yet to be read.
  const Instr *maps[MAPPING_STEPS];
  int count, readings[MAPPING_STEPS];
  uint8_t places[MAPPING_STEPS];
  bool is_taken[MAPPING_REGISTERS];
} Assembler;

static int find_map(const Assembler *assembler, const Value *value) {
  for (int i = 0; i < assembler->count; i++)
    if (assembler->maps[i] == value->producer) return i;
  return UNKNOWN;
}

static void list_maps(Assembler *assembler, const Instr *map) {
  for (int i = 0; assembler->region && i < map->num_operands; i++) {
    const Value *operand = ir_operand(map, i);
    if (operand == assembler->bare || ir_home(operand) != assembler->region) continue;
    if (find_map(assembler, operand) == UNKNOWN) list_maps(assembler, operand->producer);
    assembler->readings[find_map(assembler, operand)]++;
  }
  assembler->maps[assembler->count++] = map;
}

static uint8_t read_operand(Assembler *assembler, Value *value) {
  if (value == assembler->bare) return OPERAND_OUTPUT;
  int map = find_map(assembler, value), input = 0;
  if (map != UNKNOWN) {
    uint8_t place = assembler->places[map];
    if (!--assembler->readings[map] && place >= FIRST_REGISTER)
      assembler->is_taken[place - FIRST_REGISTER] = false;
    return place;
  }
  MapDraft *draft = &assembler->draft;
  while (input < draft->program.num_inputs && draft->inputs[input] != value) input++;
  draft->inputs[input] = value;
  draft->program.num_inputs = MAX(draft->program.num_inputs, input + 1);
  return (uint8_t)(FIRST_INPUT + input);
}

static void assemble(Assembler *assembler, int index) {
  const Instr *map = assembler->maps[index];
  MapStep step = {.arity = (uint8_t)map->num_operands, .op = (uint8_t)map_op_table[map->map].loop};
  for (int i = 0; i < map->num_operands; i++) step.operands[i] = read_operand(assembler, ir_operand(map, i));
  if (map->map == MAP_CONVERT && ir_result(map)->dtype == DT_BOOL) step.op = UNARY_IS_TRUE;
  // Loading an input has converted it already.
  if (step.arity == 1 && step.op == UNARY_IDENTITY && step.operands[0] < FIRST_REGISTER &&
      index < assembler->count - 1) {
    assembler->places[index] = step.operands[0];
    return;
  }
  int free = 0;
  while (assembler->is_taken[free]) free++;
  assembler->is_taken[free] = true;
  step.result = (uint8_t)(FIRST_REGISTER + free);
  assembler->places[index] = step.result;
  MapProgram *program = &assembler->draft.program;
  program->steps[program->num_steps++] = step;
}

MapDraft draft_maps(const Region *region, Value *bare, Value *result) {
  Assembler assembler = {.region = region, .bare = bare};
  if (result != bare) list_maps(&assembler, result->producer);
  for (int i = 0; i < assembler.count; i++) assemble(&assembler, i);
  return assembler.draft;
}

int view_inputs(const MapDraft *draft, const Dims *trailing, Viewed *operands) {
  for (int i = 0; i < draft->program.num_inputs; i++)
    operands[i] = (Viewed){.value = draft->inputs[i], .trailing = *trailing, .fit = FIT_MAP};
  return draft->program.num_inputs;
}

const MapSpec *add_maps(Lowering *lowering, const MapDraft *draft, const Viewed *operands, const Dims *grid,
                        const Dims *trailing) {
  MapSpec *spec = draft->program.num_steps ? PLAN_NEW(lowering, MapSpec, 1) : NULL;
  if (!spec) return NULL;
  spec->program = draft->program;
  spec->rank = grid->rank + trailing->rank;
  add_sizes(lowering, grid->at, grid->rank, spec->dims);
  add_sizes(lowering, trailing->at, trailing->rank, spec->dims + grid->rank);
  for (int i = 0; i < spec->program.num_inputs; i++)
    spec->inputs[i] = add_access(lowering, &operands[i], grid);
  return spec;
}

static CellType cell_type(DType dtype) {
  if (dtype == DT_FLOAT) return CELL_FLOAT;
  return dtype == DT_INT32 ? CELL_INT32 : dtype == DT_INT64 ? CELL_INT64 : CELL_BYTE;
}

const Mapping *bind_maps(const OpContext *ctx, const MapSpec *spec, Mapping *mapping) {
  if (!spec) return NULL;
  const Launch *launch = launch_of(ctx);
  int added = MAX(0, 2 - spec->rank);
  mapping->program = &spec->program;
  mapping->rank = added + spec->rank;
  for (int axis = 0; axis < added; axis++) mapping->dims[axis] = 1;
  sizes_read(launch->sizes, spec->dims, spec->rank, mapping->dims + added);
  for (int i = 0; i < spec->program.num_inputs; i++) {
    MapInput *input = &mapping->inputs[i];
    input->data = access_data(launch, &spec->inputs[i]);
    input->type = cell_type(IN(spec->inputs[i].input)->dtype);
    for (int axis = 0; axis < added; axis++) input->strides[axis] = 0;
    sizes_read(launch->sizes, spec->inputs[i].strides, spec->rank, input->strides + added);
  }
  return mapping;
}

typedef struct Maps {
  const MapSpec *spec;
  uint64_t in_order;  // The inputs that are read from start to end.
} Maps;

static Status *run_maps(OpContext *ctx) {
  const Maps *maps = launch_of(ctx)->parameters;
  TRY(reuse_or_allocate(ctx, maps->in_order));
  Mapping mapping;
  if (tensor_count(OUT(0)))
    mapping_run(bind_maps(ctx, maps->spec, &mapping), OUT(0)->data, OUT(0)->dtype == DT_BOOL,
                ctx->run->threads);
  return OK;
}

bool lower_maps(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"map", .run = run_maps, .flags = OP_OWN_OUTPUTS};
  static const Dims none;
  if (!last->regions && !ir_is_float_map(last)) return false;
  MapDraft draft =
      draft_maps(last->regions, NULL, last->regions ? ir_operand(last->regions->last, 0) : ir_result(last));
  Viewed operands[MAPPING_INPUTS];
  int count = view_inputs(&draft, &none, operands);
  Dims grid = find_grid(ir_result(last)->shape, operands, count);
  Maps *maps = use_kernel(lowering, &kernel, sizeof *maps);
  if (!maps) return true;
  maps->spec = add_maps(lowering, &draft, operands, &grid, &none);
  for (int i = 0; i < count; i++) maps->in_order |= (uint64_t)layout_is_contiguous(&operands[i].layout) << i;
  return true;
}
