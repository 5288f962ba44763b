// What a plugin's shared library defines, for this library to call.
#ifndef TF_C_API_PLUGIN_ENTRY_INLINE_H_
#define TF_C_API_PLUGIN_ENTRY_INLINE_H_

#include "tf_c_api/plugin_files.h"
#include "tf_c_api/plugin_passes.h"

TFC_BEGIN_DECLS

// TF_LoadPluggableDeviceLibrary calls these two, once. The first registers ops and kernels.
TFC_EXPORT void TF_InitKernel(void);
TFC_EXPORT void TF_InitGraph(TP_OptimizerRegistrationParams *params, TF_Status *status);

// TF_RegisterFilesystemPlugin calls this.
TFC_EXPORT void TF_InitPlugin(TF_FilesystemPluginInfo *plugin_info);

static inline void TF_SetFilesystemVersionMetadata(TF_FilesystemPluginOps *ops) {
  ops->filesystem_ops_abi = TF_FILESYSTEM_OPS_ABI;
  ops->filesystem_ops_api = TF_FILESYSTEM_OPS_API;
  ops->filesystem_ops_size = TF_FILESYSTEM_OPS_SIZE;
  ops->random_access_file_ops_abi = TF_RANDOM_ACCESS_FILE_OPS_ABI;
  ops->random_access_file_ops_api = TF_RANDOM_ACCESS_FILE_OPS_API;
  ops->random_access_file_ops_size = TF_RANDOM_ACCESS_FILE_OPS_SIZE;
  ops->writable_file_ops_abi = TF_WRITABLE_FILE_OPS_ABI;
  ops->writable_file_ops_api = TF_WRITABLE_FILE_OPS_API;
  ops->writable_file_ops_size = TF_WRITABLE_FILE_OPS_SIZE;
  ops->read_only_memory_region_ops_abi = TF_READ_ONLY_MEMORY_REGION_OPS_ABI;
  ops->read_only_memory_region_ops_api = TF_READ_ONLY_MEMORY_REGION_OPS_API;
  ops->read_only_memory_region_ops_size = TF_READ_ONLY_MEMORY_REGION_OPS_SIZE;
}

TFC_END_DECLS

#endif  // TF_C_API_PLUGIN_ENTRY_INLINE_H_
