// Finds the SavedModel in a folder of numbered versions, as TensorFlow Serving keeps them.
#include "base/memory.h"
#include "base/number.h"
#include "saved_model/model.h"

static Status *is_saved_model(const char *directory, bool *is_model) {
  SCOPED(mem_free_scoped) char *staging = path_join(directory, STAGING_FOLDER);
  TRY_ALLOC(staging);
  const char *name;
  TRY(saved_model_graph_file(directory, &name));
  if (!name) TRY(saved_model_graph_file(staging, &name));
  *is_model = name;
  return OK;
}

Status *saved_model_locate(const char *directory, char **found) {
  bool is_model;
  TRY(is_saved_model(directory, &is_model));
  if (is_model) {
    TRY_ALLOC(*found = mem_strdup(directory));
    return OK;
  }
  SCOPED(path_list_free) PathList names = {0};
  SCOPED(builder_free) StrBuilder listed = {0};
  TRY(directory_list(directory, &names));
  const char *newest = NULL, *other = NULL;
  uint64_t highest = 0;
  int count = 0;
  VEC_EACH (name, &names) {
    if (**name == '.') continue;
    SCOPED(mem_free_scoped) char *path = path_join(directory, *name);
    TRY_ALLOC(path);
    TRY(is_saved_model(path, &is_model));
    if (!is_model) continue;
    uint64_t version;
    if (parse_digits(str_of(*name), 10, &version) && (!newest || version > highest)) {
      newest = *name;
      highest = version;
    }
    other = *name;
    builder_format(&listed, "%s%s", count++ ? ", " : "", *name);
  }
  REQUIRE_OR(NOT_FOUND, count, "%s holds no " GRAPH_FILE " and no numbered versions", directory);
  REQUIRE(newest || count == 1, "%s holds several models. Give one: %s", directory, builder_text(&listed));
  TRY_ALLOC(*found = path_join(directory, newest ? newest : other));
  return OK;
}
