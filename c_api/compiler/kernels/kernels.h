// The compiler's own kernels. Each file has one: how an instruction is lowered to it, and how it runs.
#pragma once

#include "compiler/backend/lowering.h"
#include "compute/narrow/narrow.h"
#include "ops/nn/bridge.h"

// For an instruction, or for several that are joined. False if it is left to an op of the op tables.
bool lower_to_own_kernel(Lowering *lowering, Instr *first, Instr *last);

// Each is like that.
bool lower_view(Lowering *lowering, Instr *first, Instr *last);
bool lower_concat(Lowering *lowering, Instr *first, Instr *last);
bool lower_buffer(Lowering *lowering, Instr *first, Instr *last);
bool lower_gather(Lowering *lowering, Instr *first, Instr *last);
bool lower_sizes(Lowering *lowering, Instr *first, Instr *last);
bool lower_read(Lowering *lowering, Instr *first, Instr *last);
bool lower_maps(Lowering *lowering, Instr *first, Instr *last);
bool lower_norm(Lowering *lowering, Instr *first, Instr *last);
bool lower_contract(Lowering *lowering, Instr *first, Instr *last);
bool lower_conv(Lowering *lowering, Instr *first, Instr *last);
bool lower_pool(Lowering *lowering, Instr *first, Instr *last);
bool lower_attention(Lowering *lowering, Instr *first, Instr *last);

static inline const Launch *launch_of(const OpContext *ctx) { return (const Launch *)ctx; }
#define SIZE_OF(size) (launch_of(ctx)->sizes[size])

// From one row of the output to the next.
static inline int64_t output_stride(const OpContext *ctx, int index) {
  return MAX(launch_of(ctx)->row_stride, tensor_dim(OUT(index), -1));
}

// Gives output 0 the memory of one of the inputs in the mask, if it can, and otherwise new memory.
MUST_USE Status *reuse_or_allocate(OpContext *ctx, uint64_t inputs);

// --- maps.c ---

// A program, and the values that it reads.
typedef struct MapDraft {
  MapProgram program;
  Value *inputs[MAPPING_INPUTS];
} MapDraft;

// For the maps that compute `result` within a region, or with NULL for the one map that makes it. The output
// holds `bare` at first, unless that is NULL.
MapDraft draft_maps(const Region *region, Value *bare, Value *result);

typedef struct MapSpec {
  MapProgram program;
  int rank;
  Size dims[MAPPING_AXES];
  Access inputs[MAPPING_INPUTS];
} MapSpec;

// Sets up an operand for each input, for find_grid, and gives how many there are.
int view_inputs(const MapDraft *draft, const Dims *trailing, Viewed *operands);
// NULL if the program has no steps.
const MapSpec *add_maps(Lowering *lowering, const MapDraft *draft, const Viewed *operands, const Dims *grid,
                        const Dims *trailing);
// Gives `mapping`, or NULL for no spec.
const Mapping *bind_maps(const OpContext *ctx, const MapSpec *spec, Mapping *mapping);

// --- epilogue.c ---

typedef enum Stage {
  STAGE_SHIFT,
  STAGE_SCALE,
  STAGE_BIAS,
  STAGE_RESIDUAL,
  STAGE_CLAMP,
  STAGE_SLOPES,
  STAGE_ACTIVATION
} Stage;

typedef struct EpilogueSpec {
  Epilogue constant;              // What is the same in every run.
  unsigned stages;                // A bit for each of those below that it has.
  int vectors[STAGE_SLOPES + 1];  // The inputs that have one number for each channel.
  Access residual;
  Size residual_stride;
  const MapSpec *rest;
} EpilogueSpec;

// For a contract, a conv or a norm, with or without an epilogue.
EpilogueSpec add_epilogue(Lowering *lowering, const Instr *instr);
Epilogue bind_epilogue(const OpContext *ctx, const EpilogueSpec *spec, Mapping *mapping);
// That output of a contract or a conv, with its epilogue. Its rows may have gaps between them.
Output bind_output(const OpContext *ctx, int index, const EpilogueSpec *spec, Mapping *mapping);

// --- weights.c ---

// An operand that a kernel may keep in a form of its own.
typedef struct WeightsSpec {
  Weight *weight;
  Variable *variable;  // Its weight is looked up in each run, and must have `shape`.
  Shape shape;
  int input;  // If it is neither.
  Size offset;
  bool is_static;  // Every run reads the same part of it.
} WeightsSpec;

// Whether it is a weight, or a read of a variable that is large enough to be one.
bool is_weight(const Value *value);
WeightsSpec add_weights(Lowering *lowering, Value *base, Dim offset, bool is_static);

// How a contract or a conv reads the weights that have this base, whose shape is [taps, depth, columns]. For
// a format that is exact, it replaces the base by the narrow weight that it is converted from.
NarrowFormat choose_format(Lowering *lowering, const Instr *instr, Value **base, const Shape *matrices);

typedef struct OpenWeights {
  WeightHost host;
  Weight *of_variable;
  Tensor part;  // Of an input.
} OpenWeights;

MUST_USE Status *weights_open(OpContext *ctx, const WeightsSpec *spec, OpenWeights *weights);
void weights_close(OpenWeights *weights);  // Accepts all zeros.
// Why a function that took the host of one of these has given false.
MUST_USE Status *weights_failure(OpenWeights *weights, int count);
static inline const Host *weights_host(const OpenWeights *weights) { return &weights->host.op.host; }
