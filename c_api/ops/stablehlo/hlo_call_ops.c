// XlaCallModule and the Xla* ops. The runtime lowers them (see c_api/stablehlo), and that checks their
// inputs, so these rules only say what is plain to see of the outputs.
#include "core/op/kernel.h"
#include "proto/repeated.h"

static Status *shape_call_module(OpContext *ctx) {
  const Attr *shapes = attr_list(ctx->attrs, "Sout", ATTR_SHAPE);
  for (int i = 0; i < MIN(shapes->count, ctx->num_outputs); i++) *OUT_SHAPE(i) = shapes->shapes[i];
  return OK;
}

static Status *shape_each_unchanged(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = *IN_SHAPE(i);
  return OK;
}

static Status *shape_same_rank(OpContext *ctx) { return shape_of_rank(OUT_SHAPE(0), tensor_rank(IN(0))); }

// A scalar stays one.
static Status *shape_higher_rank(OpContext *ctx) {
  int ranks[] = {tensor_rank(IN(0)), tensor_rank(IN(1))};
  for (int i = 0; i < 2 && MIN(ranks[0], ranks[1]) != UNKNOWN; i++)
    TRY(shape_of_rank(OUT_SHAPE(i), ranks[i] ? MAX(ranks[0], ranks[1]) : 0));
  return OK;
}

static int read_field(const OpContext *ctx, uint32_t number, int64_t *values) {
  return wire_read_ints(attr_str(ctx->attrs, "dimension_numbers"), number, values, MAX_RANK);
}

static Status *shape_dot(OpContext *ctx) {
  enum { CONTRACTED = 1, BATCH = 3 };
  int64_t axes[MAX_RANK];
  if (tensor_rank(IN(0)) == UNKNOWN || tensor_rank(IN(1)) == UNKNOWN) return OK;
  int shared = 2 * read_field(ctx, CONTRACTED, axes) + read_field(ctx, BATCH, axes);
  return shape_of_rank(OUT_SHAPE(0), tensor_rank(IN(0)) + tensor_rank(IN(1)) - shared);
}

static Status *shape_gather(OpContext *ctx) {
  enum { OFFSET_AXES = 1, INDEX_VECTOR_AXIS = 4 };
  int64_t axes[MAX_RANK], vector_axis[MAX_RANK] = {0};
  int rank = tensor_rank(IN(1));
  if (rank == UNKNOWN || read_field(ctx, INDEX_VECTOR_AXIS, vector_axis) < 0) return OK;
  return shape_of_rank(OUT_SHAPE(0), rank - (vector_axis[0] < rank) + read_field(ctx, OFFSET_AXES, axes));
}

static Status *shape_einsum(OpContext *ctx) { return kernel_find(str_of("Einsum"))->shape(ctx); }

static Status *shape_reduce(OpContext *ctx) {
  const Attr *axes = attr_list(ctx->attrs, "dimensions_to_reduce", ATTR_INT);
  Shape shape = *IN_SHAPE(0);
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    bool is_reduced = false;
    for (int i = 0; i < axes->count; i++) is_reduced |= axes->ints[i] == axis;
    if (is_reduced) shape_remove(&shape, axis);
  }
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = shape;
  return OK;
}

static Status *shape_random_bits(OpContext *ctx) {
  *OUT_SHAPE(0) = *IN_SHAPE(1);
  return shape_from_input(ctx, 2, OUT_SHAPE(1));
}

// The values, and then matrices of vectors.
static Status *shape_decomposed(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) TRY(shape_of_rank(OUT_SHAPE(i), tensor_rank(IN(0)) - !i));
  return OK;
}

#define LOWERED(name, shape) {name, shape, .flags = OP_BY_RUNTIME}

OP_FAMILY(hlo_call_ops,  //
          LOWERED("XlaBroadcastHelper", shape_higher_rank), LOWERED("XlaCallModule", shape_call_module),
          LOWERED("XlaConv", shape_same_rank), LOWERED("XlaConvV2", shape_same_rank),
          LOWERED("XlaDot", shape_dot), LOWERED("XlaDotV2", shape_dot), LOWERED("XlaEinsum", shape_einsum),
          LOWERED("XlaGather", shape_gather), LOWERED("XlaIf", NULL),
          LOWERED("XlaKeyValueSort", shape_each_unchanged),
          LOWERED("XlaOptimizationBarrier", shape_each_unchanged), LOWERED("XlaPad", shape_same_rank),
          LOWERED("XlaReduce", shape_reduce), LOWERED("XlaReducePrecision", shape_unchanged),
          LOWERED("XlaReduceWindow", shape_same_rank),
          LOWERED("XlaRemoveDynamicDimensionSize", shape_same_rank), LOWERED("XlaReplicaId", shape_scalars),
          LOWERED("XlaRngBitGenerator", shape_random_bits), LOWERED("XlaScatter", shape_unchanged),
          LOWERED("XlaSelectAndScatter", shape_unchanged), LOWERED("XlaSelfAdjointEig", shape_decomposed),
          LOWERED("XlaSetBound", shape_unchanged), LOWERED("XlaSetDynamicDimensionSize", shape_same_rank),
          LOWERED("XlaSharding", shape_unchanged), LOWERED("XlaSort", shape_unchanged),
          LOWERED("XlaSvd", shape_decomposed), LOWERED("XlaVariadicReduce", shape_reduce),
          LOWERED("XlaVariadicReduceV2", shape_reduce), LOWERED("XlaVariadicSort", shape_each_unchanged),
          LOWERED("XlaWhile", shape_each_unchanged));
