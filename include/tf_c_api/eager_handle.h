// Tensor handles: the values that eager ops take and give.
#ifndef TF_C_API_EAGER_HANDLE_H_
#define TF_C_API_EAGER_HANDLE_H_

#include "tf_c_api/eager_context.h"

TFC_BEGIN_DECLS

// Counted by reference. The caller owns, and deletes once, every handle that a call returns. A query waits
// for a pending handle if it must, and reports the error of a failed one.
typedef struct TFE_TensorHandle TFE_TensorHandle;

// Shares the memory of `t`, which the caller keeps.
TF_CAPI_EXPORT TFE_TensorHandle *TFE_NewTensorHandle(const TF_Tensor *t, TF_Status *status);
TF_CAPI_EXPORT TFE_TensorHandle *TFE_NewTensorHandleFromTensor(TFE_Context *ctx, TF_Tensor *t,
                                                               TF_Status *status);

// Copies one element.
TF_CAPI_EXPORT TFE_TensorHandle *TFE_NewTensorHandleFromScalar(TF_DataType data_type, void *data, size_t len,
                                                               TF_Status *status);

// A handle over the caller's memory. `deallocator` runs once, when the last user of the memory goes.
TF_CAPI_EXPORT TFE_TensorHandle *TFE_NewTensorHandleFromDeviceMemory(
    TFE_Context *ctx, const char *device_name, TF_DataType dtype, const int64_t *dims, int num_dims,
    void *data, size_t len, void (*deallocator)(void *data, size_t len, void *arg), void *deallocator_arg,
    TF_Status *status);

// Stands for one handle on each of several devices, as an argument of a function. The caller keeps `handles`.
TF_CAPI_EXPORT TFE_TensorHandle *TFE_CreatePackedTensorHandle(TFE_Context *ctx, TFE_TensorHandle **handles,
                                                              int *num_handles, TF_Status *status);

// Gives `h` itself, with one more reference.
TF_CAPI_EXPORT TFE_TensorHandle *TFE_TensorHandleCopySharingTensor(TFE_TensorHandle *h, TF_Status *status);

// A new handle on `device_name`, such as "CPU:0". It may share the memory of `h`.
TF_CAPI_EXPORT TFE_TensorHandle *TFE_TensorHandleCopyToDevice(TFE_TensorHandle *h, TFE_Context *ctx,
                                                              const char *device_name, TF_Status *status);
TF_CAPI_EXPORT void TFE_DeleteTensorHandle(TFE_TensorHandle *h);

// A tensor that shares the handle's memory. The caller owns it.
TF_CAPI_EXPORT TF_Tensor *TFE_TensorHandleResolve(TFE_TensorHandle *h, TF_Status *status);

// An unset tensor, which the caller owns.
TF_CAPI_EXPORT TF_Tensor *TFE_AllocateHostTensor(TFE_Context *ctx, TF_DataType dtype, const int64_t *dims,
                                                 int num_dims, TF_Status *status);

TF_CAPI_EXPORT TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle *h);
TF_CAPI_EXPORT int TFE_TensorHandleNumDims(TFE_TensorHandle *h, TF_Status *status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleDim(TFE_TensorHandle *h, int dim_index, TF_Status *status);
TF_CAPI_EXPORT int64_t TFE_TensorHandleNumElements(TFE_TensorHandle *h, TF_Status *status);
TF_CAPI_EXPORT void TFE_TensorHandleGetStatus(TFE_TensorHandle *h, TF_Status *status);

// The device of the op that made the handle, and the device that holds its memory. Strings are borrowed.
TF_CAPI_EXPORT const char *TFE_TensorHandleDeviceName(TFE_TensorHandle *h, TF_Status *status);
TF_CAPI_EXPORT const char *TFE_TensorHandleBackingDeviceName(TFE_TensorHandle *h, TF_Status *status);
TF_CAPI_EXPORT const char *TFE_TensorHandleDeviceType(TFE_TensorHandle *h, TF_Status *status);
TF_CAPI_EXPORT int TFE_TensorHandleDeviceID(TFE_TensorHandle *h, TF_Status *status);

// The handle's memory, borrowed from it.
TF_CAPI_EXPORT void *TFE_TensorHandleDevicePointer(TFE_TensorHandle *h, TF_Status *status);
TF_CAPI_EXPORT size_t TFE_TensorHandleDeviceMemorySize(TFE_TensorHandle *h, TF_Status *status);

// The shape as the device stores it, which on a CPU is the handle's own. The caller owns it.
typedef struct TFE_TensorDebugInfo TFE_TensorDebugInfo;

TF_CAPI_EXPORT TFE_TensorDebugInfo *TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle *h, TF_Status *status);
TF_CAPI_EXPORT void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo *debug_info);
TF_CAPI_EXPORT int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo *debug_info);
TF_CAPI_EXPORT int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo *debug_info, int dim_index);

TFC_END_DECLS

#endif  // TF_C_API_EAGER_HANDLE_H_
