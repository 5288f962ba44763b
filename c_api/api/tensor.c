// TF_Tensor, over the library's memory or over a client's.
#include "api/objects.h"
#include "core/tensor/tensor_proto.h"

static bool is_aligned(const void *data) { return (uintptr_t)data % ALIGNMENT == 0; }

Status *client_shape(const int64_t *dims, int num_dims, Shape *shape) {
  REQUIRE(num_dims >= 0 && (dims || !num_dims), "A tensor's shape cannot be unknown");
  for (int i = 0; i < num_dims; i++) REQUIRE(dims[i] >= 0, "Dimension %jd must be >= 0", dims[i]);
  return shape_make(shape, dims, num_dims);
}

static Status *describe(Tensor *tensor, TF_DataType dtype, const int64_t *dims, int num_dims, size_t length) {
  size_t bytes = 0;
  tensor->dtype = (DType)dtype;
  TRY(client_shape(dims, num_dims, &tensor->shape));
  TRY(tensor_size_for(tensor->dtype, &tensor->shape, &bytes));
  REQUIRE(bytes <= length, "%zu bytes are too few for a %s tensor of shape %s", length,
          dtype_name(tensor->dtype), SHAPE_TEXT(&tensor->shape));
  return OK;
}

static bool holds_objects(DType dtype) { return dtype == DT_RESOURCE || dtype == DT_VARIANT; }

Status *tensor_for_client(Tensor *tensor, TF_DataType dtype, const int64_t *dims, int num_dims,
                          size_t length) {
  TRY(describe(tensor, dtype, dims, num_dims, length));
  TRY_ALLOC(tensor->buffer = buffer_new(length, tensor->dtype));
  tensor->data = tensor->buffer->data;
  return OK;
}

static Status *borrow_or_copy(Tensor *tensor, TF_DataType dtype, const int64_t *dims, int num_dims,
                              const ClientMemory *memory) {
  TRY(describe(tensor, dtype, dims, num_dims, memory->data ? memory->length : 0));
  REQUIRE(!holds_objects(tensor->dtype), "A %s tensor cannot be made from bytes", dtype_name(tensor->dtype));
  if ((uintptr_t)memory->data % memory->alignment == 0 || tensor->dtype == DT_STRING) {
    tensor->buffer = buffer_borrow(memory->data, memory->length, memory->deallocator, memory->argument);
    TRY_ALLOC(tensor->buffer);
    static _Alignas(ALIGNMENT) char nothing[1];
    tensor->data = memory->data ? memory->data : nothing;
    return OK;
  }
  TRY(tensor_for_client(tensor, dtype, dims, num_dims, memory->length));
  memcpy(tensor->data, memory->data, memory->length);
  return OK;
}

void client_memory_release(const ClientMemory *memory) {
  if (memory->deallocator) memory->deallocator(memory->data, memory->length, memory->argument);
}

Status *tensor_over_client(Tensor *tensor, TF_DataType dtype, const int64_t *dims, int num_dims,
                           const ClientMemory *memory) {
  Status *status = borrow_or_copy(tensor, dtype, dims, num_dims, memory);
  if (status || !buffer_has(tensor->buffer, BUFFER_BORROWED)) client_memory_release(memory);
  return status;
}

Status *tensor_expose(Tensor *exposed, const Tensor *tensor) {
  bool as_given = buffer_has(tensor->buffer, BUFFER_BORROWED) && tensor->data == tensor->buffer->data;
  if (buffer_has(tensor->buffer, BUFFER_KEPT) || !(as_given || is_aligned(tensor->data)))
    TRY(tensor_copy(exposed, tensor));
  else
    tensor_share(exposed, tensor);
  buffer_mark(exposed->buffer, BUFFER_EXPOSED);
  return OK;
}

Status *tensor_export(const Tensor *tensor, TF_Tensor **exported) {
  SCOPED(mem_free_scoped) TF_Tensor *made = mem_alloc(sizeof *made);
  TRY_ALLOC(made);
  TRY(tensor_expose(&made->tensor, tensor));
  made->byte_size = tensor_bytes(tensor);
  *exported = TAKE(made);
  return OK;
}

// Takes the tensor, if `status` says that there is one.
static TF_Tensor *publish(Status *status, Tensor *tensor, size_t length) {
  if (!succeeded(status)) return NULL;
  TF_Tensor *made = mem_alloc(sizeof *made);
  buffer_mark(tensor->buffer, BUFFER_EXPOSED);
  if (made)
    *made = (TF_Tensor){*tensor, length};
  else
    tensor_release(tensor);
  return made;
}

