// Uncompressed BMP files of 8, 24 or 32 bits.
#pragma once

#include "core/module/codecs.h"

MUST_USE Status *decode_bmp(Str file, Canvas *canvas);  // To bytes.
