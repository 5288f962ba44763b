// The rules of pooling, resampling, colours and simulated quantising.
#include <math.h>

#include "autodiff/formulas.h"

#define ALIKE(op, ...) OP_WITH(op, WITH(SAME_ATTRS), __VA_ARGS__)

// A row's variant tells the kind of pooling. The second kind has its window as two last inputs.
enum { PLANAR, PLANAR_BY_INPUTS, SPATIAL };

static void average_pool_rule(Grad *g) {
  DX(0) = ALIKE(VARIANT == SPATIAL ? "AvgPool3DGrad" : "AvgPoolGrad", shape_of(g, X(0)), DY(0));
}
static void average_gradient_rule(Grad *g) {
  DX(1) = ALIKE(VARIANT == SPATIAL ? "AvgPool3D" : "AvgPool", DY(0));
}

// Carries DY from the maxima back to where they were found, or the other way.
static Sym *route(Grad *g, bool to_maxima, Sym *images, Sym *maxima) {
  static const char *const ops[][2] = {{"MaxPoolGrad", "MaxPoolGradGrad"},
                                       {"MaxPoolGradV2", "MaxPoolGradGradV2"},
                                       {"MaxPool3DGrad", "MaxPool3DGradGrad"}};
  const char *op = ops[VARIANT][to_maxima];
  if (VARIANT == PLANAR_BY_INPUTS)
    return ALIKE(op, images, maxima, DY(0), X(g->num_inputs - 2), X(g->num_inputs - 1));
  return ALIKE(op, images, maxima, DY(0));
}

static void max_pool_rule(Grad *g) { DX(0) = route(g, false, X(0), Y(0)); }

static void route_gradient(Grad *g, bool to_maxima) {
  for (int i = 0; i < 2; i++)
    if (WANTS(i)) DX(i) = zeros_like(g, X(i));
  if (WANTS(2)) DX(2) = route(g, to_maxima, X(0), X(1));
}
static void max_gradient_rule(Grad *g) { route_gradient(g, true); }
static void max_second_gradient_rule(Grad *g) { route_gradient(g, false); }

static void fractional_max_rule(Grad *g) {
  DX(0) = ALIKE("FractionalMaxPoolGrad", X(0), Y(0), DY(0), Y(1), Y(2));
}
static void fractional_average_rule(Grad *g) {
  DX(0) = ALIKE("FractionalAvgPoolGrad", cast(g, shape_of(g, X(0)), DT_INT64), DY(0), Y(1), Y(2));
}

static void max_with_places_rule(Grad *g) {
  Sym *places = cast(g, Y(1), DT_INT32);
  if (!attr_bool(g->attrs, "include_batch_in_index")) {
    Sym *starts = MUL(count_to(g, dim_of(g, X(0), 0)), vector_product(g, dims_of(g, X(0), 1, TO_END)));
    places = ADD(places, RESHAPE(starts, INTS(-1, 1, 1, 1)));
  }
  DX(0) = reshape_like(g, add_rows(g, DY(0), places, size_of(g, X(0))), X(0));
}

static void dilation_rule(Grad *g) {
  if (WANTS(0)) DX(0) = ALIKE("Dilation2DBackpropInput", X(0), X(1), DY(0));
  if (WANTS(1)) DX(1) = ALIKE("Dilation2DBackpropFilter", X(0), X(1), DY(0));
}

static Sym *image_size(Grad *g, Sym *images) { return dims_of(g, images, 1, 3); }

static void nearest_rule(Grad *g) { DX(0) = ALIKE("ResizeNearestNeighborGrad", DY(0), image_size(g, X(0))); }
static void nearest_gradient_rule(Grad *g) {
  DX(0) = ALIKE("ResizeNearestNeighbor", DY(0), image_size(g, X(0)));
}

// The variant tells whether it is bicubic.
static void resize_rule(Grad *g) {
  DX(0) = cast(
      g,
      ALIKE(VARIANT ? "ResizeBicubicGrad" : "ResizeBilinearGrad", DY(0), filled_like(g, X(0), DT_FLOAT, 0)),
      X(0)->dtype);
}
static void resize_gradient_rule(Grad *g) {
  DX(0) = ALIKE(VARIANT ? "ResizeBicubic" : "ResizeBilinear", DY(0), image_size(g, X(0)));
}

static void scale_rule(Grad *g) {
  lacks_gradient(g, 2);
  lacks_gradient(g, 3);
  DX(0) = cast(g, ALIKE("ScaleAndTranslateGrad", DY(0), filled_like(g, X(0), DT_FLOAT, 0), X(2), X(3)),
               X(0)->dtype);
}

