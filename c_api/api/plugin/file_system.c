#include "api/plugin/file_system.h"

#include "base/float_mode.h"
#include "base/replace.h"

typedef enum OpenedAs { AS_READER, AS_WRITER, AS_REGION } OpenedAs;

typedef struct PluginFile {
  File file;
  OpenedAs kind;
  union {
    TF_RandomAccessFile reader;
    TF_WritableFile writer;
    TF_ReadOnlyMemoryRegion region;
  };
} PluginFile;

static const PluginFiles *plugin_of(const FileSystem *system) { return (const PluginFiles *)system; }

// Calls a function of the plugin whose last parameter is a status, and gives that.
#define ASK(function, ...)          \
  __extension__({                   \
    CLIENT_FLOAT_MODE;              \
    TF_Status asked_ = {0};         \
    function(__VA_ARGS__, &asked_); \
    status_take(&asked_);           \
  })

#define REQUIRE_SUPPORT(system, table, function)               \
  REQUIRE_OR(UNIMPLEMENTED, plugin_of(system)->table.function, \
             "The file system '%s' does not support " #function, (system)->scheme)

// Appends the path without its empty parts, and with "." and ".." resolved.
static void add_clean_path(StrBuilder *out, const char *path) {
  for (Str rest = str_of(path); rest.size;) {
    Str part = str_cut(&rest, '/');
    if (str_is(part, "..")) {
      const char *slash = strrchr(builder_text(out), '/');
      if (slash) builder_truncate(out, (size_t)(slash - out->data));
    } else if (part.size && !str_is(part, ".")) {
      builder_format(out, "/%.*s", STR_ARGS(part));
    }
  }
  if (!out->size) builder_add_char(out, '/');
}

static Status *translate(const PluginFiles *plugin, const char *path, StrBuilder *name) {
  CLIENT_FLOAT_MODE;
  if (plugin->ops.translate_name) {
    char *translated = plugin->ops.translate_name(&plugin->filesystem, path);
    REQUIRE_OR(INTERNAL, translated, "The file system could not translate %s", path);
    builder_add_text(name, translated);
    plugin->free_memory(translated);
  } else {
    add_clean_path(name, path_after_host(path));
  }
  TRY_ALLOC(!name->failed);
  return OK;
}

// Declares `plugin`, and `name`: what it calls the path.
#define TRANSLATE(system, path)                     \
  const PluginFiles *plugin = plugin_of(system);    \
  SCOPED(builder_free) StrBuilder translated = {0}; \
  TRY(translate(plugin, path, &translated));        \
  const char *name = builder_text(&translated)

static Status *open_as(const FileSystem *system, const char *path, FileMode mode, PluginFile *file) {
  TRANSLATE(system, path);
  const TF_FilesystemOps *ops = &plugin->ops;
  file->kind = mode != FILE_READ ? AS_WRITER : ops->new_random_access_file ? AS_READER : AS_REGION;
  if (mode == FILE_APPEND) {
    REQUIRE_SUPPORT(system, ops, new_appendable_file);
    return ASK(ops->new_appendable_file, &plugin->filesystem, name, &file->writer);
  }
  if (mode == FILE_WRITE) {
    REQUIRE_SUPPORT(system, ops, new_writable_file);
    return ASK(ops->new_writable_file, &plugin->filesystem, name, &file->writer);
  }
  if (file->kind == AS_REGION && ops->new_read_only_memory_region_from_file)
    return ASK(ops->new_read_only_memory_region_from_file, &plugin->filesystem, name, &file->region);
  REQUIRE_SUPPORT(system, ops, new_random_access_file);
  return ASK(ops->new_random_access_file, &plugin->filesystem, name, &file->reader);
}

static Status *open_file(const FileSystem *system, const char *path, FileMode mode, File **file) {
  SCOPED(mem_free_scoped) PluginFile *made = NEW(PluginFile);
  TRY_ALLOC(made);
  made->file.system = system;
  TRY(open_as(system, path, mode, made));
  *file = &TAKE(made)->file;
  return OK;
}

static Status *read_at(File *base, uint64_t offset, void *data, size_t size, size_t *got) {
  const PluginFiles *plugin = plugin_of(base->system);
  const PluginFile *file = (PluginFile *)base;
  CLIENT_FLOAT_MODE;
  *got = 0;
  if (file->kind == AS_REGION) {
    uint64_t length = plugin->mapping.length(&file->region);
    if (offset < length) *got = MIN(size, length - offset);
    if (*got) memcpy(data, (const char *)plugin->mapping.data(&file->region) + offset, *got);
    return OK;
  }
  REQUIRE_SUPPORT(base->system, reading, read);
  while (*got < size) {
    SCOPED(status_clear) TF_Status status = {0};
    int64_t count =
        plugin->reading.read(&file->reader, offset + *got, size - *got, (char *)data + *got, &status);
    bool has_ended = TF_GetCode(&status) == TF_OUT_OF_RANGE;
    if (!has_ended) TRY(status_take(&status));
    REQUIRE_OR(INTERNAL, (count >= 0 || has_ended) && count <= (int64_t)(size - *got),
               "The file system '%s' read %jd bytes when asked for %zu", base->system->scheme, count,
               size - *got);
    *got += (size_t)MAX(count, 0);
    if (has_ended || !count) break;
  }
  return OK;
}

static Status *append(File *file, Str bytes) {
  REQUIRE_SUPPORT(file->system, writing, append);
  return ASK(plugin_of(file->system)->writing.append, &((PluginFile *)file)->writer, bytes.data, bytes.size);
}

static Status *if_given(void (*function)(const TF_WritableFile *, TF_Status *), File *file) {
  return function ? ASK(function, &((PluginFile *)file)->writer) : OK;
}

static Status *flush(File *file) { return if_given(plugin_of(file->system)->writing.flush, file); }
static Status *sync_file(File *file) { return if_given(plugin_of(file->system)->writing.sync, file); }

static Status *close_file(File *base) {
  const PluginFiles *plugin = plugin_of(base->system);
  SCOPED(mem_free_scoped) PluginFile *file = (PluginFile *)base;
  CLIENT_FLOAT_MODE;
  if (file->kind == AS_READER) return plugin->reading.cleanup(&file->reader), OK;
  if (file->kind == AS_REGION) return plugin->mapping.cleanup(&file->region), OK;
  Status *status = if_given(plugin->writing.close, base);
  plugin->writing.cleanup(&file->writer);
  return status;
}

#define PATH_OPERATION(ours, theirs)                                \
  static Status *ours(const FileSystem *system, const char *path) { \
    REQUIRE_SUPPORT(system, ops, theirs);                           \
    TRANSLATE(system, path);                                        \
    return ASK(plugin->ops.theirs, &plugin->filesystem, name);      \
  }
PATH_OPERATION(exists, path_exists)
PATH_OPERATION(remove_file, delete_file)
PATH_OPERATION(make_directory, create_dir)
PATH_OPERATION(make_all, recursively_create_dir)
PATH_OPERATION(remove_directory, delete_dir)

static Status *info_without_stat(const PluginFiles *plugin, const char *name, FileInfo *info) {
  const TF_FilesystemOps *ops = &plugin->ops;
  if (!ops->path_exists && !ops->get_file_size) REQUIRE_SUPPORT(&plugin->system, ops, stat);
  if (ops->path_exists) TRY(ASK(ops->path_exists, &plugin->filesystem, name));
  SCOPED(status_clear) TF_Status status = {0};
  CLIENT_FLOAT_MODE;
  // For a file, some plugins give an error as well as false.
  *info =
      (FileInfo){.is_directory = ops->is_directory && ops->is_directory(&plugin->filesystem, name, &status)};
  status_clear(&status);
  if (!info->is_directory && ops->get_file_size)
    info->size = ops->get_file_size(&plugin->filesystem, name, &status);
  return status_take(&status);
}

static Status *get_info(const FileSystem *system, const char *path, FileInfo *info) {
  TRANSLATE(system, path);
  if (plugin->ops.stat) {
    TF_FileStatistics stats = {0};
    TRY(ASK(plugin->ops.stat, &plugin->filesystem, name, &stats));
    *info = (FileInfo){stats.length, stats.mtime_nsec, stats.is_directory};
  } else {
    TRY(info_without_stat(plugin, name, info));
  }
  info->size = MAX(info->size, 0);
  return OK;
}

static Status *rename_file(const FileSystem *system, const char *from, const char *to) {
  TRANSLATE(system, from);
  SCOPED(builder_free) StrBuilder target = {0};
  TRY(translate(plugin, to, &target));
  if (plugin->ops.rename_file)
    return ASK(plugin->ops.rename_file, &plugin->filesystem, name, builder_text(&target));
  if (text_equal(name, builder_text(&target))) return OK;
  REQUIRE_SUPPORT(system, ops, delete_file);
  TRY(plugin->ops.copy_file ? ASK(plugin->ops.copy_file, &plugin->filesystem, name, builder_text(&target))
                            : file_copy(from, to, NULL, false));
  return remove_file(system, from);
}

typedef int (*Lister)(const TF_Filesystem *, const char *, char ***, TF_Status *);

static Status *collect(const PluginFiles *plugin, Lister lister, const char *argument, PathList *list) {
  TF_Status status = {0};
  char **entries = NULL;
  CLIENT_FLOAT_MODE;
  int count = lister(&plugin->filesystem, argument, &entries, &status);
  bool is_whole = true;
  for (int i = 0; entries && i < count; i++) {
    if (!entries[i]) continue;
    is_whole &= path_list_add(list, str_of(entries[i]));
    plugin->free_memory(entries[i]);
  }
  if (entries && count >= 0) plugin->free_memory(entries);
  TRY(status_take(&status));
  TRY_ALLOC(is_whole);
  return OK;
}

static Status *list(const FileSystem *system, const char *path, PathList *names) {
  REQUIRE_SUPPORT(system, ops, get_children);
  TRANSLATE(system, path);
  return collect(plugin, plugin->ops.get_children, name, names);
}

static Status *glob(const FileSystem *system, const char *pattern, PathList *paths) {
  return collect(plugin_of(system), plugin_of(system)->ops.get_matching_paths, pattern, paths);
}

static Status *remove_all(const FileSystem *system, const char *path, int64_t *files_left,
                          int64_t *directories_left) {
  TRANSLATE(system, path);
  uint64_t files = 0, directories = 0;
  Status *status = ASK(plugin->ops.delete_recursively, &plugin->filesystem, name, &files, &directories);
  *files_left += (int64_t)files;
  *directories_left += (int64_t)directories;
  return status;
}

void plugin_files_connect(PluginFiles *plugin) {
  const TF_FilesystemOps *ops = &plugin->ops;
  plugin->system = (FileSystem){.open = open_file,
                                .read_at = read_at,
                                .append = append,
                                .flush = flush,
                                .sync = sync_file,
                                .close = close_file,
                                .info = get_info,
                                .remove = remove_file,
                                .rename = rename_file,
                                .make_directory = make_directory,
                                .remove_directory = remove_directory,
                                .list = list,
                                .exists = ops->path_exists ? exists : NULL,
                                .glob = ops->get_matching_paths ? glob : NULL,
                                .make_all = ops->recursively_create_dir ? make_all : NULL,
                                .remove_all = ops->delete_recursively ? remove_all : NULL,
                                .renames_by_copying = !ops->rename_file};
}
