// TFE_TensorHandle: making an eager tensor, and reading its type, shape, device and elements.
#include "api/eager/eager.h"
#include "autodiff/eager/recorder.h"
#include "cluster/cluster.h"
#include "runtime/eager/custom_device.h"

struct TFE_TensorDebugInfo {
  Shape shape;
};

static Status *check_handle(const Handle *handle) {
  REQUIRE(handle, "Invalid handle");
  return OK;
}

static bool is_ready(Handle *handle, TF_Status *status) {
  return report(status, handle ? handle_wait(handle) : check_handle(handle));
}

static bool has_shape(Handle *handle, Shape *shape, TF_Status *status) {
  return report(status, handle ? handle_shape(handle, shape) : check_handle(handle));
}

// Takes the tensor, if `made` says that there is one.
static Handle *publish(Status *made, Tensor *tensor, const DeviceName *device, TF_Status *status) {
  Handle *handle = NULL;
  report(status, made ? made : handle_new(tensor, device, &handle));
  return handle;
}

TFE_TensorHandle *TFE_NewTensorHandle(const TF_Tensor *t, TF_Status *status) {
  Tensor shared = {0};
  if (t) tensor_share(&shared, &t->tensor);
  Handle *handle = publish(t ? OK : fail(INVALID_ARGUMENT, "The tensor is NULL"), &shared, NULL, status);
  if (t && handle) handle->byte_size = t->byte_size;
  return handle;
}

TFE_TensorHandle *TFE_NewTensorHandleFromTensor(TFE_Context *ctx, TF_Tensor *t, TF_Status *status) {
  return TFE_NewTensorHandle(t, status);
}

static Status *copy_data(Tensor *tensor, TF_DataType dtype, const int64_t *dims, int num_dims,
                         const void *data, size_t length) {
  REQUIRE(data || !length, "data is NULL");
  REQUIRE(dtype != TF_RESOURCE && dtype != TF_VARIANT, "A %s tensor cannot be made from bytes",
          dtype_name((DType)dtype));
  TRY(tensor_for_client(tensor, dtype, dims, num_dims, length));
  Status *status = copy_elements(tensor->dtype, tensor->data, data, tensor_count(tensor));
  if (status) tensor_release(tensor);
  return status;
}

TFE_TensorHandle *TFC_NewTensorHandleFromData(TF_DataType dtype, const int64_t *dims, int num_dims,
                                              const void *data, size_t len, TF_Status *status) {
  Tensor tensor = {0};
  return publish(copy_data(&tensor, dtype, dims, num_dims, data, len), &tensor, NULL, status);
}

TFE_TensorHandle *TFE_NewTensorHandleFromScalar(TF_DataType data_type, void *data, size_t len,
                                                TF_Status *status) {
  return TFC_NewTensorHandleFromData(data_type, NULL, 0, data, len, status);
}

// These calls take "CPU:0" and full names, but not the old "/cpu:0".
static Status *find_device(const Context *ctx, const char *name, Device **device) {
  REQUIRE_GIVEN(ctx);
  REQUIRE_GIVEN(name);
  const DeviceSet *devices = &ctx->runtime.devices;
  for (int i = 0; i < devices->count; i++) {
    *device = devices->devices[i];
    const char *full = (*device)->name->text, *local = strstr(full, "/device:");
    Str rest = str_of(name);
    str_consume(&rest, LOCAL_TASK);
    if (!*name || text_equal(name, full) || str_is(rest, local) ||
        text_equal(name, local + strlen("/device:")))
      return OK;
  }
  return fail(INVALID_ARGUMENT, "%s unknown device.", name);
}

