#include <stdlib.h>

#include "base/crc32c.h"
#include "base/map.h"
#include "base/memory.h"
#include "core/checkpoint/checkpoint.h"

typedef struct Move {
  const char *from, *to;
  const char *set_aside;  // Where the file that it replaces waits, until the index is in place.
  bool is_done;
} Move;

typedef struct Writer {
  const char *prefix;
  Arena arena;
  Map entries;  // PbBundleEntryProto.
  VEC(Move) shards;
  PathList temporaries;
} Writer;

static void writer_free(Writer *writer) {
  VEC_EACH (path, &writer->temporaries) status_free(file_remove(*path));
  path_list_free(&writer->temporaries);
  vec_free(&writer->shards);
  map_free(&writer->entries);
  arena_free(&writer->arena);
}

// A name beside the checkpoint, whose file goes with the writer unless it has been renamed.
static Status *name_temporary(Writer *writer, const char **path) {
  SCOPED(mem_free_scoped) char *name = path_temporary(writer->prefix);
  TRY_ALLOC(name && path_list_add(&writer->temporaries, str_of(name)));
  *path = VEC_LAST(&writer->temporaries);
  return OK;
}

// A tensor that is stored in slices may be entered again, with more of them.
static Status *enter(Writer *writer, Str key, const PbBundleEntryProto *entry) {
  Arena *arena = &writer->arena;
  PbBundleEntryProto *known = map_get(&writer->entries, key);
  if (!known) {
    TRY_ALLOC((key.data = arena_text(arena, key.data, key.size)) &&
              (known = arena_copy(arena, entry, sizeof *entry)));
    TRY_ALLOC(map_put(&writer->entries, key, known));
    return OK;
  }
  REQUIRE(known->slices.count && entry->slices.count, "Adding duplicate key: %.*s", STR_ARGS(key));
  Shape first, second;
  TRY(shape_from_proto(known->shape, &first));
  TRY(shape_from_proto(entry->shape, &second));
  REQUIRE(known->dtype == entry->dtype && shape_equal(&first, &second),
          "The slices of %.*s differ in type or whole shape", STR_ARGS(key));
  PbTensorSliceProto *added = PB_EXTEND(&known->slices, entry->slices.count, arena);
  TRY_ALLOC(added);
  memcpy(added, entry->slices.items, entry->slices.count * sizeof *added);
  return OK;
}

static Status *close_durably(File **file) {
  TRY(file_sync(*file));
  return file_close(TAKE(*file));
}

static Status *write_index(Writer *writer, const char *path) {
  SCOPED(vec_free) TableRows rows = {0};
  TRY_ALLOC(VEC_PUSH(&rows, (TableRow){{"", 0}}));
  PbBundleHeaderProto header = {.num_shards = (int32_t)writer->shards.count,
                                .version = &(PbVersionDef){.producer = CHECKPOINT_VERSION}};
  TRY(PB_ENCODE_IN(BundleHeaderProto, &header, &writer->arena, &rows.items[0].value));
  MAP_EACH (entry, &writer->entries) {
    TRY_ALLOC(VEC_PUSH(&rows, (TableRow){entry->key}));
    TRY(pb_encode_in(pb_BundleEntryProto(), entry->value, &writer->arena, &VEC_LAST(&rows).value));
  }
  qsort(rows.items, rows.count, sizeof *rows.items, str_order);
  SCOPED(builder_free) StrBuilder table = {0};
  SCOPED(file_drop_scoped) File *file = NULL;
  TRY(table_encode(&rows, &table));
  TRY(file_open(path, FILE_WRITE, &file));
  TRY(file_append(file, builder_str(&table)));
  return close_durably(&file);
}

static Status *move_shard(Writer *writer, Move *move) {
  FileInfo info;
  if (text_equal(move->from, move->to)) return OK;
  if (succeeded(file_info(move->to, &info)) && !info.is_directory) {
    TRY(name_temporary(writer, &move->set_aside));
    TRY(file_rename(move->to, move->set_aside));
  }
  TRY(file_rename(move->from, move->to));
  move->is_done = true;
  return OK;
}

