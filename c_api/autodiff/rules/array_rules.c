// The rules of ops that reshape, join, cut and rearrange.
#include "autodiff/formulas.h"

static void reshape_rule(Grad *g) { DX(0) = reshape_like(g, DY(0), X(0)); }
static void fill_rule(Grad *g) { DX(1) = reshape_like(g, sum_all(g, DY(0)), X(1)); }
static void broadcast_rule(Grad *g) { BROADCAST_DX(0, DY(0)); }
static void self_adjoint_rule(Grad *g) { DX(0) = again_with(g, 0, DY(0)); }
static void roll_rule(Grad *g) { DX(0) = OP("Roll", DY(0), NEG(X(1)), X(2)); }

// For an op whose adjoint is another, with the same attrs and further inputs.
static void adjoint_rule(Grad *g) {
  static const char *const pairs[][2] = {{"SpaceToBatch", "BatchToSpace"},
                                         {"SpaceToBatchND", "BatchToSpaceND"},
                                         {"SpaceToDepth", "DepthToSpace"},
                                         {"MirrorPad", "MirrorPadGrad"},
                                         {"Diag", "DiagPart"}};
  Sym *inputs[] = {DY(0), g->num_inputs > 1 ? X(1) : NULL, g->num_inputs > 2 ? X(2) : NULL};
  for (size_t i = 0; i < COUNT_OF(pairs); i++)
    for (int side = 0; side < 2; side++)
      if (text_equal(g->op, pairs[i][side]))
        DX(0) = emit(g, pairs[i][!side], WITH(SAME_ATTRS), inputs, g->num_inputs);
}

static void transpose_rule(Grad *g) {
  DX(0) = OP(g->op, DY(0), OP("InvertPermutation", positive_axes(g, X(1), size_of(g, X(1)))));
}

// Each axis is split into the repeats and the original.
static void tile_rule(Grad *g) {
  Sym *shape = shape_of(g, X(0)),
      *pairs = OP_WITH("Pack", WITH(INT_ATTR("axis", 1)), cast(g, X(1), DT_INT32), shape);
  DX(0) = OP("Sum", RESHAPE(DY(0), RESHAPE(pairs, INTS(-1))), OP("Range", INT(0), size_of(g, pairs), INT(2)));
}

static Sym *length_along(Grad *g, Sym *x, Sym *axis) {
  if (axis->value) return dim_of(g, x, (int)tensor_int(axis->value, 0));
  return OP("GatherV2", shape_of(g, x), positive_axes(g, axis, rank_of(g, x)), INT(0));
}

// The variant tells whether the axis is the first input, or else the last.
static Sym *join_axis(Grad *g) {
  Sym *axis = X(VARIANT ? 0 : g->num_inputs - 1);
  if (axis->value && tensor_count(axis->value) == 1) return INT((double)tensor_int(axis->value, 0));
  return reshape_like(g, cast(g, axis, DT_INT32), INT(0));
}

static void concat_rule(Grad *g) {
  int first = VARIANT, count = g->num_inputs - 1;
  Sym *axis = join_axis(g), **lengths = SYMS(count);
  if (!lengths) return;
  for (int i = 0; i < count; i++) lengths[i] = length_along(g, X(first + i), axis);
  Sym *parts = OP_WITH("SplitV", WITH(INT_ATTR("num_split", count)), DY(0),
                       emit(g, "Pack", NULL, lengths, count), axis);
  for (int i = 0; i < count; i++) DX(first + i) = nth(parts, i);
}

static void split_rule(Grad *g) {
  Sym **inputs = SYMS(g->num_outputs + 1);
  if (!inputs) return;
  for (int i = 0; i < g->num_outputs; i++) inputs[i] = DY(i);
  inputs[g->num_outputs] = join_axis(g);
  DX(VARIANT) = g->num_outputs == 1 ? DY(0) : emit(g, "ConcatV2", NULL, inputs, g->num_outputs + 1);
}

static void pack_rule(Grad *g) {
  Sym *parts = OP_WITH("Unpack", WITH(SAME_ATTRS, INT_ATTR("num", g->num_inputs)), DY(0));
  for (int i = 0; i < g->num_inputs; i++) DX(i) = nth(parts, i);
}

static void unpack_rule(Grad *g) {
  for (int i = 0; i < g->num_outputs; i++) (void)DY(i);
  DX(0) = emit(g, "Pack", WITH(SAME_ATTRS), g->dys, g->num_outputs);
}

static void slice_rule(Grad *g) {
  Sym *before = cast(g, X(1), DT_INT32), *after = SUB(SUB(shape_of(g, X(0)), shape_of(g, Y(0))), before);
  DX(0) = OP("Pad", DY(0), OP_WITH("Pack", WITH(INT_ATTR("axis", 1)), before, after));
}

