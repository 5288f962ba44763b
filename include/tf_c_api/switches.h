// Switches for parts of TensorFlow that this library does not have (XLA, TFRT).
// They are accepted, a getter gives back what was set, and no result depends on them.
#ifndef TF_C_API_SWITCHES_H_
#define TF_C_API_SWITCHES_H_

#include "tf_c_api/eager_context.h"

TFC_BEGIN_DECLS

TF_CAPI_EXPORT void TF_InitMain(const char *usage, int *argc, char ***argv);
TF_CAPI_EXPORT void TF_EnableXLACompilation(TF_SessionOptions *options, unsigned char enable);
TF_CAPI_EXPORT void TF_SetXlaMinClusterSize(int size);
TF_CAPI_EXPORT void TF_SetXlaAutoJitMode(const char *mode);
TF_CAPI_EXPORT unsigned char TF_GetXlaAutoJitEnabled(void);
TF_CAPI_EXPORT void TF_SetXlaConstantFoldingDisabled(unsigned char should_enable);
TF_CAPI_EXPORT unsigned char TF_GetXlaConstantFoldingDisabled(void);

// Each gives the earlier value.
TF_CAPI_EXPORT unsigned char TF_SetXlaEnableLazyCompilation(unsigned char enable);
TF_CAPI_EXPORT unsigned char TF_SetTfXlaCpuGlobalJit(unsigned char enable);

TF_CAPI_EXPORT void TFE_ContextOptionsSetTfrt(TFE_ContextOptions *options, bool use_tfrt);
TF_CAPI_EXPORT void TFE_ContextSetRunEagerOpAsFunction(TFE_Context *ctx, unsigned char enable,
                                                       TF_Status *status);
TF_CAPI_EXPORT void TFE_ContextSetJitCompileRewrite(TFE_Context *ctx, unsigned char enable,
                                                    TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_SWITCHES_H_
