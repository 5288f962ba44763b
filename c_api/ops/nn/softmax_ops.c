// Softmax, and the losses.
#include <math.h>

#include "compute/elementwise/vector_math.h"
#include "core/op/kernel.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/strided.h"

enum { SOFTMAX, LOG_SOFTMAX };
enum { BLOCK_ELEMENTS = 4096, PIECE = 256 };

static void doubles_softmax(int kind, double *out, const double *in, int64_t rows, int64_t width) {
  for (; rows > 0; rows--, in += width, out += width) {
    double top = in[0], sum = 0;
    for (int64_t i = 1; i < width; i++) top = MAX(top, in[i]);
    for (int64_t i = 0; i < width; i++) out[i] = in[i] - top;
    for (int64_t first = 0; first < width; first += PIECE) {
      double own[PIECE], *powers = kind == SOFTMAX ? out + first : own;
      int64_t count = MIN(PIECE, width - first);
      doubles_unary(UNARY_EXP, powers, out + first, count);
      for (int64_t i = 0; i < count; i++) sum += powers[i];
    }
    double correction = kind == SOFTMAX ? 1 / sum : log(sum);
    for (int64_t i = 0; i < width; i++) out[i] = kind == SOFTMAX ? out[i] * correction : out[i] - correction;
  }
}

static void softmax(int kind, const Tensor *out, const Tensor *in, int64_t begin, int64_t end) {
  int64_t width = tensor_dim(in, -1);
  void *to = tensor_at(out, begin * width), *from = tensor_at(in, begin * width);
  if (in->dtype == DT_DOUBLE)
    doubles_softmax(kind, to, from, end - begin, width);
  else
    (kind == SOFTMAX ? floats_softmax : floats_log_softmax)(to, from, end - begin, width);
}

static double row_cycles(const Tensor *logits) {
  return 60 + (double)tensor_dim(logits, -1) * (logits->dtype == DT_DOUBLE ? 8 : 1.5);
}

static Status *shape_softmax(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  return shape_unchanged(ctx);
}

static void softmax_rows(void *context, int64_t begin, int64_t end, int worker) {
  const OpContext *ctx = context;
  softmax(ctx->op->variant, OUT(0), IN(0), begin, end);
}

static Status *run_softmax(OpContext *ctx) {
  parallel_for(ctx->run->threads, tensor_count(IN(0)) / tensor_dim(IN(0), -1), row_cycles(IN(0)),
               softmax_rows, ctx);
  return OK;
}

// --- Cross-entropy: its outputs are each row's loss, and the gradient of that for the logits ---

static Status *shape_cross_entropy(OpContext *ctx) {
  Shape *shape = OUT_SHAPE(1);
  TRY(shape_broadcast(IN_SHAPE(0), IN_SHAPE(1), shape));
  REQUIRE(rank_may_be(shape, 2), "Logits and labels must broadcast to 2 dimensions, not to %s",
          SHAPE_TEXT(shape));
  if (shape->rank == UNKNOWN) *shape = SHAPE(UNKNOWN, UNKNOWN);
  *OUT_SHAPE(0) = SHAPE(shape->dims[0]);
  return OK;
}

static Status *shape_sparse_cross_entropy(OpContext *ctx) {
  Shape *shape = OUT_SHAPE(1);
  TRY(shape_with_rank(ctx, 0, 2, shape));
  TRY(require_rank(ctx, 1, 1));
  TRY(status_suffix(dim_merge(&shape->dims[0], tensor_dim(IN(1), 0)),
                    ": there must be one label for each row of logits"));
  REQUIRE_AT_RUN_TIME(shape->dims[1], "There must be at least one class, but the logits have shape %s",
                      SHAPE_TEXT(shape));
  *OUT_SHAPE(0) = SHAPE(shape->dims[0]);
  return OK;
}

typedef struct Entropy {
  Tensor logits, labels;   // Both as large as the gradient,
  const int64_t *classes;  // unless these stand for the labels.
  const Tensor *losses, *gradient;
} Entropy;

