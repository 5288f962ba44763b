// Writes tensors to a checkpoint, and merges checkpoints.
#include "base/crc32c.h"
#include "base/memory.h"
#include "core/checkpoint/commit.h"
#include "core/tensor/variant_codec.h"

typedef struct Writer {
  Commit commit;
  Entries entries;
} Writer;

static void writer_free(Writer *writer) {
  commit_end(&writer->commit);
  entries_free(&writer->entries);
}

// --- Saving ---

static Status *append_counted(File *file, Str bytes, PbBundleEntryProto *entry) {
  entry->size += (int64_t)bytes.size;
  entry->crc32c = crc32c(entry->crc32c, bytes.data, bytes.size);
  return file_append(file, bytes);
}

static Status *append_strings(File *file, const Tensor *tensor, PbBundleEntryProto *entry) {
  SCOPED(builder_free) StrBuilder lengths = {0};
  for (int64_t i = 0; i < tensor_count(tensor); i++) {
    uint64_t length = tensor_str(tensor, i).size;
    wire_add_varint(&lengths, length);
    entry->crc32c = crc32c(entry->crc32c, &length, checksummed_length_size(length));
  }
  TRY_ALLOC(!lengths.failed);
  TRY(file_append(file, builder_str(&lengths)));
  entry->size = (int64_t)lengths.size;
  uint32_t lengths_crc = crc32c_masked(entry->crc32c);
  TRY(append_counted(file, (Str){(const char *)&lengths_crc, sizeof lengths_crc}, entry));
  for (int64_t i = 0; i < tensor_count(tensor); i++) TRY(append_counted(file, tensor_str(tensor, i), entry));
  return OK;
}

// The checksum of all that came before follows each variant.
static Status *append_variants(File *file, const Tensor *tensor, PbBundleEntryProto *entry) {
  for (int64_t i = 0; i < tensor_count(tensor); i++) {
    SCOPED(builder_free) StrBuilder encoded = {0};
    SCOPED(builder_free) StrBuilder varint = {0};
    TRY(variant_encode(*(Object **)tensor_at(tensor, i), &encoded));
    uint64_t length = encoded.size;
    wire_add_varint(&varint, length);
    TRY_ALLOC(!varint.failed);
    TRY(file_append(file, builder_str(&varint)));
    entry->size += (int64_t)varint.size;
    entry->crc32c = crc32c(entry->crc32c, &length, sizeof length);
    TRY(append_counted(file, builder_str(&encoded), entry));
    uint32_t crc = crc32c_masked(entry->crc32c);
    TRY(append_counted(file, (Str){(const char *)&crc, sizeof crc}, entry));
  }
  return OK;
}

static Status *append_tensor(File *file, const Tensor *tensor, PbBundleEntryProto *entry) {
  if (tensor->dtype == DT_STRING) return append_strings(file, tensor, entry);
  if (tensor->dtype == DT_VARIANT) return append_variants(file, tensor, entry);
  REQUIRE_OR(UNIMPLEMENTED, dtype_is_plain(tensor->dtype), "A %s cannot be saved", dtype_name(tensor->dtype));
  return append_counted(file, (Str){tensor->data, tensor_bytes(tensor)}, entry);
}

// Notes the slice under the tensor's name, and gives the key for its elements; none if it is the whole.
static Status *add_slice(Writer *writer, TensorKey key, const Tensor *tensor, StrBuilder *part_key) {
  Slice slice;
  TRY(slice_parse(key.slice, &slice));
  REQUIRE(shape_equal(&slice.part, &tensor->shape),
          "Slice in shape_and_slice specification does not match the shape of the tensor to save: %.*s, "
          "tensor: %s",
          STR_ARGS(key.slice), SHAPE_TEXT(&tensor->shape));
  if (shape_equal(&slice.part, &slice.whole)) return OK;
  PbBundleEntryProto whole = {.dtype = (int32_t)tensor->dtype,
                              .shape = shape_to_new_proto(&slice.whole, &writer->entries.arena)};
  TRY_ALLOC(whole.shape && PB_ADD(&whole.slices, &writer->entries.arena));
  TRY(slice_to_proto(&slice, &writer->entries.arena, whole.slices.items));
  slice_key(&slice, key.name, part_key);
  TRY_ALLOC(!part_key->failed);
  return entries_add(&writer->entries, key.name, &whole);
}

