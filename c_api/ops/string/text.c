#include "ops/string/text.h"

#include <math.h>

#include "base/number.h"

static bool parse_number(Str text, Tensor *tensor, int64_t index) {
  int64_t value = 0;
  bool is_valid = false;
  switch (tensor->dtype) {
    case DT_FLOAT:
      return parse_float(text, tensor_at(tensor, index));
    case DT_DOUBLE:
      return parse_double(text, tensor_at(tensor, index));
    case DT_UINT64:
      return parse_uint64(text, tensor_at(tensor, index));
    case DT_INT64:
      return parse_int64(text, tensor_at(tensor, index));
    case DT_UINT32:
      is_valid = parse_uint64(text, (uint64_t *)&value) && value == (uint32_t)value;
      break;
    case DT_INT32:
      is_valid = parse_int64(text, &value) && value == (int32_t)value;
      break;
    default:
      break;
  }
  if (is_valid) tensor_set_int(tensor, index, value);
  return is_valid;
}

Status *parse_element(Str text, Tensor *tensor, int64_t index) {
  if (tensor->dtype == DT_STRING) return set_string(tensor, index, text);
  REQUIRE(parse_number(text, tensor, index), "'%.*s' is not a valid %s", STR_ARGS(text),
          dtype_name(tensor->dtype));
  return OK;
}

// With the digits that are always exact, if those read back as the value, and else with all that it can need.
static void add_real(StrBuilder *text, double value, bool is_double) {
  size_t start = text->size;
  builder_format_real(text, is_double ? "%.15g" : "%.6g", isnan(value) ? NAN : value);
  Str written = str_slice(builder_str(text), start, text->size);
  double wide = 0;
  float narrow = 0;
  if (isnan(value) || (is_double ? parse_double(written, &wide) && wide == value
                                 : parse_float(written, &narrow) && narrow == value))
    return;
  builder_truncate(text, start);
  builder_format_real(text, is_double ? "%.17g" : "%.9g", value);
}

void add_number(StrBuilder *text, const Tensor *tensor, int64_t index) {
  if (dtype_in(tensor->dtype, FLOAT_TYPES))
    add_real(text, tensor_real(tensor, index), tensor->dtype == DT_DOUBLE);
  else if (dtype_in(tensor->dtype, INTEGER_TYPES | QUANTIZED_TYPES | TYPE(BOOL)))
    builder_format(text, tensor->dtype == DT_UINT64 ? "%ju" : "%jd", tensor_int(tensor, index));
  else
    builder_add_char(text, '?');
}

Status *map_strings(OpContext *ctx, StringMap map, void *context) {
  SCOPED(builder_free) StrBuilder result = {0};
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    TRY(map(context, tensor_str(IN(0), i), &result));
    TRY(set_built(OUT(0), i, &result));
  }
  return OK;
}

Status *output_strings(OpContext *ctx, int output, const Str *strings, size_t count) {
  TRY(op_alloc(ctx, output, &SHAPE((int64_t)count)));
  for (size_t i = 0; i < count; i++) TRY(set_string(OUT(output), (int64_t)i, strings[i]));
  return OK;
}
