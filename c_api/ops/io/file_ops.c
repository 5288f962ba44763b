// Whole files.
#include "base/replace.h"
#include "ops/io/paths.h"

static Status *read_file(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  const char *path = NULL;
  SCOPED(builder_free) StrBuilder contents = {0};
  TRY(op_path(ctx, tensor_str(IN(0), 0), &path));
  TRY(file_read_all(path, &contents));
  return tstring_set(OUT(0)->data, builder_str(&contents));
}

static Status *write_file(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  const char *path = NULL;
  TRY(op_path(ctx, tensor_str(IN(0), 0), &path));
  TRY(directory_make_for(path));
  return file_write_all(path, tensor_str(IN(1), 0));
}

static Status *matching_shape(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(UNKNOWN);
  return require_rank_between(ctx, 0, 0, 1);
}

static Status *matching_files(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  SCOPED(path_list_free) PathList paths = {0};
  for (int64_t i = 0; i < tensor_count(IN(0)); i++) {
    const char *pattern = NULL;
    TRY(op_path(ctx, tensor_str(IN(0), i), &pattern));
    TRY(file_glob(pattern, &paths));
  }
  TRY(op_alloc(ctx, 0, &SHAPE((int64_t)paths.count)));
  for (size_t i = 0; i < paths.count; i++)
    TRY(tstring_set(tensor_at(OUT(0), (int64_t)i), str_of(paths.items[i])));
  return OK;
}

OP_FAMILY(file_ops,                                                        //
          {"ReadFile", shape_all_scalars, read_file, .flags = OP_IMPURE},  //
          {"WriteFile", shape_all_scalars, write_file},                    //
          {"MatchingFiles", matching_shape, matching_files, .flags = OP_IMPURE});
