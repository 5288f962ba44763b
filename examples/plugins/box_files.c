// A file system that only reads: "box:///a/b" is the file a/b in the folder $BOX_ROOT. That is enough to load
// a SavedModel. Load it with TF_RegisterFilesystemPlugin.
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensorflow/c/experimental/filesystem/filesystem_interface.h"

// Descriptors are kept in the plugin's pointers.
static void *as_pointer(int descriptor) { return (void *)(intptr_t)descriptor; }
static int as_descriptor(void *pointer) { return (int)(intptr_t)pointer; }

// The library has cleaned the path, which starts with a slash.
static const char *relative(const char *path) { return path[1] ? path + 1 : "."; }

static void init(TF_Filesystem *filesystem, TF_Status *status) {
  const char *root = getenv("BOX_ROOT");
  int folder = open(root ? root : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) TF_SetStatusFromIOError(status, errno, "BOX_ROOT");
  filesystem->plugin_filesystem = as_pointer(folder);
}

static void cleanup(TF_Filesystem *filesystem) { close(as_descriptor(filesystem->plugin_filesystem)); }

static void get_stat(const TF_Filesystem *filesystem, const char *path, TF_FileStatistics *stats,
                     TF_Status *status) {
  struct stat found;
  if (fstatat(as_descriptor(filesystem->plugin_filesystem), relative(path), &found, 0) < 0) {
    TF_SetStatusFromIOError(status, errno, path);
    return;
  }
  stats->length = found.st_size;
  stats->mtime_nsec = found.st_mtim.tv_sec * INT64_C(1000000000) + found.st_mtim.tv_nsec;
  stats->is_directory = S_ISDIR(found.st_mode);
}

static void path_exists(const TF_Filesystem *filesystem, const char *path, TF_Status *status) {
  TF_FileStatistics stats;
  get_stat(filesystem, path, &stats, status);
}

static void open_file(const TF_Filesystem *filesystem, const char *path, TF_RandomAccessFile *file,
                      TF_Status *status) {
  int descriptor = openat(as_descriptor(filesystem->plugin_filesystem), relative(path), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) TF_SetStatusFromIOError(status, errno, path);
  file->plugin_file = as_pointer(descriptor);
}

static int64_t read_file(const TF_RandomAccessFile *file, uint64_t offset, size_t size, char *buffer,
                         TF_Status *status) {
  size_t done = 0;
  while (done < size) {
    ssize_t count =
        pread(as_descriptor(file->plugin_file), buffer + done, size - done, (off_t)(offset + done));
    if (count < 0) {
      TF_SetStatusFromIOError(status, errno, "pread");
      return -1;
    }
    if (count == 0) {
      TF_SetStatus(status, TF_OUT_OF_RANGE, "The file has ended");
      break;
    }
    done += (size_t)count;
  }
  return (int64_t)done;
}

static void close_file(TF_RandomAccessFile *file) { close(as_descriptor(file->plugin_file)); }

static void *allocate(size_t size) {
  void *memory = calloc(1, size);
  if (!memory) abort();
  return memory;
}

void TF_InitPlugin(TF_FilesystemPluginInfo *info) {
  info->plugin_memory_allocate = allocate;
  info->plugin_memory_free = free;
  info->num_schemes = 1;
  TF_FilesystemPluginOps *box = info->ops = (TF_FilesystemPluginOps *)allocate(sizeof *box);
  TF_SetFilesystemVersionMetadata(box);
  box->scheme = (char *)memcpy(allocate(sizeof "box"), "box", sizeof "box");

  box->filesystem_ops = (TF_FilesystemOps *)allocate(TF_FILESYSTEM_OPS_SIZE);
  box->filesystem_ops->init = init;
  box->filesystem_ops->cleanup = cleanup;
  box->filesystem_ops->stat = get_stat;
  box->filesystem_ops->path_exists = path_exists;
  box->filesystem_ops->new_random_access_file = open_file;

  box->random_access_file_ops = (TF_RandomAccessFileOps *)allocate(TF_RANDOM_ACCESS_FILE_OPS_SIZE);
  box->random_access_file_ops->read = read_file;
  box->random_access_file_ops->cleanup = close_file;
}
