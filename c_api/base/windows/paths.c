// The forms of paths, and where they lead.
#include "base/local_files.h"
#include "base/number.h"
#include "base/windows/win32.h"

bool is_path_separator(char c) { return c == '/' || c == '\\'; }

static bool starts_with_drive(const char *path) { return is_letter(path[0]) && path[1] == ':'; }

// "//?/C:/" and "//./NUL" have the form of a share too.
size_t path_root_size(const char *path) {
  if (starts_with_drive(path)) return 2 + is_path_separator(path[2]);
  if (!is_path_separator(path[0]) || !is_path_separator(path[1])) return is_path_separator(path[0]);
  size_t size = 2;
  int names = strncmp(path, "\\\\?\\UNC\\", 8) == 0 ? 4 : 2;
  while (path[size] && names) names -= is_path_separator(path[size++]);
  return size;
}

// Matches one character against the "?", "[...]" or literal at *pattern, and moves past that.
static bool take_match(const wchar_t **pattern, wchar_t c) {
  const wchar_t *at = *pattern;
  *pattern = at + 1;
  if (*at == L'\\' && at[1]) return *(*pattern)++ == c;
  bool is_negated = *at == L'[' && (at[1] == L'!' || at[1] == L'^');
  const wchar_t *first = at + 1 + is_negated, *end = *at == L'[' && *first ? wcschr(first + 1, L']') : NULL;
  if (!end) return *at == L'?' || *at == c;
  *pattern = end + 1;
  bool is_listed = false;
  for (at = first; at < end; at++) {
    wchar_t low = *at;
    if (at[1] == L'-' && at + 2 < end) at += 2;
    is_listed |= low <= c && c <= *at;
  }
  return is_listed != is_negated;
}

bool name_matches(const char *pattern_text, const char *name_text) {
  WIDE *wide_pattern = NULL, *wide_name = NULL;
  if (!succeeded(widen(pattern_text, &wide_pattern)) || !succeeded(widen(name_text, &wide_name)))
    return false;
  // After a mismatch, the last star takes one more character.
  const wchar_t *pattern = wide_pattern, *after_star = NULL, *starred = NULL;
  for (const wchar_t *name = wide_name; *name;) {
    if (*pattern == L'*') {
      after_star = ++pattern;
      starred = name;
    } else if (*pattern && take_match(&pattern, *name)) {
      name++;
    } else if (after_star) {
      pattern = after_star;
      name = ++starred;
    } else {
      return false;
    }
  }
  return !pattern[wcsspn(pattern, L"*")];
}

static Status *publish_path(const wchar_t *wide, char **path) {
  SCOPED(builder_free) StrBuilder text = {0};
  builder_add_path(&text, wide);
  TRY_ALLOC(!text.failed);
  *path = TAKE(text.data);
  return OK;
}

Status *local_normalize(const char *path, char **normal) {
  WIDE *wide = NULL;
  TRY(system_path(path, &wide));
  return publish_path(wide, normal);
}

Status *local_resolve(const char *path, char **real) {
  WIDE *wide = NULL;
  TRY(system_path(path, &wide));
  SCOPED(handle_close_scoped) HANDLE file = open_to_query(wide, 0);
  DWORD size = file == INVALID_HANDLE_VALUE ? 0 : GetFinalPathNameByHandleW(file, NULL, 0, 0);
  // Wine, which has no links, says this of a long path.
  if (!size && GetLastError() == ERROR_MORE_DATA) return publish_path(wide, real);
  if (!size) return fail_with_win32(GetLastError(), path);
  WIDE *final = NEW_ARRAY(wchar_t, size + 1);
  TRY_ALLOC(final);
  DWORD length = GetFinalPathNameByHandleW(file, final, size + 1, 0);
  REQUIRE_OR(ABORTED, length && length <= size, "%s; The file was moved", path);
  return publish_path(final, real);
}

// To resolve a name also gives it its true case and its long form. A symbolic link or a junction is known by
// resolving to another folder or name; other reparse points, such as OneDrive's, stay where they are.
bool local_read_link(StrBuilder *place, StrBuilder *target) {
  WIDE *wide = NULL;
  if (!succeeded(system_path(place->data, &wide))) return false;
  DWORD attributes = GetFileAttributesW(wide);
  if (attributes == INVALID_FILE_ATTRIBUTES) {
    DWORD error = GetLastError();
    return error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND || error == ERROR_INVALID_NAME;
  }
  SCOPED(mem_free_scoped) char *real = local_real_path(place->data);
  if (!real) return false;
  bool is_link = attributes & FILE_ATTRIBUTE_REPARSE_POINT && !text_equal(real, place->data);
  StrBuilder *result = is_link ? target : place;
  builder_truncate(result, 0);
  builder_add_text(result, real);
  return !result->failed;
}

bool local_is_special(const char *path) {
  SCOPED(mem_free_scoped) char *normal = NULL;
  return succeeded(local_normalize(path, &normal)) && str_starts_with(str_of(normal), "//./");
}
