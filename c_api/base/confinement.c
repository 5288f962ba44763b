// Decides whether a path leads into a folder that the thread may use.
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

static Status *resolve_folder(const char *folder, bool allows_urls, char **result) {
  const char *local_folder = path_if_local(folder);
  if (!local_folder) {
    REQUIRE(allows_urls, "Confined mode needs a local folder, and '%s' is not one", folder);
    size_t size = strlen(folder);
    TRY_ALLOC(*result = mem_text(folder, folder[size - 1] == '/' ? size - 1 : size));
    return OK;
  }
  SCOPED(mem_free_scoped) char *resolved = realpath(local_folder, NULL);
  struct stat facts;
  if (!resolved || stat(resolved, &facts) != 0) return fail_with_errno(errno, folder);
  REQUIRE(S_ISDIR(facts.st_mode), "Access to files is given by folder, and '%s' is not one", folder);
  *result = TAKE(resolved);
  return OK;
}

Status *confinement_set_folder(Confinement *confinement, const char *folder) {
  mem_free(TAKE(confinement->folder));
  return resolve_folder(folder, confinement->is_relaxed, &confinement->folder);
}

Status *confinement_set(Confinement *confinement, const char *folder) {
  confinement_free(confinement);
  *confinement = (Confinement){.is_on = true};
  return folder ? confinement_set_folder(confinement, folder) : OK;
}

Status *confinement_grant(Confinement *confinement, const char *folder) {
  TRY_ALLOC(VEC_RESERVE(&confinement->grants, confinement->grants.count + 1));
  TRY(resolve_folder(folder, true, &confinement->grants.items[confinement->grants.count]));
  confinement->grants.count++;
  return OK;
}

Status *confinement_copy(Confinement *copy, const Confinement *confinement) {
  confinement_free(copy);
  *copy = (Confinement){.is_on = confinement->is_on, .is_relaxed = confinement->is_relaxed};
  if (confinement->folder) TRY_ALLOC(copy->folder = mem_strdup(confinement->folder));
  VEC_EACH (grant, &confinement->grants) {
    TRY_ALLOC(VEC_PUSH(&copy->grants, NULL));
    TRY_ALLOC(VEC_LAST(&copy->grants) = mem_strdup(*grant));
  }
  return OK;
}

void confinement_free(Confinement *confinement) {
  mem_free(TAKE(confinement->folder));
  VEC_EACH (grant, &confinement->grants) mem_free(*grant);
  vec_free(&confinement->grants);
}

const Confinement *confinement_enter(const Confinement *confinement) {
  const Confinement *outer = current;
  if (confinement->is_on) current = confinement;
  return outer;
}

void confinement_leave(const Confinement **outer) { current = *outer; }
bool thread_is_confined(void) { return current; }
bool thread_may_print(void) { return !current || current->is_relaxed; }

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

static Status *route_start(Route *route, const char *local_path) {
  if (*local_path == '/') return OK;
  SCOPED(mem_free_scoped) char *start = getcwd(NULL, 0);
  if (!start) return fail_with_errno(errno, local_path);
  if (!text_equal(start, "/")) builder_add_text(&route->place, start);
  return OK;
}

static Status *check_strict_read(const char *path, const char *local_path) {
  const char *folder = current->folder;
  REQUIRE_OR(PERMISSION_DENIED, folder, "Confined mode with no folder reads no file, so not '%s'", path);
  SCOPED(route_free) Route route = {.has_strayed = !local_path};
  if (local_path) {
    TRY(route_start(&route, local_path));
    follow(&route, str_of(local_path), folder);
  }
  TRY_ALLOC(!route.lacks_memory && !route.place.failed);
  const char *place = builder_text(&route.place);
  REQUIRE_OR(PERMISSION_DENIED, !route.has_strayed && is_within(place, folder),
             "Confined mode reads only within %s, and '%s' leads outside it", folder, path);
  struct stat facts;
  REQUIRE_OR(PERMISSION_DENIED, stat(place, &facts) != 0 || S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode),
             "Confined mode reads only plain files, and '%s' is not one", path);
  return OK;
}

static bool goes_up(Str path) {
  while (path.size)
    if (str_is(str_cut(&path, '/'), "..")) return true;
  return false;
}

static bool is_granted(const char *place) {
  VEC_EACH (grant, &current->grants)
    if (is_within(place, *grant)) return true;
  return false;
}

static bool url_is_allowed(const char *url, const char *readable) {
  if (is_granted("/")) return true;
  if (readable && is_within(url, readable)) return !goes_up(str_of(url + strlen(readable)));
  return is_granted(url) && !goes_up(str_of(url));
}

// A path that enters `readable` and only descends from there names one of its files, wherever links lead. Any
// other path must end in a grant.
static Status *local_is_allowed(const char *path, const char *readable, bool *is_allowed) {
  SCOPED(route_free) Route route = {0};
  TRY(route_start(&route, path));
  for (Str rest = str_of(path); !route.has_strayed; follow(&route, str_cut(&rest, '/'), "/")) {
    const char *place = builder_text(&route.place);
    *is_allowed =
        (readable && is_within(place, readable) && !goes_up(rest)) || (!rest.size && is_granted(place));
    if (*is_allowed || !rest.size) break;
  }
  TRY_ALLOC(!route.lacks_memory && !route.place.failed);
  return OK;
}

static Status *check_relaxed(const char *path, const char *verb, const char *readable) {
  const char *local_path = path_if_local(path);
  bool is_allowed = !local_path && url_is_allowed(path, readable);
  if (local_path) TRY(local_is_allowed(local_path, readable, &is_allowed));
  REQUIRE_OR(PERMISSION_DENIED, is_allowed,
             "A loaded model reads only its own files and writes none, so it may not %s '%s'. To allow that, "
             "grant the folder with files= in pytfc.load, or with --files",
             verb, path);
  return OK;
}

Status *confinement_check_read(const char *path, const char *local_path) {
  if (!current) return OK;
  return current->is_relaxed ? check_relaxed(path, "read", current->folder)
                             : check_strict_read(path, local_path);
}

Status *confinement_check_write(const char *path) {
  if (!current) return OK;
  REQUIRE_OR(PERMISSION_DENIED, current->is_relaxed, "Confined mode writes nothing, so not '%s'", path);
  return check_relaxed(path, "write", NULL);
}
