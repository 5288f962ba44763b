// Opens a plugin's shared library so that its calls reach this one.
#include "plugin/open_library.h"

#include "base/memory.h"

static Status *check_sole_tensorflow(const char *path, const void *own_version) {
  for (const char *const *name = stub_libraries;; name++) {
    void *library = shared_library_loaded(*name);
    bool is_other = shared_library_find(library, "TF_NewKernelBuilder") &&
                    shared_library_find(library, "TF_Version") != own_version;
    REQUIRE_OR(FAILED_PRECONDITION, !is_other,
               "Cannot load %s: another TensorFlow library is loaded in this process, and the plugin's calls "
               "would go to that one",
               path);
    if (!*name) return OK;
  }
}

static Status *open_stub(const char *name) {
  if (shared_library_loaded(name)) return OK;
  SCOPED(mem_free_scoped) char *directory = own_library_directory();
  SCOPED(mem_free_scoped) char *path = directory ? path_join(directory, name) : NULL;
  TRY_ALLOC(path);
  return shared_library_open(path, &(void *){0});
}

// What a bare name stands for is known only to the loader.
static bool is_bare_name(const char *path) { return !path_directory(path).size; }

// A loaded stub keeps stock TensorFlow from loading, so each is opened only for a plugin that asks for it.
static Status *open_stubs_for(const char *path) {
  bool is_bare = is_bare_name(path);
  SCOPED(path_list_free) PathList needs = {0};
  if (!is_bare) TRY(shared_library_needs(path, &needs));
  for (const char *const *stub = stub_libraries; *stub; stub++) {
    bool is_needed = is_bare;
    VEC_EACH (name, &needs) is_needed |= text_equal(*name, *stub);
    if (is_needed) TRY(open_stub(*stub));
  }
  return OK;
}

void plugin_prepare_for(const char *path) {
  if (!is_bare_name(path)) status_free(open_stubs_for(path));
}

static const char *undefined_symbol(const Status *status) {
  static const char words[] = "undefined symbol: ";
  const char *found = status ? strstr(status->message, words) : NULL;
  return found ? found + strlen(words) : "";
}

static bool is_of_cxx_api(const char *symbol) {
  return str_starts_with(str_of(symbol), "_Z") &&
         (strstr(symbol, "10tensorflow") || strstr(symbol, "3tsl") || strstr(symbol, "4absl"));
}

Status *plugin_open(const char *path, const void *own_version, void **library) {
  REQUIRE(*path, "The plugin's path is empty");
  TRY(check_sole_tensorflow(path, own_version));
  TRY(open_stubs_for(path));
  SCOPED(status_free_scoped) Status *status = shared_library_open(path, library);
  if (str_starts_with(str_of(undefined_symbol(status)), "TF")) {
    // The plugin names no TensorFlow library, and expects the process to have one.
    publish_own_symbols();
    status_free(status);
    status = shared_library_open(path, library);
  }
  REQUIRE_OR(UNIMPLEMENTED, !is_of_cxx_api(undefined_symbol(status)),
             "Cannot load %s: it needs TensorFlow's C++ API, and pytfc has only the C API (%s)", path,
             status->message);
  TRY(TAKE(status));
  REQUIRE_OR(
      UNIMPLEMENTED,
      !shared_library_find(*library, "SE_InitPlugin") && !shared_library_find(*library, "TFNPD_InitPlugin"),
      "Cannot load %s: it is the plugin of a hardware device, and pytfc runs on the CPU alone", path);
  return OK;
}
