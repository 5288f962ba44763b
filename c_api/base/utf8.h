// Unicode's code points, to and from UTF-8.
#pragma once

#include "base/str.h"

enum { LAST_CODE_POINT = 0x10ffff, REPLACEMENT_CHARACTER = 0xfffd, NOT_A_CHARACTER = -1 };

static inline bool is_surrogate(int64_t code) { return code >= 0xd800 && code <= 0xdfff; }
static inline bool utf8_continues(char byte) { return (byte & 0xc0) == 0x80; }

// Takes one character from the front of `*text`, which is not empty. Where that is malformed, it takes as
// much as could have begun a character, but at least one byte, and gives NOT_A_CHARACTER.
int32_t utf8_next(Str *text);
void utf8_add(StrBuilder *out, uint32_t code);
