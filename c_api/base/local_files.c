// The file system of this machine, with a buffer for writes.
#include "base/local_files.h"

#include "base/memory.h"

enum { WRITE_BUFFER_SIZE = 64 << 10 };

typedef struct BufferedFile {
  File base;
  LocalFile local;
  StrBuilder pending;
  char path[];
} BufferedFile;

static Status *open_file(const FileSystem *system, const char *path, FileMode mode, File **result) {
  size_t path_size = strlen(path) + 1;
  SCOPED(mem_free_scoped) BufferedFile *file = mem_zeroed(1, sizeof *file + path_size);
  TRY_ALLOC(file);
  file->base.system = system;
  file->local.path = memcpy(file->path, path, path_size);
  TRY(local_open(path_if_local(path), mode, &file->local.descriptor));
  *result = &TAKE(file)->base;
  return OK;
}

static Status *read_at(File *base, uint64_t offset, void *data, size_t size, size_t *got) {
  BufferedFile *file = (BufferedFile *)base;
  *got = 0;
  for (size_t count = 1; count && *got < size; *got += count)
    TRY(local_read(file->local, offset + *got, (char *)data + *got, MIN(size - *got, LARGEST_TRANSFER),
                   &count));
  return OK;
}

static Status *write_through(BufferedFile *file, Str bytes) {
  for (size_t count = 0; bytes.size; bytes = str_slice(bytes, count, bytes.size))
    TRY(local_write(file->local, str_slice(bytes, 0, MIN(bytes.size, LARGEST_TRANSFER)), &count));
  return OK;
}

static Status *flush_file(File *base) {
  BufferedFile *file = (BufferedFile *)base;
  Status *status = write_through(file, builder_str(&file->pending));
  builder_truncate(&file->pending, 0);
  return status;
}

static Status *append(File *base, Str bytes) {
  BufferedFile *file = (BufferedFile *)base;
  if (file->pending.size + bytes.size > WRITE_BUFFER_SIZE) TRY(flush_file(base));
  if (bytes.size > WRITE_BUFFER_SIZE) return write_through(file, bytes);
  builder_add(&file->pending, bytes);
  TRY_ALLOC(!file->pending.failed);
  return OK;
}

static Status *sync_file(File *base) {
  TRY(flush_file(base));
  return local_sync(((BufferedFile *)base)->local);
}

static Status *close_file(File *base) {
  SCOPED(mem_free_scoped) BufferedFile *file = (BufferedFile *)base;
  Status *flushed = flush_file(base);
  builder_free(&file->pending);
  SCOPED(status_free_scoped) Status *closed = local_close(file->local);
  return flushed ? flushed : TAKE(closed);
}

static Status *describe(const FileSystem *system, const char *path, FileInfo *info) {
  return local_info(path_if_local(path), info);
}

static Status *remove_file(const FileSystem *system, const char *path) {
  return local_remove(path_if_local(path));
}

static Status *rename_file(const FileSystem *system, const char *from, const char *to) {
  return local_rename(path_if_local(from), path_if_local(to));
}

static Status *make_directory(const FileSystem *system, const char *path) {
  return local_make_directory(path_if_local(path));
}

static Status *remove_directory(const FileSystem *system, const char *path) {
  return local_remove_directory(path_if_local(path));
}

static Status *list(const FileSystem *system, const char *path, PathList *names) {
  return local_list(path_if_local(path), names);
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

char *local_real_path(const char *path) {
  char *real = NULL;
  status_free(local_resolve(path, &real));
  return real;
}
