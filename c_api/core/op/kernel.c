// Finding kernels, and making their instances.
#include "core/op/kernel.h"

#include "core/op/added_kernels.h"

static Mutex install_mutex;
static atomic_bool installed;
static Map kernels;

Status *kernels_install(const OpFamily *const *families, size_t count) {
  if (LIKELY(atomic_load_explicit(&installed, memory_order_acquire))) return OK;
  LOCK(&install_mutex);
  if (installed) return OK;
  size_t total = 0;
  for (size_t f = 0; f < count; f++) total += families[f]->count;
  TRY_ALLOC(map_reserve(&kernels, total));
  for (size_t f = 0; f < count; f++)
    for (const OpKernel *op = families[f]->rows; op < families[f]->rows + families[f]->count; op++)
      TRY_ALLOC(map_put(&kernels, str_of(op->name), (void *)op));
  installed = true;
  return OK;
}

static const OpKernel *builtin_kernel(Str op_name) { return installed ? map_get(&kernels, op_name) : NULL; }

const OpKernel *kernel_find(Str op_name) {
  const OpKernel *op = builtin_kernel(op_name);
  return op ? op : added_shape_rule(op_name);
}

Status *kernel_choose(const char *op_name, const Attrs *attrs, const OpKernel **op) {
  *op = builtin_kernel(str_of(op_name));
  if (*op && ((*op)->flags & OP_BY_RUNTIME)) return OK;
  const AddedKernel *added = added_kernel_for(op_name, attrs);
  SCOPED(status_free_scoped)
  Status *unserved = *op ? kernel_check_types(*op, attrs)
                         : fail(NOT_FOUND, "No OpKernel was registered to support Op '%s'", op_name);
  if (!added) return TAKE(unserved);
  if (unserved || added->def.priority >= 0 || added->def.label.size) *op = &added->row;
  return OK;
}

void kernels_visit(void (*visit)(const OpKernel *op, void *context), void *context) {
  if (!installed) return;
  MAP_EACH (entry, &kernels) visit(entry->value, context);
}

Status *kernel_check_types(const OpKernel *op, const Attrs *attrs) {
  if (!op->types) return OK;
  DType dtype = attr_type(attrs, "T");
  if (!dtype) dtype = attr_type(attrs, "dtype");
  REQUIRE_OR(NOT_FOUND, !dtype || dtype_in(dtype, op->types),
             "No OpKernel was registered to support Op '%s' with type %s", op->name, dtype_name(dtype));
  return OK;
}

Status *kernel_new(const OpKernel *op, const char *name, const Attrs *attrs, Device *device,
                   Kernel **kernel) {
  TRY(kernel_check_types(op, attrs));
  size_t name_size = strlen(name) + 1;
  SCOPED(kernel_release_scoped) Kernel *made = mem_alloc(sizeof *made + name_size);
  TRY_ALLOC(made);
  *made = (Kernel){.refs = 1, .op = op, .name = memcpy(made + 1, name, name_size), .device = device};
  TRY(attrs_put_all(&made->attrs, attrs));
  if (op->state_size) TRY_ALLOC(made->state = mem_zeroed(1, op->state_size));
  if (op->prepare) TRY(op->prepare(made, made->state));
  *kernel = TAKE(made);
  return OK;
}

void kernel_release(Kernel *kernel) {
  if (!kernel || !ref_release(&kernel->refs)) return;
  if (kernel->state && kernel->op->destroy) kernel->op->destroy(kernel->state);
  mem_free(kernel->state);
  attrs_free(&kernel->attrs);
  mem_free(kernel);
}

Status *kernel_resource(Kernel *kernel, bool by_node_name, const ObjectType *type, ResourceInit init,
                        void *context, void *resource_pointer) {
  Str name = attr_str(&kernel->attrs, "shared_name");
  if (!name.size && by_node_name) name = str_of(kernel->name);
  return device_resource(kernel->device, attr_str(&kernel->attrs, "container"), name, type, init, context,
                         resource_pointer);
}
