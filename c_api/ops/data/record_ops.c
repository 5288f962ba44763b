// Datasets of the records in files: lines, records of one length, and TFRecords.
#include "base/crc32c.h"
#include "base/file.h"
#include "ops/data/dataset.h"
#include "ops/modules.h"
#include "ops/string/text.h"

enum { READ_AHEAD = 1 << 18 };

// A file that is read from start to end. A compressed one is in `window` whole.
typedef struct Reader {
  char *path;  // NULL between files.
  File *file;
  int64_t size, offset;  // Of the contents, and of the next byte in them.
  int64_t window_offset;
  StrBuilder window;
} Reader;

static void reader_close(Reader *reader) {
  mem_free(reader->path);
  if (reader->file) file_drop(reader->file);
  builder_free(&reader->window);
  *reader = (Reader){0};
}

static Status *reader_open(Reader *reader, Str path, Str compression) {
  REQUIRE(!memchr(path.data, 0, path.size), "A path must not hold a NUL");
  TRY_ALLOC(reader->path = mem_text(path.data, path.size));
  if (!compression.size) {
    FileInfo info;
    TRY(file_info(reader->path, &info));
    reader->size = info.size;
    return file_open(reader->path, FILE_READ, &reader->file);
  }
  SCOPED(builder_free) StrBuilder compressed = {0};
  const CodecsModule *codecs = NULL;
  TRY(file_read_all(reader->path, &compressed));
  TRY(codecs_module_load(&codecs));
  TRY(codecs->decompress(builder_str(&compressed), str_is(compression, "GZIP"), &reader->window));
  reader->size = (int64_t)reader->window.size;
  return OK;
}

// Gives at least `count` bytes from the offset on, or else all that are left.
static Status *reader_peek(Reader *reader, int64_t count, Str *bytes) {
  int64_t left = reader->size - reader->offset;
  int64_t held = MAX(0, reader->window_offset + (int64_t)reader->window.size - reader->offset);
  if (held < MIN(count, left)) {
    StrBuilder *window = &reader->window;
    if (held) memmove(window->data, window->data + window->size - held, (size_t)held);
    builder_truncate(window, (size_t)held);
    reader->window_offset = reader->offset;
    size_t more = (size_t)(MIN(MAX(count, READ_AHEAD), left) - held);
    char *into = builder_extend(window, more);
    TRY_ALLOC(into);
    TRY(file_read_at(reader->file, (uint64_t)(reader->offset + held), into, more));
    held += (int64_t)more;
  }
  Str all = builder_str(&reader->window);
  *bytes = str_slice(all, all.size - (size_t)held, all.size);
  return OK;
}

static Status *push_record(Elements *element, Str record) {
  TRY(elements_resize(element, 1));
  TRY(tensor_alloc(element->items, DT_STRING, &SCALAR_SHAPE));
  return set_string(element->items, 0, record);
}

// The `numbers` of these datasets.
enum { COMPRESSION_INPUT, HEADER_BYTES, RECORD_BYTES, FOOTER_BYTES };

typedef struct RecordCursor {
  DataCursor cursor;  // Its position counts the files that were opened.
  Reader reader;
} RecordCursor;

typedef struct RecordKind {
  DatasetKind kind;
  // Moves to the first record of a file that was just opened. May be NULL.
  Status *(*start)(const Dataset *dataset, int64_t file, Reader *reader);
  // Gives no element at the end of the file.
  Status *(*read)(const Dataset *dataset, Reader *reader, Elements *element);
} RecordKind;

static Status *open_next_file(RecordCursor *self, const RecordKind *format) {
  const Dataset *dataset = self->cursor.dataset;
  int64_t file = self->cursor.position++;
  int64_t input = dataset->numbers[COMPRESSION_INPUT];
  Str compression = input ? tensor_str(&dataset->inputs.items[input], 0) : (Str){0};
  TRY(reader_open(&self->reader, tensor_str(dataset->inputs.items, file), compression));
  return format->start ? format->start(dataset, file, &self->reader) : OK;
}

// After a failure, reading goes on with the next file.
static Status *next_record(OpContext *ctx, DataCursor *cursor, Elements *element) {
  RecordCursor *self = (RecordCursor *)cursor;
  const RecordKind *format = (const RecordKind *)cursor->dataset->kind;
  while (self->reader.path || cursor->position < tensor_count(cursor->dataset->inputs.items)) {
    Status *status = self->reader.path ? OK : open_next_file(self, format);
    if (!status) status = format->read(cursor->dataset, &self->reader, element);
    if (status || !element->count) reader_close(&self->reader);
    if (status || element->count) return status;
  }
  return OK;
}

static void close_records(DataCursor *cursor) { reader_close(&((RecordCursor *)cursor)->reader); }

// `compression` is 0 for an op without that input.
static Status *init_files(OpContext *ctx, Dataset *dataset, int compression, int buffer_size) {
  int64_t size = 0;
  TRY(require_rank_between(ctx, 0, 0, 1));
  TRY(scalar_input(ctx, buffer_size, &size));
  REQUIRE(size >= AUTOTUNE, "`buffer_size` must be >= 0, but is %jd", size);
  dataset->numbers[COMPRESSION_INPUT] = compression;
  if (!compression) return OK;
  TRY(require_rank(ctx, compression, 0));
  Str name = tensor_str(IN(compression), 0);
  REQUIRE(!name.size || str_is(name, "ZLIB") || str_is(name, "GZIP"),
          "Unsupported compression_type '%.*s': give ZLIB, GZIP or none", STR_ARGS(name));
  return OK;
}

// --- Lines ---

