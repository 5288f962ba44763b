// What the library says of its ops and kernels.
#include "ops/registry.h"

#include "api/graph/graph.h"
#include "core/op/added_kernels.h"
#include "core/op/op_registry.h"

enum { KERNEL_FIELD = 1 };

Status *client_op_def(const char *name, const OpDef **def) {
  REQUIRE(name, "The op's name is NULL");
  TRY(op_def_find(str_of(name), def));
  REQUIRE_OR(NOT_FOUND, *def, "Op type not registered '%s' in binary", name);
  return OK;
}

TF_Buffer *TF_GetAllOpList(void) {
  SCOPED(builder_free) StrBuilder bytes = {0};
  TF_Buffer *buffer = NULL;
  if (succeeded(op_defs_encode_all(&bytes))) status_free(buffer_export(&bytes, &buffer));
  return buffer;
}

// Appends an item of a KernelList. Fused kernels have no signature, and are left out.
static void add_kernel_def(const OpKernel *op, void *context) {
  StrBuilder *out = context;
  const OpDef *def = NULL;
  out->failed |= !succeeded(op_def_find(str_of(op->name), &def));
  if (!def) return;
  const AttrDef *attr = op_def_attr(def, "T");
  if (!attr) attr = op_def_attr(def, "dtype");
  int32_t types[DTYPE_COUNT];
  PbListValue served = {.type = {types}};
  for (DType dtype = DT_FLOAT; dtype < DTYPE_COUNT; dtype++)
    if (dtype_in(dtype, op->types)) types[served.type.count++] = (int32_t)dtype;
  PbAttrConstraint constraint = {.name = str_of(attr ? attr->name : ""),
                                 .allowed_values = &(PbAttrValue){.list = &served}};
  PbKernelDef kernel = {
      .op = str_of(op->name), .device_type = str_of("CPU"), .constraint = {&constraint, attr && op->types}};
  size_t begun = wire_begin(out, KERNEL_FIELD);
  PB_ENCODE(KernelDef, &kernel, out);
  wire_end(out, begun);
}

static Status *list_kernels(const char *name, TF_Buffer **buffer) {
  TRY(install_builtin_kernels());
  SCOPED(builder_free) StrBuilder bytes = {0};
  const OpKernel *op = name ? kernel_find(str_of(name)) : NULL;
  if (op && !(op->flags & OP_ADDED)) add_kernel_def(op, &bytes);
  if (!name) kernels_visit(add_kernel_def, &bytes);
  for (const AddedKernel *added = added_kernels(); added; added = added->next)
    if (added->row.run && (!name || text_equal(name, added->row.name)))
      wire_write_bytes(&bytes, KERNEL_FIELD, added->encoded);
  return buffer_export(&bytes, buffer);
}

TF_Buffer *TF_GetAllRegisteredKernels(TF_Status *status) {
  TF_Buffer *buffer = NULL;
  report(status, list_kernels(NULL, &buffer));
  return buffer;
}

TF_Buffer *TF_GetRegisteredKernelsForOp(const char *name, TF_Status *status) {
  TF_Buffer *buffer = NULL;
  report(status, list_kernels(name ? name : "", &buffer));
  return buffer;
}

int TF_OpIsStateful(const char *op_type, TF_Status *status) {
  const OpDef *def = NULL;
  report(status, client_op_def(op_type, &def));
  return def && def->is_stateful;
}

static Status *number_attr(const char *op_name, int index, const char **name) {
  const OpDef *def = NULL;
  TRY(client_op_def(op_name, &def));
  REQUIRE(index >= 0 && index < def->num_inputs, "%d is out of range for the inputs of %s", index, op_name);
  *name = def->inputs[index].number_attr;
  REQUIRE_OR(NOT_FOUND, *name, "Input %d of %s does not have number_attr() defined", index, op_name);
  return OK;
}

const char *TF_GetNumberAttrForOpListInput(const char *op_name, int input_index, TF_Status *status) {
  const char *name = NULL;
  report(status, number_attr(op_name, input_index, &name));
  return name;
}

struct TF_AttrBuilder {
  char *op_name;
  Attrs attrs;
  Status *error;  // From a setter.
};

TF_AttrBuilder *TF_NewAttrBuilder(const char *op_name) {
  TF_AttrBuilder *builder = NEW(TF_AttrBuilder);
  if (builder && op_name) builder->op_name = mem_strdup(op_name);
  return builder;
}

void TF_DeleteAttrBuilder(TF_AttrBuilder *builder) {
  if (!builder) return;
  mem_free(builder->op_name);
  attrs_free(&builder->attrs);
  status_free(builder->error);
  mem_free(builder);
}

void TF_AttrBuilderSetType(TF_AttrBuilder *builder, const char *attr_name, TF_DataType value) {
  if (builder && attr_name && !builder->error)
    builder->error = attrs_set_type(&builder->attrs, attr_name, (DType)value);
}

void TF_AttrBuilderSetTypeList(TF_AttrBuilder *builder, const char *attr_name, const TF_DataType *values,
                               int num_values) {
  if (builder && attr_name && !builder->error)
    builder->error =
        attrs_set(&builder->attrs, attr_name, ATTR_TYPE, values, values ? MAX(num_values, 0) : 0);
}

static Status *check_can_run(TF_AttrBuilder *builder, const char *device_type) {
  REQUIRE_GIVEN(builder);
  REQUIRE_GIVEN(device_type);
  TRY(status_copy(builder->error));
  TRY(install_builtin_kernels());
  const OpDef *def = NULL;
  TRY(client_op_def(builder->op_name, &def));
  REQUIRE_OR(NOT_FOUND, text_equal(device_type, "CPU"), "No registered '%s' OpKernel for %s devices",
             def->name, device_type);
  VEC_EACH (attr, &builder->attrs) {
    const AttrDef *attr_def = op_def_attr(def, (*attr)->name);
    if (attr_def) TRY(status_recode(op_def_check_attr(def, attr_def, *attr), NOT_FOUND));
  }
  return kernel_choose(def->name, &builder->attrs, &(const OpKernel *){0});
}

void TF_AttrBuilderCheckCanRunOnDevice(TF_AttrBuilder *builder, const char *device_type, TF_Status *status) {
  report(status, check_can_run(builder, device_type));
}
