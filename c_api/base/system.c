#include "base/system.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

static Status *loader_error(const char *subject) {
  const char *reason = dlerror();
  return reason ? fail(NOT_FOUND, "%s", reason) : fail(NOT_FOUND, "%s was not found", subject);
}

Status *shared_library_open(const char *path, void **library) {
  *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return *library ? OK : loader_error(path);
}

// Stock TensorFlow makes its own copies of BoringSSL, gRPC and more global, under the usual names. Deep
// binding keeps those away, but would also bypass a replacement of malloc, such as a sanitizer's.
static bool needs_deep_binding(void) {
  void *stock = shared_library_loaded("libtensorflow_framework.so.2");
  const char *allocator = "malloc_usable_size";
  return stock && !dlsym(stock, "TFC_Version") &&
         dlsym(RTLD_DEFAULT, allocator) == shared_library_find(shared_library_loaded("libc.so.6"), allocator);
}

Status *shared_library_open_apart(const char *path, void **library) {
  *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | (needs_deep_binding() ? RTLD_DEEPBIND : 0));
  return *library ? OK : loader_error(path);
}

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

int unused_port(void) {
  int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return -1;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  bool bound = bind(descriptor, (struct sockaddr *)&address, size) == 0 &&
               getsockname(descriptor, (struct sockaddr *)&address, &size) == 0;
  close(descriptor);
  return bound ? ntohs(address.sin_port) : -1;
}
