// TF_Buffer, which passes serialized messages to and from a client.
#include "api/objects.h"

static void free_data(void *data, size_t length) { mem_free(data); }

Status *buffer_fill(TF_Buffer *buffer, StrBuilder *bytes) {
  REQUIRE_GIVEN(buffer);
  REQUIRE(!buffer->data, "Passing non-empty TF_Buffer is invalid.");
  TRY_ALLOC(!bytes->failed && (bytes->data || (bytes->data = mem_zeroed(1, 1))));
  *buffer = (TF_Buffer){bytes->data, bytes->size, free_data};
  *bytes = (StrBuilder){0};
  return OK;
}

Status *buffer_export(StrBuilder *bytes, TF_Buffer **buffer) {
  SCOPED(mem_free_scoped) TF_Buffer *made = TF_NewBuffer();
  TRY_ALLOC(made);
  TRY(buffer_fill(made, bytes));
  *buffer = TAKE(made);
  return OK;
}

TF_Buffer *TF_NewBuffer(void) { return NEW(TF_Buffer); }

TF_Buffer *TF_NewBufferFromString(const void *proto, size_t proto_len) {
  SCOPED(builder_free) StrBuilder bytes = {0};
  TF_Buffer *buffer = NULL;
  if (proto) builder_append(&bytes, proto, proto_len);
  status_free(buffer_export(&bytes, &buffer));
  return buffer;
}

void TF_DeleteBuffer(TF_Buffer *buffer) {
  if (buffer && buffer->data_deallocator) buffer->data_deallocator((void *)buffer->data, buffer->length);
  mem_free(buffer);
}

TF_Buffer TF_GetBuffer(TF_Buffer *buffer) { return buffer ? *buffer : (TF_Buffer){0}; }
