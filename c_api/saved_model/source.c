// Notes a model's files at the load, and tells later whether they are still the same.
#include "saved_model/source.h"

#include "base/local_files.h"
#include "base/memory.h"

// Links may lead in circles.
enum { MAX_ENTRIES_LISTED = 1 << 16 };

Status *list_files_under(const char *directory, const char *folder, PathList *names) {
  SCOPED(path_list_free) PathList entries = {0};
  TRY_ALLOC(path_list_add(&entries, str_of(folder)));
  for (size_t i = 0; i < entries.count; i++) {
    const char *name = entries.items[i];
    SCOPED(mem_free_scoped) char *path = path_join(directory, name);
    TRY_ALLOC(path);
    FileInfo info;
    SCOPED(status_free_scoped) Status *absence = file_info(path, &info);
    if (absence && absence->code == NOT_FOUND) continue;
    TRY(TAKE(absence));
    if (!info.is_directory) {
      TRY_ALLOC(path_list_add(names, str_of(name)));
      continue;
    }
    SCOPED(path_list_free) PathList children = {0};
    TRY(directory_list(path, &children));
    REQUIRE_OR(FAILED_PRECONDITION, entries.count + children.count <= MAX_ENTRIES_LISTED,
               "The folder %s of %s has more than %d entries", folder, directory, MAX_ENTRIES_LISTED);
    VEC_EACH (child, &children) {
      SCOPED(mem_free_scoped) char *child_name = path_join(name, *child);
      TRY_ALLOC(child_name && path_list_add(&entries, str_of(child_name)));
    }
  }
  return OK;
}

static void destroy_source(Object *object) {
  ModelSource *source = (ModelSource *)object;
  map_free(&source->assets);
  status_free(source->unsavable);
  builder_free(&source->graph_bytes);
  arena_free(&source->arena);
}

// What only a save would need must not fail the load. Takes `status`.
static Status *defer_to_save(ModelSource *source, Status *status) {
  if (status && status->code == RESOURCE_EXHAUSTED) return status;
  if (!source->unsavable) SWAP(source->unsavable, status);
  status_free(status);
  return OK;
}

// A file may be in the staging folder at the load and in its final place later, or the reverse.
static Status *locate(const ModelSource *source, const char *name, Arena *arena, const char **path) {
  const char *own_graph;
  TRY(saved_model_graph_file(source->directory, &own_graph));
  const char *staged = arena_format(arena, "%s/" STAGING_FOLDER "/%s", source->directory, name);
  *path = arena_format(arena, "%s/%s", source->directory, name);
  TRY_ALLOC(staged && *path);
  if (!own_graph && file_exists(staged)) *path = staged;
  return OK;
}

static Status *note_asset(ModelSource *source, const char *name, bool is_declared) {
  SourceFile *file = map_get(&source->assets, str_of(name));
  if (!file) {
    SCOPED(arena_free) Arena arena = {0};
    const char *path;
    TRY_ALLOC(file = ARENA_NEW(&source->arena, SourceFile, 1));
    TRY_ALLOC(file->name = arena_strdup(&source->arena, name));
    TRY(locate(source, name, &arena, &path));
    SCOPED(status_free_scoped) Status *absence = file_info(path, &file->info);
    // The copy of a model that lacks an asset lacks it too. A folder's files are noted one by one.
    if (absence ? absence->code == NOT_FOUND : file->info.is_directory) return OK;
    TRY(TAKE(absence));
    TRY_ALLOC(map_put(&source->assets, str_of(file->name), file));
  }
  file->is_declared |= is_declared;
  return OK;
}

static Status *note_assets(ModelSource *source, const char *directory) {
  SCOPED(path_list_free) PathList names = {0};
  SCOPED(status_free_scoped) Status *status = list_files_under(directory, "assets", &names);
  // On a file system that cannot list, the declared assets are all that can be known.
  if (status && status->code != UNIMPLEMENTED) return TAKE(status);
  VEC_EACH (name, &names) TRY(note_asset(source, *name, false));
  return OK;
}

static Str copy_str(Arena *arena, Str text) {
  return (Str){arena_text(arena, text.data ? text.data : "", text.size), text.size};
}

Status *model_source_new(const char *directory, const SavedModel *model, const PbMetaGraphDef *meta_graph,
                         ModelSource **source) {
  static const ObjectType type = {"model source", sizeof(ModelSource), destroy_source};
  SCOPED(object_release_scoped) ModelSource *made = object_new(&type);
  TRY_ALLOC(made);
  SCOPED(mem_free_scoped)
  char *real = path_if_local(directory) ? local_real_path(path_if_local(directory)) : NULL;
  const PbSaverDef *saver = meta_graph->saver_def ? meta_graph->saver_def : &(PbSaverDef){0};
  made->directory = arena_strdup(&made->arena, real ? real : directory);
  made->graph = (SourceFile){model->file_name, model->file_info};
  made->filename_tensor = copy_str(&made->arena, saver->filename_tensor_name);
  made->save_tensor = copy_str(&made->arena, saver->save_tensor_name);
  TRY_ALLOC(made->directory && made->filename_tensor.data && made->save_tensor.data);
  TRY(defer_to_save(made, note_assets(made, model->directory)));
  *source = TAKE(made);
  return OK;
}

Status *model_source_declare_asset(ModelSource *source, const char *name) {
  bool leaves_folder = strstr(name, "/../") || str_ends_with(str_of(name), "/..");
  return defer_to_save(source, leaves_folder
                                   ? fail(FAILED_PRECONDITION, "The asset '%s' is outside assets/", name)
                                   : note_asset(source, name, true));
}

Status *model_source_of(Session *session, ModelSource **source) {
  *source = (ModelSource *)session_runtime(session)->model_source;
  REQUIRE_OR(FAILED_PRECONDITION, *source, "The session was not loaded from a SavedModel");
  return OK;
}

Status *model_source_find(const ModelSource *source, const SourceFile *file, Arena *arena,
                          const char **path) {
  FileInfo now;
  TRY(locate(source, file->name, arena, path));
  SCOPED(status_free_scoped) Status *absence = file_info(*path, &now);
  REQUIRE_OR(FAILED_PRECONDITION, !absence || absence->code != NOT_FOUND,
             "%s has gone since it was loaded: put it back", *path);
  TRY(TAKE(absence));
  REQUIRE_OR(FAILED_PRECONDITION, now.size == file->info.size && now.modified_ns == file->info.modified_ns,
             "%s has changed since it was loaded: put the original back, or load the model again", *path);
  return OK;
}

Status *saved_model_keep_graph(Session *session, Str *contents) {
  ModelSource *source;
  TRY(model_source_of(session, &source));
  LOCK(&source->mutex);
  if (!source->graph_bytes.size) {
    SCOPED(arena_free) Arena arena = {0};
    SCOPED(builder_free) StrBuilder bytes = {0};
    const char *path;
    CONFINE(&session_runtime(session)->confinement);
    TRY(model_source_find(source, &source->graph, &arena, &path));
    TRY(file_read_all(path, &bytes));
    SWAP(source->graph_bytes, bytes);
  }
  *contents = builder_str(&source->graph_bytes);
  return OK;
}
