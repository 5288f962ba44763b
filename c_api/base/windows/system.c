// DLLs, and the temporary folder.
#include "base/system.h"

#include "base/sync.h"
#include "base/windows/win32.h"

enum { LONGEST_PATH = 32768 };

static HMODULE own_module;

// Our threads may still run when the program frees the library, so it is never unloaded.
__attribute__((constructor)) static void pin_own_module(void) {
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     (const wchar_t *)&own_module, &own_module);
}

Status *shared_library_open(const char *path, void **library) {
  bool is_bare = !path_directory(path).size;
  WIDE *wide = NULL;
  TRY(is_bare ? widen(path, &wide) : system_path(path, &wide));
  DWORD mode;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &mode);  // Or a dialog box would open.
  // With that flag, the DLLs that it needs are found beside it.
  *library = LoadLibraryExW(wide, NULL, is_bare ? 0 : LOAD_WITH_ALTERED_SEARCH_PATH);
  DWORD error = GetLastError();
  SetThreadErrorMode(mode, NULL);
  if (*library) return OK;
  REQUIRE_OR(NOT_FOUND, error != ERROR_MOD_NOT_FOUND, "%s, or a DLL that it needs, was not found", path);
  REQUIRE(error != ERROR_BAD_EXE_FORMAT, "%s is not a shared library", path);
  return status_recode(fail_with_win32(error, path), NOT_FOUND);
}

// A DLL names the library of each symbol that it takes, so no other can stand in.
Status *shared_library_open_apart(const char *path, void **library, bool *binds_to_stock) {
  *binds_to_stock = false;
  return shared_library_open(path, library);
}

void publish_own_symbols(void) {}
const char *const stub_libraries[] = {NULL};
Status *shared_library_needs(const char *path, PathList *names) { return OK; }

void *shared_library_find(void *library, const char *name) {
  return library ? (void *)GetProcAddress(library, name) : NULL;
}

Status *shared_library_symbol(void *library, const char *name, void **symbol) {
  *symbol = shared_library_find(library, name);
  REQUIRE_OR(NOT_FOUND, *symbol, "%s was not found", name);
  return OK;
}

void *shared_library_loaded(const char *name) {
  WIDE *wide = NULL;
  return succeeded(widen(name ? name : "tensorflow.dll", &wide)) ? GetModuleHandleW(wide) : NULL;
}

char *own_library_directory(void) {
  WIDE *wide = NEW_ARRAY(wchar_t, LONGEST_PATH);
  SCOPED(builder_free) StrBuilder path = {0};
  if (!wide || !GetModuleFileNameW(own_module, wide, LONGEST_PATH)) return NULL;
  builder_add_path(&path, wide);
  return path.failed ? NULL : mem_text(path.data, path_directory(path.data).size);
}

static StrBuilder temporary;

static void find_temporary_directory(void) {
  wchar_t wide[MAX_PATH + 1] = L".";
  GetTempPathW(COUNT_OF(wide), wide);
  builder_add_path(&temporary, wide);
  if (!temporary.failed)
    builder_truncate(&temporary, path_directory(temporary.data).size);  // Its last slash.
}

const char *temporary_directory(void) {
  static Once once;
  run_once(&once, find_temporary_directory);
  return temporary.size ? temporary.data : ".";
}
