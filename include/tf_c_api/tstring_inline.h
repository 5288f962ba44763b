// Inline operations on string cells, for little-endian machines. Large text lives in memory from malloc, so
// these and the library's calls may be mixed on one cell. When memory runs out, the cell stays as it was and
// a call that returns a pointer gives NULL.
#ifndef TF_C_API_TSTRING_INLINE_H_
#define TF_C_API_TSTRING_INLINE_H_

#include <stdlib.h>
#include <string.h>

#include "tf_c_api/tstring.h"

static inline void TF_TString_Init(TF_TString *str) { memset(str, 0, sizeof *str); }

static inline TF_TString_Type TF_TString_GetType(const TF_TString *str) {
  return (TF_TString_Type)(str->u.raw.raw[0] & TF_TSTR_TYPE_MASK);
}

static inline size_t TF_TString_GetSize(const TF_TString *str) {
  TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return str->u.smll.size / 4U;
  return type == TF_TSTR_OFFSET ? str->u.offset.size / 4 : str->u.large.size / 4;
}

// How long the text may grow without an allocation. 0 for text that the cell does not own.
static inline size_t TF_TString_GetCapacity(const TF_TString *str) {
  TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return TF_TString_SmallCapacity;
  return type == TF_TSTR_LARGE ? str->u.large.cap : 0;
}

static inline const char *TF_TString_GetDataPointer(const TF_TString *str) {
  TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return str->u.smll.str;
  if (type == TF_TSTR_OFFSET) return (const char *)str + str->u.offset.offset;
  return type == TF_TSTR_LARGE ? str->u.large.ptr : str->u.view.ptr;
}

// Lets go of large text or of a view's owner, which leaves the cell empty. Other cells are unchanged.
static inline void TF_TString_Dealloc(TF_TString *str) {
  TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_LARGE) {
    free(str->u.large.ptr);
  } else if (type == TF_TSTR_VIEW && str->u.view.owner_ref) {
    str->u.view.owner_ref->unref(str->u.view.owner_ref);
  } else {
    return;
  }
  TF_TString_Init(str);
}

// Not for callers: sets the length of a small or large cell that has the room, and gives its text.
static inline char *TFC_TString_SetLength(TF_TString *str, size_t size) {
  char *text = str->u.smll.str;
  if (TF_TString_GetType(str) == TF_TSTR_LARGE) {
    text = str->u.large.ptr;
    str->u.large.size = size * 4 + TF_TSTR_LARGE;
  } else {
    str->u.smll.size = (uint8_t)(size * 4);
  }
  text[size] = '\0';
  return text;
}

// Not for callers: makes `str` own `head` followed by `tail`, with room for `room` bytes. Both may point into
// the old text, which goes last.
static inline bool TFC_TString_Rebuild(TF_TString *str, size_t room, const char *head, size_t head_size,
                                       const char *tail, size_t tail_size) {
  TF_TString fresh;
  TF_TString_Init(&fresh);
  if (room > TF_TString_SmallCapacity) {
    if (room >= SIZE_MAX / 4) return false;
    fresh.u.large.size = TF_TSTR_LARGE;
    fresh.u.large.cap = room | 15U;
    fresh.u.large.ptr = (char *)malloc(fresh.u.large.cap + 1);
    if (!fresh.u.large.ptr) return false;
  }
  char *text = TFC_TString_SetLength(&fresh, head_size + tail_size);
  if (head_size) memcpy(text, head, head_size);
  if (tail_size) memcpy(text + head_size, tail, tail_size);
  TF_TString_Dealloc(str);
  *str = fresh;
  return true;
}

// Keeps the text that fits, leaves any new bytes unset, and gives the text, which the cell now owns.
static inline char *TF_TString_ResizeUninitialized(TF_TString *str, size_t new_size) {
  size_t size = TF_TString_GetSize(str);
  bool in_place = new_size <= TF_TString_SmallCapacity ? TF_TString_GetType(str) == TF_TSTR_SMALL
                                                       : new_size <= TF_TString_GetCapacity(str);
  size_t kept = size < new_size ? size : new_size;
  if (!in_place && !TFC_TString_Rebuild(str, new_size, TF_TString_GetDataPointer(str), kept, NULL, 0))
    return NULL;
  return TFC_TString_SetLength(str, new_size);
}

