// Summaries for TensorBoard: as strings (version 1), and written to event files.
#include <float.h>
#include <math.h>

#include "core/tensor/tensor_proto.h"
#include "ops/drivers/arguments.h"
#include "ops/io/event_file.h"
#include "ops/io/paths.h"
#include "ops/string/text.h"

enum { VALUE_FIELD = 1, TAG_FIELD = 1 };

// Each of these appends to an encoded Summary.
typedef Status *(*Summarizer)(const Tensor *tags, const Tensor *values, const Tensor *metadata,
                              StrBuilder *summary);

static Status *add_value(const PbSummaryValue *value, StrBuilder *summary) {
  size_t begun = wire_begin(summary, VALUE_FIELD);
  pb_encode(pb_SummaryValue(), value, summary);
  wire_end(summary, begun);
  TRY_ALLOC(!summary->failed);
  return OK;
}

static Status *add_scalars(const Tensor *tags, const Tensor *values, const Tensor *metadata,
                           StrBuilder *summary) {
  REQUIRE(shape_equal(&tags->shape, &values->shape), "tags and values are not the same shape: %s != %s",
          SHAPE_TEXT(&tags->shape), SHAPE_TEXT(&values->shape));
  for (int64_t i = 0; i < tensor_count(tags); i++)
    TRY(add_value(&(PbSummaryValue){.tag = tensor_str(tags, i),
                                    .simple_value = (float)tensor_real(values, i),
                                    .has_simple_value = true},
                  summary));
  return OK;
}

// The buckets' upper limits grow by a tenth from 1e-12 to 1e20, on both sides of zero.
enum { LIMITS_PER_SIDE = 775, BUCKETS = 2 * LIMITS_PER_SIDE + 1 };

static void fill_limits(double *limits) {
  double *zero = limits + LIMITS_PER_SIDE;
  zero[0] = 0;
  for (int i = 1; i <= LIMITS_PER_SIDE; i++) {
    zero[i] = i == 1 ? 1e-12 : i == LIMITS_PER_SIDE ? DBL_MAX : zero[i - 1] * 1.1;
    zero[-i] = -zero[i];
  }
}

static size_t bucket_of(const double *limits, double value) {
  size_t low = 0;
  for (size_t count = BUCKETS; count > 1; count -= count / 2)
    low += limits[low + count / 2 - 1] <= value ? count / 2 : 0;
  return low;
}

static Status *add_histogram(const Tensor *tag, const Tensor *values, const Tensor *metadata,
                             StrBuilder *summary) {
  REQUIRE(tensor_rank(tag) == 0, "tags must be scalar");
  double limits[BUCKETS], counts[BUCKETS] = {0};
  fill_limits(limits);
  int64_t count = tensor_count(values);
  PbHistogramProto histogram = {.min = DBL_MAX, .max = -DBL_MAX, .num = (double)count};
  for (int64_t i = 0; i < count; i++) {
    double value = tensor_real(values, i);
    REQUIRE(isfinite(value), "%s in summary histogram for: %.*s", isnan(value) ? "Nan" : "Infinity",
            STR_ARGS(tensor_str(tag, 0)));
    counts[bucket_of(limits, value)]++;
    histogram.min = MIN(histogram.min, value);
    histogram.max = MAX(histogram.max, value);
    histogram.sum += value;
    histogram.sum_squares += value * value;
  }
  // A run of empty buckets becomes one.
  size_t kept = 0;
  for (size_t i = 0; i < BUCKETS; i++) {
    if (counts[i] == 0 && i + 1 < BUCKETS && counts[i + 1] == 0) continue;
    limits[kept] = limits[i];
    counts[kept++] = counts[i];
  }
  histogram.bucket_limit.items = limits;
  histogram.bucket.items = counts;
  histogram.bucket_limit.count = kept;
  histogram.bucket.count = kept;
  return add_value(&(PbSummaryValue){.tag = tensor_str(tag, 0), .histo = &histogram}, summary);
}

static Status *add_tensor(const Tensor *tag, const Tensor *values, const Tensor *metadata,
                          StrBuilder *summary) {
  REQUIRE(tensor_rank(tag) == 0 && (!metadata || tensor_rank(metadata) == 0),
          "tag and summary_metadata must be scalars");
  SCOPED(arena_free) Arena arena = {0};
  PbTensorProto proto = {0};
  TRY((values->dtype == DT_STRING ? tensor_to_proto : tensor_to_packed_proto)(values, &arena, &proto));
  Str notes = metadata ? tensor_str(metadata, 0) : (Str){0};
  return add_value(&(PbSummaryValue){.tag = tensor_str(tag, 0), .tensor = &proto, .metadata = notes},
                   summary);
}

