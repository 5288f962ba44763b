// Stands in front of the real library, and gets wrong the one thing that $FAULT names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <tf_c_api.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static bool planted(const char *name) {
  const char *fault = getenv("FAULT");
  return fault && strcmp(fault, name) == 0;
}

TF_Tensor *TF_NewTensor(TF_DataType dtype, const int64_t *dims, int num_dims, void *data, size_t len,
                        void (*deallocator)(void *data, size_t len, void *arg), void *arg) {
  if (planted("frees_twice")) deallocator(data, len, arg);
  if (planted("never_frees")) deallocator = NULL;
  if (!planted("copies")) return REAL(TF_NewTensor)(dtype, dims, num_dims, data, len, deallocator, arg);
  TF_Tensor *copy = TF_AllocateTensor(dtype, dims, num_dims, len);
  if (copy && len) memcpy(TF_TensorData(copy), data, len);
  deallocator(data, len, arg);
  return copy;
}

TF_Code TF_GetCode(const TF_Status *status) {
  TF_Code code = REAL(TF_GetCode)(status);
  return planted("wrong_code") && code == TF_NOT_FOUND ? TF_INVALID_ARGUMENT : code;
}

void TF_SetStatus(TF_Status *status, TF_Code code, const char *message) {
  char cut[256] = {0};
  strncpy(cut, message, sizeof cut - 1);
  REAL(TF_SetStatus)(status, code, planted("cuts_messages") ? cut : message);
}

TF_Tensor *TF_TensorMaybeMove(TF_Tensor *tensor) {
  return planted("moves_shared_memory") ? tensor : REAL(TF_TensorMaybeMove)(tensor);
}

void TF_StringCopy(TF_TString *cell, const char *text, size_t size) {
  REAL(TF_StringCopy)(cell, text, planted("stops_at_nul") ? strnlen(text, size) : size);
}

void TF_DeleteBuffer(TF_Buffer *buffer) {
  if (planted("crashes_on_null") && !buffer) abort();
  REAL(TF_DeleteBuffer)(buffer);
}

TFE_TensorHandle *TFE_TensorHandleCopySharingTensor(TFE_TensorHandle *handle, TF_Status *status) {
  if (!planted("new_handle")) return REAL(TFE_TensorHandleCopySharingTensor)(handle, status);
  TF_Tensor *tensor = TFE_TensorHandleResolve(handle, status);
  TFE_TensorHandle *copy = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  return copy;
}

void TF_CloseSession(TF_Session *session, TF_Status *status) {
  if (!planted("stays_open")) REAL(TF_CloseSession)(session, status);
}

void TF_AddControlInput(TF_OperationDescription *description, TF_Operation *input) {
  if (!planted("drops_control_edges")) REAL(TF_AddControlInput)(description, input);
}

void TFE_ExecutorClearError(TFE_Executor *executor) {
  if (!planted("keeps_errors")) REAL(TFE_ExecutorClearError)(executor);
}

TFE_Op *TFE_NewOp(TFE_Context *context, const char *name, TF_Status *status) {
  return REAL(TFE_NewOp)(context, planted("floor_is_ceil") && strcmp(name, "Floor") == 0 ? "Ceil" : name,
                         status);
}
