// Files through Windows' calls. A descriptor is a handle, of which only 32 bits matter.
#include "base/local_files.h"

#include <errno.h>
#include <wchar.h>

#include "base/windows/win32.h"

enum { RETRY_MS = 10, MOST_RETRIES = 50 };

#define SYSTEM_PATH(wide, path) \
  WIDE *wide = NULL;            \
  TRY(system_path(path, &wide))

static HANDLE handle_of(LocalFile file) { return LongToHandle(file.descriptor); }
static Status *outcome(bool is_done, const char *path) {
  return is_done ? OK : fail_with_win32(GetLastError(), path);
}

static bool has_attribute(const wchar_t *path, DWORD attribute) {
  DWORD attributes = GetFileAttributesW(path);
  return attributes != INVALID_FILE_ATTRIBUTES && attributes & attribute;
}

// Windows says only that access is denied when a folder is taken for a file.
static Status *failure_on_file(const wchar_t *wide, const char *path) {
  DWORD error = GetLastError();
  return has_attribute(wide, FILE_ATTRIBUTE_DIRECTORY) ? fail_with_errno(EISDIR, path)
                                                       : fail_with_win32(error, path);
}

Status *local_open(const char *path, FileMode mode, int *descriptor) {
  static const struct {
    DWORD access, disposition;
  } ways[] = {[FILE_READ] = {GENERIC_READ, OPEN_EXISTING},
              [FILE_WRITE] = {GENERIC_WRITE, CREATE_ALWAYS},
              [FILE_APPEND] = {FILE_GENERIC_WRITE & ~FILE_WRITE_DATA, OPEN_ALWAYS}};
  SYSTEM_PATH(wide, path);
  HANDLE file = CreateFileW(wide, ways[mode].access, SHARE_ALL, NULL, ways[mode].disposition,
                            FILE_ATTRIBUTE_NORMAL, NULL);
  if (file == INVALID_HANDLE_VALUE) return failure_on_file(wide, path);
  *descriptor = HandleToLong(file);
  return OK;
}

Status *local_read(LocalFile file, uint64_t offset, void *data, size_t size, size_t *count) {
  OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
  DWORD got = 0;
  bool is_done =
      ReadFile(handle_of(file), data, (DWORD)size, &got, &place) || GetLastError() == ERROR_HANDLE_EOF;
  *count = got;
  return outcome(is_done, file.path);
}

Status *local_write(LocalFile file, Str bytes, size_t *count) {
  DWORD written = 0;
  bool is_done = WriteFile(handle_of(file), bytes.data, (DWORD)bytes.size, &written, NULL);
  *count = written;
  return outcome(is_done, file.path);
}

Status *local_sync(LocalFile file) { return outcome(FlushFileBuffers(handle_of(file)), file.path); }
Status *local_close(LocalFile file) { return outcome(CloseHandle(handle_of(file)), file.path); }

static Status *query(const char *path, DWORD flags, BY_HANDLE_FILE_INFORMATION *facts) {
  SYSTEM_PATH(wide, path);
  SCOPED(handle_close_scoped) HANDLE file = open_to_query(wide, flags);
  return outcome(file != INVALID_HANDLE_VALUE && GetFileInformationByHandle(file, facts), path);
}

