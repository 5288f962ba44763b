// Decides whether a path leads into a folder that the thread may use.
#include "base/confinement.h"

#include "base/local_files.h"
#include "base/memory.h"

enum { MAX_LINKS_FOLLOWED = 40 };  // As in Linux.

// As a grant, this stands for every drive and every URL too.
#define EVERYWHERE "/"

static _Thread_local const Confinement *current;

static Status *resolve_folder(const char *folder, bool allows_urls, char **result) {
  const char *local_folder = path_if_local(folder);
  if (!local_folder) {
    REQUIRE(allows_urls, "Confined mode needs a local folder, and '%s' is not one", folder);
    size_t size = strlen(folder);
    TRY_ALLOC(*result = mem_text(folder, folder[size - 1] == '/' ? size - 1 : size));
    return OK;
  }
  SCOPED(mem_free_scoped) char *resolved = NULL;
  if (text_equal(local_folder, EVERYWHERE))
    TRY_ALLOC(resolved = mem_strdup(EVERYWHERE));
  else
    TRY(local_resolve(local_folder, &resolved));
  FileInfo info;
  TRY(local_info(resolved, &info));
  REQUIRE(info.is_directory, "Access to files is given by folder, and '%s' is not one", folder);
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

// Both are absolute and tidy. A root may lack its last slash.
static bool is_within(const char *path, const char *folder) {
  size_t size = strlen(folder) - str_ends_with(str_of(folder), "/");
  return strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/');
}

static bool is_granted(const char *place) {
  VEC_EACH (grant, &current->grants)
    if (text_equal(*grant, EVERYWHERE) || is_within(place, *grant)) return true;
  return false;
}

// Merely to look at a file of another machine would give that machine the user's credentials.
static bool may_enter_root(const char *root) {
  if (!str_starts_with(str_of(root), "//") || is_granted(root)) return true;
  VEC_EACH (grant, &current->grants)
    if (is_within(*grant, root)) return true;
  return current->folder && is_within(current->folder, root);
}

static void go_up(StrBuilder *place) {
  const char *text = builder_text(place), *slash = strrchr(text, '/');
  if (slash && place->size > path_root_size(text)) builder_truncate(place, (size_t)(slash - text));
}

// A path, followed a name at a time as the operating system would.
typedef struct Route {
  StrBuilder place;  // Where it has come to, with no link in it and no slash at its end.
  int links_followed;
  char *path;  // As the system reads it.
  bool has_strayed, lacks_memory;
} Route;

static void go_to(Route *route, Str place) {
  builder_truncate(&route->place, 0);
  builder_add(&route->place, str_slice(place, 0, place.size - str_ends_with(place, "/")));
}

// Starts afresh from the path's root, if it has one, and gives the rest of it.
static Str enter_root(Route *route, const char *path) {
  size_t size = path_root_size(path);
  if (size) {
    go_to(route, (Str){path, size});
    route->has_strayed |= !may_enter_root(builder_text(&route->place));
  }
  return str_of(path + size);
}

// With a `folder`, it stops at the first name that is neither a link, nor in the folder, nor on the way
// there. So a model cannot learn what exists elsewhere from a path that goes out and comes back.
static void follow(Route *route, Str names, const char *folder) {
  while (names.size && !route->has_strayed) {
    Str name = str_cut(&names, '/');
    if (str_is(name, "..")) go_up(&route->place);
    if (!name.size || str_is(name, ".") || str_is(name, "..")) continue;
    builder_add_char(&route->place, '/');
    builder_add(&route->place, name);
    SCOPED(builder_free) StrBuilder target = {0};
    bool is_known = !route->place.failed && local_read_link(&route->place, &target);
    route->lacks_memory |= target.failed;
    const char *place = builder_text(&route->place);
    if (!is_known || (target.size && ++route->links_followed > MAX_LINKS_FOLLOWED)) {
      route->has_strayed = true;
    } else if (target.size) {
      go_up(&route->place);
      follow(route, enter_root(route, target.data), folder);
    } else {
      route->has_strayed = folder && !is_within(place, folder) && !is_within(folder, place);
    }
  }
}

static void route_free(Route *route) {
  builder_free(&route->place);
  mem_free(route->path);
}

// Gives the names that are still to be followed.
static Status *route_start(Route *route, const char *local_path, Str *names) {
  TRY(local_normalize(local_path, &route->path));
  *names = enter_root(route, route->path);
  if (path_root_size(route->path)) return OK;
  SCOPED(mem_free_scoped) char *working_directory = NULL;
  TRY(local_resolve(".", &working_directory));
  go_to(route, str_of(working_directory));
  return OK;
}

static Status *check_strict_read(const char *path, const char *local_path) {
  const char *folder = current->folder;
  REQUIRE_OR(PERMISSION_DENIED, folder, "Confined mode with no folder reads no file, so not '%s'", path);
  SCOPED(route_free) Route route = {.has_strayed = !local_path};
  if (local_path) {
    Str names;
    TRY(route_start(&route, local_path, &names));
    follow(&route, names, folder);
  }
  TRY_ALLOC(!route.lacks_memory && !route.place.failed);
  const char *place = builder_text(&route.place);
  REQUIRE_OR(PERMISSION_DENIED, !route.has_strayed && is_within(place, folder),
             "Confined mode reads only within %s, and '%s' leads outside it", folder, path);
  REQUIRE_OR(PERMISSION_DENIED, !local_is_special(place),
             "Confined mode reads only plain files, and '%s' is not one", path);
  return OK;
}

static bool goes_up(Str path) {
  while (path.size)
    if (str_is(str_cut(&path, '/'), "..")) return true;
  return false;
}

static bool url_is_allowed(const char *url, const char *readable) {
  if (is_granted(EVERYWHERE)) return true;
  if (readable && is_within(url, readable)) return !goes_up(str_of(url + strlen(readable)));
  return is_granted(url) && !goes_up(str_of(url));
}

// A path that enters `readable` and only descends from there names one of its files, wherever links lead. Any
// other path must end in a grant.
static Status *local_is_allowed(const char *path, const char *readable, bool *is_allowed) {
  SCOPED(route_free) Route route = {0};
  Str rest;
  TRY(route_start(&route, path, &rest));
  for (; !route.has_strayed; follow(&route, str_cut(&rest, '/'), NULL)) {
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
