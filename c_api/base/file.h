// Files by path. A path that begins with `scheme://` goes to the file system registered for that scheme;
// any other, and `file://`, is local. Every function that takes a path obeys base/confinement.h.
#pragma once

#include "base/status.h"
#include "base/str.h"
#include "base/vec.h"

typedef struct FileInfo {
  int64_t size, modified_ns;
  bool is_directory;
} FileInfo;

// Owns its strings. All zeros is empty.
typedef VEC(char *) PathList;
MUST_USE bool path_list_add(PathList *list, Str path);
void path_list_free(PathList *list);

typedef enum FileMode { FILE_READ, FILE_WRITE, FILE_APPEND } FileMode;

// A file system's open file starts with this.
typedef struct File {
  const struct FileSystem *system;
} File;

// Each function gets the whole path, with its scheme, and does what its namesake below does.
typedef struct FileSystem {
  const char *scheme;
  Status *(*open)(const struct FileSystem *system, const char *path, FileMode mode, File **file);
  Status *(*read_at)(File *file, uint64_t offset, void *data, size_t size, size_t *got);  // Short at the end.
  Status *(*append)(File *file, Str bytes);
  Status *(*flush)(File *file);
  Status *(*sync)(File *file);
  Status *(*close)(File *file);
  Status *(*info)(const struct FileSystem *system, const char *path, FileInfo *info);
  Status *(*remove)(const struct FileSystem *system, const char *path);
  Status *(*rename)(const struct FileSystem *system, const char *from, const char *to);
  Status *(*make_directory)(const struct FileSystem *system, const char *path);
  Status *(*remove_directory)(const struct FileSystem *system, const char *path);
  Status *(*list)(const struct FileSystem *system, const char *path, PathList *names);

  // Each of these may be NULL, and is then made of the others.
  Status *(*exists)(const struct FileSystem *system, const char *path);
  Status *(*glob)(const struct FileSystem *system, const char *pattern, PathList *paths);
  Status *(*make_all)(const struct FileSystem *system, const char *path);
  Status *(*remove_all)(const struct FileSystem *system, const char *path, int64_t *files_left,
                        int64_t *directories_left);
  bool renames_by_copying;  // So a rename that is interrupted leaves part of a file.
} FileSystem;

extern const FileSystem local_file_system;
// Registers all or none. The tables must last as long as the process.
MUST_USE Status *file_systems_register(const FileSystem *const *systems, size_t count);
// Whether a file system could be registered under that scheme now.
MUST_USE Status *file_system_check_scheme(const char *scheme);

// The file system of a path, if the thread may use the path in that mode.
MUST_USE Status *file_system_for(const char *path, FileMode mode, const FileSystem **system);

MUST_USE Status *file_open(const char *path, FileMode mode, File **file);
// Reads exactly `size` bytes, or gives OUT_OF_RANGE. Many threads may read one file at once.
MUST_USE Status *file_read_at(File *file, uint64_t offset, void *data, size_t size);
static inline MUST_USE Status *file_append(File *file, Str bytes) {
  return file->system->append(file, bytes);
}
static inline MUST_USE Status *file_flush(File *file) { return file->system->flush(file); }
static inline MUST_USE Status *file_sync(File *file) { return file->system->sync(file); }
// Both free the file, whatever happens.
static inline MUST_USE Status *file_close(File *file) { return file->system->close(file); }
static inline void file_drop(File *file) { status_free(file_close(file)); }
DEFINE_SCOPED(File, file_drop)

MUST_USE Status *file_info(const char *path, FileInfo *info);
bool file_exists(const char *path);
// As file_exists, but a failure to find out is an error.
MUST_USE Status *file_check_exists(const char *path, bool *exists);
MUST_USE Status *file_remove(const char *path);
MUST_USE Status *file_rename(const char *from, const char *to);          // Replaces `to`.
MUST_USE Status *file_read_all(const char *path, StrBuilder *contents);  // Appends.
// The sorted paths that match a shell pattern, whose wildcards never match a slash.
MUST_USE Status *file_glob(const char *pattern, PathList *paths);

MUST_USE Status *directory_make(const char *path);      // ALREADY_EXISTS if it does.
MUST_USE Status *directory_make_all(const char *path);  // With its parents; it may exist.
MUST_USE Status *directory_make_for(const char *file_path);
MUST_USE Status *directory_remove(const char *path);                 // An empty one.
MUST_USE Status *directory_list(const char *path, PathList *names);  // Sorted.
// Removes all that it can without following links, and adds what is left to the two counts.
MUST_USE Status *directory_remove_all(const char *path, int64_t *files_left, int64_t *directories_left);

// These give a string for mem_free, or NULL without memory.
MUST_USE char *path_join(const char *directory, const char *name);
Str path_directory(const char *path);  // Empty if there is none.
Str path_basename(const char *path);
const char *path_if_local(const char *path);    // Without "file://". NULL for any other scheme.
const char *path_after_host(const char *path);  // "/a" of "scheme://host/a"; all of a plain path.
