#include "ops/image/bmp.h"

#include <stdlib.h>

enum { PIXELS_AT = 10, WIDTH_AT = 18, HEIGHT_AT = 22, BITS_AT = 28, HEADER_SIZE = 32 };

static int64_t int_at(Str file, size_t at) {
  int32_t value;
  memcpy(&value, file.data + at, sizeof value);
  return value;
}

// A stored pixel is grey, or else blue, green, red and perhaps alpha.
static void convert_pixel(uint8_t *out, int channels, const uint8_t *in, int stored) {
  for (int c = 0; c < MIN(channels, 3); c++) out[c] = in[stored == 1 ? 0 : 2 - c];
  if (channels == 4) out[3] = stored == 4 ? in[3] : UINT8_MAX;
}

Status *decode_bmp(Str file, Canvas *canvas) {
  REQUIRE(file.size >= HEADER_SIZE, "The BMP file is cut short: it has %zu bytes", file.size);
  int64_t start = int_at(file, PIXELS_AT), width = int_at(file, WIDTH_AT), height = int_at(file, HEIGHT_AT);
  int bits = (uint16_t)int_at(file, BITS_AT), stored = bits / 8;
  REQUIRE(bits == 8 || bits == 24 || bits == 32, "A BMP file must have 8, 24 or 32 bits a pixel, not %d",
          bits);
  REQUIRE(start >= 0 && width > 0 && height, "The BMP file's header is damaged");
  Picture *picture = &canvas->picture;
  REQUIRE(picture->channels != 1, "channels must be 0, 3 or 4 for a BMP file");
  *picture = (Picture){.frames = 1,
                       .height = llabs(height),
                       .width = width,
                       .channels = picture->channels ? picture->channels : stored,
                       .sample_bytes = 1};

  int64_t stride = round_up(width * stored, 4), room = (int64_t)file.size - start - width * stored;
  REQUIRE(room >= 0 && room / stride >= picture->height - 1, "The BMP file is cut short: it has %zu bytes",
          file.size);
  TRY(canvas->allocate(canvas));
  uint8_t *out = picture->pixels;
  for (int64_t y = 0; y < picture->height; y++) {  // A positive height means that the bottom row is first.
    const uint8_t *row = (const uint8_t *)file.data + start + (height < 0 ? y : height - 1 - y) * stride;
    for (int64_t x = 0; x < width; x++, out += picture->channels)
      convert_pixel(out, picture->channels, row + x * stored, stored);
  }
  return OK;
}
