// Products, windows, reductions, norms, transforms and random numbers.
#include "stablehlo/lowering/site.h"

// --- Products ---

static Port lower_dot_general(Site *site) {
  DotAxes axes = {
      {ints_attr(site, "lhs_batching_dimensions"), ints_attr(site, "rhs_batching_dimensions")},
      {ints_attr(site, "lhs_contracting_dimensions"), ints_attr(site, "rhs_contracting_dimensions")}};
  return (site->lowering->is_resizing ? build_sparse_dot : build_dot)(site->e, INPUT(0), INPUT(1), &axes,
                                                                      result_dtype(site));
}

static Port lower_dot(Site *site) {
  DotAxes axes = {.contracted = {INTS(rank_of(INPUT(0)) - 1), INTS(0)}};
  return build_dot(site->e, INPUT(0), INPUT(1), &axes, result_dtype(site));
}

static Port lower_einsum(Site *site) {
  return build_einsum(site->e, site->inputs, site->count, string_attr(site, "einsum_config"),
                      result_dtype(site));
}

// An empty list stands for the default.
static Port steps_attr(Site *site, const char *name, int count) {
  Ints steps = name ? ints_attr(site, name) : (Ints){0};
  if (!steps.count) steps = ints_filled(count, 1);
  EXPECT(site->e, steps.count == count || count < 0, "Attribute '%s' has %d numbers for %d axes", name,
         steps.count, count);
  return ints_constant(site->e, &steps);
}

static Port padding_attr(Site *site, int count) {
  Ints padding = ints_attr(site, "padding");
  if (!padding.count) padding = ints_filled(2 * count, 0);
  return pairs_constant(site->e, &padding);
}

static Ints image_order(Site *site, const char *batch, const char *spatial, const char *feature) {
  Ints middle = ints_attr(site, spatial), order = ints_joined(&INTS(int_attr(site, batch)), &middle);
  ints_add(&order, int_attr(site, feature));
  return order;
}

static Port lower_convolution(Site *site) {
  int spatial = rank_of(INPUT(0)) - 2;
  Convolution convolution = {
      .input_order =
          image_order(site, "input_batch_dimension", "input_spatial_dimensions", "input_feature_dimension"),
      .output_order = image_order(site, "output_batch_dimension", "output_spatial_dimensions",
                                  "output_feature_dimension"),
      .filter_order = ints_attr(site, "kernel_spatial_dimensions"),
      .sliding = {.strides = steps_attr(site, "window_strides", spatial),
                  .base_dilations = steps_attr(site, "lhs_dilation", spatial),
                  .window_dilations = steps_attr(site, "rhs_dilation", spatial),
                  .padding = site->count > 2 ? INPUT(2) : padding_attr(site, spatial)},
      .batch_groups = int_attr(site, "batch_group_count")};
  ints_add(&convolution.filter_order, int_attr(site, "kernel_input_feature_dimension"));
  ints_add(&convolution.filter_order, int_attr(site, "kernel_output_feature_dimension"));
  Ints reversal = ints_attr(site, "window_reversal");
  for (int axis = 0; axis < MIN(spatial, reversal.count); axis++)
    if (reversal.at[axis]) ints_add(&convolution.reversed, axis);
  return build_convolution(site->e, INPUT(0), INPUT(1), &convolution, result_dtype(site));
}

// --- Ops with a body ---

static Port lower_reduce(Site *site) {
  SCOPED(computation_free) Computation body = {0};
  lower_computation(site, region_of(site, 0), &body);
  Ints axes = ints_attr(site, "dimensions");
  EXPECT(site->e, site->count % 2 == 0, "It needs a first value for each input");
  return give_outputs(site, build_reduce(site->e, site->inputs, site->count / 2, &axes, &body));
}

static Sliding read_sliding(Site *site, bool has_dilations) {
  int rank = rank_of(INPUT(0));
  return (Sliding){.sizes = steps_attr(site, "window_dimensions", rank),
                   .strides = steps_attr(site, "window_strides", rank),
                   .base_dilations = steps_attr(site, has_dilations ? "base_dilations" : NULL, rank),
                   .window_dilations = steps_attr(site, has_dilations ? "window_dilations" : NULL, rank),
                   .padding = padding_attr(site, rank)};
}

static Port lower_reduce_window(Site *site) {
  SCOPED(computation_free) Computation body = {0};
  lower_computation(site, region_of(site, 0), &body);
  Sliding sliding = read_sliding(site, true);
  EXPECT(site->e, site->count % 2 == 0, "It needs a first value for each input");
  return give_outputs(site, build_reduce_window(site->e, site->inputs, site->count / 2, &sliding, &body));
}

