// Defining a plugin's op.
#include "api/plugin/registration.h"
#include "api/plugin/shapes.h"
#include "base/number.h"
#include "core/op/added_kernels.h"
#include "core/op/op_registry.h"
#include "core/op/op_spec.h"

typedef VEC(Str) Specs;

// Once it is registered, it stays to hold the shape rule.
struct TF_OpDefinitionBuilder {
  Registration registration;
  AddedKernel rule;
  Arena arena;
  PbOpDef proto;
  PbOpDeprecation deprecation;
  Specs attrs, inputs, outputs;  // In the arena.
  bool lacks_memory;
};

static Str keep(TF_OpDefinitionBuilder *builder, const char *text) {
  const char *copy = arena_strdup(&builder->arena, text ? text : "");
  builder->lacks_memory |= !copy;
  return str_of(copy ? copy : "");
}

static void add_spec(TF_OpDefinitionBuilder *builder, Specs *specs, const char *spec) {
  Str *added = PB_ADD(specs, &builder->arena);
  builder->lacks_memory |= !added;
  if (added) *added = keep(builder, spec);
}

static Status *commit(Registration *registration) {
  TF_OpDefinitionBuilder *builder = (TF_OpDefinitionBuilder *)registration;
  TRY(op_def_register(&builder->proto));
  kernel_add(&builder->rule);
  return OK;
}

static void drop(Registration *registration) {
  TF_DeleteOpDefinitionBuilder((TF_OpDefinitionBuilder *)registration);
}

TF_OpDefinitionBuilder *TF_NewOpDefinitionBuilder(const char *op_name) {
  TF_OpDefinitionBuilder *builder = NEW(TF_OpDefinitionBuilder);
  if (!builder) return NULL;
  builder->proto.name = keep(builder, op_name);
  builder->registration = (Registration){commit, drop, builder->proto.name};
  builder->rule.row.name = builder->proto.name.data;
  return builder;
}

void TF_DeleteOpDefinitionBuilder(TF_OpDefinitionBuilder *builder) {
  if (builder) arena_free(&builder->arena);
  mem_free(builder);
}

void TF_OpDefinitionBuilderAddAttr(TF_OpDefinitionBuilder *builder, const char *attr_spec) {
  if (builder) add_spec(builder, &builder->attrs, attr_spec);
}

void TF_OpDefinitionBuilderAddInput(TF_OpDefinitionBuilder *builder, const char *input_spec) {
  if (builder) add_spec(builder, &builder->inputs, input_spec);
}

void TF_OpDefinitionBuilderAddOutput(TF_OpDefinitionBuilder *builder, const char *output_spec) {
  if (builder) add_spec(builder, &builder->outputs, output_spec);
}

#define FLAG_SETTER(Name, flag)                                                       \
  void TF_OpDefinitionBuilderSet##Name(TF_OpDefinitionBuilder *builder, bool(flag)) { \
    if (builder) builder->proto.flag = flag;                                          \
  }
FLAG_SETTER(IsCommutative, is_commutative)
FLAG_SETTER(IsAggregate, is_aggregate)
FLAG_SETTER(IsStateful, is_stateful)
FLAG_SETTER(AllowsUninitializedInput, allows_uninitialized_input)

void TF_OpDefinitionBuilderDeprecated(TF_OpDefinitionBuilder *builder, int version, const char *explanation) {
  if (!builder) return;
  builder->deprecation = (PbOpDeprecation){.version = version, .explanation = keep(builder, explanation)};
  builder->proto.deprecation = &builder->deprecation;
}

void TF_OpDefinitionBuilderSetShapeInferenceFunction(TF_OpDefinitionBuilder *builder,
                                                     ShapeFunction shape_inference_func) {
  if (!builder) return;
  builder->rule.row.shape = shape_inference_func ? call_shape_function : NULL;
  builder->rule.row.data = shape_inference_func;
}

static bool is_op_name(Str name) {
  for (size_t i = 0; i < name.size; i++)
    if (digit_value(name.data[i]) == 36 && name.data[i] != '_' && name.data[i] != '>') return false;
  return name.size && (name.data[0] == '_' || (name.data[0] >= 'A' && name.data[0] <= 'Z'));
}

static Status *claim_name(Map *names, Str name) {
  REQUIRE(is_letter(name.data[0]), "The name '%.*s' does not start with a letter", STR_ARGS(name));
  REQUIRE(!map_get(names, name), "Duplicate name: %.*s", STR_ARGS(name));
  TRY_ALLOC(map_put(names, name, names));
  return OK;
}

// A list argument is not empty unless its attr says that it may be, and an op on resources is stateful.
static Status *finish_arg(PbOpDef *op, const PbArgDef *arg, Map *names) {
  op->is_stateful |= arg->type == DT_RESOURCE;
  VEC_EACH (attr, &op->attr) {
    if (attr->has_minimum ||
        !(str_equal(attr->name, arg->number_attr) || str_equal(attr->name, arg->type_list_attr)))
      continue;
    attr->has_minimum = true;
    attr->minimum = 1;
  }
  return claim_name(names, arg->name);
}

static Status *check_signature(const PbOpDef *proto) {
  SCOPED(signature_free) Signature signature = {0};
  TRY(signature_from_proto(proto, &signature));
  for (const AttrDef *attr = signature.def.attrs; attr < signature.def.attrs + signature.def.num_attrs;
       attr++) {
    REQUIRE(!attr->has_minimum || attr->is_list || attr->kind == ATTR_INT, "Attr '%s' cannot have a minimum",
            attr->name);
    if (attr->default_value) TRY(op_def_check_attr(&signature.def, attr, attr->default_value));
  }
  return OK;
}

static Status *finish(TF_OpDefinitionBuilder *builder) {
  PbOpDef *op = &builder->proto;
  Arena *arena = &builder->arena;
  TRY_ALLOC(!builder->lacks_memory);
  REQUIRE(is_op_name(op->name), "Invalid name: an op's name is in CamelCase");
  VEC_EACH (spec, &builder->attrs) TRY(op_spec_add_attr(op, *spec, arena));
  VEC_EACH (spec, &builder->inputs) TRY(op_spec_add_arg(op, true, *spec, arena));
  VEC_EACH (spec, &builder->outputs) TRY(op_spec_add_arg(op, false, *spec, arena));
  SCOPED(map_free) Map names = {0}, output_names = {0};
  VEC_EACH (attr, &op->attr) TRY(claim_name(&names, attr->name));
  VEC_EACH (arg, &op->input_arg) TRY(finish_arg(op, arg, &names));
  VEC_EACH (arg, &op->output_arg) TRY(finish_arg(op, arg, &output_names));
  TRY(check_signature(op));
  return PB_ENCODE_IN(OpDef, op, arena, &builder->registration.op_def);
}

void TF_RegisterOpDefinition(TF_OpDefinitionBuilder *builder, TF_Status *status) {
  Status *mistake = builder ? status_suffix(finish(builder), " (in op '%s')", builder->rule.row.name)
                            : fail(INVALID_ARGUMENT, "builder is NULL");
  report(status, registration_submit((Registration *)builder, mistake));
}
