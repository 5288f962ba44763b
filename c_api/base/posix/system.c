// Shared libraries through dlopen, and the temporary folder.
#include "base/system.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/memory.h"

static Status *loader_error(const char *subject) {
  const char *reason = dlerror();
  return reason ? fail(NOT_FOUND, "%s", reason) : fail(NOT_FOUND, "%s was not found", subject);
}

Status *shared_library_open(const char *path, void **library) {
  *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return *library ? OK : loader_error(path);
}

#ifdef RTLD_DEEPBIND
static bool stock_is_loaded(void) {
  void *framework = shared_library_loaded("libtensorflow_framework.so.2");
  return framework && !dlsym(framework, "TFC_Version");
}

static bool malloc_is_replaced(void) {
  const char *name = "malloc_usable_size";
  return dlsym(RTLD_DEFAULT, name) != shared_library_find(shared_library_loaded("libc.so.6"), name);
}

// Stock TensorFlow makes its own copies of BoringSSL, zlib and more global, under the usual names. Deep
// binding keeps those away, but would also bypass a replacement of malloc, such as a sanitizer's.
Status *shared_library_open_apart(const char *path, void **library, bool *binds_to_stock) {
  bool beside_stock = stock_is_loaded();
  *binds_to_stock = beside_stock && malloc_is_replaced();
  *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | (beside_stock && !*binds_to_stock ? RTLD_DEEPBIND : 0));
  return *library ? OK : loader_error(path);
}
#else
Status *shared_library_open_apart(const char *path, void **library, bool *binds_to_stock) {
  *binds_to_stock = false;
  return shared_library_open(path, library);
}
#endif

Status *shared_library_symbol(void *library, const char *name, void **symbol) {
  *symbol = dlsym(library, name);
  return *symbol ? OK : loader_error(name);
}

void *shared_library_loaded(const char *name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }
void *shared_library_find(void *library, const char *name) { return library ? dlsym(library, name) : NULL; }

static const char landmark;

void publish_own_symbols(void) {
  Dl_info info;
  if (dladdr(&landmark, &info)) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

char *own_library_directory(void) {
  Dl_info info;
  // Links are followed, since the library may have been opened through one in another folder.
  SCOPED(mem_free_scoped) char *path = dladdr(&landmark, &info) ? realpath(info.dli_fname, NULL) : NULL;
  return path ? mem_text(path, path_directory(path).size) : NULL;
}

const char *temporary_directory(void) {
  static const char *const variables[] = {"TEST_TMPDIR", "TMPDIR", "TMP"};
  for (size_t i = 0; i < COUNT_OF(variables); i++) {
    const char *path = getenv(variables[i]);
    FileInfo info;
    if (path && succeeded(file_info(path, &info)) && info.is_directory) return path;
  }
  return "/tmp";
}
