// Layer, RMS, instance and group norms.
#include "compute/elementwise/norm.h"

#include "compiler/kernels/kernels.h"

enum { NORM_SIZES = 4 };

typedef struct NormSpec {
  Size sizes[NORM_SIZES];  // Those of a Norm.
  bool is_centred, has_epilogue;
  float epsilon;
  EpilogueSpec epilogue;
} NormSpec;

static Status *run_norm(OpContext *ctx) {
  const NormSpec *spec = launch_of(ctx)->parameters;
  TRY(reuse_or_allocate(ctx, 1));
  if (!tensor_count(OUT(0))) return OK;
  Norm norm = {.batch = SIZE_OF(spec->sizes[0]),
               .positions = SIZE_OF(spec->sizes[1]),
               .groups = SIZE_OF(spec->sizes[2]),
               .width = SIZE_OF(spec->sizes[3]),
               .is_centred = spec->is_centred,
               .epsilon = spec->epsilon};
  Mapping mapping;
  Output output = {OUT(0)->data, norm.width, bind_epilogue(ctx, &spec->epilogue, &mapping)};
  if (spec->has_epilogue) output.stride = tensor_dim(OUT(0), -1);
  OpHost host = op_host(ctx, NULL);
  TRY_ALLOC(norm_floats(&host.host, &norm, IN(0)->data, &output));
  return OK;
}

bool lower_norm(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"norm", .run = run_norm, .flags = OP_OWN_OUTPUTS};
  NormSpec *spec = use_kernel(lowering, &kernel, sizeof *spec);
  if (!spec) return true;
  Dims shape = *ir_result(last)->shape;
  uint32_t axes = last->norm.axes;
  if (last->norm.groups > 1) {
    Dim groups = DIM(last->norm.groups);
    dims_insert(&shape, shape.rank - 1, groups);
    shape.at[shape.rank - 1] = dim_floor_divide(shape.at[shape.rank - 1], groups);
    axes ^= 0x3U << (shape.rank - 2);
  }
  // From the last axis back, the runs of axes are normalised and not in turn.
  for (int run = NORM_SIZES - 1, end = shape.rank; run >= 0; run--) {
    int begin = end;
    while (begin > 0 && (axes >> (begin - 1) & 1) == (unsigned)run % 2) begin--;
    spec->sizes[run] = add_size(lowering, dims_product(&shape, begin, end));
    end = begin;
  }
  spec->is_centred = last->norm.is_centred;
  spec->epsilon = last->norm.epsilon;
  spec->has_epilogue = last->regions;
  add_input(lowering, ir_operand(last, 0));
  spec->epilogue = add_epilogue(lowering, last);
  return true;
}