static Port lower_select_and_scatter(Site *site) {
  SCOPED(computation_free) Computation select = {0};
  SCOPED(computation_free) Computation scatter = {0};
  lower_computation(site, region_of(site, 0), &select);
  lower_computation(site, region_of(site, 1), &scatter);
  Sliding sliding = read_sliding(site, false);
  return build_select_and_scatter(site->e, INPUT(0), INPUT(1), INPUT(2), &sliding, &select, &scatter);
}

static Port lower_sort(Site *site) {
  SCOPED(computation_free) Computation comparator = {0};
  lower_computation(site, region_of(site, 0), &comparator);
  Port axis = size_constant(site->e, int_attr(site, "dimension"));
  return give_outputs(site, build_sort(site->e, site->inputs, site->count, axis, &comparator));
}

// --- Batch norms ---

typedef struct Norm {
  Emitter *e;
  int axis, rank;
  Port epsilon;
} Norm;

static Norm read_norm(Site *site) {
  int rank = rank_of(INPUT(0));
  double epsilon = attr_of_kind(site, find_attr(site, "epsilon"), "epsilon", HLO_FLOAT)->real;
  return (Norm){site->e, axis_attr(site, "feature_index", rank), rank,
                number_like(site->e, INPUT(0), epsilon)};
}

static Port with_features(const Norm *norm, const char *op, Port x, Port features) {
  return EMIT(norm->e, op, x, along_axis(norm->e, features, norm->axis, norm->rank));
}

static Port per_feature(const Norm *norm, const char *reduction, Port x) {
  Ints others = other_axes(&INTS(norm->axis), norm->rank);
  return EMIT(norm->e, reduction, x, ints_constant(norm->e, &others));
}

static Port deviation(const Norm *norm, Port variance) {
  return EMIT(norm->e, "Sqrt", EMIT(norm->e, "AddV2", variance, norm->epsilon));
}

static Port standardize(const Norm *norm, Port x, Port mean, Port variance) {
  return with_features(norm, "RealDiv", with_features(norm, "Sub", x, mean), deviation(norm, variance));
}

static Port lower_batch_norm(Site *site) {
  Norm norm = read_norm(site);
  Port x = INPUT(0);
  bool is_training = site->count == 3;
  EXPECT(site->e, site->num_results == (is_training ? 3 : 1), "It has the wrong number of results");
  Port mean = is_training ? per_feature(&norm, "Mean", x) : INPUT(3);
  Port variance =
      is_training ? per_feature(&norm, "Mean", EMIT(site->e, "Square", with_features(&norm, "Sub", x, mean)))
                  : INPUT(4);
  if (is_training) {
    site->results[1].port = mean;
    site->results[2].port = variance;
  }
  return with_features(
      &norm, "AddV2", with_features(&norm, "Mul", standardize(&norm, x, mean, variance), INPUT(1)), INPUT(2));
}

static Port lower_batch_norm_grad(Site *site) {
  Emitter *e = site->e;
  EXPECT(e, site->num_results == 3, "It has the wrong number of results");
  Norm norm = read_norm(site);
  Port standard = standardize(&norm, INPUT(0), INPUT(2), INPUT(3)), gradient = INPUT(4),
       product = EMIT(e, "Mul", gradient, standard);
  site->results[1].port = per_feature(&norm, "Sum", product);
  site->results[2].port = per_feature(&norm, "Sum", gradient);
  Port centred = with_features(&norm, "Sub", gradient, per_feature(&norm, "Mean", gradient));
  Port projected =
      EMIT(e, "Sub", centred, with_features(&norm, "Mul", standard, per_feature(&norm, "Mean", product)));
  return with_features(&norm, "Mul", projected, EMIT(e, "RealDiv", INPUT(1), deviation(&norm, INPUT(3))));
}

// --- Transforms and solvers ---

static Port lower_fft(Site *site) {
  enum { FORWARD, INVERSE, FROM_REALS, TO_REALS };
  static const char *const ops[][3] = {{"FFT", "FFT2D", "FFT3D"},
                                       {"IFFT", "IFFT2D", "IFFT3D"},
                                       {"RFFT", "RFFT2D", "RFFT3D"},
                                       {"IRFFT", "IRFFT2D", "IRFFT3D"}};
  Emitter *e = site->e;
  Ints lengths = ints_attr(site, "fft_length");
  int64_t kind = int_attr(site, "fft_type");
  EXPECT(e, kind >= FORWARD && kind <= TO_REALS && lengths.count >= 1 && lengths.count <= 3,
         "It must transform 1 to 3 axes");
  const char *op = ops[kind][lengths.count - 1];
  if (kind <= INVERSE) return EMIT(e, op, INPUT(0));
  return EMIT_WITH(e, op, SETTINGS(SET_TYPE(kind == TO_REALS ? "Treal" : "Tcomplex", result_dtype(site))),
                   INPUT(0), cast_to(e, ints_constant(e, &lengths), DT_INT32));
}