static Status *init_lines(OpContext *ctx, Dataset *dataset) { return init_files(ctx, dataset, 1, 2); }

// As in TensorFlow, every carriage return is dropped.
static Status *read_line(const Dataset *dataset, Reader *reader, Elements *element) {
  SCOPED(builder_free) StrBuilder line = {0};
  bool has_ended = false;
  while (!has_ended && reader->offset < reader->size) {
    Str bytes;
    TRY(reader_peek(reader, 1, &bytes));
    size_t available = bytes.size;
    Str part = str_cut(&bytes, '\n');
    has_ended = part.size < available;
    reader->offset += (int64_t)part.size + has_ended;
    while (part.size) builder_add(&line, str_cut(&part, '\r'));
  }
  TRY_ALLOC(!line.failed);
  return has_ended || line.size ? push_record(element, builder_str(&line)) : OK;
}

// --- Records of one length ---

static Status *init_fixed(OpContext *ctx, Dataset *dataset) {
  int64_t *numbers = dataset->numbers;
  for (int i = HEADER_BYTES; i <= FOOTER_BYTES; i++) TRY(scalar_input(ctx, i, &numbers[i]));
  REQUIRE(numbers[HEADER_BYTES] >= 0 && numbers[FOOTER_BYTES] >= 0 && numbers[RECORD_BYTES] > 0,
          "`header_bytes` and `footer_bytes` must be >= 0, and `record_bytes` > 0");
  return init_files(ctx, dataset, ctx->num_inputs > 5 ? 5 : 0, 4);
}

static Status *start_fixed(const Dataset *dataset, int64_t file, Reader *reader) {
  const int64_t *numbers = dataset->numbers;
  int64_t body = reader->size - dim_add(numbers[HEADER_BYTES], numbers[FOOTER_BYTES]);
  REQUIRE(body >= 0 && body % numbers[RECORD_BYTES] == 0,
          "Excluding the header (%jd bytes) and footer (%jd bytes), input file \"%s\" has body length %jd "
          "bytes, which is not an exact multiple of the record length (%jd bytes).",
          numbers[HEADER_BYTES], numbers[FOOTER_BYTES], reader->path, body, numbers[RECORD_BYTES]);
  reader->offset = numbers[HEADER_BYTES];
  return OK;
}

static Status *read_fixed(const Dataset *dataset, Reader *reader, Elements *element) {
  int64_t size = dataset->numbers[RECORD_BYTES];
  if (reader->offset == reader->size - dataset->numbers[FOOTER_BYTES]) return OK;
  Str bytes;
  TRY(reader_peek(reader, size, &bytes));
  reader->offset += size;
  return push_record(element, str_slice(bytes, 0, (size_t)size));
}

// --- TFRecords: a length of eight bytes and then the data, each followed by its checksum ---

enum { BYTE_OFFSETS_INPUT = 3 };

static Status *init_tfrecords(OpContext *ctx, Dataset *dataset) {
  REQUIRE(
      ctx->num_inputs <= BYTE_OFFSETS_INPUT || tensor_count(IN(BYTE_OFFSETS_INPUT)) == tensor_count(IN(0)),
      "`byte_offsets` must have an element for each file");
  return init_files(ctx, dataset, 1, 2);
}

static Status *start_tfrecords(const Dataset *dataset, int64_t file, Reader *reader) {
  if (dataset->inputs.count <= BYTE_OFFSETS_INPUT) return OK;
  int64_t offset = tensor_int(&dataset->inputs.items[BYTE_OFFSETS_INPUT], file);
  REQUIRE(offset >= 0, "A byte offset must not be negative, but is %jd", offset);
  reader->offset = MIN(offset, reader->size);
  return OK;
}

static Status *read_checked(Reader *reader, uint64_t size, Str *data) {
  uint32_t checksum = 0;
  uint64_t left = (uint64_t)(reader->size - reader->offset);
  REQUIRE_OR(DATA_LOSS, size <= left && sizeof checksum <= left - size, "truncated record at %jd in %s",
             reader->offset, reader->path);
  TRY(reader_peek(reader, (int64_t)(size + sizeof checksum), data));
  memcpy(&checksum, data->data + size, sizeof checksum);
  data->size = size;
  REQUIRE_OR(DATA_LOSS, crc32c_matches(crc32c(0, data->data, size), checksum),
             "corrupted record at %jd in %s", reader->offset, reader->path);
  reader->offset += (int64_t)(size + sizeof checksum);
  return OK;
}

static Status *read_tfrecord(const Dataset *dataset, Reader *reader, Elements *element) {
  if (reader->offset == reader->size) return OK;
  uint64_t size = 0;
  Str bytes = {0};
  TRY(read_checked(reader, sizeof size, &bytes));
  memcpy(&size, bytes.data, sizeof size);
  TRY(read_checked(reader, size, &bytes));
  return push_record(element, bytes);
}

#define RECORDS(init) {init, next_record, .cursor_size = sizeof(RecordCursor), .close = close_records}
static const RecordKind lines = {RECORDS(init_lines), .read = read_line};
static const RecordKind fixed = {RECORDS(init_fixed), start_fixed, read_fixed};
static const RecordKind tfrecords = {RECORDS(init_tfrecords), start_tfrecords, read_tfrecord};

OP_FAMILY(record_ops,  //
          DATASET_ROW("TextLineDataset", lines), DATASET_ROW("FixedLengthRecordDataset", fixed),
          DATASET_ROW("FixedLengthRecordDatasetV2", fixed), DATASET_ROW("TFRecordDataset", tfrecords),
          DATASET_ROW("TFRecordDatasetV2", tfrecords));
