#include "base/file.h"

#include <stdlib.h>

#include "base/confinement.h"
#include "base/local_files.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/sync.h"

static Mutex registry_mutex;
static VEC(const FileSystem *) registry;

static size_t scheme_length(const char *path) {
  size_t size = 0;
  while (is_letter(path[size]) || (size && (is_digit(path[size]) || path[size] == '.'))) size++;
  return size;
}

static Str scheme_of(const char *path) {
  size_t size = path_root_size(path) ? 0 : scheme_length(path);  // A drive's letter is no scheme.
  return (Str){path, strncmp(path + size, "://", 3) == 0 ? size : 0};
}

static const FileSystem *registered(Str scheme) {
  if (!scheme.size || str_is(scheme, local_file_system.scheme)) return &local_file_system;
  VEC_EACH (system, &registry)
    if (str_is(scheme, (*system)->scheme)) return *system;
  return NULL;
}

static Status *check_scheme(const char *scheme) {
  REQUIRE_OR(ALREADY_EXISTS, !registered(str_of(scheme)), "File system for %s already registered", scheme);
  REQUIRE(!scheme[scheme_length(scheme)],
          "'%s' is no scheme: that is a letter, then letters, digits and dots", scheme);
  return OK;
}

Status *file_system_check_scheme(const char *scheme) {
  LOCK(&registry_mutex);
  return check_scheme(scheme);
}

Status *file_systems_register(const FileSystem *const *systems, size_t count) {
  LOCK(&registry_mutex);
  size_t before = registry.count;
  TRY_ALLOC(VEC_RESERVE(&registry, before + count));
  for (size_t i = 0; i < count; i++) {
    Status *status = check_scheme(systems[i]->scheme);
    if (status) return registry.count = before, status;
    registry.items[registry.count++] = systems[i];
  }
  return OK;
}

const char *path_if_local(const char *path) {
  Str scheme = scheme_of(path);
  if (!scheme.size) return path;
  return str_is(scheme, local_file_system.scheme) ? path + scheme.size + strlen("://") : NULL;
}

static bool separates(const char *path, char c) {
  return path_if_local(path) ? is_path_separator(c) : c == '/';
}

// Where the last name that starts at or before `end` does.
static size_t name_start(const char *path, size_t end) {
  size_t root_size = path_root_size(path);
  while (end > root_size && !separates(path, path[end - 1])) end--;
  return end;
}

// The only way from a path to a file system.
Status *file_system_for(const char *path, FileMode mode, const FileSystem **system) {
  Str scheme = scheme_of(path);
  *system = &local_file_system;
  TRY(mode == FILE_READ ? confinement_check_read(path, path_if_local(path)) : confinement_check_write(path));
  if (!scheme.size) return OK;
  LOCK(&registry_mutex);
  *system = registered(scheme);
  REQUIRE_OR(UNIMPLEMENTED, *system, "File system scheme '%.*s' not implemented (file: '%s')",
             STR_ARGS(scheme), path);
  return OK;
}

