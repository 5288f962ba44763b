// Locks on paths, and files that are written beside their place and then renamed.
#include "base/replace.h"

#include "base/local_files.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/sync.h"

enum { COPY_BLOCK_SIZE = 1 << 20 };

// The locks on file systems that have none of their own, by path.
static struct {
  Mutex mutex;
  Condition released;
  Map held;
} process_locks;

static Status *add_suffix(const char *path, const char *suffix, char **result) {
  SCOPED(builder_free) StrBuilder text = {0};
  builder_format(&text, "%s%s", path, suffix);
  TRY_ALLOC(!text.failed);
  *result = TAKE(text.data);
  return OK;
}

static Status *lock_in_process(char *path, bool waits) {
  LOCK(&process_locks.mutex);
  while (map_get(&process_locks.held, str_of(path))) {
    REQUIRE_OR(ABORTED, waits, "Another writer holds %s", path);
    condition_wait(&process_locks.released, &process_locks.mutex, NO_DEADLINE);
  }
  TRY_ALLOC(map_put(&process_locks.held, str_of(path), path));
  return OK;
}

static void unlock_in_process(const char *path) {
  LOCK(&process_locks.mutex);
  map_remove(&process_locks.held, str_of(path));
  if (!process_locks.held.count) map_free(&process_locks.held);
  condition_broadcast(&process_locks.released);
}

static Status *acquire(PathLock *lock, const char *path, bool waits) {
  SCOPED(mem_free_scoped) char *lock_path = NULL;
  const FileSystem *system;
  int descriptor = -1;
  TRY(add_suffix(path, PENDING_SUFFIX "-lock", &lock_path));
  TRY(file_system_for(lock_path, FILE_WRITE, &system));
  if (system == &local_file_system) TRY(local_lock(path_if_local(lock_path), waits, &descriptor));
  if (descriptor < 0) TRY(lock_in_process(lock_path, waits));
  *lock = (PathLock){TAKE(lock_path), descriptor};
  return OK;
}

Status *path_lock(PathLock *lock, const char *path) { return acquire(lock, path, true); }
Status *path_try_lock(PathLock *lock, const char *path) { return acquire(lock, path, false); }

void path_unlock(PathLock *lock) {
  if (!lock->path) return;
  if (lock->descriptor >= 0)
    local_unlock(path_if_local(lock->path), lock->descriptor);
  else
    unlock_in_process(lock->path);
  mem_free(TAKE(lock->path));
}

Status *file_remove_if_present(const char *path) {
  SCOPED(status_free_scoped) Status *status = file_remove(path);
  return status && status->code != NOT_FOUND ? TAKE(status) : OK;
}

Status *file_close_durably(File **file) {
  TRY(file_sync(*file));
  return file_close(TAKE(*file));
}

void directory_sync_for(const char *file_path) {
  const char *local = path_if_local(file_path);
  if (!local) return;
  Str parent = path_directory(local);
  SCOPED(mem_free_scoped)
  char *directory = parent.size ? mem_text(parent.data, parent.size) : mem_strdup(".");
  if (directory) local_sync_directory(directory);
}

static void copy_permissions(const char *from, const char *to) {
  if (from && path_if_local(from) && path_if_local(to))
    local_copy_permissions(path_if_local(from), path_if_local(to));
}

Status *file_create(const char *path, const char *like, File **file) {
  // What an interrupted save left may be a hard link to a file that is in use.
  if (path_if_local(path)) TRY(file_remove_if_present(path));
  TRY(file_open(path, FILE_WRITE, file));
  copy_permissions(like, path);
  return OK;
}

