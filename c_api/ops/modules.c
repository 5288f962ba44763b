// Loads the modules that kernels use, and tells which ops need which.
#include "ops/modules.h"

#include "ops/linalg/matrices.h"
#include "ops/registry.h"

static Module codecs = {"codecs", "libjpeg-dev, libpng-dev, libgif-dev, libwebp-dev and zlib1g-dev"};
static Module linalg = {"linalg", "liblapack-dev"};
static Module sentencepiece = {"sentencepiece", "g++ and libsentencepiece-dev"};
static Module text = {"text", "g++, libre2-dev and libicu-dev"};

Status *codecs_module_load(const CodecsModule **module) { return module_load(&codecs, module); }
Status *linalg_module_load(const LinalgModule **module) { return module_load(&linalg, module); }
Status *text_module_load(const TextModule **module) { return module_load(&text, module); }
Status *sentencepiece_module_load(const SentencepieceModule **module) {
  return module_load(&sentencepiece, module);
}

bool text_module_binds_to_stock(void) { return text.binds_to_stock; }

// By the start of their names. Some need the module only for some inputs.
static const struct {
  Module *module;
  const char *ops[12];
} users[] = {
    {&codecs,
     {"DecodeAndCropJpeg", "DecodeCompressed", "DecodeGif", "DecodeImage", "DecodeJpeg", "DecodePng",
      "EncodeJpeg", "EncodePng", "ExtractJpegShape"}},
    {&sentencepiece, {"Sentencepiece"}},
    {&text,
     {"CaseFoldUTF8", "FastWordpieceTokenize", "NormalizeUTF8", "Regex", "StaticRegex", "UnicodeScript"}},
};

static Module *module_of(const OpKernel *op, const Attrs *attrs) {
  if (op->run == run_matrix_op) return &linalg;
  if (text_equal(op->name, "StringLower") || text_equal(op->name, "StringUpper"))
    return attr_str(attrs, "encoding").size ? &text : NULL;
  for (size_t i = 0; i < COUNT_OF(users); i++) {
    for (const char *const *start = users[i].ops; *start; start++)
      if (str_starts_with(str_of(op->name), *start)) return users[i].module;
  }
  return NULL;
}

Status *kernel_check_module(const OpKernel *op, const Attrs *attrs) {
  Module *module = module_of(op, attrs);
  return module ? module_load(module, &(const void *){NULL}) : OK;
}
