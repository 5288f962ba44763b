// Dense arrays in row-major order.
#ifndef TF_C_API_TENSOR_H_
#define TF_C_API_TENSOR_H_

#include "tf_c_api/buffer.h"
#include "tf_c_api/datatype.h"
#include "tf_c_api/status.h"

TFC_BEGIN_DECLS

typedef struct TF_Tensor TF_Tensor;

typedef struct TF_AllocatorAttributes {
  size_t struct_size;
  unsigned char on_host;
} TF_AllocatorAttributes;
#define TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE TF_OFFSET_OF_END(TF_AllocatorAttributes, on_host)

// A tensor over the caller's `data`; the caller owns the tensor. `deallocator` (NULL for none) runs exactly
// once, maybe on another thread: when the last user of the memory goes, or before this call returns if the
// data had to be copied for want of TF_TensorDefaultAlignment(). Strings are never copied, and their text
// stays the caller's to free. Gives NULL for a negative dimension or too short a `len`.
TF_CAPI_EXPORT TF_Tensor *TF_NewTensor(TF_DataType dtype, const int64_t *dims, int num_dims, void *data,
                                       size_t len, void (*deallocator)(void *data, size_t len, void *arg),
                                       void *deallocator_arg);

// A tensor over `len` new bytes; the caller owns it. Numbers start unset. Strings start empty, and their text
// is freed with the tensor. Gives NULL for a negative dimension or too short a `len`.
TF_CAPI_EXPORT TF_Tensor *TF_AllocateTensor(TF_DataType dtype, const int64_t *dims, int num_dims, size_t len);
TF_CAPI_EXPORT void TF_DeleteTensor(TF_Tensor *tensor);

// Gives `tensor` back if the library owns its memory and nothing shares it, and NULL otherwise.
TF_CAPI_EXPORT TF_Tensor *TF_TensorMaybeMove(TF_Tensor *tensor);

TF_CAPI_EXPORT TF_DataType TF_TensorType(const TF_Tensor *tensor);
TF_CAPI_EXPORT int TF_NumDims(const TF_Tensor *tensor);
TF_CAPI_EXPORT int64_t TF_Dim(const TF_Tensor *tensor, int dim_index);
TF_CAPI_EXPORT int64_t TF_TensorElementCount(const TF_Tensor *tensor);

// The `len` that the tensor was made with, which may exceed what its elements need.
TF_CAPI_EXPORT size_t TF_TensorByteSize(const TF_Tensor *tensor);

// Borrowed from the tensor, and writable. A TF_STRING tensor holds an array of TF_TString.
TF_CAPI_EXPORT void *TF_TensorData(const TF_Tensor *tensor);

TF_CAPI_EXPORT size_t TF_TensorDefaultAlignment(void);
TF_CAPI_EXPORT bool TF_TensorIsAligned(const TF_Tensor *tensor);

// Changes the shape and leaves the data. A shape that the data cannot fill is ignored.
TF_CAPI_EXPORT void TF_SetShape(TF_Tensor *tensor, const int64_t *dims, int num_dims);

// Makes `to` share the memory of `from` under another type and shape of the same byte size. The two may be
// one tensor. On failure `to` is unchanged.
TF_CAPI_EXPORT void TF_TensorBitcastFrom(const TF_Tensor *from, TF_DataType type, TF_Tensor *to,
                                         const int64_t *new_dims, int num_new_dims, TF_Status *status);

// Replaces the type, shape and data of `to` with those of a serialized TensorProto.
TF_CAPI_EXPORT void TF_TensorFromProto(const TF_Buffer *from, TF_Tensor *to, TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_TENSOR_H_