// The scalar that fills the rest of the output gets what input 0 did not.
static void give_rest(Grad *g, int padding) {
  if (padding < g->num_inputs && WANTS(padding)) DX(padding) = SUB(sum_all(g, DY(0)), sum_all(g, DX(0)));
}

static void pad_rule(Grad *g) {
  Sym *before = OP_WITH("Unpack", WITH(INT_ATTR("num", 2), INT_ATTR("axis", 1)), cast(g, X(1), DT_INT32));
  DX(0) = OP("Slice", DY(0), before, shape_of(g, X(0)));
  give_rest(g, 2);
}

static Sym *sliced_gradient(Grad *g) {
  return OP_WITH("StridedSlice", WITH(SAME_ATTRS), DY(0), X(1), X(2), X(3));
}
static void strided_gradient_rule(Grad *g) { DX(4) = sliced_gradient(g); }

static void strided_slice_rule(Grad *g) {
  DX(0) = OP_WITH("StridedSliceGrad", WITH(SAME_ATTRS), cast(g, shape_of(g, X(0)), X(1)->dtype), X(1), X(2),
                  X(3), DY(0));
}

static void slice_update_rule(Grad *g) {
  if (WANTS(0)) DX(0) = OP_WITH(g->op, WITH(SAME_ATTRS), DY(0), X(1), X(2), X(3), NUMBER(0));
  BROADCAST_DX(4, sliced_gradient(g));
}

// These serve all three versions of each op, as the last. The variant is the input that gives the band.
static Sym *band_of(Grad *g) { return VARIANT < g->num_inputs ? X(VARIANT) : INT(0); }
#define ALIGNED WITH(TEXT_ATTR("align", "LEFT_LEFT"), SAME_ATTRS)

static Sym *band_gradient(Grad *g) {
  return OP_WITH("MatrixDiagPartV3", ALIGNED, DY(0), band_of(g), NUMBER(0));
}

static void from_band_rule(Grad *g) {
  DX(0) = band_gradient(g);
  give_rest(g, 4);
}

static void band_part_rule(Grad *g) {
  DX(0) = OP_WITH("MatrixSetDiagV3", ALIGNED, zeros_like(g, X(0)), DY(0), band_of(g));
  give_rest(g, 2);
}

static void set_band_rule(Grad *g) {
  if (WANTS(0)) DX(0) = OP_WITH("MatrixSetDiagV3", ALIGNED, DY(0), zeros_like(g, X(1)), band_of(g));
  if (WANTS(1)) DX(1) = band_gradient(g);
}

RULE_FAMILY(array_rules,  //
            {"Reshape", reshape_rule}, {"Squeeze", reshape_rule}, {"ExpandDims", reshape_rule},
            {"Fill", fill_rule}, {"BroadcastTo", broadcast_rule}, {"Reverse", self_adjoint_rule},
            {"ReverseV2", self_adjoint_rule}, {"ReverseSequence", self_adjoint_rule},
            {"MatrixBandPart", self_adjoint_rule}, {"Roll", roll_rule}, {"SpaceToBatch", adjoint_rule},
            {"BatchToSpace", adjoint_rule}, {"SpaceToBatchND", adjoint_rule},
            {"BatchToSpaceND", adjoint_rule}, {"SpaceToDepth", adjoint_rule}, {"DepthToSpace", adjoint_rule},
            {"MirrorPad", adjoint_rule}, {"MirrorPadGrad", adjoint_rule}, {"Diag", adjoint_rule},
            {"DiagPart", adjoint_rule}, {"Transpose", transpose_rule}, {"ConjugateTranspose", transpose_rule},
            {"Tile", tile_rule}, {"Concat", concat_rule, 0, 1}, {"ConcatV2", concat_rule},
            {"Split", split_rule, 0, 1}, {"SplitV", split_rule}, {"Pack", pack_rule}, {"Unpack", unpack_rule},
            {"Slice", slice_rule}, {"Pad", pad_rule}, {"PadV2", pad_rule},
            {"StridedSlice", strided_slice_rule}, {"StridedSliceGrad", strided_gradient_rule},
            {"TensorStridedSliceUpdate", slice_update_rule}, {"MatrixDiag", from_band_rule, 0, 1},
            {"MatrixDiagV2", from_band_rule, 0, 1}, {"MatrixDiagV3", from_band_rule, 0, 1},
            {"MatrixDiagPart", band_part_rule, 0, 1}, {"MatrixDiagPartV2", band_part_rule, 0, 1},
            {"MatrixDiagPartV3", band_part_rule, 0, 1}, {"MatrixSetDiag", set_band_rule, 0, 2},
            {"MatrixSetDiagV2", set_band_rule, 0, 2}, {"MatrixSetDiagV3", set_band_rule, 0, 2});
