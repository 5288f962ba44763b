// Checking and registering the file systems of a plugin.
#include "api/plugin/file_system.h"

typedef VEC(const FileSystem *) Systems;

// A table of a later version is longer, and one of an earlier version shorter.
static Status *copy_table(const char *name, void *into, size_t room, const void *table, size_t size,
                          int abi) {
  if (!table) return OK;
  REQUIRE_OR(FAILED_PRECONDITION, abi == 0,
             "Plugin ABI (%d) for %s operations doesn't match expected core ABI (0)", abi, name);
  REQUIRE_OR(FAILED_PRECONDITION, size && size % sizeof(void *) == 0,
             "The size of the table of %s operations cannot be %zu", name, size);
  memcpy(into, table, MIN(size, room));
  return OK;
}

#define COPY_TABLE(copy, name)                                                                     \
  copy_table(#name, &plugin->copy, sizeof plugin->copy, given->name##_ops, given->name##_ops_size, \
             given->name##_ops_abi)
#define REQUIRE_OPERATION(condition, what)                                                       \
  REQUIRE_OR(FAILED_PRECONDITION, condition, "Trying to register filesystem '%s' without " what, \
             given->scheme)

static Status *read_tables(PluginFiles *plugin, const TF_FilesystemPluginOps *given) {
  REQUIRE_OR(FAILED_PRECONDITION, given->scheme, "Trying to register a filesystem whose scheme is NULL");
  TRY(COPY_TABLE(ops, filesystem));
  TRY(COPY_TABLE(reading, random_access_file));
  TRY(COPY_TABLE(writing, writable_file));
  TRY(COPY_TABLE(mapping, read_only_memory_region));
  const TF_FilesystemOps *ops = &plugin->ops;
  REQUIRE_OPERATION(ops->init && ops->cleanup, "`init` or `cleanup`");
  REQUIRE_OPERATION(
      plugin->reading.cleanup || !(given->random_access_file_ops || ops->new_random_access_file),
      "`cleanup` for random access files");
  REQUIRE_OPERATION(plugin->writing.cleanup ||
                        !(given->writable_file_ops || ops->new_writable_file || ops->new_appendable_file),
                    "`cleanup` for writable files");
  REQUIRE_OPERATION((plugin->mapping.cleanup && plugin->mapping.data && plugin->mapping.length) ||
                        !(given->read_only_memory_region_ops || ops->new_read_only_memory_region_from_file),
                    "`cleanup`, `data` or `length` for memory regions");
  return file_system_check_scheme(given->scheme);
}

static Status *start(const TF_FilesystemPluginInfo *info, const TF_FilesystemPluginOps *given,
                     Systems *started) {
  PluginFiles tables = {.free_memory = info->plugin_memory_free};
  TRY(read_tables(&tables, given));
  size_t scheme_size = strlen(given->scheme) + 1;
  SCOPED(mem_free_scoped) PluginFiles *plugin = mem_alloc(sizeof *plugin + scheme_size);
  TRY_ALLOC(plugin && VEC_RESERVE(started, started->count + 1));
  *plugin = tables;
  plugin_files_connect(plugin);
  plugin->system.scheme = memcpy(plugin + 1, given->scheme, scheme_size);
  TF_Status status = {0};
  plugin->ops.init(&plugin->filesystem, &status);
  TRY(status_take(&status));
  started->items[started->count++] = &TAKE(plugin)->system;
  return OK;
}

static void stop_all(Systems *started) {
  VEC_EACH (system, started) {
    PluginFiles *plugin = (PluginFiles *)*system;
    plugin->ops.cleanup(&plugin->filesystem);
    mem_free(plugin);
  }
  vec_free(started);
}

static Status *register_all(const TF_FilesystemPluginInfo *info) {
  REQUIRE_GIVEN(info);
  REQUIRE_OR(FAILED_PRECONDITION, info->plugin_memory_allocate && info->plugin_memory_free,
             "Cannot load filesystem plugin which does not provide `plugin_memory_allocate` and "
             "`plugin_memory_free`");
  REQUIRE_OR(FAILED_PRECONDITION, info->ops || !info->num_schemes, "The filesystem plugin's `ops` is NULL");
  SCOPED(stop_all) Systems started = {0};
  for (size_t i = 0; i < info->num_schemes; i++) TRY(start(info, &info->ops[i], &started));
  TRY(file_systems_register(started.items, started.count));
  started.count = 0;
  return OK;
}

void TFC_RegisterFilesystem(const TF_FilesystemPluginInfo *info, TF_Status *status) {
  report(status, register_all(info));
  if (!info || !info->plugin_memory_free || !info->ops) return;
  for (const TF_FilesystemPluginOps *given = info->ops; given < info->ops + info->num_schemes; given++) {
    void *parts[] = {given->scheme, given->filesystem_ops, given->random_access_file_ops,
                     given->writable_file_ops, given->read_only_memory_region_ops};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
      if (parts[i]) info->plugin_memory_free(parts[i]);
  }
  info->plugin_memory_free(info->ops);
}