static Status *save_tensor(Writer *writer, File *file, TensorKey key, const Tensor *tensor, int64_t *offset) {
  REQUIRE(key.name.size && key.name.data[0], "A saved tensor's name must not be empty or start with a NUL");
  SCOPED(builder_free) StrBuilder part_key = {0};
  if (key.slice.size) TRY(add_slice(writer, key, tensor, &part_key));
  PbBundleEntryProto entry = {.dtype = (int32_t)tensor->dtype, .offset = *offset};
  TRY_ALLOC(entry.shape = shape_to_new_proto(&tensor->shape, &writer->entries.arena));
  TRY(append_tensor(file, tensor, &entry));
  entry.crc32c = crc32c_masked(entry.crc32c);
  *offset += entry.size;
  return entries_add(&writer->entries, part_key.size ? builder_str(&part_key) : key.name, &entry);
}

Status *checkpoint_write(const char *prefix, const TensorKey *keys, const Tensor *const *tensors, int count) {
  SCOPED(writer_free) Writer writer = {0};
  SCOPED(file_drop_scoped) File *file = NULL;
  TRY(commit_begin(&writer.commit, prefix, 1));
  TRY(commit_create_shard(&writer.commit, &file));
  int64_t offset = 0;
  for (int i = 0; i < count; i++) TRY(save_tensor(&writer, file, keys[i], tensors[i], &offset));
  TRY(file_close_durably(&file));
  return commit_finish(&writer.commit, &writer.entries);
}

// --- Merging ---

static Status *count_shards(const PathList *sources, int *total) {
  VEC_EACH (source, sources) {
    SCOPED(checkpoint_close) Checkpoint checkpoint = {0};
    TRY(checkpoint_open(&checkpoint, *source));
    REQUIRE_OR(DATA_LOSS, checkpoint.num_shards > 0 && checkpoint.num_shards < INT32_MAX - *total,
               "The checkpoint %s cannot have %d shards", *source, checkpoint.num_shards);
    *total += checkpoint.num_shards;
  }
  return OK;
}

// Waiting for the source's lock could deadlock, since the target's is held.
static Status *add_checkpoint(Writer *writer, const char *source) {
  SCOPED(path_unlock) PathLock lock = {0};
  SCOPED(checkpoint_close) Checkpoint checkpoint = {0};
  if (!text_equal(source, writer->commit.prefix)) TRY(path_try_lock(&lock, source));
  TRY(checkpoint_open(&checkpoint, source));
  int first_shard = writer->commit.num_staged;
  REQUIRE_OR(ABORTED, checkpoint.num_shards <= writer->commit.num_shards - first_shard,
             "The checkpoint %s has changed during the merge", source);
  REQUIRE(!first_shard || checkpoint.is_big_endian == writer->commit.is_big_endian,
          "The checkpoint %s differs in byte order from those that it is merged with", source);
  writer->commit.is_big_endian = checkpoint.is_big_endian;
  for (int i = 0; i < checkpoint.num_shards; i++) {
    const char *path = shard_path(&writer->entries.arena, source, i, checkpoint.num_shards);
    TRY_ALLOC(path);
    TRY(commit_copy_shard(&writer->commit, path));
  }
  for (size_t i = 1; i < checkpoint.rows.count; i++) {
    TableRow row = checkpoint.rows.items[i];
    PbBundleEntryProto entry = {0};
    TRY_ALLOC(row.value.data = arena_copy(&writer->entries.arena, row.value.data, row.value.size));
    TRY(PB_DECODE(BundleEntryProto, row.value, &writer->entries.arena, &entry));
    entry.shard_id += first_shard;
    TRY(entries_add(&writer->entries, row.key, &entry));
  }
  return OK;
}

static Status *copy_all(const PathList *sources, const char *prefix) {
  SCOPED(writer_free) Writer writer = {0};
  int num_shards = 0;
  TRY(count_shards(sources, &num_shards));
  TRY(commit_begin(&writer.commit, prefix, num_shards));
  VEC_EACH (source, sources) TRY(add_checkpoint(&writer, *source));
  return commit_finish(&writer.commit, &writer.entries);
}

Status *checkpoint_copy(const char *source, const char *prefix) {
  return copy_all(&(PathList){.items = (char **)&source, .count = 1}, prefix);
}

Status *checkpoint_merge(const PathList *sources, const char *prefix) {
  TRY(copy_all(sources, prefix));
  VEC_EACH (source, sources)
    if (!text_equal(*source, prefix)) status_free(checkpoint_remove(*source));
  return OK;
}
