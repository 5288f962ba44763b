#include "core/tensor/tstring.h"

#include "base/memory.h"

void tstring_clear(TString *string) {
  if (tstring_kind(string) == TSTRING_LARGE) mem_free(string->large.text);
  if (tstring_kind(string) == TSTRING_VIEW && string->view.owner)
    string->view.owner->unref(string->view.owner);
  memset(string, 0, sizeof *string);
}

char *tstring_allocate(TString *string, size_t size) {
  if (size <= TSTRING_SMALL_CAPACITY) {
    tstring_clear(string);
    string->small.tag = (uint8_t)(size << 2);
    return string->small.text;
  }
  size_t capacity = size | 15;
  char *text = size < SIZE_MAX / 4 ? mem_alloc(capacity + 1) : NULL;
  if (!text) return NULL;
  text[size] = '\0';
  tstring_clear(string);
  *string = (TString){.large = {size << 2 | TSTRING_LARGE, capacity, text}};
  return text;
}

Status *tstring_set(TString *string, Str value) {
  TString fresh = {0};
  char *text = tstring_allocate(&fresh, value.size);
  TRY_ALLOC(text);
  if (value.size) memcpy(text, value.data, value.size);
  tstring_clear(string);
  *string = fresh;
  return OK;
}