static Status *publish(Writer *writer) {
  const char *temporary = NULL, *index = index_path(&writer->arena, writer->prefix);
  TRY_ALLOC(index);
  TRY(name_temporary(writer, &temporary));
  TRY(write_index(writer, temporary));
  int count = (int)writer->shards.count;
  Move *moves = writer->shards.items;
  for (int i = 0; i < count; i++)
    TRY_ALLOC(moves[i].to = shard_path(&writer->arena, writer->prefix, i, count));
  Status *status = OK;
  for (int i = 0; !status && i < count; i++) status = move_shard(writer, &moves[i]);
  if (!status) status = file_rename(temporary, index);
  while (status && count--) {
    if (moves[count].is_done) status_free(file_rename(moves[count].to, moves[count].from));
    if (moves[count].set_aside) status_free(file_rename(moves[count].set_aside, moves[count].to));
  }
  return status;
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

// Notes the slice under the tensor's name, and gives the key for its elements; none if it is the whole.
static Status *enter_slice(Writer *writer, TensorKey key, const Tensor *tensor, StrBuilder *part_key) {
  Slice slice;
  TRY(slice_parse(key.slice, &slice));
  REQUIRE(shape_equal(&slice.part, &tensor->shape),
          "Slice in shape_and_slice specification does not match the shape of the tensor to save: %.*s, "
          "tensor: %s",
          STR_ARGS(key.slice), SHAPE_TEXT(&tensor->shape));
  if (shape_equal(&slice.part, &slice.whole)) return OK;
  PbBundleEntryProto whole = {.dtype = (int32_t)tensor->dtype,
                              .shape = shape_to_new_proto(&slice.whole, &writer->arena)};
  TRY_ALLOC(whole.shape && PB_ADD(&whole.slices, &writer->arena));
  TRY(slice_to_proto(&slice, &writer->arena, whole.slices.items));
  slice_key(&slice, key.name, part_key);
  TRY_ALLOC(!part_key->failed);
  return enter(writer, key.name, &whole);
}

static Status *save_tensor(Writer *writer, File *file, TensorKey key, const Tensor *tensor, int64_t *offset) {
  REQUIRE(key.name.size && key.name.data[0], "A saved tensor's name must not be empty or start with a NUL");
  REQUIRE_OR(UNIMPLEMENTED, dtype_is_plain(tensor->dtype) || tensor->dtype == DT_STRING,
             "A %s cannot be saved", dtype_name(tensor->dtype));
  SCOPED(builder_free) StrBuilder part_key = {0};
  if (key.slice.size) TRY(enter_slice(writer, key, tensor, &part_key));
  PbBundleEntryProto entry = {.dtype = (int32_t)tensor->dtype, .offset = *offset};
  TRY_ALLOC(entry.shape = shape_to_new_proto(&tensor->shape, &writer->arena));
  TRY(tensor->dtype == DT_STRING ? append_strings(file, tensor, &entry)
                                 : append_counted(file, (Str){tensor->data, tensor_bytes(tensor)}, &entry));
  entry.crc32c = crc32c_masked(entry.crc32c);
  *offset += entry.size;
  return enter(writer, part_key.size ? builder_str(&part_key) : key.name, &entry);
}

Status *checkpoint_write(const char *prefix, const TensorKey *keys, const Tensor *const *tensors, int count) {
  SCOPED(writer_free) Writer writer = {prefix};
  SCOPED(file_drop_scoped) File *file = NULL;
  const char *data = NULL;
  TRY(directory_make_for(prefix));
  TRY(name_temporary(&writer, &data));
  TRY(file_open(data, FILE_WRITE, &file));
  int64_t offset = 0;
  for (int i = 0; i < count; i++) TRY(save_tensor(&writer, file, keys[i], tensors[i], &offset));
  TRY(close_durably(&file));
  TRY_ALLOC(VEC_PUSH(&writer.shards, (Move){data}));
  return publish(&writer);
}

// --- Merging ---

static Status *take_in(Writer *writer, const char *source) {
  SCOPED(checkpoint_close) Checkpoint checkpoint = {0};
  TRY(checkpoint_open(&checkpoint, source));
  int first_shard = (int)writer->shards.count;
  for (int i = 0; i < checkpoint.num_shards; i++) {
    const char *path = shard_path(&writer->arena, source, i, checkpoint.num_shards);
    TRY_ALLOC(path && VEC_PUSH(&writer->shards, (Move){path}));
    TRY(file_info(path, &(FileInfo){0}));
  }
  for (size_t i = 1; i < checkpoint.rows.count; i++) {
    TableRow row = checkpoint.rows.items[i];
    PbBundleEntryProto entry = {0};
    TRY_ALLOC(row.value.data = arena_copy(&writer->arena, row.value.data, row.value.size));
    TRY(PB_DECODE(BundleEntryProto, row.value, &writer->arena, &entry));
    entry.shard_id += first_shard;
    TRY(enter(writer, row.key, &entry));
  }
  return OK;
}

Status *checkpoint_merge(const PathList *sources, const char *prefix) {
  SCOPED(writer_free) Writer writer = {prefix};
  VEC_EACH (source, sources) TRY(take_in(&writer, *source));
  TRY(directory_make_for(prefix));
  TRY(publish(&writer));
  VEC_EACH (source, sources) {
    const char *index = text_equal(*source, prefix) ? NULL : index_path(&writer.arena, *source);
    if (index) status_free(file_remove(index));
  }
  return OK;
}
