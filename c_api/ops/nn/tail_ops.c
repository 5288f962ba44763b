// A tail with no product before it: one pass in place of several.
#include "ops/nn/bridge.h"

enum { FLAT_ROW = 256 };

static Status *shape_tail(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  TRY(shape_unchanged(ctx));
  return check_tail(ctx, 1);
}

typedef struct TailJob {
  Output output;
  const float *input;
} TailJob;

static void finish_rows(void *context, int64_t begin, int64_t end, int worker) {
  const TailJob *job = context;
  Output part = output_at(&job->output, begin, 0);
  output_store(&part, job->input + begin * part.stride, end - begin, part.stride);
}

static Status *run_tail(OpContext *ctx) {
  if (op_owns_input(ctx, 0))
    op_share(ctx, 0, IN(0));
  else
    TRY(op_alloc(ctx, 0, IN_SHAPE(0)));
  int64_t count = tensor_count(IN(0));
  if (!count) return OK;
  TailJob job = {fused_output(ctx, 1), IN(0)->data};
  Tail *tail = &job.output.tail;
  if (!tail->scale && !tail->bias && !tail->slopes) job.output.stride = tail->residual_stride = FLAT_ROW;
  int64_t width = job.output.stride, rows = count / width;
  parallel_for(ctx->run->threads, rows, (double)width * (0.3 + floats_unary_cycles(tail->activation)),
               finish_rows, &job);
  Output rest = output_at(&job.output, rows, 0);
  if (count % width) output_store(&rest, job.input + rows * width, 1, count % width);
  return OK;
}

OP_FAMILY(tail_ops, {"_TFCTail", shape_tail, run_tail, .flags = OP_OWN_OUTPUTS});
