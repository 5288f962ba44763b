// A plugin's file system, as a FileSystem.
#pragma once

#include "api/objects.h"
#include "base/file.h"

// It holds copies of the plugin's tables, with NULL for what they lack.
typedef struct PluginFiles {
  FileSystem system;
  TF_Filesystem filesystem;
  TF_FilesystemOps ops;
  TF_RandomAccessFileOps reading;
  TF_WritableFileOps writing;
  TF_ReadOnlyMemoryRegionOps mapping;
  void (*free_memory)(void *);
} PluginFiles;

// Fills the functions of `system` from the tables.
void plugin_files_connect(PluginFiles *plugin);
