// The values of eager ops.
#pragma once

#include "core/device/device.h"

typedef enum HandleState { HANDLE_READY, HANDLE_PENDING, HANDLE_FAILED, HANDLE_ELSEWHERE } HandleState;

// A tensor whose elements are not in this process's own memory.
typedef struct Elsewhere {
  Object object;
  Status *(*await_shape)(struct Elsewhere *elsewhere, Shape *shape);  // It may leave the shape unknown.
  Status *(*fetch)(struct Elsewhere *elsewhere, Tensor *tensor);
} Elsewhere;

typedef struct TFE_TensorHandle {
  RefCount refs;
  atomic_uint state;
  const DeviceName *_Atomic device;  // NULL stands for the first local CPU.
  _Atomic uint64_t id;               // 0 until a tape asks for one.
  Elsewhere *elsewhere;              // Or NULL. Once it is fetched, the handle is ready with a copy.
  Status *error;                     // Once it has failed.
  size_t byte_size;                  // If a client's tensor was longer than its elements; else 0.
  Tensor tensor;                     // Only its dtype, until it is ready.
} Handle;

// NULL without memory.
MUST_USE Handle *handle_new_pending(DType dtype, const DeviceName *device);
// Takes the tensor, even on failure.
MUST_USE Status *handle_new(Tensor *tensor, const DeviceName *device, Handle **handle);
// Shares `elsewhere`.
MUST_USE Status *handle_new_elsewhere(DType dtype, const DeviceName *device, Elsewhere *elsewhere,
                                      Handle **handle);
static inline Handle *handle_share(Handle *handle) {
  ref_acquire(&handle->refs);
  return handle;
}
void handle_release(Handle *handle);  // Accepts NULL.
DEFINE_SCOPED(Handle, handle_release)

// Each ends a pending handle's wait, and takes its second argument.
void handle_fulfil(Handle *handle, Tensor *tensor);
void handle_fail(Handle *handle, Status *error);

MUST_USE Status *handle_wait_slowly(Handle *handle);
// After this, the tensor is there.
static inline MUST_USE Status *handle_wait(Handle *handle) {
  if (LIKELY(atomic_load_explicit(&handle->state, memory_order_acquire) == HANDLE_READY)) return OK;
  return handle_wait_slowly(handle);
}

// Fetches no elements if it can help it.
MUST_USE Status *handle_shape(Handle *handle, Shape *shape);
MUST_USE Status *handle_device(const Handle *handle, const DeviceName **device);

// What a packed handle holds: one resource for each of several devices.
typedef struct Packed {
  Resource resource;
  VEC(Tensor) components;
} Packed;

extern const ObjectType packed_type;
// The tensor's component on the device. NULL if it is not packed, or has none there.
const Tensor *packed_component(const Tensor *tensor, const DeviceName *device);
