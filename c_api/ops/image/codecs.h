// The codecs module, for the ops that use it.
#pragma once

#include "core/module/codecs.h"

MUST_USE Status *codecs_module_load(const CodecsModule **codecs);
