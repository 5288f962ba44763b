// Values to text, and back.
#include <math.h>
#include <stdio.h>

#include "base/number.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/string/text.h"
#include "proto/codec.h"

// --- AsString ---

enum { WIDEST = 1 << 20, FORMAT_SIZE = 32 };

// The printf conversion that the attrs spell.
static Status *make_format(const Attrs *attrs, DType dtype, char *format) {
  int64_t width = attr_int(attrs, "width"), precision = attr_int(attrs, "precision");
  bool scientific = attr_bool(attrs, "scientific"), shortest = attr_bool(attrs, "shortest");
  bool is_real = dtype_in(dtype, FLOAT_TYPES | COMPLEX_TYPES);
  Str fill = attr_str(attrs, "fill");
  if (dtype == DT_STRING) {
    scientific = false;
    shortest = false;
    precision = -1;
  }
  REQUIRE(is_real || !(scientific || shortest),
          "scientific and shortest format not supported for datatype %s", dtype_name(dtype));
  REQUIRE(is_real || precision < 0, "precision not supported for datatype %s", dtype_name(dtype));
  REQUIRE_AT_RUN_TIME(!(scientific && shortest), "Cannot select both scientific and shortest notation");
  REQUIRE_AT_RUN_TIME(fill.size <= 1, "Fill string must be one or fewer characters");
  REQUIRE_AT_RUN_TIME(!fill.size || (fill.data[0] && strchr(" +-0#", fill.data[0])),
                      "Fill argument not supported: \"%s\"", fill.data);
  REQUIRE(MAX(width, precision) <= WIDEST, "width and precision must be at most %d", WIDEST);
  // Only some C libraries ignore a sign's flag for an unsigned number.
  bool drops_flag = dtype_in(dtype, UNSIGNED_TYPES) && (str_is(fill, " ") || str_is(fill, "+"));
  int size =
      snprintf(format, FORMAT_SIZE, width > 0 ? "%%%s%d" : "%%%s", drops_flag ? "" : fill.data, (int)width);
  if (precision >= 0) size += snprintf(format + size, FORMAT_SIZE - (size_t)size, ".%d", (int)precision);
  const char *conversion = shortest                          ? "g"
                           : scientific                      ? "e"
                           : is_real                         ? "f"
                           : dtype_in(dtype, UNSIGNED_TYPES) ? "ju"
                                                             : "jd";
  (void)snprintf(format + size, FORMAT_SIZE - (size_t)size, "%s", conversion);
  return OK;
}

static void add_complex(StrBuilder *text, const char *format, const Tensor *tensor, int64_t index) {
  double parts[2];
  convert_row(DT_COMPLEX128, parts, tensor->dtype, tensor_at(tensor, index), 1);
  for (int i = 0; i < 2; i++) {
    builder_add_char(text, "(,"[i]);
    builder_format_real(text, format, parts[i]);
  }
  builder_add_char(text, ')');
}

// "%f" for a float32, many times quicker than printf. Its millionths are exact in a double, so they round
// alike.
static bool add_six_decimals(StrBuilder *text, double value) {
  if (!(fabs(value) < 1e12)) return false;
  char digits[24], *first = digits + sizeof digits;
  int64_t rest = llrint(fabs(value) * 1e6);
  for (int place = 0; rest || place <= 6; place++, rest /= 10) {
    if (place == 6) *--first = '.';
    *--first = (char)('0' + rest % 10);
  }
  if (signbit(value)) *--first = '-';
  builder_append(text, first, (size_t)(digits + sizeof digits - first));
  return true;
}

static Status *shape_as_string(OpContext *ctx) {
  TRY(make_format(ctx->attrs, IN(0)->dtype, (char[FORMAT_SIZE]){0}));
  return shape_unchanged(ctx);
}