#define DISPATCH(mode, function, path, ...)  \
  const FileSystem *system;                  \
  TRY(file_system_for(path, mode, &system)); \
  return system->function(system, path, ##__VA_ARGS__)

Status *file_open(const char *path, FileMode mode, File **file) { DISPATCH(mode, open, path, mode, file); }
Status *file_info(const char *path, FileInfo *info) { DISPATCH(FILE_READ, info, path, info); }
Status *file_remove(const char *path) { DISPATCH(FILE_WRITE, remove, path); }
Status *directory_make(const char *path) { DISPATCH(FILE_WRITE, make_directory, path); }
Status *directory_remove(const char *path) { DISPATCH(FILE_WRITE, remove_directory, path); }
static Status *list_unsorted(const char *path, PathList *names) { DISPATCH(FILE_READ, list, path, names); }

Status *file_rename(const char *from, const char *to) {
  const FileSystem *source, *target;
  TRY(file_system_for(from, FILE_WRITE, &source));
  TRY(file_system_for(to, FILE_WRITE, &target));
  REQUIRE_OR(UNIMPLEMENTED, source == target, "Renaming %s to %s not implemented", from, to);
  return source->rename(source, from, to);
}

Status *file_read_at(File *file, uint64_t offset, void *data, size_t size) {
  size_t got = 0;
  TRY(file->system->read_at(file, offset, data, size, &got));
  REQUIRE_OR(OUT_OF_RANGE, got == size, "Read fewer bytes than requested");
  return OK;
}

bool file_exists(const char *path) {
  bool exists = false;
  return succeeded(file_check_exists(path, &exists)) && exists;
}

Status *file_check_exists(const char *path, bool *exists) {
  const FileSystem *system;
  TRY(file_system_for(path, FILE_READ, &system));
  Status *status = system->exists ? system->exists(system, path) : system->info(system, path, &(FileInfo){0});
  *exists = !status;
  if (status && status->code != NOT_FOUND) return status;
  status_free(status);
  return OK;
}

Status *file_read_all(const char *path, StrBuilder *contents) {
  SCOPED(file_drop_scoped) File *file = NULL;
  FileInfo info;
  TRY(file_open(path, FILE_READ, &file));
  TRY(file_info(path, &info));
  REQUIRE_OR(FAILED_PRECONDITION, !info.is_directory, "%s; Is a directory", path);
  // The size is only a hint: asking for one byte more shows whether the end was reached.
  for (size_t offset = 0, wanted = (size_t)info.size + 1, got = 0;; offset += got, wanted = offset + 4096) {
    char *space = builder_extend(contents, wanted);
    TRY_ALLOC(space);
    mem_prefault(space, wanted);
    TRY(file->system->read_at(file, offset, space, wanted, &got));
    builder_truncate(contents, contents->size - (wanted - got));
    if (got < wanted) return OK;
  }
}

bool path_list_add(PathList *list, Str path) {
  char *copy = mem_text(path.data, path.size);
  if (copy && VEC_PUSH(list, copy)) return true;
  mem_free(copy);
  return false;
}

void path_list_free(PathList *list) {
  VEC_EACH (path, list) mem_free(*path);
  vec_free(list);
}

static int compare_paths(const void *a, const void *b) {
  return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort_paths(PathList *list) {
  if (list->count) qsort(list->items, list->count, sizeof *list->items, compare_paths);
}

Status *directory_list(const char *path, PathList *names) {
  TRY(list_unsorted(path, names));
  sort_paths(names);
  return OK;
}

static Status *add_matching_children(const char *directory, const char *pattern, PathList *matches) {
  SCOPED(path_list_free) PathList names = {0};
  SCOPED(status_free_scoped) Status *status = list_unsorted(*directory ? directory : ".", &names);
  if (status) return status->code == RESOURCE_EXHAUSTED ? TAKE(status) : OK;
  VEC_EACH (name, &names) {
    if (!text_equal(pattern, *name) && !name_matches(pattern, *name)) continue;
    SCOPED(mem_free_scoped) char *path = path_join(directory, *name);
    TRY_ALLOC(path && path_list_add(matches, str_of(path)));
  }
  return OK;
}

Status *file_glob(const char *pattern, PathList *paths) {
  const FileSystem *system;
  TRY(file_system_for(pattern, FILE_READ, &system));
  if (system->glob) {
    TRY(system->glob(system, pattern, paths));
    return sort_paths(paths), OK;
  }
  size_t fixed = path_root_size(pattern);
  fixed += strcspn(pattern + fixed, separates(pattern, '\\') ? "*?[" : "*?[\\");
  if (!pattern[fixed]) {
    TRY_ALLOC(!file_exists(pattern) || path_list_add(paths, str_of(pattern)));
    return OK;
  }
  fixed = name_start(pattern, fixed);
  SCOPED(path_list_free) PathList matches = {0};
  TRY_ALLOC(path_list_add(&matches, (Str){pattern, fixed}));
  for (const char *part = pattern + fixed, *end; *part; part = end + !!*end) {
    for (end = part; *end && !separates(pattern, *end);) end++;
    if (end == part) continue;
    SCOPED(mem_free_scoped) char *part_pattern = mem_text(part, (size_t)(end - part));
    SCOPED(path_list_free) PathList deeper = {0};
    TRY_ALLOC(part_pattern);
    VEC_EACH (directory, &matches) TRY(add_matching_children(*directory, part_pattern, &deeper));
    SWAP(matches, deeper);
  }
  VEC_EACH (path, &matches) TRY_ALLOC(path_list_add(paths, str_of(*path)));
  sort_paths(paths);
  return OK;
}

Status *directory_make_for(const char *file_path) {
  Str parent = path_directory(file_path);
  size_t root_size = (size_t)(path_after_host(file_path) - file_path);
  if (parent.size <= root_size || parent.size == strlen(file_path)) return OK;
  SCOPED(mem_free_scoped) char *path = mem_text(parent.data, parent.size);
  TRY_ALLOC(path);
  return directory_make_all(path);
}

Status *directory_make_all(const char *path) {
  const FileSystem *system;
  TRY(file_system_for(path, FILE_WRITE, &system));
  if (system->make_all) return system->make_all(system, path);
  FileInfo info;
  SCOPED(status_free_scoped) Status *absent = file_info(path, &info);
  if (!absent) return info.is_directory ? OK : fail(FAILED_PRECONDITION, "%s is not a directory", path);
  if (absent->code != NOT_FOUND) return TAKE(absent);
  TRY(directory_make_for(path));
  SCOPED(status_free_scoped) Status *status = directory_make(path);
  return status && status->code != ALREADY_EXISTS ? TAKE(status) : OK;
}

static void keep_first(Status **first, Status *next) {
  if (*first)
    status_free(next);
  else
    *first = next;
}

Status *directory_remove_all(const char *path, int64_t *files_left, int64_t *directories_left) {
  const FileSystem *system = NULL;
  if (succeeded(file_system_for(path, FILE_WRITE, &system)) && system->remove_all)
    return system->remove_all(system, path, files_left, directories_left);
  // Removing it as a file comes first, so that a link to a directory is never entered.
  SCOPED(status_free_scoped) Status *as_file = file_remove(path);
  if (!as_file) return OK;
  FileInfo info;
  bool exists = succeeded(file_info(path, &info));
  if (!exists || !info.is_directory) {
    ++*(exists ? files_left : directories_left);
    return TAKE(as_file);
  }
  SCOPED(path_list_free) PathList names = {0};
  Status *first = list_unsorted(path, &names);
  VEC_EACH (name, &names) {
    SCOPED(mem_free_scoped) char *child = path_join(path, *name);
    keep_first(&first, child ? directory_remove_all(child, files_left, directories_left) : out_of_memory());
  }
  Status *removal = directory_remove(path);
  *directories_left += removal != OK;
  keep_first(&first, removal);
  return first;
}

static char *finished(StrBuilder *builder) {
  if (builder->failed) builder_free(builder);
  return builder->data;
}

char *path_join(const char *directory, const char *name) {
  StrBuilder path = {0};
  bool needs_slash = *directory && !separates(directory, directory[strlen(directory) - 1]);
  builder_format(&path, "%s%s%s", directory, needs_slash ? "/" : "", name + (*directory && *name == '/'));
  return finished(&path);
}

Str path_directory(const char *path) {
  size_t start = name_start(path, strlen(path));
  return (Str){path, start > path_root_size(path) ? start - 1 : start};
}

Str path_basename(const char *path) { return str_of(path + name_start(path, strlen(path))); }

const char *path_after_host(const char *path) {
  size_t size = scheme_of(path).size;
  return size ? strchrnul(path + size + strlen("://"), '/') : path;
}