// The same, with new bytes set to `c`.
static inline char *TF_TString_Resize(TF_TString *str, size_t new_size, char c) {
  size_t size = TF_TString_GetSize(str);
  char *text = TF_TString_ResizeUninitialized(str, new_size);
  if (text && new_size > size) memset(text + size, c, new_size - size);
  return text;
}

// Copies the text first if the cell does not own it.
static inline char *TF_TString_GetMutableDataPointer(TF_TString *str) {
  if (TF_TString_GetType(str) == TF_TSTR_LARGE) return str->u.large.ptr;
  return TF_TString_ResizeUninitialized(str, TF_TString_GetSize(str));
}

static inline void TF_TString_Reserve(TF_TString *str, size_t new_cap) {
  if (new_cap <= TF_TString_SmallCapacity || new_cap <= TF_TString_GetCapacity(str)) return;
  size_t size = TF_TString_GetSize(str);
  TFC_TString_Rebuild(str, new_cap > size ? new_cap : size, TF_TString_GetDataPointer(str), size, NULL, 0);
}

// Grows by at least a factor of two, if at all.
static inline void TF_TString_ReserveAmortized(TF_TString *str, size_t new_cap) {
  size_t cap = TF_TString_GetCapacity(str);
  if (new_cap > cap) TF_TString_Reserve(str, new_cap > 2 * cap ? new_cap : 2 * cap);
}

static inline void TF_TString_Copy(TF_TString *dst, const char *src, size_t size) {
  TFC_TString_Rebuild(dst, size, src, size, NULL, 0);
}

static inline void TF_TString_AppendN(TF_TString *dst, const char *src, size_t size) {
  if (size == 0) return;
  size_t old = TF_TString_GetSize(dst);
  size_t cap = TF_TString_GetCapacity(dst);
  if (old + size <= TF_TString_SmallCapacity) {
    TFC_TString_Rebuild(dst, old + size, TF_TString_GetDataPointer(dst), old, src, size);
  } else if (old + size <= cap) {
    memmove(TFC_TString_SetLength(dst, old + size) + old, src, size);
  } else {
    size_t room = old + size > 2 * cap ? old + size : 2 * cap;
    TFC_TString_Rebuild(dst, room, TF_TString_GetDataPointer(dst), old, src, size);
  }
}

static inline void TF_TString_Append(TF_TString *dst, const TF_TString *src) {
  TF_TString_AppendN(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
}

// Points the cell at `src`, and takes a reference to `owner_ref` unless that is NULL.
static inline void TF_TString_AssignViewWithOwner(TF_TString *dst, const char *src, size_t size,
                                                  TStringOwnerCApi *owner_ref) {
  if (owner_ref) owner_ref->ref(owner_ref);
  TF_TString_Dealloc(dst);
  dst->u.view.size = size * 4 + TF_TSTR_VIEW;
  dst->u.view.ptr = src;
  dst->u.view.owner_ref = owner_ref;
}

static inline void TF_TString_AssignView(TF_TString *dst, const char *src, size_t size) {
  TF_TString_AssignViewWithOwner(dst, src, size, NULL);
}

// Copies text that `src` owns, and makes a view of any other.
static inline void TF_TString_Assign(TF_TString *dst, const TF_TString *src) {
  if (dst == src) return;
  TF_TString_Type type = TF_TString_GetType(src);
  const char *text = TF_TString_GetDataPointer(src);
  if (type == TF_TSTR_SMALL || type == TF_TSTR_LARGE) {
    TF_TString_Copy(dst, text, TF_TString_GetSize(src));
  } else {
    TStringOwnerCApi *owner = type == TF_TSTR_VIEW ? src->u.view.owner_ref : NULL;
    TF_TString_AssignViewWithOwner(dst, text, TF_TString_GetSize(src), owner);
  }
}

// Hands over large text or a view, which leaves `src` empty. Other cells are assigned.
static inline void TF_TString_Move(TF_TString *dst, TF_TString *src) {
  TF_TString_Type type = TF_TString_GetType(src);
  if (dst == src || type == TF_TSTR_SMALL || type == TF_TSTR_OFFSET) {
    TF_TString_Assign(dst, src);
    return;
  }
  TF_TString_Dealloc(dst);
  *dst = *src;
  TF_TString_Init(src);
}

#endif  // TF_C_API_TSTRING_INLINE_H_
