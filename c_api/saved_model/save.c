// Saves a loaded model into a folder, and touches only the model's own files there.
//
// The new files are written to the staging folder first. If the folder holds this graph and these assets
// already, only the checkpoint is replaced, which is one step. Otherwise the step is the removal of the old
// graph file: from then on loads take the staged model, until all its files are in place, the graph last.
#include "base/local_files.h"
#include "base/memory.h"
#include "core/checkpoint/checkpoint.h"
#include "saved_model/source.h"

enum { COMPARED_AT_ONCE = 1 << 16 };

#define EXTRA_ASSETS "assets.extra"
#define FINGERPRINT_FILE "fingerprint.pb"

typedef struct Save {
  Session *session;
  const ModelSource *source;
  Str graph;  // The contents of the graph file.
  const char *target, *staging;
  bool is_in_place;  // The target is the source's own folder.
  Arena arena;
  PathLock lock;
} Save;

static void save_free(Save *save) {
  path_unlock(&save->lock);
  arena_free(&save->arena);
}

// Declares `variable` as the path of `name` in `folder`.
#define PATH_IN(variable, folder, name)                                     \
  const char *variable = arena_format(&save->arena, "%s/%s", folder, name); \
  TRY_ALLOC(variable)

static Status *have_same_contents(const char *first, const char *second, bool *are_same) {
  FileInfo info, other;
  TRY(file_info(first, &info));
  *are_same = succeeded(file_info(second, &other)) && !other.is_directory && other.size == info.size;
  if (!*are_same) return OK;
  SCOPED(file_drop_scoped) File *a = NULL, *b = NULL;
  SCOPED(mem_free_scoped) char *blocks = mem_alloc(2 * (size_t)COMPARED_AT_ONCE);
  TRY_ALLOC(blocks);
  TRY(file_open(first, FILE_READ, &a));
  TRY(file_open(second, FILE_READ, &b));
  for (int64_t offset = 0; *are_same && offset < info.size; offset += COMPARED_AT_ONCE) {
    size_t size = (size_t)MIN(info.size - offset, COMPARED_AT_ONCE);
    TRY(file_read_at(a, (uint64_t)offset, blocks, size));
    TRY(file_read_at(b, (uint64_t)offset, blocks + size, size));
    *are_same = memcmp(blocks, blocks + size, size) == 0;
  }
  return OK;
}

static Status *remove_staging(Save *save) {
  if (!file_exists(save->staging)) return OK;
  // The graph goes first, so that what is left never passes for a model.
  const char *graph_name;
  TRY(saved_model_graph_file(save->staging, &graph_name));
  if (graph_name) {
    PATH_IN(graph, save->staging, graph_name);
    TRY(file_remove(graph));
  }
  return directory_remove_all(save->staging, &(int64_t){0}, &(int64_t){0});
}

// --- Staging ---

static Status *stage_file(Save *save, const char *from, const char *name) {
  PATH_IN(staged, save->staging, name);
  PATH_IN(replaced, save->target, name);
  TRY(directory_make_for(staged));
  TRY(file_copy(from, staged, replaced, false));
  directory_sync_for(staged);
  return OK;
}

static Status *stage_assets(Save *save) {
  MAP_EACH (entry, &save->source->assets) {
    const SourceFile *asset = entry->value;
    const char *path;
    if (save->is_in_place && !asset->is_declared) continue;  // The user may edit or remove these.
    TRY(model_source_find(save->source, asset, &save->arena, &path));
    TRY(stage_file(save, path, asset->name));
  }
  // The graph does not use these, so those that the target has already are the user's.
  SCOPED(path_list_free) PathList extras = {0};
  SCOPED(status_free_scoped)
  Status *status = list_files_under(save->source->directory, EXTRA_ASSETS, &extras);
  if (status && status->code != UNIMPLEMENTED) return TAKE(status);
  VEC_EACH (name, &extras) {
    PATH_IN(from, save->source->directory, *name);
    PATH_IN(to, save->target, *name);
    if (!file_exists(to)) TRY(stage_file(save, from, *name));
  }
  return OK;
}

