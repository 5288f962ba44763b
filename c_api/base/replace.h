// Replacing files so that neither a crash nor a second writer leaves part of one.
#pragma once

#include "base/file.h"

// Keeps other writers from one path: other threads and, on a local file system, other processes. All zeros is
// not held.
typedef struct PathLock {
  char *path;      // Of the lock file.
  int descriptor;  // -1 if the lock holds only within this process.
} PathLock;

// The directory of `path` must exist. The first waits for the holder; the second gives ABORTED.
MUST_USE Status *path_lock(PathLock *lock, const char *path);
MUST_USE Status *path_try_lock(PathLock *lock, const char *path);
void path_unlock(PathLock *lock);

// New contents are written under this suffix first. Where a rename is not atomic, that file is whole for as
// long as the real one is not.
#define PENDING_SUFFIX ".tempstate"

// The caller of the next four holds a lock that covers the path. A file that is replaced keeps its
// permissions, and a link is itself replaced. All are durable when they return, but for their directory.

// Opens a new file in place of whatever had that name. It gets the permissions of `like`, which may be NULL.
MUST_USE Status *file_create(const char *path, const char *like, File **file);
// As file_create, with the contents of `from`. With `may_link`, the two may share their storage.
MUST_USE Status *file_copy(const char *from, const char *to, const char *like, bool may_link);
// Each replaces `path` in one step.
MUST_USE Status *file_replace(const char *path, Str contents);
MUST_USE Status *file_replace_from(const char *path, const char *from);

MUST_USE Status *file_close_durably(File **file);
MUST_USE Status *file_remove_if_present(const char *path);
// Makes the names in the directory of `file_path` durable, where that can be done.
void directory_sync_for(const char *file_path);

// Writes a file that a user names. It is replaced in one step, through any symbolic link, unless that would
// change more than its contents: a device, a pipe or a file with several names is written in place.
MUST_USE Status *file_write_all(const char *path, Str contents);
