// Files as each operating system has them. Paths are UTF-8 with no scheme, and base/confinement.h is not
// consulted.
#pragma once

#include "base/file.h"

// Windows takes a backslash too.
bool is_path_separator(char c);
// The size of "/", or on Windows of "C:/" or "//server/share/". 0 for a relative path.
size_t path_root_size(const char *path);
// Whether a shell pattern matches one name of a path.
bool name_matches(const char *pattern, const char *name);

// What local_file_system is made of.
typedef struct LocalFile {
  int descriptor;
  const char *path;
} LocalFile;
enum { LARGEST_TRANSFER = 1 << 30 };
MUST_USE Status *local_open(const char *path, FileMode mode, int *descriptor);
// Each takes at most LARGEST_TRANSFER bytes, and may move fewer. A read gives none only at the end.
MUST_USE Status *local_read(LocalFile file, uint64_t offset, void *data, size_t size, size_t *count);
MUST_USE Status *local_write(LocalFile file, Str bytes, size_t *count);
MUST_USE Status *local_sync(LocalFile file);
MUST_USE Status *local_close(LocalFile file);
MUST_USE Status *local_info(const char *path, FileInfo *info);
MUST_USE Status *local_remove(const char *path);  // A file, or a link to anything.
MUST_USE Status *local_rename(const char *from, const char *to);
MUST_USE Status *local_make_directory(const char *path);
MUST_USE Status *local_remove_directory(const char *path);
MUST_USE Status *local_list(const char *path, PathList *names);

// Takes an exclusive lock on the file at `path`, which it creates. Without `waits`, gives ABORTED if another
// holds it. Leaves the descriptor -1 on a file system that has no locks.
MUST_USE Status *local_lock(const char *path, bool waits, int *descriptor);
void local_unlock(const char *path, int descriptor);  // Removes the file.

bool local_hard_link(const char *from, const char *to);  // False if that cannot be done.
// Gives `to` the permissions and group of `from`, as far as it can.
void local_copy_permissions(const char *from, const char *to);
void local_sync_directory(const char *path);  // Does nothing where a directory cannot be synced.
// The absolute path with no link in it and '/' between its names, for mem_free.
MUST_USE Status *local_resolve(const char *path, char **real);
MUST_USE char *local_real_path(const char *path);  // The same, or NULL.
// The path as the system reads it before it looks at any file, with '/' between its names. Windows makes it
// absolute, and drops ".." and the dots and spaces that end a name. For mem_free.
MUST_USE Status *local_normalize(const char *path, char **normal);
// If the last name of `place`, which has no other link, is a link, fills the empty `target`. Otherwise
// gives `place` the one spelling that local_resolve would. False if that cannot be told.
bool local_read_link(StrBuilder *place, StrBuilder *target);
bool local_is_special(const char *path);  // A device, a pipe or a socket.
// Whether a new file renamed to `path` would differ from the old one only in its contents. That is so for an
// absent file, and for a writable regular file of this user that has no other name.
bool local_is_replaceable(const char *path);
