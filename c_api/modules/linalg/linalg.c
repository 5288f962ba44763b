// LAPACK behind the table of core/module/linalg.h.
#include "modules/linalg/blas.h"

typedef void Potrf(Char, Int, void *, Int, int *, size_t);
typedef void Getrf(Int, Int, void *, Int, int *, int *);
typedef void Getrs(Char, Int, Int, const void *, Int, Int, void *, Int, int *, size_t);
typedef void Geqrf(Int, Int, void *, Int, void *, void *, Int, int *);
typedef void Orgqr(Int, Int, Int, void *, Int, const void *, void *, Int, int *);
typedef void Gehrd(Int, Int, Int, void *, Int, void *, void *, Int, int *);
typedef void Sytrd(Char, Int, void *, Int, double *, double *, void *, void *, Int, int *, size_t);
typedef void Gtsv(Int, Int, void *, void *, void *, void *, Int, int *);
Gemm zgemm_;
Trsm ztrsm_;
Potrf dpotrf_, dpotf2_, zpotrf_;
Getrf dgetrf_, dgetf2_, zgetrf_;
Getrs dgetrs_, zgetrs_;
Geqrf dgeqrf_, zgeqrf_;
Orgqr dorgqr_, zungqr_;
Gehrd dgehrd_, zgehrd_;
Sytrd dsytrd_, zhetrd_;
Gtsv dgtsv_, zgtsv_;
void dgeev_(Char, Char, Int, void *, Int, double *, double *, void *, Int, void *, Int, void *, Int, int *,
            size_t, size_t);
void zgeev_(Char, Char, Int, void *, Int, void *, void *, Int, void *, Int, void *, Int, double *, int *,
            size_t, size_t);
void dgees_(Char, Char, void *, Int, void *, Int, int *, double *, double *, void *, Int, void *, Int, int *,
            int *, size_t, size_t);
void zgees_(Char, Char, void *, Int, void *, Int, int *, void *, void *, Int, void *, Int, double *, int *,
            int *, size_t, size_t);
void dgesdd_(Char, Int, Int, void *, Int, double *, void *, Int, void *, Int, void *, Int, int *, int *,
             size_t);
void zgesdd_(Char, Int, Int, void *, Int, double *, void *, Int, void *, Int, void *, Int, double *, int *,
             int *, size_t);
void dsyevd_(Char, Char, Int, void *, Int, double *, void *, Int, int *, Int, int *, size_t, size_t);
void zheevd_(Char, Char, Int, void *, Int, double *, void *, Int, double *, Int, int *, Int, int *, size_t,
             size_t);
void dgelsy_(Int, Int, Int, void *, Int, void *, Int, int *, const double *, int *, void *, Int, int *);
void zgelsy_(Int, Int, Int, void *, Int, void *, Int, int *, const double *, int *, void *, Int, double *,
             int *);

static const ModuleHost *host;
static const double ONE[2] = {1, 0}, ZERO[2] = {0, 0};

static Char form(bool adjoint) { return adjoint ? "C" : "N"; }
// For these, cutting into blocks costs more than it saves.
static bool is_small(const DenseMatrix *a) { return a->rows <= 24; }
static size_t element_size(const DenseMatrix *a) { return (1 + a->is_complex) * sizeof(double); }

static void multiply(const DenseMatrix *a, bool adjoint_a, const DenseMatrix *b, bool adjoint_b,
                     DenseMatrix *out) {
  (a->is_complex ? zgemm_ : dgemm_)(form(adjoint_a), form(adjoint_b), &out->rows, &out->columns,
                                    adjoint_a ? &a->rows : &a->columns, ONE, a->data, &a->rows, b->data,
                                    &b->rows, ZERO, out->data, &out->rows, 1, 1);
}

static bool cholesky(DenseMatrix *a) {
  int info = 0;
  (a->is_complex ? zpotrf_ : is_small(a) ? dpotf2_ : dpotrf_)("L", &a->rows, a->data, &a->rows, &info, 1);
  return !info;
}

static bool factor_lu(DenseMatrix *a, int *pivots) {
  int info = 0;
  (a->is_complex ? zgetrf_
   : is_small(a) ? dgetf2_
                 : dgetrf_)(&a->rows, &a->columns, a->data, &a->rows, pivots, &info);
  return !info;
}

static void solve_lu(const DenseMatrix *a, const int *pivots, bool adjoint, DenseMatrix *b) {
  (a->is_complex ? zgetrs_ : dgetrs_)(form(adjoint), &a->rows, &b->columns, a->data, &a->rows, pivots,
                                      b->data, &b->rows, &(int){0}, 1);
}

