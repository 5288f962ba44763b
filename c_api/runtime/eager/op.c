// Setting up an eager op, and working out its attrs.
#include "runtime/eager/op.h"

Status *eager_op_init(EagerOp *op, Context *context, const char *name) {
  const OpDef *def = NULL;
  TRY(op_def_find(str_of(name), &def));
  Function *function = def ? NULL : library_find(context->runtime.library, str_of(name));
  REQUIRE_OR(NOT_FOUND, def || function,
             "'%s' is neither a type of a primitive operation nor a name of a function registered in this "
             "context",
             name);
  *op = (EagerOp){context_share(context), def, function};
  Status *status = function ? function_signature(function, &op->def) : OK;
  if (status) eager_op_free(op);
  return status;
}

void eager_op_free(EagerOp *op) {
  if (op->attrs.items) attrs_free(&op->attrs);
  if (op->function) function_release(op->function);
  if (op->cancellation) manager_release(op->cancellation);
  if (op->context) context_release(op->context);
  *op = (EagerOp){0};
}

Status *eager_op_set_device(EagerOp *op, const char *name) {
  DeviceSpec spec;
  REQUIRE(device_spec_parse(str_of(name), &spec), "Malformed device specification '%s' in eager op %s", name,
          op->def->name);
  SCOPED(builder_free) StrBuilder text = {0};
  device_spec_format(&spec, &text);
  TRY_ALLOC(!text.failed);
  if (text.size) return device_name_intern(builder_str(&text), &op->device);
  op->device = NULL;
  return OK;
}

// A list that is given one input at a time has no known end, so nothing follows from there on.
static int groups_that_fit(const OpDef *def, const Inputs *inputs) {
  int count = 0;
  for (; count < MIN(inputs->num_groups, def->num_inputs); count++) {
    bool is_list = def->inputs[count].number_attr || def->inputs[count].type_list_attr;
    if (is_list != (inputs->groups[count] != SINGLE_INPUT)) break;
  }
  return count;
}

static bool is_named(const char *attr, const char *name) { return attr && text_equal(attr, name); }

bool eager_op_infers(const EagerOp *op, const Inputs *inputs, const char *name) {
  for (int i = 0, count = groups_that_fit(op->def, inputs); i < count; i++) {
    const ArgDef *arg = &op->def->inputs[i];
    if ((inputs->groups[i] && is_named(arg->type_attr, name)) || is_named(arg->number_attr, name) ||
        is_named(arg->type_list_attr, name))
      return true;
  }
  return false;
}

static Status *infer_attrs(const ArgDef *arg, Handle *const *handles, int count, Attrs *attrs) {
  if (arg->type_attr && count && !attrs_find(attrs, arg->type_attr))
    TRY(attrs_set_type(attrs, arg->type_attr, handles[0]->tensor.dtype));
  if (arg->number_attr && !attrs_find(attrs, arg->number_attr))
    TRY(attrs_set_int(attrs, arg->number_attr, count));
  if (!arg->type_list_attr || attrs_find(attrs, arg->type_list_attr)) return OK;
  SCOPED(mem_free_scoped) DType *types = NEW_ARRAY(DType, count);
  TRY_ALLOC(types);
  for (int i = 0; i < count; i++) types[i] = handles[i]->tensor.dtype;
  return attrs_set(attrs, arg->type_list_attr, ATTR_TYPE, types, count);
}

Status *eager_op_all_attrs(const EagerOp *op, const Inputs *inputs, Attrs *attrs) {
  TRY(attrs_put_all(attrs, &op->attrs));
  for (int i = 0, first = 0, count = groups_that_fit(op->def, inputs); i < count; i++) {
    int length = inputs->groups[i] == SINGLE_INPUT ? 1 : inputs->groups[i];
    REQUIRE(length >= 0 && length <= inputs->count - first, "%s was given too few inputs", op->def->name);
    TRY(infer_attrs(&op->def->inputs[i], inputs->handles + first, length, attrs));
    first += length;
  }
  return OK;
}