TFE_TensorHandle *TFE_NewTensorHandleFromDeviceMemory(TFE_Context *ctx, const char *device_name,
                                                      TF_DataType dtype, const int64_t *dims, int num_dims,
                                                      void *data, size_t len,
                                                      void (*deallocator)(void *data, size_t len, void *arg),
                                                      void *deallocator_arg, TF_Status *status) {
  ClientMemory memory = {data, len, deallocator, deallocator_arg};
  Device *device = NULL;
  if (!report(status, find_device(ctx, device_name, &device))) {
    client_memory_release(&memory);
    return NULL;
  }
  Tensor tensor = {0};
  // The caller may go on writing to this memory, so it is copied only if its elements cannot be read.
  memory.alignment = MIN(dtype_size((DType)dtype), sizeof(double));
  return publish(tensor_over_client(&tensor, dtype, dims, num_dims, &memory), &tensor, device->name, status);
}

static Status *pack(Handle *const *handles, const int *count, Handle **result) {
  REQUIRE(handles && count && *count > 0, "There are no handles to pack");
  for (int i = 0; i < *count; i++) TRY(check_handle(handles[i]));
  TRY(custom_pack(handles, *count, result));
  if (*result) return OK;
  SCOPED(object_release_scoped) Packed *packed = object_new(&packed_type);
  TRY_ALLOC(packed && VEC_RESERVE(&packed->components, (size_t)*count));
  for (int i = 0; i < *count; i++) {
    TRY(handle_wait(handles[i]));
    REQUIRE(tensor_resource(&handles[i]->tensor), "Only resource handles can be packed, and input %d is a %s",
            i, dtype_name(handles[i]->tensor.dtype));
    tensor_share(&packed->components.items[packed->components.count++], &handles[i]->tensor);
  }
  Tensor tensor = {0};
  const DeviceName *device = NULL;
  TRY(device_name_intern(str_of(LOCAL_TASK "/device:COMPOSITE:0"), &device));
  TRY(tensor_from_object(&tensor, DT_RESOURCE, packed));
  return handle_new(&tensor, device, result);
}

TFE_TensorHandle *TFE_CreatePackedTensorHandle(TFE_Context *ctx, TFE_TensorHandle **handles, int *num_handles,
                                               TF_Status *status) {
  Handle *packed = NULL;
  report(status, pack(handles, num_handles, &packed));
  return packed;
}

TFE_TensorHandle *TFE_TensorHandleCopySharingTensor(TFE_TensorHandle *h, TF_Status *status) {
  return report(status, check_handle(h)) ? handle_share(h) : NULL;
}

static Status *copy_to(Context *ctx, Handle *handle, const char *device_name, Handle **copy) {
  Device *device = NULL;
  TRY(check_handle(handle));
  if (ctx && device_name) TRY(custom_copy(ctx, handle, device_name, copy));
  if (ctx && !*copy) TRY(cluster_copy(ctx, handle, device_name, copy));
  if (*copy) return OK;
  TRY(find_device(ctx, device_name, &device));
  return eager_copy(ctx, handle, device, copy);
}

TFE_TensorHandle *TFE_TensorHandleCopyToDevice(TFE_TensorHandle *h, TFE_Context *ctx, const char *device_name,
                                               TF_Status *status) {
  Handle *copy = NULL;
  report(status, copy_to(ctx, h, device_name, &copy));
  if (copy && may_be_recording() && !report(status, record_copy(ctx, h, copy))) handle_release(TAKE(copy));
  return copy;
}

void TFE_DeleteTensorHandle(TFE_TensorHandle *h) { handle_release(h); }

size_t TFE_TensorHandleDeviceMemorySize(TFE_TensorHandle *h, TF_Status *status) {
  return is_ready(h, status) ? MAX(h->byte_size, tensor_bytes(&h->tensor)) : 0;
}

TF_Tensor *TFE_TensorHandleResolve(TFE_TensorHandle *h, TF_Status *status) {
  TF_Tensor *tensor = NULL;
  if (!is_ready(h, status) || !report(status, tensor_export(&h->tensor, &tensor))) return NULL;
  if (tensor->tensor.data == h->tensor.data) tensor->byte_size = MAX(h->byte_size, tensor->byte_size);
  return tensor;
}