static Status *add_encoded(const Tensor *summaries, Map *tags, StrBuilder *summary) {
  for (int64_t i = 0; i < tensor_count(summaries); i++) {
    SCOPED(arena_free) Arena arena = {0};
    PbSummary proto = {0};
    TRY(status_prefix(PB_DECODE(Summary, tensor_str(summaries, i), &arena, &proto),
                      "Could not parse one of the summary inputs: "));
    VEC_EACH (value, &proto.value) {
      Str tag = wire_find_bytes(*value, TAG_FIELD);
      REQUIRE(!tags || !tag.size || !map_get(tags, tag), "Duplicate tag %.*s found in summary inputs",
              STR_ARGS(tag));
      TRY_ALLOC(!tags || map_put(tags, tag, summary));
      wire_write_bytes(summary, VALUE_FIELD, *value);
    }
  }
  TRY_ALLOC(!summary->failed);
  return OK;
}

enum { SCALARS, HISTOGRAM, TENSOR, ENCODED };
static const Summarizer summarizers[] = {add_scalars, add_histogram, add_tensor};

static Status *run_summary(OpContext *ctx) {
  SCOPED(builder_free) StrBuilder summary = {0};
  TRY(summarizers[ctx->op->variant](IN(0), IN(1), IN(ctx->num_inputs - 1), &summary));
  return set_built(OUT(0), 0, &summary);
}

static Status *run_merge(OpContext *ctx) {
  SCOPED(builder_free) StrBuilder summary = {0};
  SCOPED(map_free) Map tags = {0};
  for (int i = 0; i < ctx->num_inputs; i++) TRY(add_encoded(IN(i), &tags, &summary));
  return set_built(OUT(0), 0, &summary);
}

// --- Writers ---

static Status *prepare_writer(Kernel *kernel, void *state) {
  return kernel_resource(kernel, false, &event_file_type, NULL, NULL, state);
}

// Each run of an anonymous writer's op gives a new one.
static Status *run_writer(OpContext *ctx) {
  SCOPED(object_release_scoped) EventFile *own = NULL;
  if (attr_is(ctx->attrs, "shared_name", ANONYMOUS_RESOURCE))
    TRY(prepare_writer((Kernel *)ctx->kernel, &own));
  return op_output_object(ctx, 0, own ? own : *(EventFile **)ctx->kernel->state);
}

static Status *run_create(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  EventFile *events = NULL;
  const char *directory = NULL, *suffix = NULL;
  TRY(tensor_object(IN(0), &event_file_type, &events));
  TRY(op_path(ctx, tensor_str(IN(1), 0), &directory));
  TRY(op_path(ctx, tensor_str(IN(4), 0), &suffix));
  return event_file_open(events, directory, suffix, tensor_int(IN(2), 0), tensor_int(IN(3), 0));
}

static Status *shape_write(OpContext *ctx) { return require_scalars(ctx, 0, 2); }

static Status *run_write(OpContext *ctx) {
  int kind = ctx->op->variant;
  EventFile *events = NULL;
  SCOPED(builder_free) StrBuilder summary = {0};
  TRY(tensor_object(IN(0), &event_file_type, &events));
  if (kind == ENCODED) {
    TRY(add_encoded(IN(2), NULL, &summary));
  } else if (kind == TENSOR) {
    // A writer leaves out empty metadata, where TensorSummaryV2 keeps the field.
    bool is_empty = tensor_rank(IN(4)) == 0 && !tensor_str(IN(4), 0).size;
    TRY(add_tensor(IN(3), IN(2), is_empty ? NULL : IN(4), &summary));
  } else {
    TRY(summarizers[kind](IN(2), IN(3), NULL, &summary));
  }
  return event_file_write(events, tensor_int(IN(1), 0), builder_str(&summary));
}

static Status *run_flush_or_close(OpContext *ctx) {
  EventFile *events = NULL;
  TRY(tensor_object(IN(0), &event_file_type, &events));
  return ctx->op->variant ? event_file_close(events) : event_file_flush(events);
}

OP_FAMILY(summary_ops,  //
          {"ScalarSummary", shape_scalars, run_summary, .variant = SCALARS},
          {"HistogramSummary", shape_scalars, run_summary, .variant = HISTOGRAM},
          {"TensorSummaryV2", shape_scalars, run_summary, .variant = TENSOR},
          {"MergeSummary", shape_scalars, run_merge},
          {"SummaryWriter", shape_scalars, run_writer, .flags = OP_OWN_OUTPUTS,
           .state_size = sizeof(EventFile *), .prepare = prepare_writer, .destroy = object_release_scoped},
          {"CreateSummaryFileWriter", shape_all_scalars, run_create, 0, OP_READS_RESOURCES},
          {"WriteScalarSummary", shape_write, run_write, 0, OP_READS_RESOURCES, SCALARS},
          {"WriteHistogramSummary", shape_write, run_write, 0, OP_READS_RESOURCES, HISTOGRAM},
          {"WriteSummary", shape_write, run_write, 0, OP_READS_RESOURCES, TENSOR},
          {"WriteRawProtoSummary", shape_write, run_write, 0, OP_READS_RESOURCES, ENCODED},
          {"FlushSummaryWriter", NULL, run_flush_or_close, 0, OP_READS_RESOURCES},
          {"CloseSummaryWriter", NULL, run_flush_or_close, 0, OP_READS_RESOURCES, true});
