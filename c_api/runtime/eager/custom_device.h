// Devices that take over the eager ops that are placed on them, and the handles that they give.
#pragma once

#include "runtime/eager/op.h"

typedef struct CustomDevice CustomDevice;

// Each handle that these give is a new reference.
typedef struct CustomDeviceType {
  Status *(*execute)(CustomDevice *device, const EagerOp *op, const Inputs *inputs, Handle **results,
                     int *count);
  Status *(*copy_in)(CustomDevice *device, Handle *handle, Handle **copy);
  Status *(*copy_out)(CustomDevice *device, Handle *handle, const char *target, Handle **copy);
  Status *(*pack)(CustomDevice *device, Handle *const *handles, int count, Handle **packed);
  // May be NULL. `*pins` comes with the usual answer.
  Status *(*choose)(CustomDevice *device, const EagerOp *op, const Inputs *inputs, bool *pins);
  void (*close)(CustomDevice *device);  // Releases all but the struct, which lasts as long as the context's.
} CustomDeviceType;

// The start of a struct from mem_alloc.
struct CustomDevice {
  const CustomDeviceType *type;
  const DeviceName *name;
  Context *context;
  CustomDevice *next;
  atomic_int users;  // Its calls in progress, and the context until it closes. The last closes the device.
};

// Takes the device, whose type is set, even on failure.
MUST_USE Status *custom_device_add(Context *context, const char *name, CustomDevice *device);
CustomDevice *custom_device_find(const Context *context, const char *name);  // Or NULL.
void custom_devices_close(Context *context);
void custom_devices_free(Context *context);

// The start of what a handle on such a device holds.
typedef struct CustomTensor {
  Elsewhere elsewhere;
  CustomDevice *device;
  DType dtype;
  void *data;        // What a client is given as its address.
  Handle *likeness;  // If set, a borrowed handle of the same type and shape, or of a variable that has them.
  Status *(*summarize)(struct CustomTensor *tensor, StrBuilder *text);  // Or NULL.
} CustomTensor;

// The caller has set the tensor's `await_shape`. Its type's `destroy` ends with custom_tensor_destroy.
MUST_USE Status *custom_handle_new(CustomDevice *device, DType dtype, CustomTensor *tensor, Handle **handle);
void custom_tensor_destroy(Object *object);
CustomTensor *custom_tensor_of(const Handle *handle);  // Or NULL.
// Appends text for people, of a handle on any device.
MUST_USE Status *handle_summarize(Handle *handle, StrBuilder *text);

// These three leave `*is_done` false, or the result NULL, if no custom device has a part in it.
MUST_USE Status *custom_execute(const EagerOp *op, const Inputs *inputs, Handle **results, int *count,
                                bool *is_done);
MUST_USE Status *custom_copy(Context *context, Handle *handle, const char *target, Handle **copy);
MUST_USE Status *custom_pack(Handle *const *handles, int count, Handle **packed);
