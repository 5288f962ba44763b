// The modules that kernels use. Each loader gives UNIMPLEMENTED, with what to install, if the build lacks it.
#pragma once

#include "core/module/codecs.h"
#include "core/module/linalg.h"
#include "core/module/sentencepiece.h"
#include "core/module/text.h"

MUST_USE Status *codecs_module_load(const CodecsModule **module);
MUST_USE Status *linalg_module_load(const LinalgModule **module);
MUST_USE Status *sentencepiece_module_load(const SentencepieceModule **module);
MUST_USE Status *text_module_load(const TextModule **module);
bool text_module_binds_to_stock(void);  // Once it is loaded: see Module.
