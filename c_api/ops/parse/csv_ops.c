// Records of comma-separated values, as in RFC 4180.
#include "core/op/run_time_checks.h"
#include "ops/string/text.h"

static Status *shape_csv(OpContext *ctx) {
  const Attr *selected = attr_list(ctx->attrs, "select_cols", ATTR_INT);
  REQUIRE_AT_RUN_TIME(attr_str(ctx->attrs, "field_delim").size == 1, "field_delim should be only 1 char");
  REQUIRE_AT_RUN_TIME(!selected->count || selected->count == ctx->num_outputs,
                      "select_cols should match output size");
  for (int i = 0; i < selected->count; i++)
    REQUIRE_AT_RUN_TIME(selected->ints[i] > (i ? selected->ints[i - 1] : -1),
                        "select_cols should be strictly increasing indices");
  for (int i = 0; i < ctx->num_outputs; i++) {
    TRY(require_rank_between(ctx, i + 1, 0, 1));
    REQUIRE(tensor_dim(IN(i + 1), 0) < 2, "There should only be 1 default per field but field %d has more",
            i);
    *OUT_SHAPE(i) = *IN_SHAPE(0);
  }
  return OK;
}

typedef struct Reader {
  char delimiter;
  bool has_quotes;
  Str missing;
  const Attr *selected;
  StrBuilder *unquoted;
} Reader;

// Takes a field from `*rest`, and the delimiter after it.
static Status *next_field(const Reader *reader, Str *rest, Str *field) {
  if (!reader->has_quotes || rest->data[0] != '"') {
    *field = str_cut(rest, reader->delimiter);
    for (const char *c = field->data; c < field->data + field->size; c++)
      REQUIRE(*c != '\n' && *c != '\r' && (*c != '"' || !reader->has_quotes),
              "Unquoted fields cannot have quotes/CRLFs inside");
    return OK;
  }
  builder_truncate(reader->unquoted, 0);
  for (size_t at = 1; at < rest->size; at++) {
    char c = rest->data[at];
    if (c == '"' && (++at == rest->size || rest->data[at] == reader->delimiter)) {
      *rest = str_slice(*rest, MIN(at + 1, rest->size), rest->size);
      *field = builder_str(reader->unquoted);
      TRY_ALLOC(!reader->unquoted->failed);
      return OK;
    }
    REQUIRE(rest->data[at] == c, "Quote inside a string has to be escaped by another quote");
    builder_add_char(reader->unquoted, c);
  }
  return fail(INVALID_ARGUMENT, "Quoted field has to end with quote followed by delim or end");
}

static Status *store(OpContext *ctx, const Reader *reader, int output, int64_t row, Str field) {
  REQUIRE(output < ctx->num_outputs, "Expect %d fields but have more", ctx->num_outputs);
  if (field.size && !str_equal(field, reader->missing)) return parse_element(field, OUT(output), row);
  REQUIRE(tensor_count(IN(output + 1)), "Field %d is required but missing", output);
  return copy_elements(OUT(output)->dtype, tensor_at(OUT(output), row), IN(output + 1)->data, 1);
}

static Status *read_record(OpContext *ctx, const Reader *reader, int64_t row) {
  Str rest = tensor_str(IN(0), row);
  const Attr *selected = reader->selected;
  bool ends_empty = rest.size && rest.data[rest.size - 1] == reader->delimiter;
  int stored = 0;
  for (int64_t column = 0; !selected->count || stored < selected->count; column++) {
    while (rest.size && (rest.data[0] == '\n' || rest.data[0] == '\r')) rest = str_slice(rest, 1, rest.size);
    Str field = rest;
    if (rest.size)
      TRY(next_field(reader, &rest, &field));
    else if (ends_empty)
      ends_empty = false;
    else
      break;
    if (!selected->count || selected->ints[stored] == column) TRY(store(ctx, reader, stored++, row, field));
  }
  REQUIRE(stored == ctx->num_outputs, "Expect %d fields but have %d", ctx->num_outputs, stored);
  return OK;
}

static Status *run_csv(OpContext *ctx) {
  SCOPED(builder_free) StrBuilder unquoted = {0};
  Reader reader = {.delimiter = attr_str(ctx->attrs, "field_delim").data[0],
                   .has_quotes = attr_bool(ctx->attrs, "use_quote_delim"),
                   .missing = attr_str(ctx->attrs, "na_value"),
                   .selected = attr_list(ctx->attrs, "select_cols", ATTR_INT),
                   .unquoted = &unquoted};
  for (int64_t row = 0, count = tensor_count(IN(0)); row < count; row++)
    TRY(status_suffix(read_record(ctx, &reader, row), " in record %jd", row));
  return OK;
}

OP_FAMILY(csv_ops, {"DecodeCSV", shape_csv, run_csv});