static double doubles_dot(const double *a, const double *b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define DEFINE_ENTROPY(name, T, dot)                                                                  \
  static void name(const Entropy *e, int64_t begin, int64_t end) {                                    \
    int64_t width = tensor_dim(e->gradient, 1);                                                       \
    const T *labels = e->labels.data;                                                                 \
    T *gradient = e->gradient->data, *losses = e->losses->data;                                       \
    softmax(LOG_SOFTMAX, e->gradient, &e->logits, begin, end);                                        \
    for (int64_t row = begin, at = begin * width; row < end; row++, at += width)                      \
      losses[row] =                                                                                   \
          0 - (e->classes ? gradient[at + e->classes[row]] : dot(labels + at, gradient + at, width)); \
    softmax(SOFTMAX, e->gradient, &e->logits, begin, end);                                            \
    if (e->classes)                                                                                   \
      for (int64_t row = begin; row < end; row++) gradient[row * width + e->classes[row]] -= 1;       \
    else                                                                                              \
      for (int64_t i = begin * width; i < end * width; i++) gradient[i] -= labels[i];                 \
  }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_ENTROPY(floats_entropy, float, floats_dot)
DEFINE_ENTROPY(doubles_entropy, double, doubles_dot)

static void entropy_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Entropy *e = context;
  int64_t block = MAX(1, BLOCK_ELEMENTS / tensor_dim(e->gradient, 1));
  for (int64_t row = begin; row < end; row += block)
    (e->logits.dtype == DT_FLOAT ? floats_entropy : doubles_entropy)(e, row, MIN(row + block, end));
}

static Status *run_entropy(OpContext *ctx, Entropy *entropy) {
  entropy->losses = OUT(0);
  entropy->gradient = OUT(1);
  parallel_for(ctx->run->threads, tensor_count(OUT(0)), 2 * row_cycles(OUT(1)), entropy_rows, entropy);
  return OK;
}

// `matrix` holds no reference.
static Status *broadcast_matrix(OpContext *ctx, const Tensor *tensor, const Shape *shape, Tensor *matrix) {
  *matrix = (Tensor){tensor->dtype, NULL, tensor->data, *shape};
  if (tensor_count(tensor) == tensor_count(matrix)) return OK;
  matrix->data = op_scratch(ctx, tensor_count(matrix), dtype_size(tensor->dtype));
  TRY_ALLOC(matrix->data);
  int64_t strides[] = {tensor_dim(tensor, -2) > 1, tensor_dim(tensor, -1) > 1};
  return copy_strided(ctx->run->threads, tensor->dtype, shape->dims, 2, matrix->data, NULL, tensor->data,
                      strides);
}

static Status *run_cross_entropy(OpContext *ctx) {
  if (!tensor_count(OUT(1))) return op_alloc_zeros(ctx, 0, OUT_SHAPE(0));
  Entropy entropy = {0};
  TRY(broadcast_matrix(ctx, IN(0), OUT_SHAPE(1), &entropy.logits));
  TRY(broadcast_matrix(ctx, IN(1), OUT_SHAPE(1), &entropy.labels));
  return run_entropy(ctx, &entropy);
}

static Status *run_sparse_cross_entropy(OpContext *ctx) {
  Entropy entropy = {*IN(0), .classes = op_indices(ctx, IN(1))};
  TRY_ALLOC(entropy.classes);
  int64_t width = tensor_dim(IN(0), 1);
  for (int64_t row = 0; row < tensor_dim(IN(0), 0); row++)
    REQUIRE(entropy.classes[row] >= 0 && entropy.classes[row] < width,
            "Label %jd is %jd, which is outside the valid range of [0, %jd)", row, entropy.classes[row],
            width);
  return run_entropy(ctx, &entropy);
}

static Status *run_l2_loss(OpContext *ctx) {
  const void *x = IN(0)->data;
  if (IN(0)->dtype == DT_FLOAT)
    *(float *)OUT(0)->data = floats_dot(x, x, tensor_count(IN(0))) / 2;
  else
    *(double *)OUT(0)->data = doubles_dot(x, x, tensor_count(IN(0))) / 2;
  return OK;
}

OP_FAMILY(softmax_ops,  //
          {"Softmax", shape_softmax, run_softmax, FLOAT_TYPES, OP_WIDEN_HALVES | OP_IN_PLACE, SOFTMAX},
          {"LogSoftmax", shape_softmax, run_softmax, FLOAT_TYPES, OP_WIDEN_HALVES | OP_IN_PLACE, LOG_SOFTMAX},
          {"SoftmaxCrossEntropyWithLogits", shape_cross_entropy, run_cross_entropy, FLOAT_TYPES,
           OP_WIDEN_HALVES},
          {"SparseSoftmaxCrossEntropyWithLogits", shape_sparse_cross_entropy, run_sparse_cross_entropy,
           FLOAT_TYPES, OP_WIDEN_HALVES},
          {"L2Loss", shape_scalars, run_l2_loss, FLOAT_TYPES, OP_WIDEN_HALVES});