static void solve_triangle(const DenseMatrix *a, bool lower, bool adjoint, DenseMatrix *b) {
  (a->is_complex ? ztrsm_ : dtrsm_)("L", lower ? "L" : "U", form(adjoint), "N", &b->rows, &b->columns, ONE,
                                    a->data, &a->rows, b->data, &b->rows, 1, 1, 1, 1);
}

// A routine is called twice: first with a size of -1, to ask how much memory it wants.
typedef struct Work {
  double asked[2];
  void *memory;
  int size, info;
  double *reals;
  int *ints;
} Work;

static void work_free(Work *work) {
  if (work->memory != work->asked) host->mem_free(work->memory);
  host->mem_free(work->reals);
  host->mem_free(work->ints);
}

static bool work_begin(Work *work, int64_t reals, int64_t ints) {
  work->memory = work->asked;
  work->size = -1;
  work->reals = host->mem_alloc((size_t)reals * sizeof(double));
  work->ints = host->mem_alloc((size_t)ints * sizeof(int));
  if (work->ints) memset(work->ints, 0, (size_t)ints * sizeof(int));
  return work->reals && work->ints;
}

// Whether there is a call still to make.
static bool work_continues(Work *work, const DenseMatrix *a) {
  if (work->size >= 0 || work->asked[0] > INT32_MAX) return false;
  work->size = (int)MAX(work->asked[0], 1);
  work->memory = host->mem_alloc((size_t)work->size * element_size(a));
  return work->memory;
}

static Status *work_result(const Work *work) {
  if (!work->memory || work->size < 0) return host->out_of_memory();
  return work->info ? host->fail(INVALID_ARGUMENT, "The decomposition did not converge") : OK;
}

static Status *householder(DenseMatrix *a, void *factors) {
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, 0, 0)) return host->out_of_memory();
  do {
    (a->is_complex ? zgeqrf_ : dgeqrf_)(&a->rows, &a->columns, a->data, &a->rows, factors, w.memory, &w.size,
                                        &w.info);
  } while (work_continues(&w, a));
  return work_result(&w);
}

static Status *multiply_reflections(DenseMatrix *a, const void *factors, int count) {
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, 0, 0)) return host->out_of_memory();
  do {
    (a->is_complex ? zungqr_ : dorgqr_)(&a->rows, &a->columns, &count, a->data, &a->rows, factors, w.memory,
                                        &w.size, &w.info);
  } while (work_continues(&w, a));
  return work_result(&w);
}

static Status *qr(DenseMatrix *a, DenseMatrix *q) {
  int side = MIN(a->rows, a->columns);
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, 2 * (int64_t)side, 0)) return host->out_of_memory();
  TRY(householder(a, w.reals));
  memcpy(q->data, a->data, (size_t)a->rows * (size_t)side * element_size(a));
  return multiply_reflections(q, w.reals, side);
}

static Status *hessenberg(DenseMatrix *a, int low, int high, void *factors) {
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, 0, 0)) return host->out_of_memory();
  do {
    (a->is_complex ? zgehrd_ : dgehrd_)(&a->rows, &low, &high, a->data, &a->rows, factors, w.memory, &w.size,
                                        &w.info);
  } while (work_continues(&w, a));
  return work_result(&w);
}

static Status *tridiagonal(DenseMatrix *a, bool lower, double *diagonal, double *beside, void *factors) {
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, 0, 0)) return host->out_of_memory();
  do {
    (a->is_complex ? zhetrd_ : dsytrd_)(lower ? "L" : "U", &a->rows, a->data, &a->rows, diagonal, beside,
                                        factors, w.memory, &w.size, &w.info, 1);
  } while (work_continues(&w, a));
  return work_result(&w);
}

static Status *general_eigen(DenseMatrix *a, double *values, DenseMatrix *left, DenseMatrix *right) {
  int n = a->rows;
  Char left_job = left ? "V" : "N", right_job = right ? "V" : "N";
  void *left_data = (left ? left : a)->data, *right_data = (right ? right : a)->data;
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, 2 * (int64_t)n, 0)) return host->out_of_memory();
  do {
    if (a->is_complex)
      zgeev_(left_job, right_job, &n, a->data, &n, values, left_data, &n, right_data, &n, w.memory, &w.size,
             w.reals, &w.info, 1, 1);
    else
      dgeev_(left_job, right_job, &n, a->data, &n, values, values + n, left_data, &n, right_data, &n,
             w.memory, &w.size, &w.info, 1, 1);
  } while (work_continues(&w, a));
  return work_result(&w);
}

