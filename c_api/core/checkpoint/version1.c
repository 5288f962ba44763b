// Reads checkpoints of version 1. Each of their files is one table, which lists its tensors and their slices
// under the empty key, and holds the elements of each slice under the key that version 2 has for it. The
// lists become an index as version 2 would have it, so that slices are cut and joined by the same code.
#include "base/confinement.h"
#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/entries.h"

// The fields of saved_tensor_slice.proto's messages.
enum { SLICES_META = 1, SLICES_DATA = 2 };
enum { META_TENSOR = 1, META_VERSIONS = 2 };
enum { TENSOR_NAME = 1, TENSOR_SHAPE = 2, TENSOR_TYPE = 3, TENSOR_SLICE = 4 };
enum { DATA_ELEMENTS = 3 };

static Status *decode_listed(Str listed, Arena *arena, Str *name, PbBundleEntryProto *entry) {
  TRY_ALLOC(entry->shape = ARENA_NEW(arena, PbTensorShapeProto, 1));
  for (WireField field; wire_next(&listed, &field);) {
    if (field.number == TENSOR_TYPE && field.type == WIRE_VARINT) entry->dtype = (int32_t)field.bits;
    if (field.type != WIRE_BYTES) continue;
    if (field.number == TENSOR_NAME) *name = field.bytes;
    if (field.number == TENSOR_SHAPE) TRY(PB_DECODE(TensorShapeProto, field.bytes, arena, entry->shape));
    if (field.number != TENSOR_SLICE) continue;
    PbTensorSliceProto *slice = PB_ADD(&entry->slices, arena);
    TRY_ALLOC(slice);
    TRY(PB_DECODE(TensorSliceProto, field.bytes, arena, slice));
  }
  REQUIRE_OR(DATA_LOSS, !listed.size && name->size && name->data[0] && entry->slices.count,
             "The list of tensors is corrupt");
  return OK;
}

static Status *add_tensor(Entries *entries, Str listed, int shard) {
  PbBundleEntryProto whole = {0};
  Str name = {0};
  Shape shape;
  TRY(decode_listed(listed, &entries->arena, &name, &whole));
  TRY(shape_from_proto(whole.shape, &shape));
  TRY(status_recode(tensor_size_for((DType)whole.dtype, &shape, &(size_t){0}), DATA_LOSS));
  VEC_EACH (extents, &whole.slices) {
    SCOPED(builder_free) StrBuilder key = {0};
    Slice slice;
    TRY(slice_from_proto(extents, &shape, &slice));
    slice_key(&slice, name, &key);
    PbBundleEntryProto part = {
        .dtype = whole.dtype, .shape = shape_to_new_proto(&slice.part, &entries->arena), .shard_id = shard};
    TRY_ALLOC(part.shape && !key.failed);
    TRY(entries_add(entries, builder_str(&key), &part));
  }
  return entries_add(entries, name, &whole);
}

static Status *add_file(Checkpoint *checkpoint, const char *path, Entries *entries) {
  int shard = checkpoint->num_shards++;
  TableFile *table = &checkpoint->version1_shards[shard];
  Str head = {0};
  TRY(table_file_open(table, path));
  TRY(table_file_find(table, str_of(""), &entries->arena, &head));
  Str meta = wire_find_bytes(head, SLICES_META);
  REQUIRE_OR(DATA_LOSS, meta.size, "There is no list of tensors");
  PbVersionDef version = {0};
  TRY(PB_DECODE(VersionDef, wire_find_bytes(meta, META_VERSIONS), &entries->arena, &version));
  REQUIRE(version.min_consumer <= CHECKPOINT_VERSION, "The checkpoint needs a reader of version %d",
          version.min_consumer);
  for (WireField field; wire_next(&meta, &field);)
    if (field.number == META_TENSOR && field.type == WIRE_BYTES) TRY(add_tensor(entries, field.bytes, shard));
  REQUIRE_OR(DATA_LOSS, !meta.size, "The list of tensors is corrupt");
  return OK;
}

static Status *find_files(const char *pattern, Arena *arena, PathList *paths) {
  FileInfo info;
  if (succeeded(file_info(pattern, &info)) && !info.is_directory) {
    TRY_ALLOC(path_list_add(paths, str_of(pattern)));
    return OK;
  }
  if (!strpbrk(path_basename(pattern).data, "*?["))
    TRY_ALLOC(pattern = arena_format(arena,
                                     "%s-?????"
                                     "-of-?????",
                                     pattern));
  return file_glob(pattern, paths);
}

Status *checkpoint_open_version1(Checkpoint *checkpoint, const char *pattern) {
  SCOPED(path_list_free) PathList paths = {0};
  SCOPED(entries_free) Entries entries = {0};
  TRY(confinement_check_read(pattern, path_if_local(pattern)));  // Or a refusal would look like absence.
  TRY_ALLOC(checkpoint->prefix = arena_strdup(&checkpoint->arena, pattern));
  TRY(find_files(pattern, &entries.arena, &paths));
  REQUIRE_OR(NOT_FOUND, paths.count, "Failed to find any matching files for %s", pattern);
  TRY_ALLOC(checkpoint->version1_shards = ARENA_NEW(&checkpoint->arena, TableFile, paths.count));
  VEC_EACH (path, &paths) TRY(status_suffix(add_file(checkpoint, *path, &entries), " (in %s)", *path));
  TRY(entries_to_rows(&entries, &(PbBundleHeaderProto){0}, &checkpoint->arena, &checkpoint->rows));
  checkpoint_find_first_tensor(checkpoint);
  return OK;
}

Status *checkpoint_read_version1(const Checkpoint *checkpoint, int shard, Str key, Tensor *tensor) {
  SCOPED(arena_free) Arena arena = {0};
  PbTensorProto proto = {0};
  Str stored = {0};
  TRY(table_file_find(&checkpoint->version1_shards[shard], key, &arena, &stored));
  Str elements = wire_find_bytes(wire_find_bytes(stored, SLICES_DATA), DATA_ELEMENTS);
  TRY(PB_DECODE(TensorProto, elements, &arena, &proto));
  proto.dtype = (int32_t)tensor->dtype;
  TRY_ALLOC(proto.tensor_shape = shape_to_new_proto(&tensor->shape, &arena));
  REQUIRE_OR(DATA_LOSS, tensor_proto_count(&proto) == tensor_count(tensor),
             "The stored elements do not fit the shape %s", SHAPE_TEXT(&tensor->shape));
  return tensor_from_proto(&proto, tensor);
}