static Status *find_saver(const Save *save, Port *filename, Port *saved) {
  Graph *graph = session_graph(save->session);
  LOCK(&graph->mutex);
  TRY(graph_find_port(graph, save->source->filename_tensor, filename));
  return graph_find_port(graph, save->source->save_tensor, saved);
}

// The saver is part of the model, so a model that is limited may write only into the staging folder.
static Status *stage_checkpoint(Save *save) {
  if (!save->source->save_tensor.size) return OK;
  SCOPED(confinement_free) Confinement confinement = {0};
  SCOPED(tensor_release) Tensor path = {0}, result = {0};
  Port filename, saved;
  PATH_IN(prefix, save->staging, CHECKPOINT_PREFIX);
  TRY(directory_make_for(prefix));
  TRY(find_saver(save, &filename, &saved));
  TRY(tensor_alloc(&path, DT_STRING, &SCALAR_SHAPE));
  TRY(tstring_set(path.data, str_of(prefix)));
  TRY(confinement_copy(&confinement, &session_runtime(save->session)->confinement));
  TRY(confinement_grant(&confinement, save->staging));
  Request request = {.feeds = &filename, .num_feeds = 1, .fetches = &saved, .num_fetches = 1};
  return session_run(save->session, &request, (const Tensor *[]){&path},
                     &(RunOptions){.confinement = &confinement}, &result, NULL);
}

static Status *stage(Save *save) {
  PATH_IN(graph, save->staging, save->source->graph.name);
  PATH_IN(old_graph, save->target, save->source->graph.name);
  TRY(directory_make(save->staging));
  TRY(stage_assets(save));
  TRY(stage_checkpoint(save));
  TRY(file_replace(graph, save->graph));
  if (path_if_local(graph)) local_copy_permissions(path_if_local(old_graph), path_if_local(graph));
  directory_sync_for(graph);
  directory_sync_for(save->staging);
  return OK;
}

// --- Putting the staged files in place ---

// The staged files under `folder` that the target lacks, or has with other contents.
static Status *list_changes(Save *save, const char *folder, PathList *changes) {
  SCOPED(path_list_free) PathList names = {0};
  TRY(list_files_under(save->staging, folder, &names));
  VEC_EACH (name, &names) {
    PATH_IN(staged, save->staging, *name);
    PATH_IN(placed, save->target, *name);
    bool is_same;
    TRY(have_same_contents(staged, placed, &is_same));
    if (!is_same) TRY_ALLOC(path_list_add(changes, str_of(*name)));
  }
  return OK;
}

static Status *publish_files(Save *save, const char *folder) {
  SCOPED(path_list_free) PathList changes = {0};
  TRY(list_changes(save, folder, &changes));
  VEC_EACH (name, &changes) {
    PATH_IN(staged, save->staging, *name);
    PATH_IN(placed, save->target, *name);
    TRY(directory_make_for(placed));
    TRY(file_replace_from(placed, staged));
    directory_sync_for(placed);
  }
  return OK;
}

static Status *publish_checkpoint(Save *save) {
  PATH_IN(staged_index, save->staging, CHECKPOINT_PREFIX ".index");
  PATH_IN(staged, save->staging, CHECKPOINT_PREFIX);
  PATH_IN(placed, save->target, CHECKPOINT_PREFIX);
  bool has_checkpoint;
  TRY(file_check_exists(staged_index, &has_checkpoint));
  return has_checkpoint ? checkpoint_copy(staged, placed) : checkpoint_remove(placed);
}

// May be repeated after a crash.
static Status *publish(Save *save, const char *graph_name) {
  // The fingerprint covers the old weights. Loaders do without it.
  PATH_IN(fingerprint, save->target, FINGERPRINT_FILE);
  TRY(file_remove_if_present(fingerprint));
  TRY(publish_files(save, "assets"));
  TRY(publish_files(save, EXTRA_ASSETS));
  TRY(publish_checkpoint(save));
  return publish_files(save, graph_name);
}

