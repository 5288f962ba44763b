// Reads tensors from a checkpoint.
#include <stdlib.h>

#include "base/crc32c.h"
#include "base/memory.h"
#include "base/pool.h"
#include "core/checkpoint/checkpoint.h"
#include "core/tensor/variant_codec.h"

// Small enough to be still in the cache when its checksum is taken.
enum { CHUNK_SIZE = 512 << 10, CYCLES_PER_BYTE = 1 };

typedef struct Shard {
  int id;
  File *file;
  int64_t size;
} Shard;

void checkpoint_find_first_tensor(Checkpoint *checkpoint) {
  const TableRows *rows = &checkpoint->rows;
  while (checkpoint->first_tensor < rows->count && !rows->items[checkpoint->first_tensor].key.data[0])
    checkpoint->first_tensor++;
}

static Status *read_header(Checkpoint *checkpoint) {
  const TableRows *rows = &checkpoint->rows;
  TRY(table_decode(builder_str(&checkpoint->index), &checkpoint->arena, &checkpoint->rows));
  PbBundleHeaderProto header = {0};
  REQUIRE_OR(DATA_LOSS, rows->count && !rows->items[0].key.size, "The index has no header");
  TRY(PB_DECODE(BundleHeaderProto, rows->items[0].value, &checkpoint->arena, &header));
  REQUIRE(!header.version || header.version->min_consumer <= CHECKPOINT_VERSION,
          "The checkpoint needs a reader of version %d", header.version->min_consumer);
  checkpoint->num_shards = header.num_shards;
  checkpoint->is_big_endian = header.endianness;
  checkpoint_find_first_tensor(checkpoint);
  return OK;
}

static Status *read_index(Checkpoint *checkpoint, const char *path) {
  builder_truncate(&checkpoint->index, 0);
  checkpoint->rows.count = 0;
  TRY(file_read_all(path, &checkpoint->index));
  return status_suffix(read_header(checkpoint), " (in %s)", path);
}

// Where a rename is not atomic, a save that was cut short may have left the index whole only in its copy.
static bool read_pending_index(Checkpoint *checkpoint, const char *index) {
  const FileSystem *system;
  if (!succeeded(file_system_for(index, FILE_READ, &system)) || !system->renames_by_copying) return false;
  const char *pending = arena_format(&checkpoint->arena, "%s" PENDING_SUFFIX, index);
  checkpoint->has_torn_index = pending && succeeded(read_index(checkpoint, pending));
  return checkpoint->has_torn_index;
}

Status *checkpoint_open(Checkpoint *checkpoint, const char *prefix) {
  const char *path = index_path(&checkpoint->arena, prefix);
  checkpoint->prefix = arena_strdup(&checkpoint->arena, prefix);
  TRY_ALLOC(path && checkpoint->prefix);
  Status *status = read_index(checkpoint, path);
  if (!status) return OK;
  if ((status->code == DATA_LOSS || status->code == NOT_FOUND) && read_pending_index(checkpoint, path)) {
    status_free(status);
    return OK;
  }
  if (status->code != NOT_FOUND) return status;
  FileInfo info;
  if (succeeded(file_info(prefix, &info)) && info.is_directory)
    return status_suffix(
        status, ". '%s' is a folder, and a checkpoint is named by the prefix that its files share", prefix);
  return status_prefix(status, "Failed to find a checkpoint at '%s': ", prefix);
}

Status *checkpoint_open_any(Checkpoint *checkpoint, const char *prefix) {
  SCOPED(status_free_scoped) Status *status = checkpoint_open(checkpoint, prefix);
  if (!status || status->code != NOT_FOUND) return TAKE(status);
  checkpoint_close(checkpoint);
  SCOPED(status_free_scoped) Status *older = checkpoint_open_version1(checkpoint, prefix);
  return older && older->code == NOT_FOUND ? TAKE(status) : TAKE(older);
}

void checkpoint_close(Checkpoint *checkpoint) {
  for (int i = 0; checkpoint->version1_shards && i < checkpoint->num_shards; i++)
    table_file_close(&checkpoint->version1_shards[i]);
  VEC_EACH (shard, &checkpoint->shards) file_drop(shard->file);
  vec_free(&checkpoint->shards);
  vec_free(&checkpoint->rows);
  builder_free(&checkpoint->index);
  arena_free(&checkpoint->arena);
  *checkpoint = (Checkpoint){0};
}

