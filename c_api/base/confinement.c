#include "base/confinement.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum { MAX_LINKS_FOLLOWED = 40 };  // As in Linux.

static _Thread_local const Confinement *current;

Status *confinement_set(Confinement *confinement, const char *folder) {
  confinement_free(confinement);
  confinement->is_on = true;
  if (!folder) return OK;
  const char *local_folder = path_if_local(folder);
  REQUIRE(local_folder, "Confined mode needs a local folder, and '%s' is not one", folder);
  SCOPED(mem_free_scoped) char *resolved = realpath(local_folder, NULL);
  struct stat facts;
  if (!resolved || stat(resolved, &facts) != 0) return fail_with_errno(errno, folder);
  REQUIRE(S_ISDIR(facts.st_mode), "Confined mode needs a folder, and '%s' is not one", folder);
  confinement->folder = TAKE(resolved);
  return OK;
}

Status *confinement_copy(Confinement *copy, const Confinement *confinement) {
  confinement_free(copy);
  copy->is_on = confinement->is_on;
  if (confinement->folder) TRY_ALLOC(copy->folder = mem_strdup(confinement->folder));
  return OK;
}

void confinement_free(Confinement *confinement) { mem_free(TAKE(confinement->folder)); }

const Confinement *confinement_enter(const Confinement *confinement) {
  const Confinement *outer = current;
  if (confinement->is_on) current = confinement;
  return outer;
}

void confinement_leave(const Confinement **outer) { current = *outer; }
bool thread_is_confined(void) { return current; }

// Both are absolute and tidy. The root may be "" or "/".
static bool is_within(const char *path, const char *folder) {
  size_t size = text_equal(folder, "/") ? 0 : strlen(folder);
  return strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/');
}

static void go_up(StrBuilder *place) {
  const char *slash = strrchr(builder_text(place), '/');
  builder_truncate(place, slash ? (size_t)(slash - place->data) : 0);
}

// A path, followed a name at a time as the operating system would.
typedef struct Route {
  StrBuilder place;  // Where it has come to, with no link in it.
  int links_followed;
  bool has_strayed, lacks_memory;
} Route;

// It stops at the first name that is neither a link, nor in the folder, nor on the way there. So a model
// cannot learn what exists elsewhere from a path that goes out and comes back.
static void follow(Route *route, Str path, const char *folder) {
  if (str_starts_with(path, "/")) builder_truncate(&route->place, 0);
  while (path.size && !route->has_strayed) {
    Str name = str_cut(&path, '/');
    if (str_is(name, "..")) go_up(&route->place);
    if (!name.size || str_is(name, ".") || str_is(name, "..")) continue;
    builder_add_char(&route->place, '/');
    builder_add(&route->place, name);
    SCOPED(mem_free_scoped) char *target = mem_alloc(PATH_MAX);
    if (!target || route->place.failed) {
      route->has_strayed = route->lacks_memory = true;
      return;
    }
    const char *place = route->place.data;
    ssize_t size = readlink(place, target, PATH_MAX);
    if (size < 0) {
      bool is_no_link = errno == EINVAL || errno == ENOENT || errno == ENOTDIR;
      route->has_strayed = !is_no_link || !(is_within(place, folder) || is_within(folder, place));
    } else if (size == PATH_MAX || ++route->links_followed > MAX_LINKS_FOLLOWED) {
      route->has_strayed = true;
    } else {
      go_up(&route->place);
      follow(route, (Str){target, (size_t)size}, folder);
    }
  }
}

static void route_free(Route *route) { builder_free(&route->place); }

Status *confinement_check_read(const char *path, const char *local_path) {
  if (!current) return OK;
  const char *folder = current->folder;
  REQUIRE_OR(PERMISSION_DENIED, folder, "Confined mode with no folder reads no file, so not '%s'", path);
  SCOPED(route_free) Route route = {.has_strayed = !local_path};
  if (local_path && *local_path != '/') {
    SCOPED(mem_free_scoped) char *start = getcwd(NULL, 0);
    if (!start) return fail_with_errno(errno, path);
    if (!text_equal(start, "/")) builder_add_text(&route.place, start);
  }
  if (local_path) follow(&route, str_of(local_path), folder);
  TRY_ALLOC(!route.lacks_memory && !route.place.failed);
  const char *place = builder_text(&route.place);
  REQUIRE_OR(PERMISSION_DENIED, !route.has_strayed && is_within(place, folder),
             "Confined mode reads only within %s, and '%s' leads outside it", folder, path);
  struct stat facts;
  REQUIRE_OR(PERMISSION_DENIED, stat(place, &facts) != 0 || S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode),
             "Confined mode reads only plain files, and '%s' is not one", path);
  return OK;
}

Status *confinement_check_write(const char *path) {
  REQUIRE_OR(PERMISSION_DENIED, !current, "Confined mode writes nothing, so not '%s'", path);
  return OK;
}
