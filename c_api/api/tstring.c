// The exported calls for TF_TString, the cell of a string tensor.
#include "api/objects.h"
#include "tf_c_api/tstring_inline.h"

_Static_assert(sizeof(TF_TString) == sizeof(TString), "clients and kernels share string cells");

void TF_StringInit(TF_TString *t) {
  if (t) TF_TString_Init(t);
}

void TF_StringCopy(TF_TString *dst, const char *src, size_t size) {
  if (dst) status_free(tstring_set((TString *)dst, (Str){src, src ? size : 0}));
}

void TF_StringAssignView(TF_TString *dst, const char *src, size_t size) {
  if (dst) TF_TString_AssignView(dst, src, size);
}

void TF_StringDealloc(TF_TString *tstr) {
  if (tstr) TF_TString_Dealloc(tstr);
}

const char *TF_StringGetDataPointer(const TF_TString *tstr) {
  return tstr ? TF_TString_GetDataPointer(tstr) : NULL;
}

TF_TString_Type TF_StringGetType(const TF_TString *str) {
  return str ? TF_TString_GetType(str) : TF_TSTR_SMALL;
}
size_t TF_StringGetSize(const TF_TString *tstr) { return tstr ? TF_TString_GetSize(tstr) : 0; }
size_t TF_StringGetCapacity(const TF_TString *str) { return str ? TF_TString_GetCapacity(str) : 0; }
