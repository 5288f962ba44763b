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

// Reads the block that `handle` starts with, which must lie at or after `*end`, and moves both past it.
static Status *find_block(Str file, Str *handle, uint64_t *end, Arena *arena, Str *block) {
  uint64_t offset, size;
  Str skipped, trailer;
  REQUIRE_VALID(wire_read_varint(handle, &offset) && wire_read_varint(handle, &size) && offset >= *end);
  REQUIRE_VALID(take(&file, offset, &skipped) && take(&file, size, block) &&
                take(&file, TRAILER_SIZE, &trailer));
  REQUIRE_OR(DATA_LOSS, crc32c_matches(crc32c(0, block->data, size + 1), little_endian(trailer.data + 1, 4)),
             "A block of the index does not match its checksum");
  *end = offset + size;
  REQUIRE_VALID(*trailer.data == UNCOMPRESSED || *trailer.data == SNAPPY);
  return *trailer.data == SNAPPY ? decompress(*block, arena, block) : OK;
}

static Status *decode_block(Str block, Arena *arena, TableRows *rows) {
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

Status *table_decode(Str file, Arena *arena, TableRows *rows) {
  REQUIRE_OR(
      DATA_LOSS,
      file.size >= FOOTER_SIZE && little_endian(file.data + file.size - MAGIC_SIZE, MAGIC_SIZE) == MAGIC,
      "The index is cut short, or is not a checkpoint's");
  Str footer = str_slice(file, file.size - FOOTER_SIZE, file.size), block = {0};
  uint64_t unused, end = 0;
  REQUIRE_VALID(wire_read_varint(&footer, &unused) && wire_read_varint(&footer, &unused));
  SCOPED(vec_free) TableRows blocks = {0};
  TRY(find_block(file, &footer, &(uint64_t){0}, arena, &block));
  TRY(decode_block(block, arena, &blocks));
  VEC_EACH (listed, &blocks) {
    TRY(find_block(file, &listed->value, &end, arena, &block));
    TRY(decode_block(block, arena, rows));
  }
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
