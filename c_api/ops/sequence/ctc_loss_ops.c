// The CTC loss and its gradient, by the forward-backward algorithm. The last class is the blank.
#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/sequence/ctc.h"
#include "ops/sparse/sparse.h"

typedef struct Loss {
  Logits logits;
  const Tensor *losses, *gradient;
  bool merges_repeats;
  // Sequence i's states are states[starts[i]] up to the next start: its labels, with blanks around each.
  int64_t *starts, *states;
  double *space;
  int64_t space_size;  // For each thread.
} Loss;

static Status *shape_loss(OpContext *ctx) {
  TRY(logits_shape(ctx, OUT_SHAPE(1)));
  TRY(require_rank(ctx, 2, 1));
  *OUT_SHAPE(0) = SHAPE(OUT_SHAPE(1)->dims[1]);
  TRY(require_shape(ctx, 1, &SHAPE(tensor_dim(IN(2), 0), UNKNOWN)));
  REQUIRE_AT_RUN_TIME(OUT_SHAPE(0)->dims[0], "batch_size must not be 0");
  return at_run_time(require_shape(ctx, 1, &SHAPE(UNKNOWN, 2)));
}

// A label of the blank or above ends its sequence. One that is too long for its time gets no states.
static Status *lay_out_states(OpContext *ctx, Loss *loss) {
  int64_t batch = loss->logits.batch, blank = loss->logits.classes - 1, entry = 0, used = 0;
  Sparse labels = {.indices = IN(1)->data,
                   .dims = (int64_t[]){batch, INT64_MAX},
                   .values = IN(2),
                   .count = tensor_count(IN(2)),
                   .rank = 2};
  TRY(check_bounds(&labels));
  TRY(check_order(&labels));
  TRY_ALLOC((loss->starts = SCRATCH(int64_t, batch + 1)) &&
            (loss->states = SCRATCH(int64_t, 2 * labels.count + batch)));
  bool collapses = attr_bool(ctx->attrs, "preprocess_collapse_repeated");
  for (int64_t sequence = 0; sequence < batch; sequence++) {
    loss->starts[sequence] = used;
    int64_t first = used, previous = UNKNOWN, time = loss->logits.lengths[sequence];
    REQUIRE(entry < labels.count && sparse_index(&labels, entry)[0] == sequence,
            "Labels length is zero in batch %jd", sequence);
    loss->states[used++] = blank;
    for (; entry < labels.count && sparse_index(&labels, entry)[0] == sequence;
         previous = tensor_int(IN(2), entry++)) {
      int64_t label = tensor_int(IN(2), entry);
      REQUIRE(label >= 0 && (previous < blank || label >= blank),
              "Label %jd of sequence %jd is negative, or follows a null label", label, sequence);
      if (label >= blank || (collapses && label == previous)) continue;
      loss->states[used++] = label;
      loss->states[used++] = blank;
    }
    if (time && (used - first) / 2 <= time) continue;
    REQUIRE((used - first) / 2 <= time || attr_bool(ctx->attrs, "ignore_longer_outputs_than_inputs"),
            "Not enough time for target transition sequence %jd (required: %jd, available: %jd)", sequence,
            (used - first) / 2, time);
    used = first;
  }
  loss->starts[batch] = used;
  return OK;
}

// The log-probability of reaching state `at` from those of the step before. `way` is 1 forwards and -1
// backwards.
static double arrivals(const Loss *loss, const int64_t *states, int64_t count, const double *before,
                       int64_t at, int way) {
  bool is_blank = at % 2 == 0;
  int64_t one = at - way, two = one - way;
  double terms[] = {
      loss->merges_repeats || is_blank ? before[at] : -INFINITY,
      one >= 0 && one < count ? before[one] : -INFINITY,
      !is_blank && two >= 0 && two < count && !(loss->merges_repeats && states[two] == states[at])
          ? before[two]
          : -INFINITY};
  double largest = MAX(MAX(terms[0], terms[1]), terms[2]), total = 0;
  if (largest == -INFINITY) return largest;
  for (int i = 0; i < 3; i++)
    total += terms[i] == largest ? 1 : terms[i] == -INFINITY ? 0 : exp(terms[i] - largest);
  return largest + log(total);
}

static double sequence_loss(const Loss *loss, int64_t sequence, double *space) {
  const int64_t *states = loss->states + loss->starts[sequence];
  int64_t count = loss->starts[sequence + 1] - loss->starts[sequence], times = loss->logits.lengths[sequence],
          classes = loss->logits.classes;
  double *logs = space, *forward = logs + times * classes, *later = forward + times * count,
         *now = later + count;
  for (int64_t time = 0; time < times; time++) {
    log_probabilities(&loss->logits, time, sequence, logs + time * classes);
    for (int64_t at = 0; at < count; at++)
      forward[time * count + at] = logs[time * classes + states[at]] +
                                   (time ? arrivals(loss, states, count, forward + (time - 1) * count, at, 1)
                                    : at < 2 ? 0
                                             : -INFINITY);
  }
  double total = log_add(forward[times * count - 1], count > 1 ? forward[times * count - 2] : -INFINITY);
  for (int64_t time = times - 1; time >= 0; time--) {
    double *row = logs + time * classes, *shares = forward + time * count;
    for (int64_t at = 0; at < count; at++) {
      double backward = time + 1 < times  ? arrivals(loss, states, count, later, at, -1)
                        : at >= count - 2 ? 0
                                          : -INFINITY;
      shares[at] += backward - total;
      now[at] = backward + row[states[at]];
    }
    SWAP(now, later);
    for (int64_t i = 0; i < classes; i++) row[i] = exp(row[i]);
    for (int64_t at = 0; at < count && total != -INFINITY; at++) row[states[at]] -= exp(shares[at]);
    convert_row(loss->gradient->dtype,
                tensor_at(loss->gradient, (time * loss->logits.batch + sequence) * classes), DT_DOUBLE, row,
                classes);
  }
  return -total;
}

static void compute_losses(void *context, int64_t begin, int64_t end, int worker) {
  const Loss *loss = context;
  for (int64_t sequence = begin; sequence < end; sequence++) {
    double value = loss->starts[sequence] < loss->starts[sequence + 1]
                       ? sequence_loss(loss, sequence, loss->space + worker * loss->space_size)
                       : 0;
    convert_row(loss->losses->dtype, tensor_at(loss->losses, sequence), DT_DOUBLE, &value, 1);
  }
}

static Status *run_loss(OpContext *ctx) {
  Loss loss = {
      .losses = OUT(0), .gradient = OUT(1), .merges_repeats = attr_bool(ctx->attrs, "ctc_merge_repeated")};
  TRY(read_logits(ctx, &loss.logits));
  TRY(lay_out_states(ctx, &loss));
  for (int64_t i = 0; i < loss.logits.batch; i++) {
    int64_t size = dim_multiply(loss.logits.lengths[i] + (int64_t)2,
                                loss.logits.classes + loss.starts[i + 1] - loss.starts[i]);
    loss.space_size = MAX(loss.space_size, size);
  }
  int threads = (int)MIN(ctx->run->threads, loss.logits.batch);
  TRY_ALLOC(loss.space = SCRATCH(double, dim_multiply(loss.space_size, threads)));
  memset(OUT(1)->data, 0, tensor_bytes(OUT(1)));
  parallel_for(threads, loss.logits.batch, 80 * (double)loss.space_size, compute_losses, &loss);
  return OK;
}

OP_FAMILY(ctc_loss_ops, {"CTCLoss", shape_loss, run_loss});