TF_Tensor *TF_NewTensor(TF_DataType dtype, const int64_t *dims, int num_dims, void *data, size_t len,
                        void (*deallocator)(void *data, size_t len, void *arg), void *deallocator_arg) {
  Tensor tensor = {0};
  ClientMemory memory = {.data = data,
                         .length = len,
                         .deallocator = deallocator,
                         .argument = deallocator_arg,
                         .alignment = ALIGNMENT};
  return publish(tensor_over_client(&tensor, dtype, dims, num_dims, &memory), &tensor, len);
}

TF_Tensor *TF_AllocateTensor(TF_DataType dtype, const int64_t *dims, int num_dims, size_t len) {
  Tensor tensor = {0};
  return publish(tensor_for_client(&tensor, dtype, dims, num_dims, len), &tensor, len);
}

void TF_DeleteTensor(TF_Tensor *tensor) {
  if (tensor) tensor_release(&tensor->tensor);
  mem_free(tensor);
}

TF_Tensor *TF_TensorMaybeMove(TF_Tensor *tensor) {
  const Buffer *buffer = tensor ? tensor->tensor.buffer : NULL;
  return buffer && ref_is_unique(&buffer->refs) && !buffer_has(buffer, BUFFER_BORROWED) ? tensor : NULL;
}

size_t TF_DataTypeSize(TF_DataType dt) { return dtype_is_plain((DType)dt) ? dtype_size((DType)dt) : 0; }
TF_DataType TF_TensorType(const TF_Tensor *tensor) { return tensor ? (TF_DataType)tensor->tensor.dtype : 0; }
int TF_NumDims(const TF_Tensor *tensor) { return tensor ? tensor_rank(&tensor->tensor) : -1; }

int64_t TF_Dim(const TF_Tensor *tensor, int dim_index) {
  return tensor && dim_index >= 0 ? tensor_dim(&tensor->tensor, dim_index) : -1;
}

int64_t TF_TensorElementCount(const TF_Tensor *tensor) { return tensor ? tensor_count(&tensor->tensor) : 0; }
size_t TF_TensorByteSize(const TF_Tensor *tensor) { return tensor ? tensor->byte_size : 0; }
void *TF_TensorData(const TF_Tensor *tensor) { return tensor ? tensor->tensor.data : NULL; }
size_t TF_TensorDefaultAlignment(void) { return ALIGNMENT; }
bool TF_TensorIsAligned(const TF_Tensor *tensor) { return tensor && is_aligned(tensor->tensor.data); }

void TF_SetShape(TF_Tensor *tensor, const int64_t *dims, int num_dims) {
  Tensor changed;
  if (tensor && succeeded(describe(&changed, TF_TensorType(tensor), dims, num_dims, tensor->byte_size)))
    tensor->tensor.shape = changed.shape;
}

static Status *bitcast(const TF_Tensor *from, TF_DataType type, TF_Tensor *to, const int64_t *dims,
                       int rank) {
  REQUIRE_GIVEN(from);
  REQUIRE_GIVEN(to);
  Tensor view = from->tensor;
  size_t bytes = tensor_bytes(&view);
  REQUIRE((DType)type == view.dtype || (dtype_is_plain(view.dtype) && dtype_is_plain((DType)type)),
          "Cannot bitcast from %s to %s", dtype_name(view.dtype), dtype_name((DType)type));
  TRY(describe(&view, type, dims, rank, bytes));
  REQUIRE(tensor_bytes(&view) == bytes, "Cannot bitcast %zu bytes to a %s tensor of shape %s", bytes,
          dtype_name(view.dtype), SHAPE_TEXT(&view.shape));
  ref_acquire(&view.buffer->refs);
  tensor_release(&to->tensor);
  *to = (TF_Tensor){view, from->byte_size};
  return OK;
}

void TF_TensorBitcastFrom(const TF_Tensor *from, TF_DataType type, TF_Tensor *to, const int64_t *new_dims,
                          int num_new_dims, TF_Status *status) {
  report(status, bitcast(from, type, to, new_dims, num_new_dims));
}

static Status *replace_from_proto(const TF_Buffer *from, TF_Tensor *to) {
  REQUIRE_GIVEN(from);
  REQUIRE_GIVEN(to);
  SCOPED(tensor_release) Tensor decoded = {0};
  TRY(status_prefix(tensor_decode(buffer_str(from), &decoded), "Unparseable TensorProto: "));
  buffer_mark(decoded.buffer, BUFFER_EXPOSED);
  SWAP(to->tensor, decoded);
  to->byte_size = tensor_bytes(&to->tensor);
  return OK;
}

void TF_TensorFromProto(const TF_Buffer *from, TF_Tensor *to, TF_Status *status) {
  report(status, replace_from_proto(from, to));
}
