// What the exported functions share: the structs behind statuses and tensors, and the way to report.
//
// An exported function checks its arguments, calls down, and ends with report():
//
//   void TF_Thing(TF_Graph *graph, TF_Status *status) { report(status, do_thing(graph)); }
#pragma once

#include "core/op/kernel.h"
#include "tf_c_api.h"

typedef struct StatusPayload {
  char *key, *value;
} StatusPayload;

struct TSL_Status {
  Status *error;  // NULL while it is OK.
  VEC(StatusPayload) payloads;
};

void status_replace(TF_Status *status, Status *error);

// Takes `error`, stores it or OK in `status` (which may be NULL), and tells whether it was OK.
static inline bool report(TF_Status *status, Status *error) {
  if (UNLIKELY(error || (status && status->error))) status_replace(status, error);
  return !error;
}

// Moves the error out of a status that a callback filled, leaving it OK.
MUST_USE Status *status_take(TF_Status *status);
// Frees the contents of a TF_Status that lives on the stack: SCOPED(status_clear) TF_Status status = {0};
void status_clear(TF_Status *status);

// For a pointer argument that must not be NULL.
#define REQUIRE_GIVEN(argument) REQUIRE(argument, "%s is NULL", #argument)

struct TF_Tensor {
  Tensor tensor;
  size_t byte_size;  // What TF_TensorByteSize gives: a client's buffer may be longer than the elements.
};

typedef struct ClientMemory {
  void *data;
  size_t length;
  Deallocator deallocator;  // Or NULL.
  void *argument;
  size_t alignment;  // Without which it is copied.
} ClientMemory;

// A whole shape, from a client's arguments.
MUST_USE Status *client_shape(const int64_t *dims, int num_dims, Shape *shape);
// A tensor over `length` new bytes, which must be enough.
MUST_USE Status *tensor_for_client(Tensor *tensor, TF_DataType dtype, const int64_t *dims, int num_dims,
                                   size_t length);
// Borrows the memory. If it had to be copied, or on failure, it is released at once.
MUST_USE Status *tensor_over_client(Tensor *tensor, TF_DataType dtype, const int64_t *dims, int num_dims,
                                    const ClientMemory *memory);
void client_memory_release(const ClientMemory *memory);

// Each gives a tensor to a client, who may then write to it: shares it, or copies it if the library keeps it.
MUST_USE Status *tensor_expose(Tensor *exposed, const Tensor *tensor);
MUST_USE Status *tensor_export(const Tensor *tensor, TF_Tensor **exported);

// Moves the bytes into a TF_Buffer, which must be empty.
MUST_USE Status *buffer_fill(TF_Buffer *buffer, StrBuilder *bytes);
// A new TF_Buffer that takes the bytes.
MUST_USE Status *buffer_export(StrBuilder *bytes, TF_Buffer **buffer);
// A NULL buffer is empty.
static inline Str buffer_str(const TF_Buffer *buffer) {
  return buffer && buffer->data ? (Str){buffer->data, buffer->length} : (Str){"", 0};
}