static Port lower_cholesky(Site *site) {
  Emitter *e = site->e;
  return int_attr(site, "lower") ? EMIT(e, "Cholesky", INPUT(0))
                                 : adjoint(e, EMIT(e, "Cholesky", adjoint(e, INPUT(0))));
}

// The form is LAPACK's: 'N' for the matrix itself, 'T' for its transpose and 'C' for its adjoint.
Port solve_triangle(Emitter *e, Port a, Port b, bool on_left, bool is_lower, bool has_unit_diagonal,
                    char form) {
  if (has_unit_diagonal) a = EMIT(e, "MatrixSetDiag", a, EMIT(e, "OnesLike", EMIT(e, "MatrixDiagPart", a)));
  if (form == 'T') a = conjugated(e, a);
  // x op(a) = b is the adjoint of a system with the matrix on the left.
  Port x = EMIT_WITH(e, "MatrixTriangularSolve",
                     SETTINGS(SET_BOOL("lower", is_lower), SET_BOOL("adjoint", (form != 'N') == on_left)), a,
                     on_left ? b : adjoint(e, b));
  return on_left ? x : adjoint(e, x);
}

static Port lower_triangular_solve(Site *site) {
  int64_t form = int_attr(site, "transpose_a");
  EXPECT(site->e, form >= 1 && form <= 3, "There is no transposition of code %jd", form);
  return solve_triangle(site->e, INPUT(0), INPUT(1), int_attr(site, "left_side"), int_attr(site, "lower"),
                        int_attr(site, "unit_diagonal"), "NTC"[form - 1]);
}

// --- Random numbers ---

static Port lower_random_bits(Site *site) {
  EXPECT(site->e, site->num_results == 2, "It has the wrong number of results");
  Site bits = *site;
  bits.results++;
  return give_outputs(
      site, build_random_bits(site->e, size_constant(site->e, int_attr(site, "rng_algorithm")), INPUT(0),
                              result_sizes(&bits), result_dtype(&bits)));
}

static Port lower_rng(Site *site) {
  enum { NORMAL = 2 };
  Emitter *e = site->e;
  DType dtype = result_dtype(site);
  Port sizes = as_indices(e, INPUT(2));
  if (!dtype_in(dtype, FLOAT_TYPES))
    return cast_to(
        e, EMIT(e, "RandomUniformInt", sizes, cast_to(e, INPUT(0), DT_INT64), cast_to(e, INPUT(1), DT_INT64)),
        dtype);
  bool is_normal = int_attr(site, "rng_distribution") == NORMAL;
  Port drawn = EMIT_WITH(e, is_normal ? "RandomStandardNormal" : "RandomUniform",
                         SETTINGS(SET_TYPE("dtype", dtype)), sizes);
  return EMIT(e, "AddV2", EMIT(e, "Mul", drawn, is_normal ? INPUT(1) : EMIT(e, "Sub", INPUT(1), INPUT(0))),
              INPUT(0));
}

const Rule hlo_layer_rules[] = {
    {"dot_general", lower_dot_general, 2},
    {"dot", lower_dot, 2},
    {"einsum", lower_einsum, 2},
    {"unary_einsum", lower_einsum, 1},
    {"convolution", lower_convolution, 2},
    {"dynamic_conv", lower_convolution, 3},
    {"reduce", lower_reduce, ANY_COUNT},
    {"reduce_window", lower_reduce_window, ANY_COUNT},
    {"select_and_scatter", lower_select_and_scatter, 3},
    {"sort", lower_sort, ANY_COUNT},
    {"batch_norm_inference", lower_batch_norm, 5},
    {"batch_norm_training", lower_batch_norm, 3},
    {"batch_norm_grad", lower_batch_norm_grad, 5},
    {"fft", lower_fft, 1},
    {"cholesky", lower_cholesky, 1},
    {"triangular_solve", lower_triangular_solve, 2},
    {"rng_bit_generator", lower_random_bits, 1, WHOLE_BYTES},
    {"rng", lower_rng, 3},
    {0},
};
