// Custom devices, which take over the eager ops of one context that are placed on them. See docs/plugins.md.
#ifndef TF_C_API_PLUGIN_DEVICES_H_
#define TF_C_API_PLUGIN_DEVICES_H_

#include "tf_c_api/eager_op.h"

#define TFE_CUSTOM_DEVICE_VERSION 4

TFC_BEGIN_DECLS

// The functions borrow their arguments, and give new handles. They may run eager ops of their own.
typedef struct TFE_CustomDevice {
  int version TFC_DEFAULT(TFE_CUSTOM_DEVICE_VERSION);
  TFE_TensorHandle *(*copy_tensor_to_device)(TFE_Context *context, TFE_TensorHandle *tensor,
                                             TF_Status *status, void *device_info);
  TFE_TensorHandle *(*copy_tensor_from_device)(TFE_Context *context, TFE_TensorHandle *tensor,
                                               const char *target_device_name, TF_Status *status,
                                               void *device_info);
  // `*num_outputs` is the room in `outputs`, and is lowered to their number. Inputs come from any device.
  void (*execute)(const TFE_Op *op, int *num_outputs, TFE_TensorHandle **outputs, TF_Status *s,
                  void *device_info);
  void (*delete_device)(void *device_info);
  // Optional. Serves TFE_CreatePackedTensorHandle when one of the handles is on this device.
  TFE_TensorHandle *(*pack)(TFE_Context *context, TFE_TensorHandle **handles, int num_handles, TF_Status *s,
                            void *device_info)TFC_DEFAULT(nullptr);
  // Optional. Decides on an op that has an input here, but is not placed here. Without it, such an op comes
  // here if it is not placed at all, or if that input is a resource.
  bool (*shall_pin_to_this_device)(const TFE_Op *op, TF_Status *s) TFC_DEFAULT(nullptr);
} TFE_CustomDevice;

// The name is a full one, such as "/job:localhost/replica:0/task:0/device:CUSTOM:0". `delete_device` runs
// once: on failure, or else when the context has been deleted and no call of the device is running.
TF_CAPI_EXPORT void TFE_RegisterCustomDevice(TFE_Context *ctx, TFE_CustomDevice device,
                                             const char *device_name, void *device_info, TF_Status *status);
TF_CAPI_EXPORT bool TFE_IsCustomDevice(TFE_Context *ctx, const char *device_name);

typedef struct TFE_CustomDeviceTensorHandleMethods {
  int version TFC_DEFAULT(TFE_CUSTOM_DEVICE_VERSION);
  int (*num_dims)(void *data, TF_Status *status);
  int64_t (*dim)(void *data, int dim_index, TF_Status *status);
  // Runs once: on failure, or else with the handle's last reference, which may outlast the device.
  void (*deallocator)(void *data);
  // Optional. Gives a new buffer with text for people.
  TF_Buffer *(*summarize)(void *data, TF_Status *status)TFC_DEFAULT(nullptr);
} TFE_CustomDeviceTensorHandle;

// A handle on a custom device, which the caller owns. TFE_TensorHandleDevicePointer gives `data` back.
TF_CAPI_EXPORT TFE_TensorHandle *TFE_NewCustomDeviceTensorHandle(TFE_Context *ctx, const char *device_name,
                                                                 TF_DataType dtype, void *data,
                                                                 TFE_CustomDeviceTensorHandle methods,
                                                                 TF_Status *status);

// --- pytfc's extensions ---

// Text for people: what the handle's custom device says of it, or else its first elements. The caller owns
// it.
TF_CAPI_EXPORT TF_Buffer *TFC_TensorHandleSummary(TFE_TensorHandle *h, TF_Status *status);

// Adds a custom device that runs each op on all of the `components`, at once and on a thread for each. An
// input from another device goes to every component. If one fails, the others are cancelled.
TF_CAPI_EXPORT void TFC_RegisterParallelDevice(TFE_Context *ctx, const char *device_name,
                                               const char *const *components, int num_components,
                                               TF_Status *status);

// A handle on the parallel device, from one of the same type for each component. The caller owns it.
TF_CAPI_EXPORT TFE_TensorHandle *TFC_ParallelPack(TFE_Context *ctx, const char *device_name,
                                                  TFE_TensorHandle *const *handles, int num_handles,
                                                  TF_Status *status);

// Fills `handles`, which has room for one for each component. The caller owns them.
TF_CAPI_EXPORT void TFC_ParallelUnpack(TFE_TensorHandle *h, TFE_TensorHandle **handles, int num_handles,
                                       TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_PLUGIN_DEVICES_H_