static Status *run_as_string(OpContext *ctx) {
  const Tensor *input = IN(0);
  char format[FORMAT_SIZE];
  TRY(make_format(ctx->attrs, input->dtype, format));
  int64_t width = attr_int(ctx->attrs, "width");
  bool is_usual = input->dtype != DT_DOUBLE && text_equal(format, "%f");
  bool pads_right = attr_is(ctx->attrs, "fill", "-");
  SCOPED(builder_free) StrBuilder text = {0};
  for (int64_t i = 0, count = tensor_count(input); i < count; i++) {
    if (input->dtype == DT_STRING) {
      int spaces = (int)MAX(MAX(width, 0) - (int64_t)tensor_str(input, i).size, 0);
      builder_format(&text, "%*s", pads_right ? 0 : spaces, "");
      builder_add(&text, tensor_str(input, i));
      builder_format(&text, "%*s", pads_right ? spaces : 0, "");
    } else if (input->dtype == DT_BOOL) {
      builder_add_text(&text, tensor_int(input, i) ? "true" : "false");
    } else if (dtype_in(input->dtype, COMPLEX_TYPES)) {
      add_complex(&text, format, input, i);
    } else if (dtype_in(input->dtype, FLOAT_TYPES)) {
      double value = tensor_real(input, i);
      if (!is_usual || !add_six_decimals(&text, value)) builder_format_real(&text, format, value);
    } else {
      builder_format(&text, format, tensor_int(input, i));
    }
    TRY(set_built(OUT(0), i, &text));
  }
  return OK;
}

// --- StringFormat ---

// As a C literal, but bytes that may be UTF-8 are left as they are.
static void add_quoted(StrBuilder *text, Str string) {
  builder_add_char(text, '"');
  for (size_t i = 0; i < string.size; i++)
    (string.data[i] & 0x80 ? builder_add : pb_escape)(text, str_slice(string, i, i + 1));
  builder_add_char(text, '"');
}

// As NumPy prints, with `shown` items at each end of an axis.
static void add_array(StrBuilder *text, const Tensor *tensor, int axis, int64_t first, int64_t shown) {
  int rank = tensor_rank(tensor);
  if (axis == rank)
    return tensor->dtype == DT_STRING ? add_quoted(text, tensor_str(tensor, first))
                                      : add_number(text, tensor, first);
  int64_t length = tensor_dim(tensor, axis), stride = shape_product(&tensor->shape, axis + 1, rank);
  builder_add_char(text, '[');
  for (int64_t i = 0; i < length; i++) {
    for (int line = axis + 1; (i || !shown) && line < rank; line++) builder_add_char(text, '\n');
    if (i || !shown) builder_format(text, "%*s", axis + 1 == rank ? 1 : axis + 1, "");
    if (i == shown && length - shown > shown) {
      builder_add_text(text, "...");
      i = length - shown - 1;
    } else {
      add_array(text, tensor, axis + 1, first + i * stride, shown);
    }
  }
  builder_add_char(text, ']');
}

static Status *run_format(OpContext *ctx) {
  Str rest = attr_str(ctx->attrs, "template"), placeholder = attr_str(ctx->attrs, "placeholder");
  int64_t shown = attr_int(ctx->attrs, "summarize");
  REQUIRE(placeholder.size, "The placeholder must not be empty");
  SCOPED(builder_free) StrBuilder text = {0};
  for (int i = 0; i <= ctx->num_inputs; i++) {
    const char *found = memmem(rest.data, rest.size, placeholder.data, placeholder.size);
    REQUIRE(!found == (i == ctx->num_inputs),
            "The template must have one placeholder for each of the %d inputs", ctx->num_inputs);
    if (!found) break;
    builder_append(&text, rest.data, (size_t)(found - rest.data));
    rest = str_slice(rest, (size_t)(found - rest.data) + placeholder.size, rest.size);
    if (shown || tensor_rank(IN(i)))
      add_array(&text, IN(i), 0, 0, !tensor_count(IN(i)) ? 0 : shown < 0 ? INT64_MAX : shown);
    else
      builder_add_text(&text, "...");
  }
  builder_add(&text, rest);
  return set_built(OUT(0), 0, &text);
}

static Status *run_to_number(OpContext *ctx) {
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++)
    TRY(status_prefix(parse_element(tensor_str(IN(0), i), OUT(0), i),
                      "StringToNumberOp could not correctly convert string: "));
  return OK;
}

OP_FAMILY(format_ops,  //
          {"AsString", shape_as_string, run_as_string, ~TYPE(VARIANT)},
          {"StringFormat", shape_scalars, run_format},  //
          {"StringToNumber", shape_unchanged, run_to_number});
