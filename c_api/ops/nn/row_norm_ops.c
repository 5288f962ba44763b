// Local response normalisation, along the last axis.
#include "compute/elementwise/vector_math.h"
#include "core/op/kernel.h"
#include "core/op/run_time_checks.h"

enum { BLOCK_FLOATS = 2048 };

// The gradient's inputs are the output's gradient, the images and the output.
static Status *shape_local_response(OpContext *ctx) {
  int64_t radius = attr_int(ctx->attrs, "depth_radius");
  REQUIRE_AT_RUN_TIME(radius >= 0 && radius < INT32_MAX, "depth_radius is out of range: %jd", radius);
  TRY(shape_with_rank(ctx, 0, 4, OUT_SHAPE(0)));
  return shape_all_same(ctx);
}

typedef struct Response {
  const OpContext *ctx;
  int64_t depth, radius, block_rows;
  float bias, alpha, beta;
  float *work;  // Two blocks for each worker.
} Response;

static void sum_neighbours(const Response *r, float *sums, const float *terms, int64_t count) {
  memcpy(sums, terms, (size_t)count * sizeof *sums);
  for (int64_t distance = 1; distance <= r->radius; distance++) {
    for (int64_t row = 0; row < count; row += r->depth)
      floats_accumulate(sums + row, terms + row + distance, r->depth - distance);
    for (int64_t row = 0; row < count; row += r->depth)
      floats_accumulate(sums + row + distance, terms + row, r->depth - distance);
  }
}

static void raise_to_minus_beta(float *out, const float *norms, int64_t count, float beta) {
  if (beta == 1 || beta == 0.5f) {
    floats_unary(beta == 1 ? UNARY_RECIPROCAL : UNARY_RSQRT, out, norms, count);
    return;
  }
  floats_unary(UNARY_LOG, out, norms, count);
  floats_with_scalar(BINARY_MUL, out, out, -beta, count);
  floats_unary(UNARY_EXP, out, out, count);
}

static void respond(void *context, int64_t begin, int64_t end, int worker) {
  const Response *r = context;
  const OpContext *ctx = r->ctx;
  bool is_gradient = ctx->num_inputs > 1;
  float *terms = r->work + 2 * r->block_rows * r->depth * worker, *norms = terms + r->block_rows * r->depth;
  for (int64_t row = begin; row < end; row += r->block_rows) {
    int64_t first = row * r->depth, count = MIN(r->block_rows, end - row) * r->depth;
    const float *images = tensor_at(IN(is_gradient), first), *scaled = tensor_at(IN(0), first);
    float *out = tensor_at(OUT(0), first);
    floats_unary(UNARY_SQUARE, terms, images, count);
    sum_neighbours(r, norms, terms, count);
    floats_unary_loop(UNARY_AFFINE)(norms, norms, count, r->alpha, r->bias);
    raise_to_minus_beta(out, norms, count, r->beta);
    floats_binary(BINARY_MUL, out, out, scaled, count);
    if (!is_gradient) continue;
    floats_binary(BINARY_MUL, terms, scaled, tensor_at(IN(2), first), count);
    floats_binary(BINARY_DIV, terms, terms, norms, count);
    sum_neighbours(r, norms, terms, count);
    floats_binary(BINARY_MUL, norms, norms, images, count);
    floats_accumulate_scaled(out, norms, -2 * r->alpha * r->beta, count);
  }
}

static Status *run_local_response(OpContext *ctx) {
  int64_t depth = tensor_dim(IN(0), 3);
  Response r = {.ctx = ctx,
                .depth = depth,
                .radius = MIN(attr_int(ctx->attrs, "depth_radius"), depth - 1),
                .block_rows = MAX(1, BLOCK_FLOATS / depth),
                .bias = attr_float(ctx->attrs, "bias"),
                .alpha = attr_float(ctx->attrs, "alpha"),
                .beta = attr_float(ctx->attrs, "beta")};
  r.work = SCRATCH(float, 2 * r.block_rows * depth * ctx->run->threads);
  TRY_ALLOC(r.work);
  parallel_for(ctx->run->threads, tensor_count(IN(0)) / depth,
               (double)(depth + 16) * (double)(r.radius + 4) / 2, respond, &r);
  return OK;
}

OP_FAMILY(row_norm_ops,  //
          {"LRN", shape_local_response, run_local_response, HALF_TYPES | TYPE(FLOAT), OP_WIDEN_HALVES},
          {"LRNGrad", shape_local_response, run_local_response, HALF_TYPES | TYPE(FLOAT), OP_WIDEN_HALVES});
