// A product along one axis with a matrix that is mostly zeros, which is how JAX resizes an image.
#include <math.h>

#include "base/pool.h"
#include "base/work.h"
#include "compute/conv/resize.h"
#include "compute/elementwise/vector_math.h"
#include "ops/drivers/arguments.h"

enum { IMAGES, MATRIX };

static int resampled_axis(const OpContext *ctx) { return (int)attr_int(ctx->attrs, "axis"); }

static Status *shape_resample(OpContext *ctx) {
  int axis = resampled_axis(ctx);
  TRY(require_rank_between(ctx, IMAGES, axis + 1, MAX_RANK));
  TRY(require_shape(ctx, MATRIX, &SHAPE(tensor_dim(IN(IMAGES), axis), UNKNOWN)));
  *OUT_SHAPE(0) = *IN_SHAPE(IMAGES);
  if (OUT_SHAPE(0)->rank != UNKNOWN) OUT_SHAPE(0)->dims[axis] = tensor_dim(IN(MATRIX), 1);
  return OK;
}

typedef struct Resampling {
  const float *images;
  float *out;
  Around around;
  int64_t width;
  Term *terms;
  int64_t *starts;  // Of each column's terms, and then their end.
} Resampling;

// The matrix is read along its rows, once to count each column's terms and once to list them.
static Status *list_terms(OpContext *ctx, bool keeps_zeros, Resampling *r) {
  const float *matrix = IN(MATRIX)->data;
  int64_t *next = SCRATCH(int64_t, r->width);
  r->starts = SCRATCH(int64_t, r->width + 1);
  TRY_ALLOC(next && r->starts);
  memset(r->starts, 0, (size_t)(r->width + 1) * sizeof *r->starts);
  for (int64_t row = 0; row < r->around.length; row++)
    for (int64_t column = 0; column < r->width; column++)
      r->starts[column + 1] += keeps_zeros || matrix[row * r->width + column] != 0;
  for (int64_t column = 0; column < r->width; column++) {
    next[column] = r->starts[column];
    r->starts[column + 1] += r->starts[column];
  }
  TRY_ALLOC(r->terms = SCRATCH(Term, r->starts[r->width]));
  for (int64_t row = 0; row < r->around.length; row++)
    for (int64_t column = 0; column < r->width; column++) {
      float weight = matrix[row * r->width + column];
      if (keeps_zeros || weight != 0) r->terms[next[column]++] = (Term){row, weight};
    }
  return OK;
}

static void resample_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Resampling *r = context;
  int64_t inner = r->around.inner;
  for (int64_t row = begin, count; row < end && !work_should_stop(); row += count) {
    int64_t image = row / r->width, column = row % r->width;
    count = MIN(end - row, r->width - column);
    ISA_PICK(resize_loops)
        ->sum_terms(r->out + row * inner, r->images + image * r->around.length * inner, r->terms,
                    r->starts + column, count, inner);
  }
}

static Status *run_resample(OpContext *ctx) {
  if (!tensor_count(OUT(0))) return OK;
  Resampling r = {.images = IN(IMAGES)->data,
                  .out = OUT(0)->data,
                  .around = around_axis(IN_SHAPE(IMAGES), resampled_axis(ctx)),
                  .width = tensor_dim(IN(MATRIX), 1)};
  // Zero times an infinity or NaN is not zero.
  TRY(list_terms(ctx, !isfinite(floats_sum(r.images, tensor_count(IN(IMAGES)))), &r));
  double terms = (double)r.starts[r.width] / (double)r.width;
  parallel_for(ctx->run->threads, r.around.outer * r.width, (2 + terms) * (double)(r.around.inner + 8) / 8,
               resample_rows, &r);
  return OK;
}

OP_FAMILY(hlo_resample_ops, {"_HloResample", shape_resample, run_resample});