TF_Tensor *TFE_AllocateHostTensor(TFE_Context *ctx, TF_DataType dtype, const int64_t *dims, int num_dims,
                                  TF_Status *status) {
  Shape shape;
  SCOPED(tensor_release) Tensor tensor = {0};
  TF_Tensor *exported = NULL;
  if (report(status, client_shape(dims, num_dims, &shape)) &&
      report(status, tensor_alloc(&tensor, (DType)dtype, &shape)))
    report(status, tensor_export(&tensor, &exported));
  return exported;
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle *h) { return h ? (TF_DataType)h->tensor.dtype : 0; }

int TFE_TensorHandleNumDims(TFE_TensorHandle *h, TF_Status *status) {
  return TFC_TensorHandleShape(h, NULL, 0, status);
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle *h, int dim_index, TF_Status *status) {
  Shape shape;
  if (!has_shape(h, &shape, status)) return -1;
  if (dim_index >= 0 && dim_index < shape.rank) return shape.dims[dim_index];
  report(status,
         fail(INVALID_ARGUMENT, "A tensor of shape %s has no dimension %d", SHAPE_TEXT(&shape), dim_index));
  return -1;
}

int TFC_TensorHandleShape(TFE_TensorHandle *h, int64_t *dims, int max_dims, TF_Status *status) {
  Shape shape;
  if (!has_shape(h, &shape, status)) return -1;
  for (int i = 0; dims && i < MIN(shape.rank, max_dims); i++) dims[i] = shape.dims[i];
  return shape.rank;
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle *h, TF_Status *status) {
  Shape shape;
  return has_shape(h, &shape, status) ? shape_count(&shape) : -1;
}

void TFE_TensorHandleGetStatus(TFE_TensorHandle *h, TF_Status *status) { has_shape(h, &(Shape){0}, status); }

static const DeviceName *device_of(const Handle *handle, TF_Status *status) {
  const DeviceName *device = NULL;
  report(status, handle ? handle_device(handle, &device) : check_handle(handle));
  return device;
}

const char *TFE_TensorHandleDeviceName(TFE_TensorHandle *h, TF_Status *status) {
  const DeviceName *device = device_of(h, status);
  return device ? device->text : NULL;
}

const char *TFE_TensorHandleBackingDeviceName(TFE_TensorHandle *h, TF_Status *status) {
  return TFE_TensorHandleDeviceName(h, status);
}

const char *TFE_TensorHandleDeviceType(TFE_TensorHandle *h, TF_Status *status) {
  const DeviceName *device = device_of(h, status);
  return device ? device->type : NULL;
}

int TFE_TensorHandleDeviceID(TFE_TensorHandle *h, TF_Status *status) {
  const DeviceName *device = device_of(h, status);
  return device ? device->spec.index : -1;
}

void *TFE_TensorHandleDevicePointer(TFE_TensorHandle *h, TF_Status *status) {
  const CustomTensor *custom = h ? custom_tensor_of(h) : NULL;
  if (custom) return report(status, OK), custom->data;
  if (!is_ready(h, status)) return NULL;
  buffer_mark(h->tensor.buffer, BUFFER_EXPOSED);
  return h->tensor.data;
}

TFE_TensorDebugInfo *TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle *h, TF_Status *status) {
  if (!is_ready(h, status)) return NULL;
  TFE_TensorDebugInfo *info = mem_copy(&h->tensor.shape, sizeof *info);
  if (!info) report(status, out_of_memory());
  return info;
}

void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo *debug_info) { mem_free(debug_info); }

int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo *debug_info) {
  return debug_info ? debug_info->shape.rank : -1;
}

int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo *debug_info, int dim_index) {
  return debug_info && dim_index >= 0 ? shape_dim(&debug_info->shape, dim_index) : -1;
}
