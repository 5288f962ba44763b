// Modules: small libraries beside the core, each an adapter to one outside library, and loaded on first use.
//
// A module links nothing of the core. It includes one header of core/, which includes this one and declares
// the module's table: a struct of function pointers that starts with a ModuleHeader.
#pragma once

#include "base/status.h"
#include "base/str.h"

// Raised whenever ModuleHost or any module's table changes. The core and its modules must agree.
enum { MODULE_VERSION = 3 };

// What the core lends to a module. Each does what its namesake in base/ does.
typedef struct ModuleHost {
  int version;
  void *(*mem_alloc)(size_t size);
  void *(*mem_resize)(void *memory, size_t size);
  void (*mem_free)(void *memory);
  PRINTF_LIKE(2) Status *(*fail)(Code code, const char *format, ...);
  Status *(*out_of_memory)(void);
  char *(*builder_extend)(StrBuilder *builder, size_t size);
  void (*builder_append)(StrBuilder *builder, const void *data, size_t size);
  void (*status_free)(Status *status);
} ModuleHost;

typedef struct ModuleHeader {
  int version;
} ModuleHeader;

// The one symbol that a module exports. It is called once; the host and the table last as long as the
// process.
__attribute__((visibility("default"))) const ModuleHeader *pytfc_module_entry(const ModuleHost *host);

#ifndef __cplusplus
// The core's side: static Module codecs = {"codecs", "libpng-dev"};
typedef struct Module {
  const char *name, *packages;  // The Debian packages that it is built with.
  const ModuleHeader *_Atomic table;
  bool binds_to_stock;  // Stock TensorFlow's copies stand in for parts of the libraries that it uses.
} Module;

// Stores a pointer to the table of libpytfc_NAME.so. UNIMPLEMENTED, naming the packages, if it cannot be
// loaded.
MUST_USE Status *module_load(Module *module, void *table_pointer);
#endif
