// Files through POSIX's calls.
#include "base/local_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

static Status *outcome(int result, const char *path) {
  return result < 0 ? fail_with_errno(errno, path) : OK;
}

bool is_path_separator(char c) { return c == '/'; }
size_t path_root_size(const char *path) { return *path == '/'; }
bool name_matches(const char *pattern, const char *name) { return fnmatch(pattern, name, 0) == 0; }

Status *local_open(const char *path, FileMode mode, int *descriptor) {
  // Without O_NONBLOCK, opening a pipe to read would wait for a writer.
  static const int flags[] = {[FILE_READ] = O_RDONLY | O_NONBLOCK,
                              [FILE_WRITE] = O_WRONLY | O_CREAT | O_TRUNC,
                              [FILE_APPEND] = O_WRONLY | O_CREAT | O_APPEND};
  *descriptor = open(path, flags[mode] | O_CLOEXEC, 0666);
  return outcome(*descriptor, path);
}

Status *local_read(LocalFile file, uint64_t offset, void *data, size_t size, size_t *count) {
  for (;;) {
    ssize_t result = pread(file.descriptor, data, size, (off_t)offset);
    *count = (size_t)MAX(result, 0);
    if (result >= 0 || errno != EINTR) return outcome((int)result, file.path);
  }
}

Status *local_write(LocalFile file, Str bytes, size_t *count) {
  ssize_t result = write(file.descriptor, bytes.data, bytes.size);
  *count = (size_t)MAX(result, 0);
  return result < 0 && errno != EINTR ? fail_with_errno(errno, file.path) : OK;
}

Status *local_sync(LocalFile file) {
#ifdef F_FULLFSYNC
  if (fcntl(file.descriptor, F_FULLFSYNC) == 0) return OK;  // macOS's fsync leaves the disk's cache alone.
#endif
  return outcome(fsync(file.descriptor), file.path);
}

Status *local_close(LocalFile file) { return outcome(close(file.descriptor), file.path); }

Status *local_info(const char *path, FileInfo *info) {
  struct stat facts;
  TRY(outcome(stat(path, &facts), path));
  *info = (FileInfo){facts.st_size, facts.st_mtim.tv_sec * 1000000000 + facts.st_mtim.tv_nsec,
                     S_ISDIR(facts.st_mode)};
  return OK;
}

Status *local_remove(const char *path) { return outcome(unlink(path), path); }
Status *local_rename(const char *from, const char *to) { return outcome(rename(from, to), from); }
Status *local_make_directory(const char *path) { return outcome(mkdir(path, 0755), path); }
Status *local_remove_directory(const char *path) { return outcome(rmdir(path), path); }

DEFINE_SCOPED(DIR, closedir)

Status *local_list(const char *path, PathList *names) {
  SCOPED(closedir_scoped) DIR *directory = opendir(path);
  if (!directory) return fail_with_errno(errno, path);
  for (const struct dirent *entry; (entry = readdir(directory));)
    if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
      TRY_ALLOC(path_list_add(names, str_of(entry->d_name)));
  return OK;
}

static bool is_file_at(int descriptor, const char *path) {
  struct stat opened, named;
  return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

Status *local_lock(const char *path, bool waits, int *descriptor) {
  *descriptor = -1;
  for (;;) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    TRY(outcome(file, path));
    int error = flock(file, LOCK_EX | (waits ? 0 : LOCK_NB)) == 0 ? 0 : errno;
    // The previous holder may have removed the file meanwhile, and a lock on that one excludes nobody.
    if (!error && is_file_at(file, path)) {
      *descriptor = file;
      return OK;
    }
    close(file);
    REQUIRE_OR(ABORTED, error != EWOULDBLOCK, "Another writer holds %s", path);
    if (error && error != EINTR) {
      unlink(path);
      return OK;
    }
  }
}

void local_unlock(const char *path, int descriptor) {
  unlink(path);
  flock(descriptor, LOCK_UN);  // Closing is not enough if a forked child shares the descriptor.
  close(descriptor);
}

bool local_hard_link(const char *from, const char *to) {
  return linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW) == 0;
}

void local_copy_permissions(const char *from, const char *to) {
  struct stat facts;
  if (stat(from, &facts) != 0 || !S_ISREG(facts.st_mode)) return;
  bool has_group = chown(to, (uid_t)-1, facts.st_gid) == 0;
  chmod(to, facts.st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

void local_sync_directory(const char *path) {
  int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return;
  fsync(directory);
  close(directory);
}

Status *local_resolve(const char *path, char **real) {
  *real = realpath(path, NULL);
  return *real ? OK : fail_with_errno(errno, path);
}

Status *local_normalize(const char *path, char **normal) {
  TRY_ALLOC(*normal = mem_strdup(path));
  return OK;
}

bool local_read_link(StrBuilder *place, StrBuilder *target) {
  char *room = builder_extend(target, PATH_MAX);
  if (!room) return false;
  ssize_t size = readlink(place->data, room, PATH_MAX);
  builder_truncate(target, (size_t)MAX(size, 0));
  return size < 0 ? errno == EINVAL || errno == ENOENT || errno == ENOTDIR : size < PATH_MAX;
}

bool local_is_special(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode);
}

bool local_is_replaceable(const char *path) {
  struct stat facts;
  if (lstat(path, &facts) != 0) return errno == ENOENT;
  return S_ISREG(facts.st_mode) && facts.st_nlink == 1 && facts.st_uid == geteuid() &&
         access(path, W_OK) == 0;
}
