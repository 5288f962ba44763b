// Loading plugins from shared libraries. One that fails registers nothing. None is ever unloaded.
#ifndef TF_C_API_PLUGIN_LIBRARY_H_
#define TF_C_API_PLUGIN_LIBRARY_H_

#include "tf_c_api/buffer.h"
#include "tf_c_api/status.h"

TFC_BEGIN_DECLS

typedef struct TF_Library TF_Library;

// For a library whose constructors register ops and kernels. The caller owns the handle.
TF_CAPI_EXPORT TF_Library *TF_LoadLibrary(const char *library_filename, TF_Status *status);
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(TF_Library *lib_handle);

// The same, and then calls TF_InitGraph and TF_InitKernel, whichever the library has.
TF_CAPI_EXPORT TF_Library *TF_LoadPluggableDeviceLibrary(const char *library_filename, TF_Status *status);
TF_CAPI_EXPORT void TF_DeletePluggableDeviceLibraryHandle(TF_Library *lib_handle);

// A serialized OpList of the ops that the library added. The handle owns the bytes.
TF_CAPI_EXPORT TF_Buffer TF_GetOpList(TF_Library *lib_handle);

// For a library that has TF_InitPlugin.
TF_CAPI_EXPORT void TF_RegisterFilesystemPlugin(const char *plugin_filename, TF_Status *status);

TFC_END_DECLS

#endif  // TF_C_API_PLUGIN_LIBRARY_H_
