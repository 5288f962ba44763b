// JAX's custom calls to LAPACK. Each reports a failure in its last result, from which JAX makes NaN.
#include "stablehlo/lowering/site.h"

static char option(Site *site, const char *name) { return (char)int_entry(site, backend_config(site), name); }

// Whether each matrix holds NaN or an infinity.
static Port is_not_finite(Emitter *e, Port x) {
  Port zeros = EMIT(e, "Sub", x, x);
  return EMIT(e, "Any", EMIT(e, "NotEqual", zeros, number_like(e, x, 0)), ints_constant(e, &INTS(-2, -1)));
}

// The results from the second on. The last is the report.
static Port give_rest(Site *site, Port first, const Port *rest, int count) {
  EXPECT(site->e, site->num_results == 1 + count, "It has the wrong number of results");
  for (int i = 0; i < count; i++)
    site->results[1 + i].port = cast_to(site->e, rest[i], site->results[1 + i].type->dtype);
  return first;
}

static Port lower_potrf(Site *site) {
  Emitter *e = site->e;
  bool is_lower = option(site, "uplo") == 'L';
  Port factor = EMIT(e, "Cholesky", is_lower ? INPUT(0) : adjoint(e, INPUT(0)));
  return give_rest(site, is_lower ? factor : adjoint(e, factor), PORTS(is_not_finite(e, factor)));
}

// Older versions pass a factor for the right-hand side.
static Port lower_trsm(Site *site) {
  EXPECT(site->e, site->count == 2 || site->count == 3, "It cannot take %d operands", site->count);
  Port b = site->count == 3 ? EMIT(site->e, "Mul", INPUT(1), INPUT(2)) : INPUT(1);
  return solve_triangle(site->e, INPUT(0), b, option(site, "side") == 'L', option(site, "uplo") == 'L',
                        option(site, "diag") == 'U', option(site, "trans_x"));
}

static Port lower_syevd(Site *site) {
  Emitter *e = site->e;
  Port a = option(site, "uplo") == 'L' ? INPUT(0) : adjoint(e, INPUT(0));
  a = EMIT(e, "MatrixBandPart", a, size_constant(e, -1), size_constant(e, 0));
  Port fails = is_not_finite(e, a);
  a = EMIT(e, "SelectV2", insert_axis(e, insert_axis(e, fails, -1), -1), number_like(e, a, 0), a);
  Port values = EMIT(e, "SelfAdjointEigV2", a);
  return give_rest(site, output_of(values, 1), PORTS(values, fails));
}

static Port lower_gesdd(Site *site) {
  Emitter *e = site->e;
  char mode = option(site, "mode");
  Port values = EMIT_WITH(
      e, "Svd", SETTINGS(SET_BOOL("compute_uv", mode != 'N'), SET_BOOL("full_matrices", mode == 'A')),
      INPUT(0));
  EXPECT(e, site->num_results == 5, "It has the wrong number of results");
  Port vectors[2];
  for (int i = 0; i < 2; i++) {
    // Vectors that were not asked for still have a place, of the declared shape.
    const Shape *shape = &site->results[2 + i].type->shape;
    Ints sizes = {0};
    for (int axis = 0; axis < shape->rank; axis++) ints_add(&sizes, MAX(0, shape->dims[axis]));
    vectors[i] = mode == 'N' ? EMIT(e, "Fill", ints_constant(e, &sizes), number_like(e, INPUT(0), 0))
                             : output_of(values, 1 + i);
  }
  return give_rest(site, INPUT(0),
                   PORTS(values, vectors[0], mode == 'N' ? vectors[1] : adjoint(e, vectors[1]),
                         is_not_finite(e, INPUT(0))));
}

static Port by_kernel(Site *site, const Setting *settings) {
  DType *types = EMITTER_NEW(site->e, DType, site->num_results);
  for (int i = 0; types && i < site->num_results; i++) types[i] = site->results[i].type->dtype;
  return give_outputs(
      site, emit_own(site->e, site->rule->op, settings, site->inputs, site->count, types, site->num_results));
}

static Port lower_routine(Site *site) { return by_kernel(site, NULL); }

static Port lower_gehrd(Site *site) {
  const HloAttr *config = backend_config(site);
  return by_kernel(site, SETTINGS(SET_INT("low", int_entry(site, config, "low")),
                                  SET_INT("high", int_entry(site, config, "high"))));
}

static Port lower_sytrd(Site *site) {
  return by_kernel(site, SETTINGS(SET_BOOL("lower", option(site, "uplo") == 'L')));
}

static Port lower_geev(Site *site) {
  return by_kernel(site, SETTINGS(SET_BOOL("left", option(site, "compute_left") == 'V'),
                                  SET_BOOL("right", option(site, "compute_right") == 'V')));
}

static Port lower_gees(Site *site) {
  if (option(site, "sort") != 'N')
    return refuse(site->e, UNIMPLEMENTED, "Sorted eigenvalues are not supported");
  return by_kernel(site, NULL);
}

// Its matrices are the diagonals, as single columns, and the right-hand sides.
static Port lower_gtsv(Site *site) {
  Emitter *e = site->e;
  Port diagonals[] = {INPUT(0), INPUT(1), INPUT(2)};
  Port inputs[] = {INPUT(3), emit_op(e, "Pack", SETTINGS(SET_INT("axis", -1)), diagonals, 3)};
  Port x = emit_own(e, "_HloGtsv", NULL, inputs, 2, (DType[]){dtype_of(INPUT(3)), DT_INT32}, 2);
  return give_rest(site, INPUT(0), PORTS(INPUT(1), INPUT(2), x, output_of(x, 1)));
}

static const Rule rules[] = {
    {"potrf", lower_potrf, 1},
    {"trsm", lower_trsm, ANY_COUNT},
    {"syevd", lower_syevd, 1},
    {"heevd", lower_syevd, 1},
    {"gesdd", lower_gesdd, 1},
    {"gesvd", lower_gesdd, 1},
    {"getrf", lower_routine, 1, .op = "_HloGetrf"},
    {"geqrf", lower_routine, 1, .op = "_HloGeqrf"},
    {"orgqr", lower_routine, 2, .op = "_HloOrgqr"},
    {"ungqr", lower_routine, 2, .op = "_HloOrgqr"},
    {"gehrd", lower_gehrd, 1, .op = "_HloGehrd"},
    {"sytrd", lower_sytrd, 1, .op = "_HloSytrd"},
    {"hetrd", lower_sytrd, 1, .op = "_HloSytrd"},
    {"geev", lower_geev, 1, .op = "_HloGeev"},
    {"gees", lower_gees, 1, .op = "_HloGees"},
    {"gtsv", lower_gtsv, 4},
    {0},
};

// "lapack_sgetrf_ffi" is getrf, for the type that its operand has.
const Rule *find_lapack_rule(Str target) {
  if (!str_consume(&target, "lapack_") || target.size < sizeof "s_ffi" || !str_ends_with(target, "_ffi"))
    return NULL;
  return find_rule(rules, str_slice(target, 1, target.size - strlen("_ffi")));
}