static Status *schur(DenseMatrix *a, double *values, DenseMatrix *vectors) {
  int n = a->rows, sorted = 0;
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, n, n)) return host->out_of_memory();
  do {
    if (a->is_complex)
      zgees_("V", "N", NULL, &n, a->data, &n, &sorted, values, vectors->data, &n, w.memory, &w.size, w.reals,
             w.ints, &w.info, 1, 1);
    else
      dgees_("V", "N", NULL, &n, a->data, &n, &sorted, values, values + n, vectors->data, &n, w.memory,
             &w.size, w.ints, &w.info, 1, 1);
  } while (work_continues(&w, a));
  return work_result(&w);
}

static bool solve_diagonals(DenseMatrix *diagonals, DenseMatrix *b) {
  int info = 0;
  char *below = diagonals->data;
  size_t size = element_size(b), column = (size_t)b->rows * size;
  (b->is_complex ? zgtsv_ : dgtsv_)(&b->rows, &b->columns, below + size, below + column, below + 2 * column,
                                    b->data, &b->rows, &info);
  return !info;
}

static Status *svd(DenseMatrix *a, double *values, DenseMatrix *u, DenseMatrix *v_adjoint) {
  int64_t shorter = MIN(a->rows, a->columns), longer = MAX(a->rows, a->columns);
  Char job = !u ? "N" : u->columns == a->rows && v_adjoint->rows == a->columns ? "A" : "S";
  int64_t reals = shorter * (u ? MAX(5 * shorter + 7, 2 * (longer + shorter) + 1) : 7);
  if (!u) {  // Neither is touched then.
    u = a;
    v_adjoint = a;
  }
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, a->is_complex ? reals : 0, 8 * shorter)) return host->out_of_memory();
  do {
    if (a->is_complex)
      zgesdd_(job, &a->rows, &a->columns, a->data, &a->rows, values, u->data, &u->rows, v_adjoint->data,
              &v_adjoint->rows, w.memory, &w.size, w.reals, w.ints, &w.info, 1);
    else
      dgesdd_(job, &a->rows, &a->columns, a->data, &a->rows, values, u->data, &u->rows, v_adjoint->data,
              &v_adjoint->rows, w.memory, &w.size, w.ints, &w.info, 1);
  } while (work_continues(&w, a));
  return work_result(&w);
}

static Status *eigen(DenseMatrix *a, double *values, bool with_vectors) {
  int n = a->rows, reals = 1 + 5 * n + with_vectors * 2 * n * n, ints = 3 + 5 * n;
  Char job = with_vectors ? "V" : "N";
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, a->is_complex ? reals : 0, ints)) return host->out_of_memory();
  do {
    if (a->is_complex)
      zheevd_(job, "L", &n, a->data, &n, values, w.memory, &w.size, w.reals, &reals, w.ints, &ints, &w.info,
              1, 1);
    else
      dsyevd_(job, "L", &n, a->data, &n, values, w.memory, &w.size, w.ints, &ints, &w.info, 1, 1);
  } while (work_continues(&w, a));
  return work_result(&w);
}

static Status *least_squares(DenseMatrix *a, double rank_tolerance, DenseMatrix *b) {
  int rank = 0;
  SCOPED(work_free) Work w = {0};
  if (!work_begin(&w, 2 * (int64_t)a->columns, a->columns)) return host->out_of_memory();
  do {
    if (a->is_complex)
      zgelsy_(&a->rows, &a->columns, &b->columns, a->data, &a->rows, b->data, &b->rows, w.ints,
              &rank_tolerance, &rank, w.memory, &w.size, w.reals, &w.info);
    else
      dgelsy_(&a->rows, &a->columns, &b->columns, a->data, &a->rows, b->data, &b->rows, w.ints,
              &rank_tolerance, &rank, w.memory, &w.size, &w.info);
  } while (work_continues(&w, a));
  return work_result(&w);
}

const ModuleHeader *pytfc_module_entry(const ModuleHost *given) {
  static const LinalgModule table = {
      .header = {MODULE_VERSION},
      .lend_product = lend_product,
      .multiply = multiply,
      .cholesky = cholesky,
      .factor_lu = factor_lu,
      .solve_lu = solve_lu,
      .solve_triangle = solve_triangle,
      .qr = qr,
      .svd = svd,
      .eigen = eigen,
      .least_squares = least_squares,
      .householder = householder,
      .hessenberg = hessenberg,
      .tridiagonal = tridiagonal,
      .multiply_reflections = multiply_reflections,
      .general_eigen = general_eigen,
      .schur = schur,
      .solve_diagonals = solve_diagonals,
  };
  host = given;
  return &table.header;
}
