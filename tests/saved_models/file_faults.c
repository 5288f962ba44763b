// Preloaded, it kills the process at the nth change to a file system, or makes that change fail.
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

int countdown, fails_instead, is_plain_disk;  // A plain disk has no hard links, and cannot sync a folder.

static bool strikes(void) {
  if (!countdown || --countdown) return false;
  if (!fails_instead) (void)raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

static bool is_folder(int file) {
  struct stat facts;
  return fstat(file, &facts) == 0 && S_ISDIR(facts.st_mode);
}

#define WRAP(Result, name, parameters, arguments, is_unsupported)   \
  Result name parameters;                                           \
  Result name parameters {                                          \
    if (is_plain_disk && (is_unsupported)) {                        \
      errno = EINVAL;                                               \
      return -1;                                                    \
    }                                                               \
    if (strikes()) return -1;                                       \
    return ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))arguments; \
  }

// NOLINTBEGIN
// What has been written outlives a killed process, so there is no need to wait for the disk.
int fsync(int file);
int fsync(int file) {
  errno = EINVAL;
  return (is_plain_disk && is_folder(file)) || strikes() ? -1 : 0;
}

WRAP(ssize_t, write, (int file, const void *data, size_t size), (file, data, size), false)
WRAP(int, unlink, (const char *path), (path), false)
WRAP(int, rmdir, (const char *path), (path), false)
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), false)
WRAP(int, rename, (const char *from, const char *to), (from, to), false)
WRAP(int, linkat, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags), true)
// NOLINTEND