Status *local_info(const char *path, FileInfo *info) {
  BY_HANDLE_FILE_INFORMATION facts = {0};
  TRY(query(path, 0, &facts));
  *info = (FileInfo){.size = (int64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow,
                     .modified_ns = unix_ns(facts.ftLastWriteTime),
                     .is_directory = facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY};
  return OK;
}

static bool is_link_to_folder(const wchar_t *path) {
  WIN32_FIND_DATAW entry;
  if (!has_attribute(path, FILE_ATTRIBUTE_DIRECTORY) || !has_attribute(path, FILE_ATTRIBUTE_REPARSE_POINT))
    return false;
  HANDLE search = FindFirstFileW(path, &entry);
  if (search == INVALID_HANDLE_VALUE) return true;  // In doubt, a caller must not go into it.
  FindClose(search);
  return IsReparseTagNameSurrogate(entry.dwReserved0);
}

Status *local_remove(const char *path) {
  SYSTEM_PATH(wide, path);
  if (is_link_to_folder(wide)) return outcome(RemoveDirectoryW(wide), path);
  return DeleteFileW(wide) ? OK : failure_on_file(wide, path);
}

// Replaces even a file that is open, as POSIX does. Only NTFS and ReFS have this.
static bool rename_over_open_file(const wchar_t *from, const wchar_t *to) {
  size_t name_size = wcslen(to) * sizeof *to;
  SCOPED(mem_free_scoped) FILE_RENAME_INFO *info = mem_zeroed(1, sizeof *info + name_size);
  SCOPED(handle_close_scoped)
  HANDLE file =
      CreateFileW(from, DELETE, SHARE_ALL, NULL, OPEN_EXISTING,
                  FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_WRITE_THROUGH, NULL);
  if (!info || file == INVALID_HANDLE_VALUE) return false;
  info->Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS | FILE_RENAME_FLAG_POSIX_SEMANTICS;
  info->FileNameLength = (DWORD)name_size;
  memcpy(info->FileName, to, name_size);
  return SetFileInformationByHandle(file, FileRenameInfoEx, info, (DWORD)(sizeof *info + name_size));
}

// Virus scanners and indexers hold a new file for a moment, and a name that is being deleted cannot be used.
static bool may_pass(DWORD error) { return error == ERROR_ACCESS_DENIED || error == ERROR_SHARING_VIOLATION; }

Status *local_rename(const char *from, const char *to) {
  SYSTEM_PATH(source, from);
  SYSTEM_PATH(target, to);
  for (int retries = 0;; retries++) {
    if (MoveFileExW(source, target, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) return OK;
    DWORD error = GetLastError();
    if (!may_pass(error) || retries == MOST_RETRIES) return fail_with_win32(error, from);
    if (rename_over_open_file(source, target)) return OK;
    if (has_attribute(target, FILE_ATTRIBUTE_DIRECTORY)) return fail_with_errno(EISDIR, to);
    Sleep(RETRY_MS);
  }
}

Status *local_make_directory(const char *path) {
  SYSTEM_PATH(wide, path);
  return outcome(CreateDirectoryW(wide, NULL), path);
}

Status *local_remove_directory(const char *path) {
  SYSTEM_PATH(wide, path);
  return outcome(RemoveDirectoryW(wide), path);
}

static void search_close_scoped(HANDLE *search) {
  if (*search != INVALID_HANDLE_VALUE) FindClose(*search);
}

Status *local_list(const char *path, PathList *names) {
  FileInfo info;
  TRY(local_info(path, &info));
  if (!info.is_directory) return fail_with_errno(ENOTDIR, path);
  SCOPED(mem_free_scoped) char *pattern = path_join(path, "*");
  TRY_ALLOC(pattern);
  SYSTEM_PATH(wide, pattern);
  WIN32_FIND_DATAW entry;
  SCOPED(search_close_scoped) HANDLE search = FindFirstFileW(wide, &entry);
  for (bool has_entry = search != INVALID_HANDLE_VALUE; has_entry;
       has_entry = FindNextFileW(search, &entry)) {
    SCOPED(builder_free) StrBuilder name = {0};
    builder_add_wide(&name, entry.cFileName);
    TRY_ALLOC(!name.failed);
    if (!text_equal(name.data, ".") && !text_equal(name.data, ".."))
      TRY_ALLOC(path_list_add(names, builder_str(&name)));
  }
  // The root of an empty drive does not even have ".".
  return outcome(GetLastError() == ERROR_NO_MORE_FILES || GetLastError() == ERROR_FILE_NOT_FOUND, path);
}

// To have the file open, unshared, is the lock. The system removes it even if the holder crashes.
Status *local_lock(const char *path, bool waits, int *descriptor) {
  SYSTEM_PATH(wide, path);
  for (int denials = 0;; Sleep(RETRY_MS)) {
    HANDLE file = CreateFileW(wide, GENERIC_WRITE | DELETE, 0, NULL, OPEN_ALWAYS,
                              FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT, NULL);
    *descriptor = HandleToLong(file);
    if (file != INVALID_HANDLE_VALUE) return OK;
    DWORD error = GetLastError();
    REQUIRE_OR(ABORTED, waits || error != ERROR_SHARING_VIOLATION, "Another writer holds %s", path);
    denials = error == ERROR_ACCESS_DENIED ? denials + 1 : 0;
    if (!may_pass(error) || denials == MOST_RETRIES) return fail_with_win32(error, path);
  }
}

void local_unlock(const char *path, int descriptor) { CloseHandle(LongToHandle(descriptor)); }

bool local_hard_link(const char *from, const char *to) {
  SCOPED(mem_free_scoped) char *real = local_real_path(from);
  WIDE *source = NULL, *target = NULL;
  return real && succeeded(system_path(real, &source)) && succeeded(system_path(to, &target)) &&
         CreateHardLinkW(target, source, NULL);
}

void local_copy_permissions(const char *from, const char *to) {
  WIDE *source = NULL, *target = NULL;
  DWORD size = 0;
  if (!succeeded(system_path(from, &source)) || !succeeded(system_path(to, &target))) return;
  GetFileSecurityW(source, DACL_SECURITY_INFORMATION, NULL, 0, &size);
  SCOPED(mem_free_scoped) void *security = size ? mem_alloc(size) : NULL;
  if (security && GetFileSecurityW(source, DACL_SECURITY_INFORMATION, security, size, &size))
    SetFileSecurityW(target, DACL_SECURITY_INFORMATION, security);
}

void local_sync_directory(const char *path) {}  // Renames are written through.

bool local_is_replaceable(const char *path) {
  enum { OTHER_KINDS = FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY };
  if (local_is_special(path)) return false;
  BY_HANDLE_FILE_INFORMATION facts = {0};
  SCOPED(status_free_scoped) Status *status = query(path, FILE_FLAG_OPEN_REPARSE_POINT, &facts);
  return status ? status->code == NOT_FOUND
                : facts.nNumberOfLinks == 1 && !(facts.dwFileAttributes & OTHER_KINDS);
}
