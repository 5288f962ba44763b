// A custom device that prints each op, and runs it on the CPU. Its tensors wrap the CPU's handles.
// Open it with TF_LoadSharedLibrary, and call register_logging_device for a context.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/eager/c_api_experimental.h"

static int num_dims(void *inner, TF_Status *status) {
  return TFE_TensorHandleNumDims((TFE_TensorHandle *)inner, status);
}
static int64_t dim(void *inner, int index, TF_Status *status) {
  return TFE_TensorHandleDim((TFE_TensorHandle *)inner, index, status);
}
static void deallocate(void *inner) { TFE_DeleteTensorHandle((TFE_TensorHandle *)inner); }

// Takes `inner`. The device's info is its name.
static TFE_TensorHandle *wrap(TFE_Context *context, TFE_TensorHandle *inner, void *name, TF_Status *status) {
  TFE_CustomDeviceTensorHandle methods = {TFE_CUSTOM_DEVICE_VERSION, num_dims, dim, deallocate, NULL};
  return TFE_NewCustomDeviceTensorHandle(context, (char *)name, TFE_TensorHandleDataType(inner), inner,
                                         methods, status);
}

static TFE_TensorHandle *unwrap(TFE_TensorHandle *handle, void *name, TF_Status *status) {
  const char *device = TFE_TensorHandleDeviceName(handle, status);
  if (!device || strcmp(device, (char *)name) != 0) return handle;
  return (TFE_TensorHandle *)TFE_TensorHandleDevicePointer(handle, status);
}

static TFE_TensorHandle *copy_to(TFE_Context *context, TFE_TensorHandle *handle, TF_Status *status,
                                 void *name) {
  TFE_TensorHandle *inner = TFE_TensorHandleCopySharingTensor(unwrap(handle, name, status), status);
  return inner ? wrap(context, inner, name, status) : NULL;
}

static TFE_TensorHandle *copy_from(TFE_Context *context, TFE_TensorHandle *handle, const char *target,
                                   TF_Status *status, void *name) {
  return TFE_TensorHandleCopyToDevice(unwrap(handle, name, status), context, target, status);
}

static void execute(const TFE_Op *original, int *num_outputs, TFE_TensorHandle **outputs, TF_Status *status,
                    void *name) {
  TFE_Context *context = TFE_OpGetContext(original, status);
  printf("executing %s\n", TFE_OpGetName(original, status));
  fflush(stdout);
  TFE_Op *op = TFE_NewOp(context, TFE_OpGetName(original, status), status);
  if (!op) return;
  TFE_OpAddAttrs(op, TFE_OpGetAttrs(original));
  for (int i = 0, count = TFE_OpGetFlatInputCount(original, status); i < count && TF_GetCode(status) == TF_OK;
       i++)
    TFE_OpAddInput(op, unwrap(TFE_OpGetFlatInput(original, i, status), name, status), status);
  if (TF_GetCode(status) == TF_OK) TFE_Execute(op, outputs, num_outputs, status);
  TFE_DeleteOp(op);
  for (int i = 0; i < *num_outputs && TF_GetCode(status) == TF_OK; i++)
    outputs[i] = wrap(context, outputs[i], name, status);
}

#ifdef __cplusplus
extern "C"
#endif
    void register_logging_device(TFE_Context *context, const char *name, TF_Status *status) {
  TFE_CustomDevice device = {TFE_CUSTOM_DEVICE_VERSION, copy_to, copy_from, execute, free, NULL, NULL};
  void *info = malloc(strlen(name) + 1);
  if (info)
    TFE_RegisterCustomDevice(context, device, name, memcpy(info, name, strlen(name) + 1), status);
  else
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "Out of memory");
}
