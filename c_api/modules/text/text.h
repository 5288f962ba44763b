// What the files of the text module share.
#pragma once

#include "modules/exceptions.h"

extern "C" {
#include "core/module/text.h"
}

Status *change_case(Str text, bool to_upper, StrBuilder *result);
Status *normalize(Str text, NormalForm form, StrBuilder *result, StrBuilder *edits);
int32_t script_of(int32_t code);
bool is_punctuation(int32_t code);
