// What the files of the text module share.
#pragma once

#include "core/module/text.h"

extern const ModuleHost *host;

void change_case(Str text, bool to_upper, StrBuilder *result);