static Status *find_entry(const Checkpoint *checkpoint, Str key, Arena *arena, PbBundleEntryProto *entry,
                          Tensor *described) {
  const TableRow *row = bsearch(&key, checkpoint->rows.items, checkpoint->rows.count, sizeof *row, str_order);
  REQUIRE_OR(NOT_FOUND, row && key.size, "Key %.*s not found in checkpoint", STR_ARGS(key));
  TRY(PB_DECODE(BundleEntryProto, row->value, arena, entry));
  *described = (Tensor){.dtype = (DType)entry->dtype};
  TRY(shape_from_proto(entry->shape, &described->shape));
  return status_recode(tensor_size_for(described->dtype, &described->shape, &(size_t){0}), DATA_LOSS);
}

Status *checkpoint_describe(const Checkpoint *checkpoint, Str name, Tensor *described) {
  SCOPED(arena_free) Arena arena = {0};
  return find_entry(checkpoint, name, &arena, &(PbBundleEntryProto){0}, described);
}

static Status *open_shard(Checkpoint *checkpoint, int id, Shard *shard) {
  VEC_EACH (open, &checkpoint->shards) {
    if (open->id != id) continue;
    *shard = *open;
    return OK;
  }
  REQUIRE_OR(DATA_LOSS, id >= 0 && id < checkpoint->num_shards, "There is no shard %d", id);
  SCOPED(arena_free) Arena arena = {0};
  const char *path = shard_path(&arena, checkpoint->prefix, id, checkpoint->num_shards);
  TRY_ALLOC(path && VEC_RESERVE(&checkpoint->shards, checkpoint->shards.count + 1));
  FileInfo info;
  TRY(file_info(path, &info));
  *shard = (Shard){id, NULL, info.size};
  TRY(file_open(path, FILE_READ, &shard->file));
  checkpoint->shards.items[checkpoint->shards.count++] = *shard;
  return OK;
}

// A run of bytes for one thread to read.
typedef struct Chunk {
  File *file;
  uint64_t offset;
  char *into;  // NULL to take only its checksum.
  size_t size;
  size_t swap_width;  // Of the numbers whose bytes are to be reversed, or 0.
  bool is_last;       // Of its tensor.
  Str name;           // Of its tensor.
  uint32_t expected;  // The checksum of the whole tensor.
  uint32_t crc;
  Status *status;
} Chunk;

// Reads that are queued, so that threads can share them however the bytes are spread over the tensors.
typedef struct Reading {
  Checkpoint *checkpoint;
  int threads;
  bool only_verifies;
  Arena arena;
  VEC(Chunk) chunks;
  double bytes;
} Reading;

static void reading_free(Reading *reading) {
  VEC_EACH (chunk, &reading->chunks) status_free(chunk->status);
  vec_free(&reading->chunks);
  arena_free(&reading->arena);
}

static void reverse_bytes(void *numbers, size_t size, size_t width) {
  for (char *number = numbers; width > 1 && number < (char *)numbers + size; number += width)
    for (size_t i = 0; i < width / 2; i++) SWAP(number[i], number[width - 1 - i]);
}

static void sum_chunk(Chunk *chunk) {
  char piece[32 << 10];
  for (size_t done = 0; done < chunk->size && !chunk->status; done += sizeof piece) {
    size_t size = MIN(sizeof piece, chunk->size - done);
    chunk->status = file_read_at(chunk->file, chunk->offset + done, piece, size);
    if (!chunk->status) chunk->crc = crc32c(chunk->crc, piece, size);
  }
}

static void read_chunks(void *context, int64_t begin, int64_t end, int worker) {
  for (Chunk *chunk = (Chunk *)context + begin; chunk < (Chunk *)context + end; chunk++) {
    if (!chunk->into) {
      sum_chunk(chunk);
      continue;
    }
    mem_prefault(chunk->into, chunk->size);
    chunk->status = file_read_at(chunk->file, chunk->offset, chunk->into, chunk->size);
    if (chunk->status) continue;
    chunk->crc = crc32c(0, chunk->into, chunk->size);
    reverse_bytes(chunk->into, chunk->size, chunk->swap_width);
  }
}

static Status *check_crc(uint32_t crc, uint32_t expected) {
  REQUIRE_OR(DATA_LOSS, crc32c_matches(crc, expected), "Checksum does not match: stored %u vs. calculated %u",
             expected, crc32c_masked(crc));
  return OK;
}

static Status *in_tensor(Status *status, const Checkpoint *checkpoint, Str name) {
  return status_suffix(status, " (reading '%.*s' from %s)", STR_ARGS(name), checkpoint->prefix);
}

