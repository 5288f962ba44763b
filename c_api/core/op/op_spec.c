#include "core/op/op_spec.h"

#include "base/number.h"

static bool unwrap(Str *text, const char *opening) {
  if (!str_ends_with(*text, ")") || !str_consume(text, opening)) return false;
  *text = str_trim(str_slice(*text, 0, text->size - 1));
  return true;
}

bool attr_type_parse(Str type, AttrKind *kind, bool *is_list) {
  *is_list = unwrap(&type, "list(");
  for (*kind = ATTR_STRING; *kind <= ATTR_FUNC; ++*kind)
    if (*kind != ATTR_PLACEHOLDER && str_is(type, attr_kind_name(*kind))) return true;
  return false;
}

static DType dtype_named(Str name) {
  if (str_is(name, "float16")) return DT_HALF;
  if (str_is(name, "float32")) return DT_FLOAT;
  if (str_is(name, "float64")) return DT_DOUBLE;
  for (DType dtype = DT_FLOAT; dtype < DTYPE_COUNT; dtype++)
    if (str_is(name, dtype_name(dtype))) return dtype;
  return DT_INVALID;
}

static bool skip(Str *rest, const char *token) {
  *rest = str_trim(*rest);
  return str_consume(rest, token);
}

static Str take_word(Str *rest) {
  *rest = str_trim(*rest);
  size_t size = 0;
  while (size < rest->size && (digit_value(rest->data[size]) < 36 || rest->data[size] == '_')) size++;
  Str word = str_slice(*rest, 0, size);
  *rest = str_slice(*rest, size, rest->size);
  return word;
}

static Status *read_attr_value(AttrKind kind, bool is_list, Str value, Arena *arena, PbAttrValue **result) {
  static const char *const fields[] = {[ATTR_STRING] = "s",      [ATTR_INT] = "i",     [ATTR_FLOAT] = "f",
                                       [ATTR_BOOL] = "b",        [ATTR_TYPE] = "type", [ATTR_SHAPE] = "shape",
                                       [ATTR_TENSOR] = "tensor", [ATTR_FUNC] = "func"};
  const char *text =
      arena_format(arena, is_list ? "list { %s: %.*s }" : "%s: %.*s", fields[kind], STR_ARGS(value));
  SCOPED(builder_free) StrBuilder wire = {0};
  TRY_ALLOC(text);
  TRY(pb_from_text(pb_AttrValue(), str_of(text), &wire));
  Str kept = {arena_copy(arena, wire.data, wire.size), wire.size};
  TRY_ALLOC(kept.data && (*result = ARENA_NEW(arena, PbAttrValue, 1)));
  return PB_DECODE(AttrValue, kept, arena, *result);
}

static DTypeSet family_named(Str name) {
  if (str_is(name, "numbertype") || str_is(name, "numerictype")) return NUMBER_TYPES | QUANTIZED_TYPES;
  if (str_is(name, "realnumbertype") || str_is(name, "realnumerictype")) return REAL_TYPES;
  return str_is(name, "quantizedtype") ? QUANTIZED_TYPES : 0;
}

// Takes the text up to the closing brace, which a quoted choice may hold too.
static bool take_choices(Str *rest, Str *items) {
  char quote = 0;
  for (size_t i = 0; i < rest->size; i++) {
    char c = rest->data[i];
    if (quote) {
      i += c == '\\';
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '}') {
      *items = str_trim(str_slice(*rest, 0, i));
      *rest = str_slice(*rest, i + 1, rest->size);
      return items->size;
    }
  }
  return false;
}

static Status *read_allowed(Str items, Arena *arena, PbAttrDef *attr, AttrKind *kind) {
  *kind = str_starts_with(items, "\"") || str_starts_with(items, "'") ? ATTR_STRING : ATTR_TYPE;
  if (*kind == ATTR_STRING) {
    const char *list = arena_format(arena, "[%.*s]", STR_ARGS(items));
    TRY_ALLOC(list);
    return read_attr_value(ATTR_STRING, true, str_of(list), arena, &attr->allowed_values);
  }
  PbListValue *list = ARENA_NEW(arena, PbListValue, 1);
  TRY_ALLOC(list && (attr->allowed_values = ARENA_NEW(arena, PbAttrValue, 1)));
  attr->allowed_values->list = list;
  while (items.size) {
    Str name = str_trim(str_cut(&items, ','));
    DType named = dtype_named(name);
    DTypeSet types = named ? (DTypeSet)1 << named : family_named(name);
    REQUIRE(types, "Unrecognized type string '%.*s'", STR_ARGS(name));
    for (; types; types &= types - 1) {
      int32_t *type = PB_ADD(&list->type, arena);
      TRY_ALLOC(type);
      *type = __builtin_ctzll(types);
    }
  }
  return OK;
}

