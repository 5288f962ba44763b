#include "ops/sequence/ctc.h"

#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"

Status *logits_shape(const OpContext *ctx, Shape *shape) {
  const Tensor *lengths = IN(ctx->num_inputs - 1);
  TRY(shape_with_rank(ctx, 0, 3, shape));
  TRY(require_rank(ctx, ctx->num_inputs - 1, 1));
  REQUIRE_AT_RUN_TIME(shape->dims[0] != 0 && shape->dims[2] != 0,
                      "The logits need at least one time and one class, but have shape %s",
                      SHAPE_TEXT(shape));
  // The loss and the decoders report this under different codes.
  REQUIRE_OR(ctx->num_inputs > 2 ? INVALID_ARGUMENT : FAILED_PRECONDITION,
             dims_compatible(shape->dims[1], tensor_dim(lengths, 0)),
             "There are %jd sequence lengths for a batch of %jd", tensor_dim(lengths, 0), shape->dims[1]);
  shape->dims[1] = MAX(shape->dims[1], tensor_dim(lengths, 0));
  return OK;
}

Status *read_logits(const OpContext *ctx, Logits *logits) {
  *logits = (Logits){.tensor = IN(0),
                     .lengths = IN(ctx->num_inputs - 1)->data,
                     .times = tensor_dim(IN(0), 0),
                     .batch = tensor_dim(IN(0), 1),
                     .classes = tensor_dim(IN(0), 2)};
  for (int64_t i = 0; i < logits->batch; i++) {
    REQUIRE(logits->lengths[i] >= 0, "sequence_length(%jd) is negative", i);
    REQUIRE_OR(ctx->num_inputs > 2 ? INVALID_ARGUMENT : FAILED_PRECONDITION,
               logits->lengths[i] <= logits->times, "sequence_length(%jd) must be at most %jd", i,
               logits->times);
  }
  return OK;
}

void log_probabilities(const Logits *logits, int64_t time, int64_t sequence, double *into) {
  convert_row(DT_DOUBLE, into, logits->tensor->dtype,
              tensor_at(logits->tensor, (time * logits->batch + sequence) * logits->classes),
              logits->classes);
  double largest = into[0], total = 0;
  for (int64_t i = 1; i < logits->classes; i++) largest = MAX(largest, into[i]);
  for (int64_t i = 0; i < logits->classes; i++) total += exp(into[i] - largest);
  double offset = largest + log(total);
  for (int64_t i = 0; i < logits->classes; i++) into[i] -= offset;
}
