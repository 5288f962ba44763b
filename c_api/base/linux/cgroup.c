// Finds a process's control group among the mounted hierarchies, of version 1 or 2, and reads its CPU quota.
#include "base/linux/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

typedef struct Lines {
  FILE *file;  // NULL if it could not be opened.
  char *line;
  size_t capacity;
} Lines;

static void lines_close(Lines *lines) {
  if (lines->file) (void)fclose(lines->file);
  free(lines->line);
}

// Without its newline. NULL at the end.
static char *next_line(Lines *lines) {
  if (!lines->file || getline(&lines->line, &lines->capacity, lines->file) < 0) return NULL;
  lines->line[strcspn(lines->line, "\n")] = '\0';
  return lines->line;
}

// Both cut up their argument.
static char *field(char *text, int index) {
  for (; index > 0; index--) strsep(&text, " ");
  return strsep(&text, " ");
}

static bool lists_cpu(char *controllers) {
  while (controllers)
    if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
  return false;
}

// 0 if it is missing, or a word such as "max".
static long read_number(const char *folder, const char *name, int index) {
  SCOPED(lines_close) Lines lines = {0};
  char *path;
  if (asprintf(&path, "%s/%s", folder, name) < 0) return 0;
  lines.file = fopen(path, "re");
  free(path);
  const char *number = field(next_line(&lines), index);
  return number ? strtol(number, NULL, 10) : 0;
}

static int quota_of_folder(const char *folder, bool is_v2) {
  long quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
  if (quota <= 0) return INT_MAX;
  long period = is_v2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
  return period > 0 ? (int)MIN(ceil_div(quota, period), INT_MAX) : INT_MAX;
}

// A mount shows the hierarchy from `root` down, which in a container is often the group itself.
static int quota_under_mount(const char *mount_point, const char *root, const char *group, bool is_v2) {
  size_t root_size = strcmp(root, "/") == 0 ? 0 : strlen(root);
  if (strncmp(group, root, root_size) != 0 || (group[root_size] && group[root_size] != '/')) return INT_MAX;
  char *folder;
  if (asprintf(&folder, "%s%s", mount_point, group + root_size) < 0) return INT_MAX;
  int tightest = INT_MAX;
  for (;;) {
    int quota = quota_of_folder(folder, is_v2);
    tightest = MIN(tightest, quota);
    char *slash = strrchr(folder + strlen(mount_point), '/');
    if (!slash) break;
    *slash = '\0';
  }
  free(folder);
  return tightest;
}

// In mountinfo, a path's spaces and backslashes are octal escapes.
static char *unescape(char *path) {
  char *to = path;
  for (const char *from = path; *from; to++) {
    bool is_escape = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
    *to = (char)(is_escape ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : from[0]);
    from += is_escape ? 4 : 1;
  }
  *to = '\0';
  return path;
}

// Each line is "id parent device root mount_point options... - type source controllers".
static int quota_of_group(const char *group, bool is_v2, const char *mounts_path) {
  SCOPED(lines_close) Lines mounts = {.file = fopen(mounts_path, "re")};
  const char *separator = is_v2 ? " - cgroup2 " : " - cgroup ";
  int tightest = INT_MAX;
  for (char *line = next_line(&mounts); line; line = next_line(&mounts)) {
    char *type = strstr(line, separator);
    if (!type || !(is_v2 || lists_cpu(field(type + strlen(separator), 1)))) continue;
    for (int i = 0; i < 3; i++) strsep(&line, " ");
    char *root = strsep(&line, " ");
    char *mount_point = strsep(&line, " ");
    if (!mount_point) continue;
    int quota = quota_under_mount(unescape(mount_point), unescape(root), group, is_v2);
    tightest = MIN(tightest, quota);
  }
  return tightest;
}

// Each line is "id:controllers:group", with no controllers for version 2.
int cgroup_cpu_quota(const char *groups_path, const char *mounts_path) {
  SCOPED(lines_close) Lines groups = {.file = fopen(groups_path, "re")};
  int tightest = INT_MAX;
  for (char *line = next_line(&groups); line; line = next_line(&groups)) {
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line) continue;
    bool is_v2 = !*controllers;
    if (!is_v2 && !lists_cpu(controllers)) continue;
    int quota = quota_of_group(line, is_v2, mounts_path);
    tightest = MIN(tightest, quota);
  }
  return tightest;
}
