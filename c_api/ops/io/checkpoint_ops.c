// Saving and restoring tensors.
#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/deferred.h"
#include "ops/io/deferred_restore.h"
#include "ops/io/paths.h"

enum { PREFIX, NAMES, SLICES, FIRST_TENSOR };

static Status *check_keys(OpContext *ctx, int count) {
  REQUIRE(dims_compatible(shape_count(IN_SHAPE(PREFIX)), 1),
          "Input prefix should have a single element, not shape %s", SHAPE_TEXT(IN_SHAPE(PREFIX)));
  TRY(require_shape(ctx, NAMES, &SHAPE(count)));
  return require_shape(ctx, SLICES, &SHAPE(count));
}

static Status *read_keys(OpContext *ctx, const char **prefix, TensorKey **keys) {
  TRY_ALLOC(*keys = SCRATCH(TensorKey, tensor_count(IN(NAMES))));
  for (int64_t i = 0; i < tensor_count(IN(NAMES)); i++)
    (*keys)[i] = (TensorKey){tensor_str(IN(NAMES), i), tensor_str(IN(SLICES), i)};
  return op_path(ctx, tensor_str(IN(PREFIX), 0), prefix);
}

static Status *save_shape(OpContext *ctx) { return check_keys(ctx, ctx->num_inputs - FIRST_TENSOR); }

static Status *save(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  const char *prefix = NULL;
  TensorKey *keys = NULL;
  TRY(read_keys(ctx, &prefix, &keys));
  return checkpoint_write(prefix, keys, ctx->inputs + FIRST_TENSOR, ctx->num_inputs - FIRST_TENSOR);
}

static Status *shapes_of_slices(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs && value_is_known(ctx, SLICES); i++) {
    if (!tensor_str(IN(SLICES), i).size) continue;
    Slice slice;
    TRY(slice_parse(tensor_str(IN(SLICES), i), &slice));
    *OUT_SHAPE(i) = slice.part;
  }
  return OK;
}

static Status *restore_shape(OpContext *ctx) {
  TRY(check_keys(ctx, ctx->num_outputs));
  return shapes_of_slices(ctx);
}

static Status *restore(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  const char *prefix = NULL;
  TensorKey *keys = NULL;
  TRY(read_keys(ctx, &prefix, &keys));
  SCOPED(checkpoint_close) Checkpoint checkpoint = {0};
  TRY(checkpoint_open_any(&checkpoint, prefix));
  return checkpoint_read(&checkpoint, keys, ctx->outputs, ctx->num_outputs, ctx->run->threads);
}

static Status *restore_deferred(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  const char *prefix = NULL;
  TensorKey *keys = NULL;
  TRY(read_keys(ctx, &prefix, &keys));
  SCOPED(object_release_scoped) SharedCheckpoint *shared = NULL;
  TRY(shared_checkpoint_open(prefix, &shared));
  const DType *dtypes = attr_list(ctx->attrs, "dtypes", ATTR_TYPE)->types;
  for (int i = 0; i < ctx->num_outputs; i++) {
    SCOPED(object_release_scoped) Weight *weight = NULL;
    if (OUT(i)->dtype == dtypes[i]) {
      TRY(shared_checkpoint_read(shared, keys[i], ctx->run->threads, OUT(i)));
      continue;
    }
    TRY(shared_checkpoint_defer(shared, keys[i], dtypes[i], ctx->run->threads, &weight));
    TRY(op_output_object(ctx, i, weight));
  }
  return OK;
}

const OpKernel deferred_restore = {
    .name = "RestoreV2", .shape = restore_shape, .run = restore_deferred, .flags = OP_OWN_OUTPUTS};

// The ops of version 1 read one tensor. Only RestoreSlice has the input for a slice.
static Status *restore_one_shape(OpContext *ctx) {
  for (int i = 0; i < ctx->num_inputs; i++) TRY(require_rank(ctx, i, 0));
  return ctx->num_inputs > SLICES ? shapes_of_slices(ctx) : OK;
}

static Status *restore_one(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  const char *pattern = NULL;
  TRY(op_path(ctx, tensor_str(IN(PREFIX), 0), &pattern));
  TensorKey key = {.name = tensor_str(IN(NAMES), 0)};
  if (ctx->num_inputs > SLICES) key.slice = tensor_str(IN(SLICES), 0);
  SCOPED(checkpoint_close) Checkpoint checkpoint = {0};
  TRY(checkpoint_open_version1(&checkpoint, pattern));
  return checkpoint_read(&checkpoint, &key, ctx->outputs, 1, 1);
}

static Status *merge_shape(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 1));
  return require_rank(ctx, 1, 0);
}

static Status *merge(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  SCOPED(path_list_free) PathList sources = {0};
  SCOPED(arena_free) Arena arena = {0};
  const char *path = NULL;
  for (int64_t i = 0; i < tensor_count(IN(0)); i++) {
    TRY(op_path(ctx, tensor_str(IN(0), i), &path));
    const char *index = index_path(&arena, path);
    TRY_ALLOC(index);
    bool exists;
    TRY(file_check_exists(index, &exists));
    REQUIRE(exists || attr_bool(ctx->attrs, "allow_missing_files"), "There is no checkpoint to merge at %s",
            path);
    TRY_ALLOC(!exists || path_list_add(&sources, str_of(path)));
  }
  REQUIRE(sources.count, "At least one prefix checkpoint file must exist, but none existed.");
  TRY(op_path(ctx, tensor_str(IN(1), 0), &path));
  TRY(checkpoint_merge(&sources, path));
  if (!attr_bool(ctx->attrs, "delete_old_dirs")) return OK;
  VEC_EACH (source, &sources) {
    (*source)[path_directory(*source).size] = '\0';
    status_free(directory_remove(*source));  // Only an empty one goes.
  }
  return OK;
}

// Without a shard's number, the pattern that matches them all.
static Status *shard_name(OpContext *ctx) {
  SCOPED(builder_free) StrBuilder name = {0};
  builder_add(&name, tensor_str(IN(0), 0));
  if (ctx->num_inputs == 3)
    builder_format(&name, "-%05jd", tensor_int(IN(1), 0));
  else
    builder_add_text(&name, "-?????");
  builder_format(&name, "-of-%05jd", tensor_int(IN(ctx->num_inputs - 1), 0));
  TRY_ALLOC(!name.failed);
  return tstring_set(OUT(0)->data, builder_str(&name));
}

OP_FAMILY(checkpoint_ops,                                                             //
          {"SaveV2", save_shape, save},                                               //
          {"RestoreV2", restore_shape, restore, .flags = OP_OWN_OUTPUTS},             //
          {"Restore", restore_one_shape, restore_one, .flags = OP_OWN_OUTPUTS},       //
          {"RestoreSlice", restore_one_shape, restore_one, .flags = OP_OWN_OUTPUTS},  //
          {"MergeV2Checkpoints", merge_shape, merge},                                 //
          {"ShardedFilename", shape_all_scalars, shard_name},                         //
          {"ShardedFilespec", shape_all_scalars, shard_name});
