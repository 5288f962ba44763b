// The 24-byte cell that holds one element of a TF_STRING tensor.
#ifndef TF_C_API_TSTRING_H_
#define TF_C_API_TSTRING_H_

#include "tf_c_api/macros.h"

TFC_BEGIN_DECLS

// The low two bits of a cell's first byte. Every `size` field holds the length times 4, plus these bits.
typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,   // The text is in the cell.
  TF_TSTR_LARGE = 1,   // The cell owns text from malloc.
  TF_TSTR_OFFSET = 2,  // The text lies at a distance from the cell.
  TF_TSTR_VIEW = 3,    // The text is someone else's.
  TF_TSTR_TYPE_MASK = 3,
} TF_TString_Type;

enum { TF_TString_SmallCapacity = 22 };

// Keeps the text of a view alive: `ref` runs when the view is copied, and `unref` when a copy goes.
typedef struct TStringOwnerCApi TStringOwnerCApi;
typedef void (*tstring_owner_ref_t)(TStringOwnerCApi *self);
typedef bool (*tstring_owner_unref_t)(TStringOwnerCApi *self);
struct TStringOwnerCApi {
  tstring_owner_ref_t ref;
  tstring_owner_unref_t unref;
  void *obj;
};

typedef struct TF_TString_Small {
  uint8_t size;
  char str[23];
} TF_TString_Small;

typedef struct TF_TString_Large {
  size_t size;
  size_t cap;
  char *ptr;
} TF_TString_Large;

typedef struct TF_TString_Offset {
  uint32_t size;
  uint32_t offset;
  uint32_t count;
} TF_TString_Offset;

typedef struct TF_TString_View {
  size_t size;
  const char *ptr;
  TStringOwnerCApi *owner_ref;  // May be NULL.
} TF_TString_View;

typedef struct TF_TString_Raw {
  uint8_t raw[24];
} TF_TString_Raw;

// All zeros is the empty string.
typedef struct TF_TString {
  union {
    TF_TString_Small smll;
    TF_TString_Large large;
    TF_TString_Offset offset;
    TF_TString_View view;
    TF_TString_Raw raw;
  } u;
} TF_TString;

// Makes an unset cell the empty string. The other calls need a cell that is set.
TF_CAPI_EXPORT void TF_StringInit(TF_TString *t);

// Replaces the text with a copy of `src`, which may hold NULs.
TF_CAPI_EXPORT void TF_StringCopy(TF_TString *dst, const char *src, size_t size);

// Points the cell at `src`, which must outlive it and every tensor that it reaches.
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString *dst, const char *src, size_t size);

// Frees what the cell owns. Calling it twice is safe.
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString *tstr);

// Borrowed until the cell changes. Only small and large strings end in a NUL.
TF_CAPI_EXPORT const char *TF_StringGetDataPointer(const TF_TString *tstr);

TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString *str);
TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString *tstr);
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString *str);

TFC_END_DECLS

#endif  // TF_C_API_TSTRING_H_
