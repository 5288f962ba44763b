// Running a mapping, one tile at a time.
#include "compute/elementwise/mapping.h"

#include <string.h>

#include "base/pool.h"
#include "compute/elementwise/vector_loops.h"

enum { TILE = 512, OPERANDS = FIRST_REGISTER + MAPPING_REGISTERS };
enum { LONG_ROW = 128 };  // From this width on, a call for each row is cheaper than copying rows together.

static const uint8_t cell_sizes[] = {[CELL_FLOAT] = 4, [CELL_BYTE] = 1, [CELL_INT32] = 4, [CELL_INT64] = 8};

typedef struct Machine {
  const Mapping *mapping;
  const ElementLoops *loops;
  int64_t height, width;  // Of the tile at hand.
  const float *operands[OPERANDS];
  int steps[OPERANDS];  // 0 for a single float, and otherwise 1.
  struct {
    const char *from;
    int64_t height, width;
  } copied[MAPPING_INPUTS];  // A bias is the same in every tile.
  _Alignas(64) float tiles[OPERANDS][TILE];
} Machine;

static void spread(const Machine *machine, float *out, float value, int64_t count) {
  enum { SHORT = 8 };
  if (count > SHORT)
    machine->loops->select(out, (const float *[]){&value, &value, &value}, (int[3]){0}, count);
  for (int64_t i = 0; count <= SHORT && i < count; i++) out[i] = value;
}

static void copy_input(Machine *machine, int index, const char *from, int64_t row_step, bool varies) {
  CellType type = machine->mapping->inputs[index].type;
  float *tile = machine->tiles[FIRST_INPUT + index], single[TILE];
  int64_t width = machine->width, height = machine->height;
  if (varies && !row_step) {
    machine->loops->load[type](tile, from, width);
    for (int64_t done = width; done < height * width; done *= 2)
      memcpy(tile + done, tile, (size_t)MIN(done, height * width - done) * sizeof *tile);
  } else if (varies ? row_step == width : row_step == 1) {
    machine->loops->load[type](varies ? tile : single, from, varies ? height * width : height);
  } else {
    for (int64_t row = 0; row < height; row++)
      machine->loops->load[type](varies ? tile + row * width : single + row,
                                 from + row * row_step * cell_sizes[type], varies ? width : 1);
  }
  for (int64_t row = 0; !varies && row < height; row++)
    spread(machine, tile + row * width, single[row], width);
}

static void bind_input(Machine *machine, int index, int64_t offset) {
  const MapInput *input = &machine->mapping->inputs[index];
  const int64_t *last = input->strides + machine->mapping->rank - 1;
  const char *from = (const char *)input->data + offset * cell_sizes[input->type];
  int operand = FIRST_INPUT + index;
  bool varies = *last, is_single = !varies && (machine->height == 1 || !last[-1]);
  bool is_dense = varies && (machine->height == 1 || last[-1] == machine->width);
  machine->steps[operand] = !is_single;
  if (input->type == CELL_FLOAT && (is_single || is_dense)) {
    machine->operands[operand] = (const float *)from;
    return;
  }
  machine->operands[operand] = machine->tiles[operand];
  __auto_type copied = &machine->copied[index];
  if (copied->from == from && copied->height >= machine->height && copied->width == machine->width) return;
  *copied = (__typeof__(*copied)){from, machine->height, machine->width};
  if (is_single)
    machine->loops->load[input->type](machine->tiles[operand], from, 1);
  else
    copy_input(machine, index, from, last[-1], varies);
}

// A step of single floats gives a single float.
static void run_steps(Machine *machine, float *out) {
  const MapProgram *program = machine->mapping->program;
  const ElementLoops *loops = machine->loops;
  int64_t whole = machine->height * machine->width;
  for (const MapStep *step = program->steps, *last = step + program->num_steps - 1; step <= last; step++) {
    const float *operands[3];
    int steps[3] = {0};
    for (int i = 0; i < step->arity; i++) {
      operands[i] = machine->operands[step->operands[i]];
      steps[i] = machine->steps[step->operands[i]];
    }
    bool varies = steps[0] | steps[1] | steps[2];
    int64_t count = varies ? whole : 1;
    float *result = step == last ? out : machine->tiles[step->result];
    if (step->arity == 1)
      loops->unary[step->op](result, operands[0], count, 0, 0);
    else if (step->arity == 2)
      loops->binary[step->op][!steps[1]  ? VECTOR_SCALAR
                              : steps[0] ? VECTOR_VECTOR
                                         : SCALAR_VECTOR](result, operands[0], operands[1], count);
    else
      loops->select(result, operands, steps, count);
    machine->operands[step->result] = result;
    machine->steps[step->result] = varies;
    if (step == last && !varies) spread(machine, out, *out, whole);
  }
}

typedef struct Destination {
  char *data;
  int64_t stride;
  bool takes_truths;
} Destination;

