// Between the files of the text module.
#pragma once

#include "core/module/text.h"

extern const ModuleHost *host;

// Appends a PCRE2 pattern that means what the RE2 pattern does. What RE2 refuses is INVALID_ARGUMENT.
MUST_USE Status *translate_pattern(Str pattern, StrBuilder *translated);
void change_case(Str text, bool to_upper, StrBuilder *result);
