#include "runtime/eager/handle.h"

#include "base/cancel.h"
#include "base/memory.h"

// Waits are rare enough for all handles to share these.
static Mutex mutex;
static Condition finished;

Handle *handle_new_pending(DType dtype, const DeviceName *device) {
  Handle *handle = mem_alloc(sizeof *handle);
  if (!handle) return NULL;
  atomic_init(&handle->refs, 1);
  atomic_init(&handle->state, HANDLE_PENDING);
  atomic_init(&handle->device, device);
  atomic_init(&handle->id, 0);
  handle->elsewhere = NULL;
  handle->error = NULL;
  handle->byte_size = 0;
  handle->tensor.dtype = dtype;
  handle->tensor.buffer = NULL;
  handle->tensor.data = NULL;
  return handle;
}

Status *handle_new(Tensor *tensor, const DeviceName *device, Handle **handle) {
  Handle *made = handle_new_pending(tensor->dtype, device);
  if (!made) {
    tensor_release(tensor);
    return out_of_memory();
  }
  tensor_move(&made->tensor, tensor);
  atomic_init(&made->state, HANDLE_READY);
  *handle = made;
  return OK;
}

Status *handle_new_elsewhere(DType dtype, const DeviceName *device, Elsewhere *elsewhere, Handle **handle) {
  TRY_ALLOC(*handle = handle_new_pending(dtype, device));
  (*handle)->elsewhere = object_share(elsewhere);
  (*handle)->state = HANDLE_ELSEWHERE;
  return OK;
}

void handle_release(Handle *handle) {
  if (!handle || !ref_release(&handle->refs)) return;
  buffer_release(handle->tensor.buffer);
  if (handle->elsewhere) object_release(handle->elsewhere);
  if (handle->error) status_free(handle->error);
  mem_free(handle);
}

static void finish(Handle *handle, HandleState state) {
  LOCK(&mutex);
  handle->state = state;
  condition_broadcast(&finished);
}

void handle_fulfil(Handle *handle, Tensor *tensor) {
  // Other threads may be reading the dtype.
  handle->tensor.shape = tensor->shape;
  handle->tensor.buffer = TAKE(tensor->buffer);
  handle->tensor.data = TAKE(tensor->data);
  finish(handle, HANDLE_READY);
}

void handle_fail(Handle *handle, Status *error) {
  handle->error = error;
  finish(handle, HANDLE_FAILED);
}

static bool is_finished(void *handle) { return ((Handle *)handle)->state != HANDLE_PENDING; }

static Status *fetch(Handle *handle) {
  SCOPED(tensor_release) Tensor fetched = {0};
  TRY(handle->elsewhere->fetch(handle->elsewhere, &fetched));
  LOCK(&mutex);
  if (handle->state == HANDLE_READY) return OK;
  handle->tensor.shape = fetched.shape;
  handle->tensor.buffer = TAKE(fetched.buffer);
  handle->tensor.data = fetched.data;
  handle->state = HANDLE_READY;
  return OK;
}

Status *handle_shape(Handle *handle, Shape *shape) {
  if (UNLIKELY(handle->state == HANDLE_ELSEWHERE)) {
    TRY(handle->elsewhere->await_shape(handle->elsewhere, shape));
    if (shape_is_known(shape)) return OK;
  }
  TRY(handle_wait(handle));
  *shape = handle->tensor.shape;
  return OK;
}

Status *handle_wait_slowly(Handle *handle) {
  if (handle->elsewhere) return fetch(handle);
  LOCK(&mutex);
  TRY(stop_wait(NULL, &mutex, &finished, is_finished, handle));
  return status_copy(handle->error);
}

Status *handle_device(const Handle *handle, const DeviceName **device) {
  *device = handle->device;
  return *device ? OK : device_name_intern(str_of(LOCAL_TASK "/device:CPU:0"), device);
}

static void destroy_packed(Object *object) {
  Packed *packed = (Packed *)object;
  VEC_EACH (component, &packed->components) tensor_release(component);
  vec_free(&packed->components);
  resource_destroy(object);
}

const ObjectType packed_type = {"packed handle", sizeof(Packed), destroy_packed};

const Tensor *packed_component(const Tensor *tensor, const DeviceName *device) {
  const Resource *resource = tensor_resource(tensor);
  if (!resource || resource->object.type != &packed_type) return NULL;
  VEC_EACH (component, &((const Packed *)resource)->components)
    if (tensor_resource(component)->device == device) return component;
  return NULL;
}
