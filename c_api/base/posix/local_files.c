// The file system of this machine.
#include "base/local_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum { WRITE_BUFFER_SIZE = 64 << 10 };

typedef struct LocalFile {
  File base;
  int descriptor;
  StrBuilder pending;
  char path[];
} LocalFile;

static const char *local(const char *path) { return strncmp(path, "file://", 7) == 0 ? path + 7 : path; }
static Status *outcome(int result, const char *path) {
  return result < 0 ? fail_with_errno(errno, path) : OK;
}

static Status *open_file(const FileSystem *system, const char *path, FileMode mode, File **result) {
  static const int flags[] = {[FILE_READ] = O_RDONLY,
                              [FILE_WRITE] = O_WRONLY | O_CREAT | O_TRUNC,
                              [FILE_APPEND] = O_WRONLY | O_CREAT | O_APPEND};
  size_t path_size = strlen(path) + 1;
  SCOPED(mem_free_scoped) LocalFile *file = mem_zeroed(1, sizeof *file + path_size);
  TRY_ALLOC(file);
  file->base.system = system;
  memcpy(file->path, path, path_size);
  // Without O_NONBLOCK, opening a pipe to read would wait for a writer.
  file->descriptor = open(local(path), flags[mode] | O_CLOEXEC | (mode == FILE_READ ? O_NONBLOCK : 0), 0666);
  TRY(outcome(file->descriptor, path));
  *result = &TAKE(file)->base;
  return OK;
}

static Status *read_at(File *base, uint64_t offset, void *data, size_t size, size_t *got) {
  LocalFile *file = (LocalFile *)base;
  for (*got = 0; *got < size;) {
    ssize_t count = pread(file->descriptor, (char *)data + *got, size - *got, (off_t)(offset + *got));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return fail_with_errno(errno, file->path);
    *got += (size_t)MAX(count, 0);
  }
  return OK;
}

static Status *write_through(LocalFile *file, Str bytes) {
  while (bytes.size) {
    ssize_t count = write(file->descriptor, bytes.data, bytes.size);
    if (count < 0 && errno != EINTR) return fail_with_errno(errno, file->path);
    bytes = str_slice(bytes, (size_t)MAX(count, 0), bytes.size);
  }
  return OK;
}

static Status *flush_file(File *base) {
  LocalFile *file = (LocalFile *)base;
  Status *status = write_through(file, builder_str(&file->pending));
  builder_truncate(&file->pending, 0);
  return status;
}

static Status *append(File *base, Str bytes) {
  LocalFile *file = (LocalFile *)base;
  if (file->pending.size + bytes.size > WRITE_BUFFER_SIZE) TRY(flush_file(base));
  if (bytes.size > WRITE_BUFFER_SIZE) return write_through(file, bytes);
  builder_add(&file->pending, bytes);
  TRY_ALLOC(!file->pending.failed);
  return OK;
}

static Status *sync_file(File *base) {
  LocalFile *file = (LocalFile *)base;
  TRY(flush_file(base));
  return outcome(fsync(file->descriptor), file->path);
}

static Status *close_file(File *base) {
  SCOPED(mem_free_scoped) LocalFile *file = (LocalFile *)base;
  Status *status = flush_file(base);
  builder_free(&file->pending);
  int closed = close(file->descriptor);
  return status ? status : outcome(closed, file->path);
}

static Status *describe(const FileSystem *system, const char *path, FileInfo *info) {
  struct stat facts;
  TRY(outcome(stat(local(path), &facts), path));
  *info = (FileInfo){facts.st_size, facts.st_mtim.tv_sec * 1000000000 + facts.st_mtim.tv_nsec,
                     S_ISDIR(facts.st_mode)};
  return OK;
}

static Status *remove_file(const FileSystem *system, const char *path) {
  return outcome(unlink(local(path)), path);
}

static Status *rename_file(const FileSystem *system, const char *from, const char *to) {
  return outcome(rename(local(from), local(to)), from);
}

static Status *make_directory(const FileSystem *system, const char *path) {
  return outcome(mkdir(local(path), 0755), path);
}

static Status *remove_directory(const FileSystem *system, const char *path) {
  return outcome(rmdir(local(path)), path);
}

DEFINE_SCOPED(DIR, closedir)

static Status *list(const FileSystem *system, const char *path, PathList *names) {
  SCOPED(closedir_scoped) DIR *directory = opendir(local(path));
  if (!directory) return fail_with_errno(errno, path);
  for (const struct dirent *entry; (entry = readdir(directory));)
    if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
      TRY_ALLOC(path_list_add(names, str_of(entry->d_name)));
  return OK;
}

const FileSystem local_file_system = {
    .scheme = "file",
    .open = open_file,
    .read_at = read_at,
    .append = append,
    .flush = flush_file,
    .sync = sync_file,
    .close = close_file,
    .info = describe,
    .remove = remove_file,
    .rename = rename_file,
    .make_directory = make_directory,
    .remove_directory = remove_directory,
    .list = list,
};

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

char *local_real_path(const char *path) { return realpath(path, NULL); }

bool local_is_replaceable(const char *path) {
  struct stat facts;
  if (lstat(path, &facts) != 0) return errno == ENOENT;
  return S_ISREG(facts.st_mode) && facts.st_nlink == 1 && facts.st_uid == geteuid() &&
         access(path, W_OK) == 0;
}