// On failure, gives the name of the tensor at fault.
static Status *run_queue(Reading *reading, Str *name) {
  parallel_pieces(threads_worth_using(reading->threads, reading->bytes * CYCLES_PER_BYTE),
                  (int64_t)reading->chunks.count, 1, read_chunks, reading->chunks.items);
  uint32_t crc = 0;
  VEC_EACH (chunk, &reading->chunks) {
    *name = chunk->name;
    TRY(TAKE(chunk->status));
    crc = crc32c_join(crc, chunk->crc, chunk->size);
    if (!chunk->is_last) continue;
    TRY(check_crc(crc, chunk->expected));
    crc = 0;
  }
  reading->chunks.count = 0;
  reading->bytes = 0;
  return OK;
}

static Status *decode_strings(Str stored, bool is_big_endian, uint32_t expected_crc, Tensor *tensor) {
  Str rest = stored, lengths = stored;
  uint64_t length, total = 0, lengths_crc;
  uint32_t crc = 0;
  for (int64_t i = 0; i < tensor_count(tensor); i++) {
    REQUIRE_OR(DATA_LOSS, wire_read_varint(&rest, &length) && CHECKED_ADD(total, length, &total),
               "The lengths of the strings are corrupt");
    size_t width = checksummed_length_size(length);
    if (is_big_endian) reverse_bytes(&length, width, width);
    crc = crc32c(crc, &length, width);
  }
  REQUIRE_OR(DATA_LOSS, wire_read_number(&rest, WIRE_FIXED32, &lengths_crc) && rest.size == total,
             "The lengths of the strings are corrupt");
  TRY(check_crc(crc32c(crc, rest.data - 4, total + 4), expected_crc));
  for (int64_t i = 0; i < tensor_count(tensor) && wire_read_varint(&lengths, &length); i++) {
    TRY(tstring_set(tensor_at(tensor, i), (Str){rest.data, length}));
    rest.data += length;
  }
  return OK;
}

// Each is its length, its encoding, and the checksum of all up to there.
static Status *decode_variants(Str stored, uint32_t expected_crc, Tensor *tensor) {
  uint32_t crc = 0;
  for (int64_t i = 0; i < tensor_count(tensor); i++) {
    uint64_t length, running_crc;
    REQUIRE_OR(DATA_LOSS, wire_read_varint(&stored, &length) && length <= stored.size,
               "The lengths of the variants are corrupt");
    Str encoded = str_slice(stored, 0, length);
    stored = str_slice(stored, length, stored.size);
    REQUIRE_OR(DATA_LOSS, wire_read_number(&stored, WIRE_FIXED32, &running_crc), "A variant is cut short");
    crc = crc32c(crc32c(crc, &length, sizeof length), encoded.data, length);
    TRY(check_crc(crc, (uint32_t)running_crc));
    crc = crc32c(crc, &running_crc, sizeof crc);
    TRY(variant_decode(encoded, tensor_at(tensor, i)));
  }
  return check_crc(crc, expected_crc);
}

// For strings and variants.
static Status *read_encoded(File *file, bool is_big_endian, const PbBundleEntryProto *entry, Tensor *tensor) {
  SCOPED(mem_free_scoped) char *data = mem_alloc((size_t)entry->size);
  TRY_ALLOC(data);
  Str stored = {data, (size_t)entry->size};
  TRY(file_read_at(file, (uint64_t)entry->offset, data, stored.size));
  if (tensor->dtype == DT_STRING) return decode_strings(stored, is_big_endian, entry->crc32c, tensor);
  REQUIRE_OR(UNIMPLEMENTED, !is_big_endian, "The variants of a big-endian machine cannot be read");
  return decode_variants(stored, entry->crc32c, tensor);
}

