// The element of a string tensor, laid out as the ABI's TF_TString. All zeros is the empty string.
#pragma once

#include "base/status.h"
#include "base/str.h"

enum { TSTRING_SMALL, TSTRING_LARGE, TSTRING_OFFSET, TSTRING_VIEW, TSTRING_SMALL_CAPACITY = 22 };

// Keeps a view's bytes alive.
typedef struct TStringOwner {
  void (*ref)(struct TStringOwner *owner);
  bool (*unref)(struct TStringOwner *owner);
  void *object;
} TStringOwner;

// Each form's first field is size * 4 + kind.
typedef union TString {
  struct {
    uint8_t tag;
    char text[TSTRING_SMALL_CAPACITY + 1];
  } small;
  struct {
    size_t tag, capacity;
    char *text;
  } large;
  struct {
    uint32_t tag, distance, count;
  } offset;
  struct {
    size_t tag;
    const char *text;
    TStringOwner *owner;
  } view;
} TString;

static inline int tstring_kind(const TString *string) { return string->small.tag & 3; }

static inline Str tstring_str(const TString *string) {
  switch (tstring_kind(string)) {
    case TSTRING_SMALL:
      return (Str){string->small.text, string->small.tag >> 2};
    case TSTRING_LARGE:
      return (Str){string->large.text, string->large.tag >> 2};
    case TSTRING_OFFSET:
      return (Str){(const char *)string + string->offset.distance, string->offset.tag >> 2};
    default:
      return (Str){string->view.text, string->view.tag >> 2};
  }
}

void tstring_clear(TString *string);
// Replaces the contents by `size` bytes for the caller to fill. NULL, with the string unchanged, on failure.
MUST_USE char *tstring_allocate(TString *string, size_t size);
// Copies the bytes, which may be the string's own.
MUST_USE Status *tstring_set(TString *string, Str value);
