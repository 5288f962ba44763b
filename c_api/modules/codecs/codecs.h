// What the files of the codecs module share.
#pragma once

#include "core/module/codecs.h"

extern const ModuleHost *host;
extern const CodecsModule table;

__typeof__(*table.decode_jpeg) decode_jpeg;
__typeof__(*table.decode_png) decode_png;
__typeof__(*table.decode_gif) decode_gif;
__typeof__(*table.decode_webp) decode_webp;
__typeof__(*table.encode_jpeg) encode_jpeg;
__typeof__(*table.encode_png) encode_png;

static inline size_t row_bytes(const Picture *picture) {
  return (size_t)(picture->width * picture->channels * picture->sample_bytes);
}
static inline uint8_t *picture_row(const Picture *picture, int64_t row) {
  return (uint8_t *)picture->pixels + (size_t)row * row_bytes(picture);
}
// Copies up to `size` bytes from the front of the rest of a file, and gives how many.
static inline size_t take_bytes(Str *rest, void *into, size_t size) {
  size = MIN(size, rest->size);
  memcpy(into, rest->data, size);
  *rest = str_slice(*rest, size, rest->size);
  return size;
}
