// The order in which a checkpoint's files are written and removed.
#include "core/checkpoint/commit.h"

#include "base/memory.h"
#include "base/number.h"

// A torn index is mended first, since the next one is written over its only whole copy.
static Status *read_old_count(Commit *commit) {
  SCOPED(checkpoint_close) Checkpoint old = {0};
  SCOPED(status_free_scoped) Status *status = checkpoint_open(&old, commit->prefix);
  if (status) return status->code == RESOURCE_EXHAUSTED || status->code == UNAVAILABLE ? TAKE(status) : OK;
  commit->old_count = old.num_shards;
  if (!old.has_torn_index) return OK;
  SCOPED(file_drop_scoped) File *file = NULL;
  const char *index = index_path(&commit->arena, commit->prefix);
  TRY_ALLOC(index);
  TRY(file_create(index, NULL, &file));
  TRY(file_append(file, builder_str(&old.index)));
  return file_close_durably(&file);
}

Status *commit_begin(Commit *commit, const char *prefix, int num_shards) {
  commit->prefix = prefix;
  commit->num_shards = num_shards;
  TRY(directory_make_for(prefix));
  TRY(path_lock(&commit->lock, prefix));
  TRY(read_old_count(commit));
  // Shards whose index cannot be read are kept as carefully as any.
  const char *first = shard_path(&commit->arena, prefix, 0, num_shards);
  TRY_ALLOC(first);
  bool is_taken = commit->old_count ? commit->old_count == num_shards : file_exists(first);
  commit->staging_count = is_taken ? num_shards + 1 : num_shards;
  return OK;
}

// The path of the next shard, and that of an old one, whose permissions it takes.
static Status *name_next_shard(Commit *commit, const char **path, const char **like) {
  *path = shard_path(&commit->arena, commit->prefix, commit->num_staged, commit->staging_count);
  *like = shard_path(&commit->arena, commit->prefix, 0, commit->old_count);
  TRY_ALLOC(*path && *like);
  commit->num_staged++;
  return OK;
}

Status *commit_create_shard(Commit *commit, File **file) {
  const char *path, *like;
  TRY(name_next_shard(commit, &path, &like));
  return file_create(path, like, file);
}

Status *commit_copy_shard(Commit *commit, const char *from) {
  const char *path, *like;
  TRY(name_next_shard(commit, &path, &like));
  return file_copy(from, path, like, true);
}

static Status *encode_index(const Commit *commit, const Entries *entries, int num_shards, StrBuilder *table) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(vec_free) TableRows rows = {0};
  PbBundleHeaderProto header = {.num_shards = num_shards,
                                .endianness = commit->is_big_endian,
                                .version = &(PbVersionDef){.producer = CHECKPOINT_VERSION}};
  TRY(entries_to_rows(entries, &header, &arena, &rows));
  return table_encode(&rows, table);
}

// Switches to the shards that are named for `count`.
static Status *switch_index(Commit *commit, const Entries *entries, int count) {
  SCOPED(builder_free) StrBuilder table = {0};
  const FileSystem *system;
  const char *index = index_path(&commit->arena, commit->prefix);
  TRY_ALLOC(index);
  TRY(encode_index(commit, entries, count, &table));
  TRY(file_system_for(index, FILE_WRITE, &system));
  directory_sync_for(index);
  // Without an atomic rename, even a failure may leave the new index in force.
  if (system->renames_by_copying) commit->num_staged = 0;
  TRY(file_replace(index, builder_str(&table)));
  commit->num_staged = 0;
  directory_sync_for(index);
  return OK;
}

static Status *take_final_names(Commit *commit, const Entries *entries) {
  for (int i = 0; i < commit->num_shards; i++) {
    const char *staged = shard_path(&commit->arena, commit->prefix, i, commit->staging_count);
    const char *final = shard_path(&commit->arena, commit->prefix, i, commit->num_shards);
    TRY_ALLOC(staged && final);
    TRY(file_copy(staged, final, staged, true));
  }
  return switch_index(commit, entries, commit->num_shards);
}

// The number of shards in a name of the form BASE.data-I-of-N, or else 0.
static uint64_t count_in_name(Str name, const char *base) {
  uint64_t shard, count;
  bool is_shard = str_consume(&name, base) && str_consume(&name, ".data-") &&
                  parse_digits(str_cut(&name, '-'), 10, &shard) && str_consume(&name, "of-") &&
                  parse_digits(name, 10, &count);
  return is_shard ? count : 0;
}

// Removes the shards of every count but one, also those that interrupted saves have left.
static Status *remove_other_shards(const char *prefix, int kept_count) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(path_list_free) PathList names = {0};
  const char *base = path_basename(prefix).data;
  const char *directory = arena_text(&arena, prefix, (size_t)(base - prefix));
  TRY_ALLOC(directory);
  TRY(directory_list(*directory ? directory : ".", &names));
  VEC_EACH (name, &names) {
    uint64_t count = count_in_name(str_of(*name), base);
    if (!count || count == (uint64_t)kept_count) continue;
    const char *path = arena_format(&arena, "%s%s", directory, *name);
    TRY_ALLOC(path);
    TRY(file_remove_if_present(path));
  }
  return OK;
}

static void remove_staged(Commit *commit, int how_many) {
  for (int i = 0; i < how_many; i++) {
    const char *path = shard_path(&commit->arena, commit->prefix, i, commit->staging_count);
    if (path) status_free(file_remove(path));
  }
}

Status *commit_finish(Commit *commit, const Entries *entries) {
  while (commit->num_staged < commit->staging_count) {
    SCOPED(file_drop_scoped) File *padding = NULL;
    TRY(commit_create_shard(commit, &padding));
    TRY(file_close(TAKE(padding)));
  }
  TRY(switch_index(commit, entries, commit->staging_count));
  if (commit->staging_count != commit->num_shards) {
    TRY(status_suffix(take_final_names(commit, entries), ". The new checkpoint at %s is whole all the same",
                      commit->prefix));
    remove_staged(commit, commit->staging_count);  // By name, for a file system that cannot list.
  }
  status_free(remove_other_shards(commit->prefix, commit->num_shards));
  return OK;
}

void commit_end(Commit *commit) {
  remove_staged(commit, commit->num_staged);
  path_unlock(&commit->lock);
  arena_free(&commit->arena);
}

Status *checkpoint_remove(const char *prefix) {
  SCOPED(path_unlock) PathLock lock = {0};
  SCOPED(arena_free) Arena arena = {0};
  const char *index = index_path(&arena, prefix);
  TRY_ALLOC(index);
  if (!file_exists(index)) return OK;
  TRY(path_try_lock(&lock, prefix));
  TRY(file_remove_if_present(index));
  return remove_other_shards(prefix, 0);
}
