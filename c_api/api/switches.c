// Switches for XLA and TFRT. Those that can be read back keep their value; none changes a result.
#include "api/eager/eager.h"
#include "base/number.h"

static atomic_bool auto_jit, constant_folding_disabled, lazy_compilation = true, cpu_global_jit;

void TF_InitMain(const char *usage, int *argc, char ***argv) {}
void TF_EnableXLACompilation(TF_SessionOptions *options, unsigned char enable) {}
void TF_SetXlaMinClusterSize(int size) {}
void TFE_ContextOptionsSetTfrt(TFE_ContextOptions *options, bool use_tfrt) {}

// A mode is a level, "single-gpu(LEVEL)" or "fusible". Levels above zero are on. Any other text is ignored.
void TF_SetXlaAutoJitMode(const char *mode) {
  Str text = str_of(mode ? mode : "");
  if (str_is(text, "fusible")) auto_jit = true;
  if (str_consume(&text, "single-gpu(") && str_ends_with(text, ")")) text.size--;
  int64_t level;
  if (parse_int64(text, &level)) auto_jit = level > 0;
}

unsigned char TF_GetXlaAutoJitEnabled(void) { return auto_jit; }
void TF_SetXlaConstantFoldingDisabled(unsigned char should_enable) {
  constant_folding_disabled = should_enable;
}
unsigned char TF_GetXlaConstantFoldingDisabled(void) { return constant_folding_disabled; }

unsigned char TF_SetXlaEnableLazyCompilation(unsigned char enable) {
  return atomic_exchange(&lazy_compilation, enable != 0);
}

unsigned char TF_SetTfXlaCpuGlobalJit(unsigned char enable) {
  return atomic_exchange(&cpu_global_jit, enable != 0);
}

void TFE_ContextSetRunEagerOpAsFunction(TFE_Context *ctx, unsigned char enable, TF_Status *status) {
  context_is_given(ctx, status);
}

void TFE_ContextSetJitCompileRewrite(TFE_Context *ctx, unsigned char enable, TF_Status *status) {
  context_is_given(ctx, status);
}
