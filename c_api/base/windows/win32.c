// Text, paths and errors, to and from the forms that Windows has for them.
#include "base/windows/win32.h"

#include <errno.h>
#include <wchar.h>

#include "base/number.h"

#define LONG_PREFIX L"\\\\?\\"
#define LONG_SHARE_PREFIX LONG_PREFIX L"UNC\\"
#define DEVICE_PREFIX L"\\\\.\\"
#define LENGTH_OF(literal) (COUNT_OF(literal) - 1)
#define STARTS_WITH(text, literal) (wcsncmp(text, literal, LENGTH_OF(literal)) == 0)

Status *widen(const char *text, wchar_t **wide) {
  int size = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
  REQUIRE(size, "%s; The name is not UTF-8", text);
  TRY_ALLOC(*wide = NEW_ARRAY(wchar_t, size));
  MultiByteToWideChar(CP_UTF8, 0, text, -1, *wide, size);
  return OK;
}

void builder_add_wide(StrBuilder *builder, const wchar_t *wide) {
  int count = (int)wcslen(wide), size = WideCharToMultiByte(CP_UTF8, 0, wide, count, NULL, 0, NULL, NULL);
  char *room = builder_extend(builder, (size_t)size);
  if (room) WideCharToMultiByte(CP_UTF8, 0, wide, count, room, size, NULL, NULL);
}

static bool starts_with_drive(const wchar_t *path) {
  return path[0] < 128 && is_letter((char)path[0]) && path[1] == L':';
}

// Skips what may come before a drive: the long prefix, or the slash of "file:///C:/".
static const wchar_t *from_drive(const wchar_t *path) {
  if (STARTS_WITH(path, LONG_PREFIX) && starts_with_drive(path + LENGTH_OF(LONG_PREFIX)))
    return path + LENGTH_OF(LONG_PREFIX);
  return path + (path[0] == L'/' && starts_with_drive(path + 1));
}

Status *system_path(const char *path, wchar_t **wide) {
  if (!*path) return fail_with_errno(ENOENT, path);
  WIDE *given = NULL;
  TRY(widen(path, &given));
  const wchar_t *plain = from_drive(given);
  DWORD size = GetFullPathNameW(plain, 0, NULL, NULL);
  if (!size) return fail_with_win32(GetLastError(), path);
  WIDE *full = NEW_ARRAY(wchar_t, size);
  TRY_ALLOC(full);
  DWORD length = GetFullPathNameW(plain, size, full, NULL);
  REQUIRE_OR(ABORTED, length && length < size, "%s; The working directory changed", path);
  bool is_share =
      !starts_with_drive(full) && !STARTS_WITH(full, LONG_PREFIX) && !STARTS_WITH(full, DEVICE_PREFIX);
  TRY_ALLOC(*wide = NEW_ARRAY(wchar_t, size + LENGTH_OF(LONG_SHARE_PREFIX)));
  wcscpy(*wide, is_share ? LONG_SHARE_PREFIX : starts_with_drive(full) ? LONG_PREFIX : L"");
  wcscat(*wide, is_share ? full + LENGTH_OF(L"\\\\") : full);
  return OK;
}

void builder_add_path(StrBuilder *builder, const wchar_t *wide) {
  size_t start = builder->size;
  wide = from_drive(wide);
  if (STARTS_WITH(wide, LONG_SHARE_PREFIX)) {
    builder_add_text(builder, "//");
    wide += LENGTH_OF(LONG_SHARE_PREFIX);
  } else if (starts_with_drive(wide)) {
    builder_add_char(builder, (char)towupper(*wide++));
  }
  builder_add_wide(builder, wide);
  for (size_t i = start; i < builder->size; i++)
    if (builder->data[i] == '\\') builder->data[i] = '/';
}

static int errno_of(DWORD error) {
  static const struct {
    int number;
    DWORD errors[6];
  } groups[] = {
      {ENOENT,
       {ERROR_FILE_NOT_FOUND, ERROR_PATH_NOT_FOUND, ERROR_INVALID_DRIVE, ERROR_BAD_NETPATH,
        ERROR_BAD_NET_NAME}},
      {EACCES, {ERROR_ACCESS_DENIED, ERROR_NETWORK_ACCESS_DENIED}},
      {EROFS, {ERROR_WRITE_PROTECT}},
      {EEXIST, {ERROR_FILE_EXISTS, ERROR_ALREADY_EXISTS}},
      {ENOTEMPTY, {ERROR_DIR_NOT_EMPTY}},
      {ENOTDIR, {ERROR_DIRECTORY}},
      {ENOSPC, {ERROR_DISK_FULL, ERROR_HANDLE_DISK_FULL, ERROR_DISK_QUOTA_EXCEEDED}},
      {ENOMEM, {ERROR_NOT_ENOUGH_MEMORY, ERROR_OUTOFMEMORY, ERROR_NO_SYSTEM_RESOURCES}},
      {EMFILE, {ERROR_TOO_MANY_OPEN_FILES}},
      {ENAMETOOLONG, {ERROR_FILENAME_EXCED_RANGE}},
      {EXDEV, {ERROR_NOT_SAME_DEVICE}},
      {EPIPE, {ERROR_BROKEN_PIPE, ERROR_NO_DATA}},
      {EINVAL, {ERROR_INVALID_PARAMETER}},
  };
  for (size_t g = 0; g < COUNT_OF(groups); g++)
    for (const DWORD *each = groups[g].errors; *each; each++)
      if (*each == error) return groups[g].number;
  return 0;
}

static Code code_of(DWORD error) {
  // No file has a name with '*' or '?', and a program may ask for one all the same.
  if (error == ERROR_INVALID_NAME || error == ERROR_BAD_PATHNAME) return NOT_FOUND;
  return error == ERROR_SHARING_VIOLATION || error == ERROR_LOCK_VIOLATION ? FAILED_PRECONDITION
                                                                           : UNKNOWN_ERROR;
}

Status *fail_with_win32(DWORD error, const char *context) {
  if (errno_of(error)) return fail_with_errno(errno_of(error), context);
  wchar_t words[256] = L"";
  FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL, error, 0, words,
                 COUNT_OF(words), NULL);
  SCOPED(builder_free) StrBuilder text = {0};
  builder_add_wide(&text, words);
  return fail(code_of(error), "%s; %.*s (error %lu)", context, STR_ARGS(str_trim(builder_str(&text))), error);
}
