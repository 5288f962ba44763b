// What the ops on strings share.
#pragma once

#include "core/op/kernel.h"

static inline MUST_USE Status *set_string(Tensor *tensor, int64_t index, Str text) {
  return tstring_set((TString *)tensor->data + index, text);
}

// Stores what the builder holds, and empties it for the next string.
static inline MUST_USE Status *set_built(Tensor *tensor, int64_t index, StrBuilder *text) {
  TRY_ALLOC(!text->failed);
  TRY(set_string(tensor, index, builder_str(text)));
  builder_truncate(text, 0);
  return OK;
}

// Stores a string as it is, or the 32- or 64-bit number that it spells.
MUST_USE Status *parse_element(Str text, Tensor *tensor, int64_t index);

// Appends a real number or a bool as TensorFlow prints it, and "?" for any other element.
void add_number(StrBuilder *text, const Tensor *tensor, int64_t index);

// Appends the string of output 0 that belongs to one of input 0's.
typedef Status *(*StringMap)(void *context, Str text, StrBuilder *result);
MUST_USE Status *map_strings(OpContext *ctx, StringMap map, void *context);

// Gives an output that is a vector of these strings.
MUST_USE Status *output_strings(OpContext *ctx, int output, const Str *strings, size_t count);