// Allocates the described tensor, once its size is known to be in the file. Plain elements are only queued.
// The entry lies under `key`, and is all or a part of the tensor `name`.
static Status *start_reading(Reading *reading, Str name, Str key, const PbBundleEntryProto *entry,
                             Tensor *tensor) {
  const Checkpoint *checkpoint = reading->checkpoint;
  bool is_encoded = tensor->dtype == DT_STRING || tensor->dtype == DT_VARIANT;
  REQUIRE_OR(UNIMPLEMENTED, is_encoded || dtype_is_plain(tensor->dtype), "A stored %s cannot be read",
             dtype_name(tensor->dtype));
  if (checkpoint->version1_shards) return checkpoint_read_version1(checkpoint, entry->shard_id, key, tensor);
  REQUIRE_OR(DATA_LOSS,
             is_encoded ? entry->size >= tensor_count(tensor) : (size_t)entry->size == tensor_bytes(tensor),
             "A stored size of %jd bytes does not fit the shape %s", entry->size, SHAPE_TEXT(&tensor->shape));
  Shard shard = {0};
  TRY(open_shard(reading->checkpoint, entry->shard_id, &shard));
  REQUIRE_OR(OUT_OF_RANGE, entry->offset >= 0 && entry->offset <= shard.size - entry->size,
             "Shard %d is cut short: it has only %jd bytes", shard.id, shard.size);
  Shape shape = tensor->shape;
  if (is_encoded || !reading->only_verifies) TRY(tensor_alloc_weights(tensor, tensor->dtype, &shape));
  if (is_encoded) return read_encoded(shard.file, checkpoint->is_big_endian, entry, tensor);
  size_t number_size = dtype_size(tensor->dtype) / (dtype_in(tensor->dtype, COMPLEX_TYPES) ? 2 : 1);
  for (int64_t done = 0; done < entry->size; done += CHUNK_SIZE) {
    int64_t size = MIN(entry->size - done, CHUNK_SIZE);
    Chunk chunk = {.file = shard.file,
                   .offset = (uint64_t)(entry->offset + done),
                   .into = tensor->data ? (char *)tensor->data + done : NULL,
                   .size = (size_t)size,
                   .swap_width = checkpoint->is_big_endian ? number_size : 0,
                   .is_last = done + size == entry->size,
                   .name = name,
                   .expected = entry->crc32c};
    TRY_ALLOC(VEC_PUSH(&reading->chunks, chunk));
  }
  reading->bytes += (double)entry->size;
  return OK;
}

// Reads the entry under `key`, which holds `stored`, and copies what it has of `wanted`.
static Status *read_part(const Reading *outer, Str key, const Slice *stored, const Slice *wanted,
                         Tensor *into) {
  SCOPED(reading_free) Reading reading = {outer->checkpoint, outer->threads};
  SCOPED(tensor_release) Tensor part = {0};
  PbBundleEntryProto entry = {0};
  Slice common;
  if (!slice_intersect(stored, wanted, &common)) return OK;
  TRY(find_entry(reading.checkpoint, key, &reading.arena, &entry, &part));
  REQUIRE_OR(DATA_LOSS, part.dtype == into->dtype && shape_equal(&part.shape, &stored->part),
             "A stored slice has the wrong type or shape");
  TRY(start_reading(&reading, key, key, &entry, &part));
  TRY(run_queue(&reading, &key));
  return slice_copy(&common, stored, &part, wanted, into);
}

static Status *check_covered(const Slice *stored, size_t count, const Slice *wanted) {
  int64_t missing = shape_count(&wanted->part);
  for (size_t i = 0; i < count; i++) {
    Slice common, overlap;
    if (!slice_intersect(&stored[i], wanted, &common)) continue;
    missing -= shape_count(&common.part);
    for (size_t j = 0; j < i; j++)
      REQUIRE_OR(INTERNAL, !slice_intersect(&common, &stored[j], &overlap), "The stored slices overlap");
  }
  REQUIRE(!missing, "The stored slices do not cover the part that is asked for");
  return OK;
}

static Status *assemble(Reading *reading, Str name, const PbBundleEntryProto *entry, const Slice *wanted,
                        Tensor *tensor) {
  size_t count = MAX(entry->slices.count, 1);
  SCOPED(mem_free_scoped) Slice *stored = NEW_ARRAY(Slice, count);
  TRY_ALLOC(stored);
  stored[0] = slice_of_all(&wanted->whole);
  for (size_t i = 0; i < entry->slices.count; i++)
    TRY(slice_from_proto(&entry->slices.items[i], &wanted->whole, &stored[i]));
  TRY(check_covered(stored, count, wanted));
  TRY(tensor_alloc(tensor, tensor->dtype, &wanted->part));
  for (size_t i = 0; i < count; i++) {
    SCOPED(builder_free) StrBuilder key = {0};
    if (entry->slices.count) slice_key(&stored[i], name, &key);
    TRY_ALLOC(!key.failed);
    TRY(read_part(reading, key.size ? builder_str(&key) : name, &stored[i], wanted, tensor));
  }
  return OK;
}

