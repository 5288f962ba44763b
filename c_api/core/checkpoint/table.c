// A file is blocks of rows, a block that lists them, and a footer. A row is three varints (the bytes that its
// key shares with the one before, the key's other bytes, the value's bytes) and those bytes. A block ends
// with the offsets of the rows that share nothing, and is followed by its compression and checksum.
#include "core/checkpoint/table.h"

#include "base/crc32c.h"
#include "proto/wire.h"

#define MAGIC 0xdb4775248b80fb57u
enum { FOOTER_SIZE = 48, MAGIC_SIZE = 8, TRAILER_SIZE = 5, BLOCK_SIZE = 256 << 10 };
enum { UNCOMPRESSED, SNAPPY };
// Bounds what a small file can unpack to. Snappy's own limit is 22, and shared keys restart every 16 rows.
enum { LARGEST_GROWTH = 64 };

#define REQUIRE_VALID(condition) REQUIRE_OR(DATA_LOSS, condition, "The index is corrupt")

static bool take(Str *input, uint64_t size, Str *taken) {
  if (size > input->size) return false;
  *taken = str_slice(*input, 0, size);
  *input = str_slice(*input, size, input->size);
  return true;
}

static uint64_t little_endian(const char *bytes, size_t size) {
  uint64_t value = 0;
  memcpy(&value, bytes, size);
  return value;
}

// Snappy is a series of literals, and of copies of earlier output. Only the first releases of TensorFlow
// wrote it.
static Status *decompress(Str input, Arena *arena, Str *output) {
  uint64_t size, done = 0;
  REQUIRE_VALID(wire_read_varint(&input, &size) && size / LARGEST_GROWTH <= input.size);
  char *bytes = arena_alloc(arena, size, 1);
  TRY_ALLOC(bytes);
  for (Str tag, extra; take(&input, 1, &tag);) {
    unsigned kind = *tag.data & 3, high = (uint8_t)*tag.data >> 2;
    REQUIRE_VALID(take(&input, kind ? 1u << (kind - 1) : high < 60 ? 0 : high - 59, &extra));
    uint64_t number = little_endian(extra.data, extra.size);
    uint64_t length = kind == 1 ? (high & 7) + 4 : !kind && extra.size ? number + 1 : high + 1;
    uint64_t distance = kind == 1 ? high >> 3 << 8 | number : number;
    REQUIRE_VALID(length <= size - done &&
                  (kind ? distance && distance <= done : take(&input, length, &extra)));
    for (uint64_t i = 0; i < length; i++, done++)
      bytes[done] = (kind ? bytes + done - distance : extra.data + i)[0];
  }
  REQUIRE_VALID(done == size);
  *output = (Str){bytes, size};
  return OK;
}

typedef struct BlockHandle {
  uint64_t offset, size;
} BlockHandle;

static Status *read_handle(Str *input, uint64_t file_size, BlockHandle *handle) {
  REQUIRE_VALID(wire_read_varint(input, &handle->offset) && wire_read_varint(input, &handle->size));
  REQUIRE_VALID(handle->offset <= file_size && handle->size <= file_size - handle->offset &&
                TRAILER_SIZE <= file_size - handle->offset - handle->size);
  return OK;
}

// `stored` is followed by its trailer.
static Status *unpack_block(Str stored, Arena *arena, Str *block) {
  const char *trailer = stored.data + stored.size;
  REQUIRE_OR(DATA_LOSS,
             crc32c_matches(crc32c(0, stored.data, stored.size + 1), little_endian(trailer + 1, 4)),
             "A block of the index does not match its checksum");
  REQUIRE_VALID(*trailer == UNCOMPRESSED || *trailer == SNAPPY);
  *block = stored;
  return *trailer == SNAPPY ? decompress(stored, arena, block) : OK;
}

static Status *decode_block(Str stored, Arena *arena, TableRows *rows) {
  Str block = {0};
  TRY(unpack_block(stored, arena, &block));
  REQUIRE_VALID(block.size >= 4);
  uint64_t restarts = little_endian(block.data + block.size - 4, 4), budget = block.size * LARGEST_GROWTH;
  REQUIRE_VALID(restarts < block.size / 4);
  block.size -= 4 * (restarts + 1);
  for (TableRow row = {{"", 0}}; block.size;) {
    uint64_t shared, own, value_size;
    Str suffix;
    REQUIRE_VALID(wire_read_varint(&block, &shared) && wire_read_varint(&block, &own) &&
                  wire_read_varint(&block, &value_size) && shared <= MIN(row.key.size, budget) &&
                  take(&block, own, &suffix) && take(&block, value_size, &row.value));
    budget -= shared;
    char *key = arena_alloc(arena, shared + own + 1, 1);
    TRY_ALLOC(key);
    memcpy(mempcpy(key, row.key.data, shared), suffix.data, own);
    row.key = (Str){key, shared + own};
    REQUIRE_VALID(!rows->count || str_compare(VEC_LAST(rows).key, row.key) < 0);
    TRY_ALLOC(VEC_PUSH(rows, row));
  }
  return OK;
}

// `tail` is the end of the file. Gives where the list of blocks lies.
static Status *read_footer(Str tail, uint64_t file_size, BlockHandle *listing) {
  REQUIRE_OR(
      DATA_LOSS,
      tail.size >= FOOTER_SIZE && little_endian(tail.data + tail.size - MAGIC_SIZE, MAGIC_SIZE) == MAGIC,
      "The index is cut short, or is not a checkpoint's");
  Str footer = str_slice(tail, tail.size - FOOTER_SIZE, tail.size);
  uint64_t unused;
  REQUIRE_VALID(wire_read_varint(&footer, &unused) && wire_read_varint(&footer, &unused));
  return read_handle(&footer, file_size, listing);
}

