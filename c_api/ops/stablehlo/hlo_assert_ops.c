// The assertions with which a module checks its inputs' shapes.
#include "base/number.h"
#include "core/op/kernel.h"

// In the message, "{0}" stands for the first input after the condition.
static Status *run_assert(OpContext *ctx) {
  *(bool *)OUT(0)->data = true;
  if (tensor_int(IN(0), 0)) return OK;
  SCOPED(builder_free) StrBuilder text = {0};
  for (Str rest = attr_str(ctx->attrs, "message"); rest.size;) {
    Str after = rest;
    size_t digits = 0;
    uint64_t index;
    bool opens = str_consume(&after, "{");
    while (opens && digits < MIN(after.size, 3) && is_digit(after.data[digits])) digits++;
    if (digits && after.data[digits] == '}' && parse_digits(str_slice(after, 0, digits), 10, &index) &&
        index + 1 < (uint64_t)ctx->num_inputs) {
      builder_format(&text, "%jd", tensor_int(IN(index + 1), 0));
      rest = str_slice(after, digits + 1, after.size);
    } else {
      builder_add_char(&text, rest.data[0]);
      rest = str_slice(rest, 1, rest.size);
    }
  }
  return fail(INVALID_ARGUMENT, "A shape assertion failed: %s", builder_text(&text));
}

OP_FAMILY(hlo_assert_ops, {"_HloAssert", shape_all_scalars, run_assert});
