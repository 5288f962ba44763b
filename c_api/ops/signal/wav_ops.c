// WAV files of 16-bit samples.
#include <math.h>

#include "ops/drivers/arguments.h"

enum { FULL_SCALE = 32768, CHUNK_HEADER = 8, RIFF_HEADER = 12, PCM = 1 };

// The "fmt " chunk. Files are little-endian, as all our platforms are.
typedef struct Format {
  uint16_t encoding, channels;
  uint32_t rate, bytes_per_second;
  uint16_t frame_bytes, bits;
} Format;

typedef struct Header {
  char riff[4];
  uint32_t size;
  char wave_and_format[8];
  uint32_t format_size;
  Format format;
  char data[4];
  uint32_t data_size;
} Header;
_Static_assert(sizeof(Header) == 44, "the header has no padding");

static Status *check_format(const Format *format) {
  REQUIRE(format->encoding == PCM && format->bits == 16,
          "Only WAV files of 16-bit PCM can be read, but this has format %d and %d bits", format->encoding,
          format->bits);
  REQUIRE(format->channels && format->frame_bytes == 2 * format->channels &&
              format->bytes_per_second == format->rate * format->frame_bytes,
          "The WAV file's channel count, frame size and byte rate do not agree");
  return OK;
}

static Status *parse_wav(Str file, Format *format, Str *samples) {
  REQUIRE(file.size >= RIFF_HEADER && str_starts_with(file, "RIFF") && str_is(str_slice(file, 8, 12), "WAVE"),
          "This is not a WAV file: it does not begin with RIFF and WAVE");
  for (size_t at = RIFF_HEADER; file.size - at >= CHUNK_HEADER;) {
    Str name = str_slice(file, at, at + 4);
    uint32_t size;
    memcpy(&size, file.data + at + 4, sizeof size);
    at += CHUNK_HEADER;
    bool is_format = str_is(name, "fmt "), is_data = str_is(name, "data");
    if (size > file.size - at) {
      REQUIRE(!is_data, "The WAV file is cut short: it has %zu of %u bytes of samples", file.size - at, size);
      break;
    }
    REQUIRE(!is_data || !samples->data, "The WAV file has more than one data chunk");
    if (is_data) *samples = str_slice(file, at, at + size);
    if (is_format && size >= sizeof *format) memcpy(format, file.data + at, sizeof *format);
    at += size;
    at += size % 2 && at < file.size && !file.data[at];  // Not every writer pads an odd chunk.
  }
  REQUIRE(samples->data && format->bits, "The WAV file lacks its format or its data chunk");
  return check_format(format);
}

static Status *shape_decode(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 0));
  *OUT_SHAPE(0) = SHAPE(attr_int(ctx->attrs, "desired_samples"), attr_int(ctx->attrs, "desired_channels"));
  *OUT_SHAPE(1) = SCALAR_SHAPE;
  REQUIRE(MIN(OUT_SHAPE(0)->dims[0], OUT_SHAPE(0)->dims[1]) >= UNKNOWN,
          "desired_samples and desired_channels must be -1 or more");
  return OK;
}

static Status *run_decode(OpContext *ctx) {
  Format format = {0};
  Str samples = {0};
  TRY(parse_wav(tensor_str(IN(0), 0), &format, &samples));
  int64_t stored = (int64_t)(samples.size / format.frame_bytes);
  int64_t frames = tensor_dim(OUT(0), 0), channels = tensor_dim(OUT(0), 1);
  if (frames == UNKNOWN) frames = stored;
  if (channels == UNKNOWN) channels = format.channels;
  TRY(op_alloc_zeros(ctx, 0, &SHAPE(frames, channels)));
  float *out = OUT(0)->data;
  for (int64_t frame = 0; frame < MIN(frames, stored); frame++)
    for (int64_t c = 0; c < channels; c++) {  // The last channel stands for any that the file lacks.
      int16_t sample;
      memcpy(&sample, samples.data + frame * format.frame_bytes + 2 * MIN(c, format.channels - 1),
             sizeof sample);
      *out++ = (float)sample / FULL_SCALE;
    }
  tensor_set_int(OUT(1), 0, format.rate);
  return OK;
}

static Status *shape_encode(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 2));
  TRY(require_rank(ctx, 1, 0));
  return shape_scalars(ctx);
}

static Status *run_encode(OpContext *ctx) {
  int64_t channels = tensor_dim(IN(0), 1), rate = tensor_int(IN(1), 0), count = tensor_count(IN(0));
  REQUIRE(channels > 0 && channels <= UINT16_MAX / 2, "A WAV file cannot have %jd channels", channels);
  REQUIRE(rate > 0, "The sample rate must be positive, but is %jd", rate);
  size_t size = sizeof(Header) + 2 * (size_t)count;
  REQUIRE(size <= UINT32_MAX, "A WAV file cannot hold %jd samples", count);
  Header *header = op_scratch(ctx, 1, size);
  TRY_ALLOC(header);
  *header = (Header){.riff = {'R', 'I', 'F', 'F'},
                     .size = (uint32_t)size - CHUNK_HEADER,
                     .wave_and_format = {'W', 'A', 'V', 'E', 'f', 'm', 't', ' '},
                     .format_size = sizeof(Format),
                     .format = {PCM, (uint16_t)channels, (uint32_t)rate, (uint32_t)(2 * channels * rate),
                                (uint16_t)(2 * channels), 16},
                     .data = {'d', 'a', 't', 'a'},
                     .data_size = 2 * (uint32_t)count};
  const float *audio = IN(0)->data;
  for (int64_t i = 0; i < count; i++) {
    float level = isnan(audio[i]) ? 0 : audio[i] * FULL_SCALE;
    level = level < INT16_MIN ? INT16_MIN : level;
    level = level > INT16_MAX ? INT16_MAX : level;
    int32_t whole = (int32_t)level;  // Halves round away from zero.
    ((int16_t *)(header + 1))[i] = (int16_t)(whole + (int32_t)(2 * (level - (float)whole)));
  }
  return tstring_set(OUT(0)->data, (Str){(const char *)header, size});
}

OP_FAMILY(wav_ops, {"DecodeWav", shape_decode, run_decode}, {"EncodeWav", shape_encode, run_encode});