static Status *start_tensor(Reading *reading, TensorKey key, Tensor *tensor) {
  PbBundleEntryProto entry = {0};
  Tensor described = {0};
  TRY(find_entry(reading->checkpoint, key.name, &reading->arena, &entry, &described));
  REQUIRE(!tensor->dtype || tensor->dtype == described.dtype,
          "Expected dtype %s does not equal original dtype %s", dtype_name(tensor->dtype),
          dtype_name(described.dtype));
  *tensor = described;
  if (!key.slice.size && !entry.slices.count)
    return start_reading(reading, key.name, key.name, &entry, tensor);
  Slice wanted = slice_of_all(&described.shape);
  if (key.slice.size) TRY(slice_parse(key.slice, &wanted));
  REQUIRE(shape_equal(&wanted.whole, &described.shape),
          "Shape in shape_and_slice spec %s does not match the shape stored in checkpoint: %s",
          SHAPE_TEXT(&wanted.whole), SHAPE_TEXT(&described.shape));

  // A partition is usually restored just as it was saved, and then needs no copy.
  SCOPED(builder_free) StrBuilder part_key = {0};
  PbBundleEntryProto part = {0};
  slice_key(&wanted, key.name, &part_key);
  if (!part_key.failed &&
      succeeded(
          find_entry(reading->checkpoint, builder_str(&part_key), &reading->arena, &part, &described)) &&
      described.dtype == tensor->dtype && shape_equal(&described.shape, &wanted.part)) {
    *tensor = described;
    return start_reading(reading, key.name, builder_str(&part_key), &part, tensor);
  }
  return assemble(reading, key.name, &entry, &wanted, tensor);
}

// Where the data of the key with that index lies.
typedef struct Position {
  int index, shard;
  int64_t offset;
} Position;

// A key that is not found goes first, and fails when it is read.
static Position position_of(const Checkpoint *checkpoint, TensorKey key, int index) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(builder_free) StrBuilder part_key = {0};
  PbBundleEntryProto entry = {0};
  Slice slice;
  if (key.slice.size && succeeded(slice_parse(key.slice, &slice))) slice_key(&slice, key.name, &part_key);
  if (!succeeded(find_entry(checkpoint, builder_str(&part_key), &arena, &entry, &(Tensor){0})))
    status_free(find_entry(checkpoint, key.name, &arena, &entry, &(Tensor){0}));
  return (Position){.index = index, .shard = entry.shard_id, .offset = entry.offset};
}

static int compare_positions(const void *first, const void *second) {
  const Position *a = first, *b = second;
  if (a->shard != b->shard) return a->shard < b->shard ? -1 : 1;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

// For a plugin's file system. In an archive or an object store, seeking back means reading again.
static Status *read_in_file_order(Checkpoint *checkpoint, const TensorKey *keys, Tensor *tensors, int count) {
  SCOPED(reading_free) Reading reading = {checkpoint, .threads = 1};
  Position *positions = ARENA_NEW(&reading.arena, Position, count);
  TRY_ALLOC(positions);
  for (int i = 0; i < count; i++) positions[i] = position_of(checkpoint, keys[i], i);
  qsort(positions, (size_t)count, sizeof *positions, compare_positions);
  for (int i = 0; i < count; i++) {
    TensorKey key = keys[positions[i].index];
    TRY(in_tensor(start_tensor(&reading, key, &tensors[positions[i].index]), checkpoint, key.name));
    TRY(in_tensor(run_queue(&reading, &(Str){0}), checkpoint, key.name));
  }
  return OK;
}

Status *checkpoint_read(Checkpoint *checkpoint, const TensorKey *keys, Tensor *tensors, int count,
                        int threads) {
  if (!path_if_local(checkpoint->prefix)) return read_in_file_order(checkpoint, keys, tensors, count);
  SCOPED(reading_free) Reading reading = {checkpoint, threads};
  for (int i = 0; i < count; i++)
    TRY(in_tensor(start_tensor(&reading, keys[i], &tensors[i]), checkpoint, keys[i].name));
  Str name = {0};
  Status *status = run_queue(&reading, &name);
  return in_tensor(status, checkpoint, name);
}

Status *checkpoint_verify(Checkpoint *checkpoint, Str name, int threads) {
  SCOPED(reading_free) Reading reading = {checkpoint, threads, .only_verifies = true};
  SCOPED(tensor_release) Tensor tensor = {0};
  TRY(in_tensor(start_tensor(&reading, (TensorKey){name}, &tensor), checkpoint, name));
  return in_tensor(run_queue(&reading, &(Str){0}), checkpoint, name);
}
