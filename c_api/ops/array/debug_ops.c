// Ops that check values or show them.
#include <math.h>
#include <stdio.h>

#include "ops/drivers/convert.h"
#include "ops/drivers/loops.h"
#include "ops/io/paths.h"
#include "ops/string/text.h"

static void add_element(StrBuilder *text, const Tensor *tensor, int64_t index) {
  if (tensor->dtype == DT_STRING)
    builder_add(text, tensor_str(tensor, index));
  else
    add_number(text, tensor, index);
}

// Adds the elements [*next, limit) of one sub-array, with brackets around each of its rows.
static void add_rows(StrBuilder *text, const Tensor *tensor, int axis, int64_t *next, int64_t limit) {
  bool is_last = axis + 1 >= tensor_rank(tensor);
  int64_t i = 0, length = tensor_rank(tensor) ? tensor_dim(tensor, axis) : 1;
  for (; i < length && *next < limit; i++) {
    if (is_last) {
      if (i) builder_add_char(text, ' ');
      add_element(text, tensor, (*next)++);
    } else {
      builder_add_char(text, '[');
      add_rows(text, tensor, axis + 1, next, limit);
      builder_add_char(text, ']');
    }
  }
  if (is_last && axis && i < length) builder_add_text(text, "...");
}

// Adds the first elements of every input but the first.
static void add_data(StrBuilder *text, const OpContext *ctx, const char *separator) {
  int64_t shown = attr_int(ctx->attrs, "summarize");
  for (int i = 1; i < ctx->num_inputs; i++) {
    int64_t next = 0, count = tensor_count(IN(i));
    builder_format(text, "%s[", i > 1 ? separator : "");
    add_rows(text, IN(i), 0, &next, shown < 0 ? count : MIN(shown, count));
    builder_add_text(text, next < count ? "...]" : "]");
  }
}

static Status *run_assert(OpContext *ctx) {
  REQUIRE(!tensor_rank(IN(0)), "In[0] should be a scalar: %s", SHAPE_TEXT(IN_SHAPE(0)));
  if (tensor_int(IN(0), 0)) return OK;
  SCOPED(builder_free) StrBuilder text = {0};
  add_data(&text, ctx, " ");
  return fail(INVALID_ARGUMENT, "assertion failed: %s", builder_text(&text));
}

static Status *write_to(FILE *stream, const StrBuilder *text) {
  TRY_ALLOC(!text->failed);
  if (!thread_may_print()) return OK;
  bool is_written = fwrite(builder_text(text), 1, text->size, stream) == text->size && !fflush(stream);
  REQUIRE_OR(UNAVAILABLE, is_written, "Cannot print to the standard stream");
  return OK;
}

static Status *run_print(OpContext *ctx) {
  op_share(ctx, 0, IN(0));
  int64_t limit = attr_int(ctx->attrs, "first_n");
  if (limit >= 0 && atomic_fetch_add((atomic_llong *)ctx->kernel->state, 1) >= limit) return OK;
  SCOPED(builder_free) StrBuilder text = {0};
  builder_add(&text, attr_str(ctx->attrs, "message"));
  add_data(&text, ctx, "");
  builder_add_char(&text, '\n');
  return write_to(stderr, &text);
}

static Status *shape_print_text(OpContext *ctx) { return require_rank(ctx, 0, 0); }

static Status *run_print_text(OpContext *ctx) {
  Str stream = attr_str(ctx->attrs, "output_stream");
  SCOPED(builder_free) StrBuilder text = {0};
  builder_add(&text, tensor_str(IN(0), 0));
  builder_add(&text, attr_str(ctx->attrs, "end"));
  if (str_is(stream, "stdout")) return write_to(stdout, &text);
  if (str_is(stream, "stderr") || str_is(stream, "log(info)") || str_is(stream, "log(warning)") ||
      str_is(stream, "log(error)"))
    return write_to(stderr, &text);
  REQUIRE(str_starts_with(stream, "file://"), "Unknown output stream: %s", stream.data);
  TRY_ALLOC(!text.failed);
  CONFINE_AS_MARKED(ctx);
  SCOPED(file_drop_scoped) File *file = NULL;
  TRY(file_open(stream.data, FILE_APPEND, &file));
  TRY(file_append(file, builder_str(&text)));
  return file_close(TAKE(file));
}

enum { HAS_MINUS_INFINITY = 1, HAS_INFINITY = 2, HAS_NAN = 4 };

#define FIND_FAULTS(DTYPE, T, name)                                                                      \
  static int name##_##DTYPE(const T *values, int64_t count) {                                            \
    int faults = 0;                                                                                      \
    for (int64_t i = 0; i < count; i++)                                                                  \
      faults |= (values[i] == -INFINITY) * HAS_MINUS_INFINITY | (values[i] == INFINITY) * HAS_INFINITY | \
                (values[i] != values[i]) * HAS_NAN;                                                      \
    return faults;                                                                                       \
  }
EACH_FLOAT(FIND_FAULTS, faults)

static Status *run_check_numerics(OpContext *ctx) {
  static const char *const names[][8] = {
      {"", "Inf", "Inf", "Inf", "NaN", "Inf and NaN", "Inf and NaN", "Inf and NaN"},
      {"", "-Inf", "+Inf", "-Inf and +Inf", "NaN", "-Inf and NaN", "+Inf and NaN", "-Inf, +Inf, and NaN"}};
  bool is_double = IN(0)->dtype == DT_DOUBLE;
  const void *values = op_converted(ctx, IN(0), is_double ? DT_DOUBLE : DT_FLOAT);
  TRY_ALLOC(values);
  int faults =
      is_double ? faults_DOUBLE(values, tensor_count(IN(0))) : faults_FLOAT(values, tensor_count(IN(0)));
  REQUIRE(!faults, "%s : Tensor had %s values", attr_str(ctx->attrs, "message").data,
          names[ctx->op->variant][faults]);
  op_share(ctx, 0, IN(0));
  return OK;
}

static Status *run_timestamp(OpContext *ctx) {
  *(double *)OUT(0)->data = (double)wall_clock_ns() / 1e9;
  return OK;
}

OP_FAMILY(debug_ops,  //
          {"Assert", NULL, run_assert},
          {"Print", shape_unchanged, run_print, .flags = OP_OWN_OUTPUTS, .state_size = sizeof(atomic_llong)},
          {"PrintV2", shape_print_text, run_print_text},
          {"CheckNumerics", shape_unchanged, run_check_numerics, .flags = OP_OWN_OUTPUTS},
          {"CheckNumericsV2", shape_unchanged, run_check_numerics, .flags = OP_OWN_OUTPUTS, .variant = true},
          {"Timestamp", shape_scalars, run_timestamp});