static void run_tile(Machine *machine, Destination to, int64_t offset) {
  float *out = (float *)to.data + offset, *tile = machine->tiles[OPERAND_OUTPUT];
  int64_t width = machine->width, height = machine->height;
  size_t row_bytes = (size_t)width * sizeof(float);
  bool is_direct = !to.takes_truths && (height == 1 || to.stride == width);
  machine->operands[OPERAND_OUTPUT] = is_direct ? out : tile;
  for (int64_t row = 0; !is_direct && !to.takes_truths && row < height; row++)
    memcpy(tile + row * width, out + row * to.stride, row_bytes);
  run_steps(machine, is_direct ? out : tile);
  if (to.takes_truths) machine->loops->store_truths((uint8_t *)to.data + offset, tile, height * width);
  for (int64_t row = 0; !is_direct && !to.takes_truths && row < height; row++)
    memcpy(out + row * to.stride, tile + row * width, row_bytes);
}

// Gives how many rows from this one on are a fixed step apart.
static int64_t find_row(const Mapping *mapping, int64_t row, int64_t *offsets) {
  int inner = mapping->rank - 2, count = mapping->program->num_inputs;
  int64_t following = mapping->dims[inner] - (inner ? row % mapping->dims[inner] : row);
  for (int i = 0; i < count; i++) offsets[i] = 0;
  for (int axis = inner; row; axis--) {
    int64_t index = axis ? row % mapping->dims[axis] : row;
    row = axis ? row / mapping->dims[axis] : 0;
    for (int i = 0; i < count; i++) offsets[i] += index * mapping->inputs[i].strides[axis];
  }
  return following;
}

static void run_part(const Mapping *mapping, GridPart part, Destination to) {
  Machine machine;  // Not zeroed, for its size.
  machine.mapping = mapping;
  machine.loops = ISA_PICK(element_loops);
  machine.steps[OPERAND_OUTPUT] = 1;
  int last = mapping->rank - 1, count = mapping->program->num_inputs;
  for (int i = 0; i < count; i++) machine.copied[i].from = NULL;
  bool is_long = part.columns >= (to.stride == part.columns ? LONG_ROW : LONG_ROW / 2);
  int64_t tallest = is_long ? 1 : TILE / part.columns, offsets[MAPPING_INPUTS];
  for (int64_t row = 0, following = 0; row < part.rows; row += machine.height, following -= machine.height) {
    if (!following) following = find_row(mapping, part.row + row, offsets);
    machine.height = MIN(tallest, MIN(following, part.rows - row));
    for (int64_t column = 0; column < part.columns; column += TILE) {
      machine.width = MIN(TILE, part.columns - column);
      for (int i = 0; i < count; i++)
        bind_input(&machine, i, offsets[i] + (part.column + column) * mapping->inputs[i].strides[last]);
      run_tile(&machine, to, row * to.stride + column);
    }
    for (int i = 0; i < count; i++) offsets[i] += machine.height * mapping->inputs[i].strides[last - 1];
  }
}

void mapping_apply(const Mapping *mapping, GridPart part, float *out, int64_t stride) {
  run_part(mapping, part, (Destination){(char *)out, stride});
}

typedef struct Job {
  const Mapping *mapping;
  Destination whole;
  int64_t pieces;  // Of each row.
} Job;

static void run_at(const Job *job, GridPart part) {
  Destination to = job->whole;
  to.data += (part.row * to.stride + part.column) * cell_sizes[to.takes_truths ? CELL_BYTE : CELL_FLOAT];
  run_part(job->mapping, part, to);
}

static void run_pieces(void *context, int64_t begin, int64_t end, int worker) {
  const Job *job = context;
  int64_t columns = job->whole.stride;
  if (job->pieces == 1) {
    run_at(job, (GridPart){begin, end - begin, 0, columns});
    return;
  }
  for (int64_t piece = begin, count; piece < end; piece += count) {
    int64_t first = piece % job->pieces;
    count = MIN(end - piece, job->pieces - first);
    run_at(job, (GridPart){piece / job->pieces, 1, first * TILE, MIN(count * TILE, columns - first * TILE)});
  }
}

void mapping_run(const Mapping *mapping, void *out, bool gives_truths, int threads) {
  const MapProgram *program = mapping->program;
  int64_t rows = 1, columns = mapping->dims[mapping->rank - 1];
  for (int axis = 0; axis < mapping->rank - 1; axis++) rows *= mapping->dims[axis];
  double cycles = 0.1;
  for (const MapStep *step = program->steps; step < program->steps + program->num_steps; step++)
    cycles += step->arity == 1 ? floats_unary_cycles(step->op) : 0.2;
  Job job = {mapping, {out, columns, gives_truths}, ceil_div(columns, TILE)};
  parallel_for(threads, rows * job.pieces, cycles * (double)MIN(columns, TILE) + 4, run_pieces, &job);
}
