// The module's table, and zlib's and gzip's streams.
#include "modules/codecs/codecs.h"

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, CHUNK = 16 << 10 };

const ModuleHost *host;

static void *allocate(void *unused, unsigned count, unsigned size) {
  return host->mem_alloc((size_t)count * size);
}
static void release(void *unused, void *memory) { host->mem_free(memory); }
static void end_stream(z_stream *stream) { inflateEnd(stream); }

static Status *decompress(Str compressed, bool is_gzip, StrBuilder *bytes) {
  SCOPED(end_stream) z_stream stream = {.zalloc = allocate, .zfree = release};
  int result = inflateInit2(&stream, is_gzip ? GZIP_WINDOW_BITS : MAX_WBITS);
  while (result == Z_OK && !bytes->failed) {
    uint8_t chunk[CHUNK];
    stream.next_in = (const Bytef *)compressed.data;
    stream.avail_in = (uInt)MIN(compressed.size, UINT32_MAX);
    stream.next_out = chunk;
    stream.avail_out = CHUNK;
    result = inflate(&stream, Z_NO_FLUSH);
    compressed =
        str_slice(compressed, (size_t)((const char *)stream.next_in - compressed.data), compressed.size);
    host->builder_append(bytes, chunk, CHUNK - stream.avail_out);
    if (result == Z_STREAM_END && is_gzip && compressed.size)
      result = inflateReset(&stream);  // Another member.
  }
  if (result == Z_MEM_ERROR || bytes->failed) return host->out_of_memory();
  if (result == Z_STREAM_END || !stream.total_in) return OK;
  return host->fail(DATA_LOSS, "Cannot decompress the data: %s", stream.msg ? stream.msg : "it is cut short");
}

const CodecsModule table = {.header = {MODULE_VERSION},
                            .decode_jpeg = decode_jpeg,
                            .decode_png = decode_png,
                            .decode_gif = decode_gif,
                            .decode_webp = decode_webp,
                            .encode_jpeg = encode_jpeg,
                            .encode_png = encode_png,
                            .decompress = decompress};

const ModuleHeader *pytfc_module_entry(const ModuleHost *given) {
  host = given;
  return &table.header;
}