Status *op_spec_add_attr(PbOpDef *op, Str spec, Arena *arena) {
  Str rest = spec;
  PbAttrDef *attr = PB_ADD(&op->attr, arena);
  TRY_ALLOC(attr);
  attr->name = take_word(&rest);
  REQUIRE(attr->name.size && skip(&rest, ":"), "Trouble parsing '<name>:' from Attr(\"%.*s\")",
          STR_ARGS(spec));
  Str word = take_word(&rest);
  bool is_list = str_is(word, "list") && skip(&rest, "(");
  if (is_list) word = take_word(&rest);
  AttrKind kind = ATTR_STRING;
  if (family_named(word) || (!word.size && skip(&rest, "{") && take_choices(&rest, &word)))
    TRY(read_allowed(word, arena, attr, &kind));
  else
    REQUIRE(attr_type_parse(word, &kind, &(bool){false}), "Trouble parsing type string from Attr(\"%.*s\")",
            STR_ARGS(spec));
  REQUIRE(!is_list || skip(&rest, ")"), "Expected ) to close 'list(' in Attr(\"%.*s\")", STR_ARGS(spec));
  const char *type = is_list ? arena_format(arena, "list(%s)", attr_kind_name(kind)) : attr_kind_name(kind);
  TRY_ALLOC(type);
  attr->type = str_of(type);
  attr->has_minimum = skip(&rest, ">=");
  REQUIRE(
      attr->has_minimum ? parse_int64(str_cut(&rest, '='), &attr->minimum) : !rest.size || skip(&rest, "="),
      "Trouble parsing what follows the type in Attr(\"%.*s\")", STR_ARGS(spec));
  return rest.size ? read_attr_value(kind, is_list, rest, arena, &attr->default_value) : OK;
}

Status *op_spec_add_arg(PbOpDef *op, bool is_input, Str spec, Arena *arena) {
  Str rest = spec;
  PbArgDef *arg = is_input ? PB_ADD(&op->input_arg, arena) : PB_ADD(&op->output_arg, arena);
  TRY_ALLOC(arg);
  arg->name = take_word(&rest);
  REQUIRE(arg->name.size && skip(&rest, ":"), "Trouble parsing 'name:' from \"%.*s\"", STR_ARGS(spec));
  rest = str_trim(rest);
  arg->is_ref = unwrap(&rest, "Ref(");
  Str type = take_word(&rest);
  if (skip(&rest, "*")) {
    arg->number_attr = type;
    type = take_word(&rest);
  }
  REQUIRE(!rest.size, "Extra '%.*s' unparsed at the end of \"%.*s\"", STR_ARGS(rest), STR_ARGS(spec));
  arg->type = (int32_t)dtype_named(type);
  if (arg->type) return OK;
  VEC_EACH (attr, &op->attr) {
    if (!str_equal(attr->name, type)) continue;
    *(str_is(attr->type, "type") ? &arg->type_attr : &arg->type_list_attr) = type;
    return OK;
  }
  return fail(INVALID_ARGUMENT, "Reference to unknown attr '%.*s' from \"%.*s\"", STR_ARGS(type),
              STR_ARGS(spec));
}

static Status *read_flags(Str flags, Arena *arena, PbOpDef *op) {
  SCOPED(builder_free) StrBuilder text = {0}, wire = {0};
  while (flags.size) {
    Str flag = str_cut(&flags, ';');
    builder_format(&text, "%.*s%s", STR_ARGS(flag), str_ends_with(flag, "}") ? "" : ": true");
  }
  TRY_ALLOC(!text.failed);
  TRY(pb_from_text(pb_OpDef(), builder_str(&text), &wire));
  return PB_DECODE(OpDef, builder_str(&wire), arena, op);  // Only numbers, so nothing points into `wire`.
}

Status *op_spec_read_line(Str line, Arena *arena, PbOpDef *op) {
  op->name = str_cut(&line, '\t');
  Str inputs = str_cut(&line, '\t');
  Str outputs = str_cut(&line, '\t');
  Str attrs = str_cut(&line, '\t');
  while (attrs.size) TRY(op_spec_add_attr(op, str_cut(&attrs, ';'), arena));
  while (inputs.size) TRY(op_spec_add_arg(op, true, str_cut(&inputs, ';'), arena));
  while (outputs.size) TRY(op_spec_add_arg(op, false, str_cut(&outputs, ';'), arena));
  return read_flags(line, arena, op);
}
