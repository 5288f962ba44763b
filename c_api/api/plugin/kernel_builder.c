// Registering a plugin's kernel.
#include "api/plugin/kernel.h"

static Str keep(TF_KernelBuilder *builder, const char *text) {
  const char *copy = arena_strdup(&builder->arena, text ? text : "");
  builder->lacks_memory |= !copy;
  return str_of(copy ? copy : "");
}

static Status *commit(Registration *registration) {
  kernel_add(&((TF_KernelBuilder *)registration)->added);
  return OK;
}

static void drop(Registration *registration) { TF_DeleteKernelBuilder((TF_KernelBuilder *)registration); }

TF_KernelBuilder *TF_NewKernelBuilder(const char *op_name, const char *device_name,
                                      void *(*create_func)(TF_OpKernelConstruction *),
                                      void (*compute_func)(void *, TF_OpKernelContext *),
                                      void (*delete_func)(void *)) {
  TF_KernelBuilder *builder = NEW(TF_KernelBuilder);
  if (!builder) return NULL;
  *builder = (TF_KernelBuilder){
      {commit, drop}, .create = create_func, .compute = compute_func, .destroy = delete_func};
  // The row has no shape rule, so plans rely on nothing that the op's shape function claims.
  builder->added.row = (OpKernel){.run = compute_with_instance,
                                  .flags = OP_OWN_OUTPUTS,
                                  .data = builder,
                                  .state_size = sizeof(Instance),
                                  .prepare = create_instance,
                                  .destroy = destroy_instance};
  builder->added.def.op = keep(builder, op_name);
  builder->added.def.device_type = keep(builder, device_name);
  return builder;
}

TF_KernelBuilder *TF_NewAsyncKernelBuilder(const char *op_name, const char *device_name,
                                           void *(*create_func)(TF_OpKernelConstruction *),
                                           void (*compute_async_func)(void *, TF_OpKernelContext *,
                                                                      TF_AsyncOpKernelDoneCallback *done),
                                           void (*delete_func)(void *)) {
  TF_KernelBuilder *builder = TF_NewKernelBuilder(op_name, device_name, create_func, NULL, delete_func);
  if (!builder) return NULL;
  builder->compute_async = compute_async_func;
  builder->added.row.flags |= OP_BLOCKS;
  return builder;
}

void TF_DeleteKernelBuilder(TF_KernelBuilder *builder) {
  if (builder) arena_free(&builder->arena);
  mem_free(builder);
}

static Status *constrain(TF_KernelBuilder *kernel_builder, const char *attr_name, DType dtype) {
  REQUIRE_GIVEN(kernel_builder);
  REQUIRE_GIVEN(attr_name);
  REQUIRE_OR(UNIMPLEMENTED, dtype_is_valid(dtype), "Unexpected type %d", (int)dtype);
  Arena *arena = &kernel_builder->arena;
  PbAttrValue *value = ARENA_NEW(arena, PbAttrValue, 1);
  TRY_ALLOC(value && (value->list = ARENA_NEW(arena, PbListValue, 1)) && PB_ADD(&value->list->type, arena));
  value->list->type.items[0] = (int32_t)dtype;
  PbAttrConstraint *constraint = PB_ADD(&kernel_builder->added.def.constraint, arena);
  TRY_ALLOC(constraint);
  *constraint = (PbAttrConstraint){.name = keep(kernel_builder, attr_name), .allowed_values = value};
  return OK;
}

void TF_KernelBuilder_TypeConstraint(TF_KernelBuilder *kernel_builder, const char *attr_name,
                                     TF_DataType type, TF_Status *status) {
  Status *error = constrain(kernel_builder, attr_name, (DType)type);
  // Plugins often leave this status unread, and the kernel must not serve other types then.
  if (error && error->code == RESOURCE_EXHAUSTED) kernel_builder->lacks_memory = true;
  report(status, error);
}

void TF_KernelBuilder_HostMemory(TF_KernelBuilder *kernel_builder, const char *arg_name) {
  if (!kernel_builder) return;
  Str *name = PB_ADD(&kernel_builder->added.def.host_memory_arg, &kernel_builder->arena);
  kernel_builder->lacks_memory |= !name;
  if (name) *name = keep(kernel_builder, arg_name);
}

void TF_KernelBuilder_Priority(TF_KernelBuilder *kernel_builder, int32_t priority_number) {
  if (kernel_builder) kernel_builder->added.def.priority = priority_number;
}

void TF_KernelBuilder_Label(TF_KernelBuilder *kernel_builder, const char *label) {
  if (kernel_builder) kernel_builder->added.def.label = keep(kernel_builder, label);
}

static Status *finish(TF_KernelBuilder *builder, const char *kernel_def) {
  REQUIRE_GIVEN(builder);
  PbKernelDef *def = &builder->added.def;
  if (kernel_def) {
    *def = (PbKernelDef){0};
    TRY(status_prefix(PB_DECODE(KernelDef, keep(builder, kernel_def), &builder->arena, def),
                      "Unparseable KernelDef: "));
  }
  TRY_ALLOC(!builder->lacks_memory);
  REQUIRE(def->op.size && def->device_type.size, "A kernel needs the names of its op and its device");
  REQUIRE(builder->compute || builder->compute_async, "The kernel of '%.*s' has no compute function",
          STR_ARGS(def->op));
  TRY_ALLOC(builder->added.row.name = arena_text(&builder->arena, def->op.data, def->op.size));
  return PB_ENCODE_IN(KernelDef, def, &builder->arena, &builder->added.encoded);
}

void TF_RegisterKernelBuilderWithKernelDef(const char *serialized_kernel_def, const char *name,
                                           TF_KernelBuilder *builder, TF_Status *status) {
  report(status, registration_submit((Registration *)builder, finish(builder, serialized_kernel_def)));
}

void TF_RegisterKernelBuilder(const char *kernel_name, TF_KernelBuilder *builder, TF_Status *status) {
  TF_RegisterKernelBuilderWithKernelDef(NULL, kernel_name, builder, status);
}