static void scale_gradient_rule(Grad *g) {
  lacks_gradient(g, 2);
  lacks_gradient(g, 3);
  DX(0) = ALIKE("ScaleAndTranslate", DY(0), image_size(g, X(0)), X(2), X(3));
}

static void crop_rule(Grad *g) {
  if (WANTS(0))
    DX(0) = OP_WITH("CropAndResizeGradImage", WITH(SAME_ATTRS, TYPE_ATTR("T", X(0)->dtype)), DY(0), X(1),
                    X(2), shape_of(g, X(0)));
  if (WANTS(1)) DX(1) = OP("CropAndResizeGradBoxes", DY(0), X(0), X(1), X(2));
}

static void crop_gradient_rule(Grad *g) {
  lacks_gradient(g, 1);
  DX(0) = ALIKE("CropAndResize", DY(0), X(1), X(2), image_size(g, X(0)));
}

// As in stock, the gradient is sent through the inverse transform, which is exact only for whole pixels'
// moves. A matrix's inverse is proportional to the cross products of its rows.
static void projection_rule(Grad *g) {
  lacks_gradient(g, 1);
  if (g->num_inputs > 3) lacks_gradient(g, 3);
  Sym *padded =
      OP("PadV2", RESHAPE(X(1), INTS(-1, 8)), RESHAPE(INTS(0, 0, 0, 1), INTS(2, 2)), scalar(g, DT_FLOAT, 1));
  Sym *rows = RESHAPE(padded, INTS(-1, 3, 3)), *axis = INT(1);
  Sym *cofactors = OP("Cross", OP("Roll", rows, INT(-1), axis), OP("Roll", rows, INT(1), axis));
  Sym *inverse = RESHAPE(OP("Transpose", cofactors, INTS(0, 2, 1)), INTS(-1, 9));
  Sym *transforms =
      DIV(last_axis_part(g, inverse, INT(0), INT(8)), last_axis_part(g, inverse, INT(8), INT(9)));
  DX(0) = ALIKE("ImageProjectiveTransformV2", DY(0), transforms, image_size(g, X(0)));
}

static Sym *marks(Grad *g, const char *extreme) {
  return OP("OneHot", OP(extreme, X(0), INT(-1)), INT(3), NUMBER(1), NUMBER(0));
}
static Sym *marked(Grad *g, Sym *x, Sym *weights) {
  return OP_WITH("Sum", KEEPING_DIMS, MUL(x, weights), INT(-1));
}

// The value is the largest channel, and the saturation the range over that. The hue is the difference of the
// two channels that follow the largest, over six times the range.
static void hsv_rule(Grad *g) {
  Sym *parts = OP_WITH("Split", WITH(INT_ATTR("num_split", 3)), INT(-1), DY(0));
  Sym *largest = marks(g, "ArgMax"), *ends = SUB(largest, marks(g, "ArgMin"));
  Sym *others = SUB(OP("Roll", largest, INT(1), INT(-1)), OP("Roll", largest, INT(-1), INT(-1)));
  Sym *value = marked(g, X(0), largest), *range = marked(g, X(0), ends);
  Sym *for_hue = OP("DivNoNan", SUB(others, MUL(ends, OP("DivNoNan", marked(g, X(0), others), range))),
                    scaled_by(g, range, 6));
  Sym *for_saturation = OP("DivNoNan", SUB(ends, MUL(largest, OP("DivNoNan", range, value))), value);
  DX(0) = OP("AddN", MUL(nth(parts, 0), for_hue), MUL(nth(parts, 1), for_saturation),
             MUL(nth(parts, 2), largest));
}

// Rounding counts as the identity, so only the clamping shows.
static void clamping_rule(Grad *g, Sym *is_low, Sym *is_high, Sym *low, Sym *high) {
  DX(0) = WHERE(OP("LogicalOr", is_low, is_high), NUMBER(0), DY(0));
  for (int i = 1; i < g->num_inputs; i++)
    if (WANTS(i))
      DX(i) = reshape_like(
          g, unbroadcast(g, masked(g, i == 1 ? is_low : is_high, DY(0)), i == 1 ? low : high), X(i));
}

// The op itself tells where its range ends, once that is nudged. An empty range clamps nothing.
static void fake_quant_rule(Grad *g) {
  Sym *like = g->num_inputs > 1 ? X(1) : NUMBER(0);
  Sym *low = again_with(g, 0, filled_like(g, like, DT_FLOAT, -INFINITY)),
      *high = again_with(g, 0, filled_like(g, like, DT_FLOAT, INFINITY));
  Sym *clamps = OP("NotEqual", low, high);
  clamping_rule(g, OP("LogicalAnd", clamps, OP("Less", X(0), low)),
                OP("LogicalAnd", clamps, OP("Greater", X(0), high)), low, high);
}

