// Checking attrs against a signature, and the types that they give its arguments.
#include "core/op/op_def.h"

enum { MAX_ARG_LENGTH = 1 << 24 };

const AttrDef *op_def_attr(const OpDef *def, const char *name) {
  for (int i = 0; i < def->num_attrs; i++)
    if (text_equal(def->attrs[i].name, name)) return &def->attrs[i];
  return NULL;
}

Status *op_def_add_defaults(const OpDef *def, Attrs *attrs) {
  for (const AttrDef *attr = def->attrs; attr < def->attrs + def->num_attrs; attr++)
    if (attr->default_value && !attrs_find(attrs, attr->name)) TRY(attrs_put(attrs, attr->default_value));
  return OK;
}

static bool is_allowed(const Attr *attr, int index, const Attr *allowed) {
  for (int i = 0; allowed->kind == attr->kind && i < allowed->count; i++)
    if (attr->kind == ATTR_TYPE ? attr->types[index] == allowed->types[i]
                                : str_equal(attr->strings[index], allowed->strings[i]))
      return true;
  return false;
}

static void add_choice(StrBuilder *text, const Attr *attr, int index) {
  if (attr->kind == ATTR_TYPE)
    builder_add_text(text, dtype_name(attr->types[index]));
  else if (attr->kind == ATTR_STRING)
    builder_format(text, "\"%s\"", attr->strings[index].data);
}

static Status *not_allowed(const OpDef *def, const AttrDef *attr_def, const Attr *attr, int index) {
  SCOPED(builder_free) StrBuilder text = {0};
  add_choice(&text, attr, index);
  builder_add_text(&text, " is not in the list of allowed values: ");
  for (int i = 0; i < attr_def->allowed_values->count; i++) {
    if (i) builder_add_text(&text, ", ");
    add_choice(&text, attr_def->allowed_values, i);
  }
  return fail(INVALID_ARGUMENT, "Value for attr '%s' of %s; in op %s", attr_def->name, builder_text(&text),
              def->name);
}

Status *op_def_check_attr(const OpDef *def, const AttrDef *attr_def, const Attr *attr) {
  const char *name = attr_def->name;
  REQUIRE(attr->is_list == attr_def->is_list && (attr->kind == attr_def->kind || !attr->count),
          "AttrValue had value with type '%s%s%s' when '%s%s%s' expected for attr '%s' of op %s",
          attr->is_list ? "list(" : "", attr_kind_name(attr->kind), attr->is_list ? ")" : "",
          attr_def->is_list ? "list(" : "", attr_kind_name(attr_def->kind), attr_def->is_list ? ")" : "",
          name, def->name);
  if (attr_def->has_minimum && (attr->is_list || attr->kind == ATTR_INT)) {
    int64_t value = attr->is_list ? attr->count : attr->ints[0];
    REQUIRE(value >= attr_def->minimum, "%s for attr '%s' of %jd must be at least minimum %jd; in op %s",
            attr->is_list ? "Length" : "Value", name, value, attr_def->minimum, def->name);
  }
  for (int i = 0; (attr->kind == ATTR_TYPE || attr->kind == ATTR_STRING) && i < attr->count; i++) {
    if (attr->kind == ATTR_TYPE) {
      REQUIRE(!dtype_is_ref(attr->types[i]) || !dtype_is_valid(dtype_base(attr->types[i])),
              "AttrValue must not have reference type value of %s for attr '%s' of op %s",
              dtype_name(attr->types[i]), name, def->name);
      REQUIRE(dtype_is_valid(attr->types[i]), "AttrValue has invalid DataType %d for attr '%s' of op %s",
              (int)attr->types[i], name, def->name);
    }
    if (attr_def->allowed_values && !is_allowed(attr, i, attr_def->allowed_values))
      return not_allowed(def, attr_def, attr, i);
  }
  return OK;
}

Status *op_def_check_attrs(const OpDef *def, const Attrs *attrs) {
  for (const AttrDef *attr_def = def->attrs; attr_def < def->attrs + def->num_attrs; attr_def++) {
    const Attr *attr = attrs_find(attrs, attr_def->name);
    REQUIRE_OR(NOT_FOUND, attr, "No attr named '%s' in NodeDef of op %s", attr_def->name, def->name);
    if (attr != attr_def->default_value) TRY(op_def_check_attr(def, attr_def, attr));
  }
  return OK;
}

int64_t arg_length(const ArgDef *arg, const Attrs *attrs) {
  if (arg->number_attr) return attr_int(attrs, arg->number_attr);
  return arg->type_list_attr ? attr_list(attrs, arg->type_list_attr, ATTR_TYPE)->count : 1;
}

Status *arg_types(const ArgDef *args, int count, const Attrs *attrs, DTypes *types) {
  for (const ArgDef *arg = args; arg < args + count; arg++) {
    int64_t length = arg_length(arg, attrs);
    REQUIRE(length >= 0 && length <= MAX_ARG_LENGTH - (int64_t)types->count,
            "Argument '%s' cannot be a list of %jd tensors", arg->name, length);
    TRY_ALLOC(VEC_RESERVE(types, types->count + (size_t)length));
    const DType *listed =
        arg->type_list_attr ? attr_list(attrs, arg->type_list_attr, ATTR_TYPE)->types : NULL;
    DType common = arg->type_attr ? attr_type(attrs, arg->type_attr) : arg->type;
    for (int64_t i = 0; i < length; i++)
      types->items[types->count++] = (listed ? listed[i] : common) + (arg->is_ref ? DT_REF : 0);
  }
  return OK;
}
