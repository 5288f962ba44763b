// The table of the codecs module, which adapts libjpeg-turbo, libpng, giflib, libwebp and zlib.
#pragma once

#include "core/module/module.h"

// Dense frames of rows of pixels. A sample of two bytes is in the machine's order.
typedef struct Picture {
  int64_t frames, height, width;
  int channels, sample_bytes;
  void *pixels;
} Picture;

// A decoder calls `allocate` once, with all but the pixels set. That checks the size, and sets them.
typedef struct Canvas {
  Picture picture;  // On entry: the channels that are wanted, or 0 for the file's; and the sample size.
  Status *(*allocate)(struct Canvas *canvas);
} Canvas;

typedef struct JpegReading {
  int ratio;  // 1, 2, 4 or 8.
  bool fancy_upscaling, accurate, recovers_truncated;
  bool header_only;       // Gives the file's own sizes, and allocates nothing.
  const int64_t *window;  // NULL, or its top, left, height and width.
} JpegReading;

typedef struct JpegWriting {
  int quality, x_density, y_density;
  bool progressive, optimizes, downsamples_chroma, in_centimetres;
  Str xmp;
} JpegWriting;

// Those with a builder append to it, and leave the caller to check whether it has failed.
typedef struct CodecsModule {
  ModuleHeader header;
  Status *(*decode_jpeg)(Str file, const JpegReading *options, Canvas *canvas);  // To bytes, grey or RGB.
  Status *(*decode_png)(Str file, Canvas *canvas);
  Status *(*decode_gif)(Str file, bool all_frames, Canvas *canvas);   // To RGB bytes.
  Status *(*decode_webp)(Str file, bool all_frames, Canvas *canvas);  // To RGB or RGBA bytes.
  Status *(*encode_jpeg)(const Picture *picture, const JpegWriting *options, StrBuilder *file);
  Status *(*encode_png)(const Picture *picture, int compression, StrBuilder *file);
  Status *(*decompress)(Str compressed, bool is_gzip, StrBuilder *bytes);
} CodecsModule;