static void round_trip_rule(Grad *g) {
  int64_t axis = attr_int(g->attrs, "axis");
  if (!attr_bool(g->attrs, "range_given")) {
    DX(0) = DY(0);
    return;
  }
  Sym *shape = CONCAT(INTS(-1), ones_vector(g, SUB(rank_of(g, X(0)), INT((double)axis + 1))));
  Sym *low = axis < 0 ? X(1) : RESHAPE(X(1), shape), *high = axis < 0 ? X(2) : RESHAPE(X(2), shape);
  clamping_rule(g, OP("Less", X(0), low), OP("Greater", X(0), high), low, high);
}

static void clamped_gradient_rule(Grad *g) {
  DX(0) = OP_WITH(g->op, WITH(SAME_ATTRS), DY(0), X(1), X(2), X(3));
}

enum {
  BOTH_ENDS = KEEPS_X(0) | KEEPS_Y(0),
  FIRST_TWO = KEEPS_X(0) | KEEPS_X(1),
  TRANSFORM = KEEPS_X(2) | KEEPS_X(3)
};

RULE_FAMILY(image_rules,  //
            {"AvgPool", average_pool_rule}, {"AvgPool3D", average_pool_rule, 0, SPATIAL},
            {"AvgPoolGrad", average_gradient_rule}, {"AvgPool3DGrad", average_gradient_rule, 0, SPATIAL},
            {"MaxPool", max_pool_rule, BOTH_ENDS}, {"MaxPoolV2", max_pool_rule, BOTH_ENDS, PLANAR_BY_INPUTS},
            {"MaxPool3D", max_pool_rule, BOTH_ENDS, SPATIAL}, {"MaxPoolGrad", max_gradient_rule, FIRST_TWO},
            {"MaxPoolGradV2", max_gradient_rule, FIRST_TWO, PLANAR_BY_INPUTS},
            {"MaxPool3DGrad", max_gradient_rule, FIRST_TWO, SPATIAL},
            {"MaxPoolGradGrad", max_second_gradient_rule, FIRST_TWO},
            {"MaxPoolGradGradV2", max_second_gradient_rule, FIRST_TWO, PLANAR_BY_INPUTS},
            {"MaxPool3DGradGrad", max_second_gradient_rule, FIRST_TWO, SPATIAL},
            {"FractionalMaxPool", fractional_max_rule, BOTH_ENDS},
            {"FractionalAvgPool", fractional_average_rule}, {"MaxPoolWithArgmax", max_with_places_rule},
            {"Dilation2D", dilation_rule, KEEPS_INPUTS}, {"ExtractImagePatches", moved_elements_rule},
            {"ExtractVolumePatches", moved_elements_rule}, {"ResizeNearestNeighbor", nearest_rule},
            {"ResizeNearestNeighborGrad", nearest_gradient_rule}, {"ResizeBilinear", resize_rule},
            {"ResizeBicubic", resize_rule, 0, true}, {"ResizeBilinearGrad", resize_gradient_rule},
            {"ResizeBicubicGrad", resize_gradient_rule, 0, true},
            {"ScaleAndTranslate", scale_rule, TRANSFORM},
            {"ScaleAndTranslateGrad", scale_gradient_rule, TRANSFORM},
            {"CropAndResize", crop_rule, FIRST_TWO},
            {"CropAndResizeGradImage", crop_gradient_rule, KEEPS_X(1)},
            {"ImageProjectiveTransformV2", projection_rule, KEEPS_X(1)},
            {"ImageProjectiveTransformV3", projection_rule, KEEPS_X(1)}, {"RGBToHSV", hsv_rule, KEEPS_X(0)},
            {"FakeQuantWithMinMaxArgs", fake_quant_rule, KEEPS_INPUTS},
            {"FakeQuantWithMinMaxVars", fake_quant_rule, KEEPS_INPUTS},
            {"FakeQuantWithMinMaxVarsPerChannel", fake_quant_rule, KEEPS_INPUTS},
            {"QuantizeAndDequantize", pass_through}, {"QuantizeAndDequantizeV2", pass_through},
            {"QuantizeAndDequantizeV3", pass_through},
            {"QuantizeAndDequantizeV4Grad", clamped_gradient_rule, KEEPS_INPUTS},
            {"QuantizeAndDequantizeV4", round_trip_rule, KEEPS_INPUTS});
