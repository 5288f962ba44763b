// What the local file system can do beyond a FileSystem. Paths are as the operating system takes them, and
// base/confinement.h is not consulted.
#pragma once

#include "base/status.h"

// Takes an exclusive lock on the file at `path`, which it creates. Without `waits`, gives ABORTED if another
// holds it. Leaves the descriptor -1 on a file system that has no locks.
MUST_USE Status *local_lock(const char *path, bool waits, int *descriptor);
void local_unlock(const char *path, int descriptor);  // Removes the file.

bool local_hard_link(const char *from, const char *to);  // False if that cannot be done.
// Gives `to` the permissions and group of `from`, as far as it can.
void local_copy_permissions(const char *from, const char *to);
void local_sync_directory(const char *path);  // Does nothing where a directory cannot be synced.
// The absolute path with no link in it, for mem_free. NULL if there is no such file.
MUST_USE char *local_real_path(const char *path);
// Whether a new file renamed to `path` would differ from the old one only in its contents. That is so for an
// absent file, and for a writable regular file of this user that has no other name.
bool local_is_replaceable(const char *path);
