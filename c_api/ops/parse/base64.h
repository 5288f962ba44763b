// Base64, in the alphabet that is safe in URLs.
#pragma once

#include "base/status.h"
#include "base/str.h"

void base64_encode(Str bytes, bool pads, StrBuilder *text);
// Padding is optional. With `either_alphabet`, "+" and "/" are read too.
MUST_USE Status *base64_decode(Str text, bool either_alphabet, StrBuilder *bytes);
