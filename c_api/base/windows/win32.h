// Windows' own header, and the conversions between its text and errors and ours.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/memory.h"
#include "base/status.h"
#include "base/str.h"

// UTF-16, which is freed at the end of the scope.
#define WIDE SCOPED(mem_free_scoped) wchar_t

// INVALID_ARGUMENT unless the text is UTF-8.
MUST_USE Status *widen(const char *text, wchar_t **wide);
// Appends UTF-8.
void builder_add_wide(StrBuilder *builder, const wchar_t *wide);

// The absolute path with the prefix that lifts the limit on its length.
MUST_USE Status *system_path(const char *path, wchar_t **wide);
// The reverse: without that prefix, and with '/' between the names.
void builder_add_path(StrBuilder *builder, const wchar_t *wide);

// "context; description". The common errors have the code and the words that they have on POSIX.
STATUS_MAKER Status *fail_with_win32(DWORD error, const char *context);

static inline int64_t unix_ns(FILETIME time) {
  const int64_t ticks_before_1970 = 116444736000000000, ns_per_tick = 100;
  return (((int64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) - ticks_before_1970) * ns_per_tick;
}

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

// Opens a file or a folder, with no right to its contents.
static inline HANDLE open_to_query(const wchar_t *path, DWORD flags) {
  return CreateFileW(path, 0, SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags, NULL);
}

static inline void handle_close_scoped(HANDLE *handle) {
  if (*handle && *handle != INVALID_HANDLE_VALUE) CloseHandle(*handle);
}