Status *file_copy(const char *from, const char *to, const char *like, bool may_link) {
  SCOPED(file_drop_scoped) File *source = NULL, *target = NULL;
  TRY(file_open(from, FILE_READ, &source));
  if (may_link && path_if_local(from) && path_if_local(to)) {
    TRY(file_remove_if_present(to));
    if (local_hard_link(path_if_local(from), path_if_local(to))) {
      copy_permissions(like, to);
      return OK;
    }
  }
  SCOPED(mem_free_scoped) char *block = mem_alloc(COPY_BLOCK_SIZE);
  TRY_ALLOC(block);
  TRY(file_create(to, like, &target));
  for (size_t offset = 0, got = COPY_BLOCK_SIZE; got == COPY_BLOCK_SIZE; offset += got) {
    TRY(source->system->read_at(source, offset, block, COPY_BLOCK_SIZE, &got));
    if (got) TRY(file_append(target, (Str){block, got}));
  }
  return file_close_durably(&target);
}

// The new contents of a file: those of the file `from`, or else `bytes`.
typedef struct Contents {
  const char *from;
  Str bytes;
  bool is_durable;
} Contents;

static Status *write_new(const char *path, const char *like, const Contents *contents) {
  if (contents->from) return file_copy(contents->from, path, like, true);
  SCOPED(file_drop_scoped) File *file = NULL;
  TRY(file_create(path, like, &file));
  TRY(file_append(file, contents->bytes));
  return contents->is_durable ? file_close_durably(&file) : file_close(TAKE(file));
}

static Status *replace(const char *path, const Contents *contents) {
  const FileSystem *system;
  SCOPED(mem_free_scoped) char *pending = NULL;
  TRY(file_system_for(path, FILE_WRITE, &system));
  TRY(add_suffix(path, PENDING_SUFFIX, &pending));
  Status *status = write_new(pending, path, contents);
  if (!status && system->renames_by_copying) {
    // After a failure here, the pending file is the only whole copy.
    TRY(status_suffix(write_new(path, NULL, contents), ". The new contents are in %s", pending));
  } else if (!status) {
    status = file_rename(pending, path);
  }
  // A rename leaves both names if they were links to one file.
  if (status || system->renames_by_copying || contents->from) status_free(file_remove(pending));
  return status;
}

Status *file_replace(const char *path, Str contents) {
  return replace(path, &(Contents){.bytes = contents, .is_durable = true});
}

Status *file_replace_from(const char *path, const char *from) {
  return replace(path, &(Contents){.from = from});
}

static Status *write_in_place(const char *path, Str contents) {
  SCOPED(file_drop_scoped) File *file = NULL;
  TRY(file_open(path, FILE_WRITE, &file));
  TRY(file_append(file, contents));
  return file_close(TAKE(file));
}

static Status *lock_and_replace(const char *path, Str contents) {
  SCOPED(path_unlock) PathLock lock = {0};
  TRY(path_lock(&lock, path));
  return replace(path, &(Contents){.bytes = contents});
}

// A name such as /dev/stdout stands for a file that is already open, whatever it leads to.
static bool names_a_descriptor(const char *path) {
  Str text = str_of(path);
  return str_starts_with(text, "/dev/std") || str_starts_with(text, "/dev/fd/") ||
         str_starts_with(text, "/proc/");
}

Status *file_write_all(const char *path, Str contents) {
  const FileSystem *system;
  TRY(file_system_for(path, FILE_WRITE, &system));
  if (system != &local_file_system)
    return file_exists(path) ? lock_and_replace(path, contents) : write_in_place(path, contents);
  const char *local = path_if_local(path);
  SCOPED(mem_free_scoped) char *real = local_real_path(local);
  const char *target = real ? real : local;
  if (names_a_descriptor(local) || !local_is_replaceable(target)) return write_in_place(path, contents);
  SCOPED(status_free_scoped) Status *status = lock_and_replace(target, contents);
  // A file may be writable though none can be made beside it, or renamed over it. But on a full or failing
  // disk, writing in place would destroy it.
  bool may_be_writable = status && (status->code == PERMISSION_DENIED || status->code == INVALID_ARGUMENT ||
                                    status->code == FAILED_PRECONDITION || status->code == NOT_FOUND ||
                                    status->code == UNAVAILABLE);
  return may_be_writable ? write_in_place(path, contents) : TAKE(status);
}