// Removes the target's graph, unless the staged model differs from the old one only in its weights.
static Status *retire_old_graph(Save *save) {
  SCOPED(path_list_free) PathList changes = {0};
  const char *name = save->source->graph.name, *old_name;
  TRY(saved_model_graph_file(save->target, &old_name));
  TRY(list_changes(save, name, &changes));
  TRY(list_changes(save, "assets", &changes));
  if (!old_name || (text_equal(old_name, name) && !changes.count)) return OK;
  // A text graph beside a binary one is unused, and must not take over.
  PATH_IN(text, save->target, TEXT_GRAPH_FILE);
  PATH_IN(binary, save->target, GRAPH_FILE);
  TRY(file_remove_if_present(text));
  TRY(file_remove_if_present(binary));
  directory_sync_for(binary);
  return OK;
}

// The name of the staged graph file, if the staged model is the one that loads. Otherwise NULL.
static Status *find_staged_model(const Save *save, const char **graph_name) {
  const char *own;
  *graph_name = NULL;
  TRY(saved_model_graph_file(save->target, &own));
  return own ? OK : saved_model_graph_file(save->staging, graph_name);
}

// Completes a save that got past its decisive step, and removes what any other has left.
static Status *recover(Save *save) {
  const char *graph_name;
  TRY(find_staged_model(save, &graph_name));
  if (graph_name) TRY(publish(save, graph_name));
  return remove_staging(save);
}

static Status *check_target(const Save *save) {
  SCOPED(path_list_free) PathList names = {0};
  const char *graph_name;
  TRY(saved_model_graph_file(save->target, &graph_name));
  if (graph_name) return OK;
  TRY(directory_list(save->target, &names));
  VEC_EACH (name, &names)
    REQUIRE_OR(ALREADY_EXISTS,
               str_starts_with(str_of(*name), STAGING_FOLDER) || text_equal(*name, "lost+found"),
               "%s exists, and is neither a SavedModel nor an empty folder", save->target);
  return OK;
}

static Status *open_target(Save *save, const char *directory) {
  const FileSystem *system;
  FileInfo info;
  REQUIRE(*directory, "The folder to save to has an empty name");
  TRY(file_system_for(directory, FILE_WRITE, &system));
  REQUIRE_OR(UNIMPLEMENTED, !system->renames_by_copying,
             "The file system '%s' cannot rename, so a model cannot be saved to it safely", system->scheme);
  REQUIRE_OR(ALREADY_EXISTS, !succeeded(file_info(directory, &info)) || info.is_directory,
             "%s exists, and is neither a SavedModel nor an empty folder", directory);
  TRY(directory_make_all(directory));
  SCOPED(mem_free_scoped)
  char *real = path_if_local(directory) ? local_real_path(path_if_local(directory)) : NULL;
  TRY_ALLOC(save->target = arena_strdup(&save->arena, real ? real : directory));
  PATH_IN(staging, save->target, STAGING_FOLDER);
  save->staging = staging;
  save->is_in_place = text_equal(save->target, save->source->directory);
  return path_lock(&save->lock, staging);
}

static Status *replace_model(Save *save) {
  TRY(recover(save));
  TRY(check_target(save));
  Status *status = stage(save);
  if (!status) status = retire_old_graph(save);
  if (!status) status = publish(save, save->source->graph.name);
  const char *staged_graph;
  if (succeeded(find_staged_model(save, &staged_graph)) && !staged_graph) status_free(remove_staging(save));
  return status;
}

Status *saved_model_save(Session *session, const char *directory) {
  const Confinement *confinement = &session_runtime(session)->confinement;
  REQUIRE_OR(PERMISSION_DENIED, !confinement->is_on || confinement->is_relaxed,
             "A model in confined mode cannot be saved");
  TRY(runtime_refuse_if_int8(session_runtime(session), "Saving a model"));
  ModelSource *source;
  TRY(model_source_of(session, &source));
  TRY(status_prefix(status_copy(source->unsavable), "The model cannot be saved: "));
  SCOPED(save_free) Save save = {session, source};
  TRY(saved_model_keep_graph(session, &save.graph));
  bool existed = file_exists(directory);
  Status *status = open_target(&save, directory);
  if (!status) status = replace_model(&save);
  path_unlock(&save.lock);
  if (status && !existed) status_free(directory_remove(directory));  // Only if it is empty.
  return status;
}
