#include "core/module/module.h"

#include "base/memory.h"
#include "base/sync.h"
#include "base/system.h"

static const ModuleHost host = {MODULE_VERSION, mem_alloc,      mem_resize,     mem_free,   fail,
                                out_of_memory,  builder_extend, builder_append, status_free};

static Status *open_module(Module *module) {
  static Mutex mutex;
  LOCK(&mutex);
  if (module->table) return OK;
  SCOPED(mem_free_scoped) char *directory = own_library_directory();
  SCOPED(builder_free) StrBuilder path = {0};
  TRY_ALLOC(directory);
  builder_format(&path, "%s/" MODULE_FILE_NAME, directory, module->name);
  TRY_ALLOC(!path.failed);
  void *library = NULL, *entry = NULL;
  TRY(shared_library_open_apart(path.data, &library, &module->binds_to_stock));
  TRY(shared_library_symbol(library, "pytfc_module_entry", &entry));
  const ModuleHeader *table = ((__typeof__(&pytfc_module_entry))entry)(&host);
  REQUIRE_OR(NOT_FOUND, table && table->version == MODULE_VERSION, "%s belongs to another release",
             path.data);
  module->table = table;
  return OK;
}

Status *module_load(Module *module, void *table_pointer) {
  Status *status = module->table ? OK : open_module(module);
  if (status && status->code == NOT_FOUND)
    return status_recode(
        status_prefix(status, "This needs the %s module, which is built where %s can be had. ", module->name,
                      module->packages),
        UNIMPLEMENTED);
  *(const void **)table_pointer = module->table;
  return status;
}