Status *table_decode(Str file, Arena *arena, TableRows *rows) {
  SCOPED(vec_free) TableRows blocks = {0};
  BlockHandle handle = {0};
  TRY(read_footer(file, file.size, &handle));
  TRY(decode_block((Str){file.data + handle.offset, handle.size}, arena, &blocks));
  uint64_t end = 0;
  VEC_EACH (listed, &blocks) {
    TRY(read_handle(&listed->value, file.size, &handle));
    REQUIRE_VALID(handle.offset >= end);
    end = handle.offset + handle.size;
    TRY(decode_block((Str){file.data + handle.offset, handle.size}, arena, rows));
  }
  return OK;
}

static Status *read_block(const TableFile *table, BlockHandle handle, Arena *arena, TableRows *rows) {
  char *stored = arena_alloc(arena, handle.size + TRAILER_SIZE, 1);
  TRY_ALLOC(stored);
  TRY(file_read_at(table->file, handle.offset, stored, handle.size + TRAILER_SIZE));
  return decode_block((Str){stored, handle.size}, arena, rows);
}

Status *table_file_open(TableFile *table, const char *path) {
  FileInfo info;
  TRY(file_info(path, &info));
  table->size = (uint64_t)info.size;
  TRY(file_open(path, FILE_READ, &table->file));
  char tail[FOOTER_SIZE];
  size_t size = MIN(table->size, sizeof tail);
  BlockHandle listing = {0};
  TRY(file_read_at(table->file, table->size - size, tail, size));
  TRY(read_footer((Str){tail, size}, table->size, &listing));
  return read_block(table, listing, &table->arena, &table->blocks);
}

void table_file_close(TableFile *table) {
  if (table->file) file_drop(TAKE(table->file));
  vec_free(&table->blocks);
  arena_free(&table->arena);
}

// The first row whose key is not before this one, or NULL.
static const TableRow *lower_bound(const TableRows *rows, Str key) {
  size_t low = 0;
  for (size_t high = rows->count; low < high;) {
    size_t middle = (low + high) / 2;
    if (str_compare(rows->items[middle].key, key) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low < rows->count ? &rows->items[low] : NULL;
}

Status *table_file_find(const TableFile *table, Str key, Arena *arena, Str *value) {
  SCOPED(vec_free) TableRows rows = {0};
  const TableRow *listed = lower_bound(&table->blocks, key);
  REQUIRE_VALID(listed);
  Str place = listed->value;
  BlockHandle handle = {0};
  TRY(read_handle(&place, table->size, &handle));
  TRY(read_block(table, handle, arena, &rows));
  const TableRow *row = lower_bound(&rows, key);
  REQUIRE_VALID(row && str_equal(row->key, key));
  *value = row->value;
  return OK;
}

// Appends rows to `file` until they fill `limit` bytes, and where the block lies to `handle`. Gives their
// count.
static size_t add_block(const TableRow *rows, size_t count, size_t limit, StrBuilder *file,
                        StrBuilder *handle) {
  SCOPED(builder_free) StrBuilder restarts = {0};
  size_t start = file->size, added = 0;
  if (!count) wire_add_number(&restarts, WIRE_FIXED32, 0);
  for (; added < count && file->size - start < limit; added++) {
    wire_add_number(&restarts, WIRE_FIXED32, file->size - start);
    wire_add_varint(file, 0);
    wire_add_varint(file, rows[added].key.size);
    wire_add_varint(file, rows[added].value.size);
    builder_add(file, rows[added].key);
    builder_add(file, rows[added].value);
  }
  builder_add(file, builder_str(&restarts));
  wire_add_number(file, WIRE_FIXED32, restarts.size / 4);
  wire_add_varint(handle, start);
  wire_add_varint(handle, file->size - start);
  builder_add_char(file, UNCOMPRESSED);
  wire_add_number(file, WIRE_FIXED32,
                  crc32c_masked(crc32c(0, builder_text(file) + start, file->size - start)));
  file->failed |= restarts.failed || handle->failed;
  return added;
}

Status *table_encode(const TableRows *rows, StrBuilder *file) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(vec_free) TableRows blocks = {0};
  SCOPED(builder_free) StrBuilder handles = {0};
  for (size_t done = 0; done < rows->count; builder_truncate(&handles, 0)) {
    done += add_block(rows->items + done, rows->count - done, BLOCK_SIZE, file, &handles);
    Str handle = {arena_text(&arena, builder_text(&handles), handles.size), handles.size};
    TRY_ALLOC(handle.data && VEC_PUSH(&blocks, (TableRow){rows->items[done - 1].key, handle}));
  }
  add_block(NULL, 0, SIZE_MAX, file, &handles);  // The format's list of metadata, of which there is none.
  add_block(blocks.items, blocks.count, SIZE_MAX, file, &handles);
  builder_add(file, builder_str(&handles));
  for (size_t i = handles.size; i < FOOTER_SIZE - MAGIC_SIZE; i++) builder_add_char(file, 0);
  wire_add_number(file, WIRE_FIXED64, MAGIC);
  TRY_ALLOC(!file->failed);
  return OK;
}
