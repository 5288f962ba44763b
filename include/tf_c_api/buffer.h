// A block of bytes, most often a serialized protobuf message.
#ifndef TF_C_API_BUFFER_H_
#define TF_C_API_BUFFER_H_

#include "tf_c_api/macros.h"

TFC_BEGIN_DECLS

// The fields are public. A call that fills a buffer wants an empty one, and sets all three.
typedef struct TF_Buffer {
  const void *data;
  size_t length;
  void (*data_deallocator)(void *data, size_t length);  // May be NULL.
} TF_Buffer;

typedef struct TF_StringView {
  const char *data;
  size_t len;
} TF_StringView;

// The caller owns a new buffer: an empty one, or one that holds a copy of `proto`.
TF_CAPI_EXPORT TF_Buffer *TF_NewBuffer(void);
TF_CAPI_EXPORT TF_Buffer *TF_NewBufferFromString(const void *proto, size_t proto_len);

// Calls `data_deallocator`, if there is one.
TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer *buffer);

// The struct by value; `buffer` still owns the data.
TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer *buffer);

TFC_END_DECLS

#endif  // TF_C_API_BUFFER_H_
