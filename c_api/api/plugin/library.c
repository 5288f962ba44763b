// Loading plugins from shared libraries.
#include "api/plugin/registration.h"
#include "plugin/open_library.h"
#include "proto/wire.h"

enum { OP_FIELD = 1 };

// A load that is under way on this thread.
typedef struct Loading {
  VEC(Registration *) held;
  Status *mistake;  // The first. Constructors have no way to report one.
} Loading;

// A library's constructors and entry points run only once, so the outcome is kept.
typedef struct Loaded {
  void *library;
  Status *error;
  bool has_entered, has_registered;
  StrBuilder op_list;
} Loaded;

struct TF_Library {
  StrBuilder op_list;
};

static _Thread_local Loading *loading;
static Mutex loading_mutex;
static VEC(Loaded) all_loaded;

static Status *check_name_is_free(Str name) {
  const OpDef *def = NULL;
  TRY(op_def_find(name, &def));
  bool is_taken = def;
  for (size_t i = 0; loading && i < loading->held.count; i++)
    is_taken |= str_equal(loading->held.items[i]->op_name, name);
  REQUIRE_OR(ALREADY_EXISTS, !is_taken, "Op with name %.*s is registered already", STR_ARGS(name));
  return OK;
}

static Status *hold(Registration *registration) {
  TRY_ALLOC(VEC_PUSH(&loading->held, registration));
  return OK;
}

Status *registration_submit(Registration *registration, Status *mistake) {
  if (!mistake && registration->op_name.size) mistake = check_name_is_free(registration->op_name);
  if (!mistake) mistake = loading ? hold(registration) : registration->commit(registration);
  if (!mistake) return OK;
  if (registration) registration->drop(registration);
  if (loading && !loading->mistake) loading->mistake = status_copy(mistake);
  return mistake;
}

static Status *commit_held(Loading *load, Loaded *loaded) {
  TRY(TAKE(load->mistake));
  VEC_EACH (item, &load->held) {
    if ((*item)->op_def.size) wire_write_bytes(&loaded->op_list, OP_FIELD, (*item)->op_def);
    TRY((*item)->commit(*item));
    *item = NULL;
    loaded->has_registered = true;
  }
  return OK;
}

static void loading_end(Loading *load) {
  loading = NULL;
  VEC_EACH (item, &load->held)
    if (*item) (*item)->drop(*item);
  vec_free(&load->held);
  status_free(load->mistake);
}

static Status *call_entry_points(Loaded *loaded) {
  void (*init_graph)(TP_OptimizerRegistrationParams *, TF_Status *) =
      shared_library_find(loaded->library, "TF_InitGraph");
  void (*init_kernel)(void) = shared_library_find(loaded->library, "TF_InitKernel");
  loaded->has_entered = init_graph || init_kernel;
  if (init_graph) TRY(register_optimizer(init_graph));
  if (init_kernel) init_kernel();
  return OK;
}

static Loaded *record_of(void *library) {
  VEC_EACH (loaded, &all_loaded)
    if (loaded->library == library) return loaded;
  return VEC_PUSH(&all_loaded, (Loaded){library}) ? &VEC_LAST(&all_loaded) : NULL;
}

static Status *load(const char *library_filename, bool enters, TF_Library *handle) {
  REQUIRE_GIVEN(library_filename);
  TRY_ALLOC(handle);
  REQUIRE_OR(FAILED_PRECONDITION, !loading, "A plugin cannot load another while it is being loaded");
  LOCK(&loading_mutex);
  SCOPED(loading_end) Loading current = {0};
  loading = &current;
  void *library = NULL;
  TRY(plugin_open(library_filename, TF_Version, &library));
  Loaded *loaded = record_of(library);
  TRY_ALLOC(loaded);
  if (!loaded->error && enters && !loaded->has_entered) loaded->error = call_entry_points(loaded);
  if (!loaded->error) loaded->error = commit_held(&current, loaded);
  TRY(status_prefix(status_copy(loaded->error), "Cannot load %s: ", library_filename));
  REQUIRE_OR(NOT_FOUND, !enters || loaded->has_entered || loaded->has_registered,
             "Cannot load %s: it has neither TF_InitKernel nor TF_InitGraph", library_filename);
  builder_add(&handle->op_list, builder_str(&loaded->op_list));
  TRY_ALLOC(!loaded->op_list.failed && !handle->op_list.failed);
  return OK;
}

static TF_Library *new_library(const char *path, bool enters, TF_Status *status) {
  TF_Library *handle = NEW(TF_Library);
  if (!report(status, load(path, enters, handle))) TF_DeleteLibraryHandle(TAKE(handle));
  return handle;
}

TF_Library *TF_LoadLibrary(const char *library_filename, TF_Status *status) {
  return new_library(library_filename, false, status);
}

TF_Library *TF_LoadPluggableDeviceLibrary(const char *library_filename, TF_Status *status) {
  return new_library(library_filename, true, status);
}

void TF_DeleteLibraryHandle(TF_Library *lib_handle) {
  if (lib_handle) builder_free(&lib_handle->op_list);
  mem_free(lib_handle);
}

void TF_DeletePluggableDeviceLibraryHandle(TF_Library *lib_handle) { TF_DeleteLibraryHandle(lib_handle); }

TF_Buffer TF_GetOpList(TF_Library *lib_handle) {
  return lib_handle ? (TF_Buffer){lib_handle->op_list.data, lib_handle->op_list.size} : (TF_Buffer){0};
}

static Status *load_file_system(const char *plugin_filename, TF_FilesystemPluginInfo *info) {
  REQUIRE_GIVEN(plugin_filename);
  void *library = NULL;
  TRY(plugin_open(plugin_filename, TF_Version, &library));
  void (*init)(TF_FilesystemPluginInfo *) = shared_library_find(library, "TF_InitPlugin");
  REQUIRE_OR(NOT_FOUND, init, "Cannot load %s: it has no TF_InitPlugin", plugin_filename);
  init(info);
  return OK;
}

void TF_RegisterFilesystemPlugin(const char *plugin_filename, TF_Status *status) {
  TF_FilesystemPluginInfo info = {0};
  if (report(status, load_file_system(plugin_filename, &info))) TFC_RegisterFilesystem(&info, status);
}
