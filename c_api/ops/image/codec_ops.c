// Decoding and encoding image files, and decompression.
#include "compute/elementwise/vector_math.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/image/bmp.h"
#include "ops/modules.h"

enum { LARGEST_IMAGE = INT32_MAX };  // In samples.

// --- Decoding. A row's variant is the format that the op is named after. ---

typedef enum Format { ANY_FORMAT, JPEG, PNG, GIF, BMP, WEBP } Format;

static Format format_of(Str file) {
  static const char *const signatures[] = {
      [JPEG] = "\xff\xd8\xff", [PNG] = "\x89PNG\r\n\x1a\n", [GIF] = "GIF8", [BMP] = "BM"};
  if (str_starts_with(file, "RIFF") && file.size >= 12 && str_is(str_slice(file, 8, 12), "WEBP")) return WEBP;
  Format format = BMP;
  while (format && !str_starts_with(file, signatures[format])) format--;
  return format;
}

static bool has_frames(Format format) { return format == GIF || format == WEBP; }

static bool may_animate(const OpContext *ctx) {
  return has_frames((Format)ctx->op->variant) || attr_bool(ctx->attrs, "expand_animations");
}

static Status *check_jpeg_attrs(const Attrs *attrs) {
  int64_t ratio = attr_int(attrs, "ratio");
  REQUIRE_AT_RUN_TIME(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8,
                      "ratio must be 1, 2, 4 or 8, not %jd", ratio);
  REQUIRE_AT_RUN_TIME(attr_is(attrs, "dct_method", "") || attr_is(attrs, "dct_method", "INTEGER_FAST") ||
                          attr_is(attrs, "dct_method", "INTEGER_ACCURATE"),
                      "dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE");
  return OK;
}

static Status *shape_decode(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 0));
  int64_t channels = attr_int(ctx->attrs, "channels");
  REQUIRE(channels >= 0, "channels must be non-negative, got %jd", channels);
  REQUIRE_AT_RUN_TIME(channels == 0 || channels == 1 || channels == 3 || channels == 4,
                      "channels must be 0, 1, 3 or 4, not %jd", channels);
  if (ctx->op->variant == JPEG) TRY(check_jpeg_attrs(ctx->attrs));
  if (ctx->num_inputs > 1) TRY(require_shape(ctx, 1, &SHAPE(4)));
  Shape window = UNKNOWN_SHAPE;
  if (ctx->num_inputs > 1) TRY(shape_from_input(ctx, 1, &window));
  if (has_frames((Format)ctx->op->variant))
    *OUT_SHAPE(0) = SHAPE(UNKNOWN, UNKNOWN, UNKNOWN,
                          ctx->op->variant == GIF ? 3
                          : channels              ? channels
                                                  : UNKNOWN);
  else if (!may_animate(ctx))
    *OUT_SHAPE(0) = SHAPE(shape_dim(&window, 2), shape_dim(&window, 3), channels ? channels : UNKNOWN);
  return OK;
}

typedef struct Decoding {
  Canvas canvas;
  OpContext *ctx;
  Format format;
} Decoding;

// The pixels go straight into the output, unless they need converting.
static Status *allocate_image(Canvas *canvas) {
  const Decoding *decoding = (const Decoding *)canvas;
  OpContext *ctx = decoding->ctx;
  Picture *picture = &canvas->picture;
  Shape shape = SHAPE(picture->frames, picture->height, picture->width, picture->channels);
  int64_t count = shape_count(&shape);
  REQUIRE(count >= 0 && count <= LARGEST_IMAGE, "An image of shape %s is past the limit of %d samples",
          SHAPE_TEXT(&shape), LARGEST_IMAGE);
  if (!has_frames((Format)ctx->op->variant) && !(has_frames(decoding->format) && may_animate(ctx))) {
    REQUIRE(picture->frames == 1, "The image has %jd frames: use DecodeImage", picture->frames);
    shape_remove(&shape, 0);
  }
  TRY(op_alloc(ctx, 0, &shape));
  bool fits = dtype_size(OUT(0)->dtype) == (size_t)picture->sample_bytes;
  picture->pixels = fits ? OUT(0)->data : op_scratch(ctx, count, (size_t)picture->sample_bytes);
  TRY_ALLOC(picture->pixels);
  return OK;
}

static void widen_image(OpContext *ctx, const Picture *picture) {
  int64_t count = tensor_count(OUT(0));
  bool from_bytes = picture->sample_bytes == 1;
  convert_elements(ctx->run->threads, OUT(0)->dtype, OUT(0)->data, from_bytes ? DT_UINT8 : DT_UINT16,
                   picture->pixels, count);
  if (OUT(0)->dtype == DT_FLOAT)
    floats_with_scalar(BINARY_MUL, OUT(0)->data, OUT(0)->data, 1.0f / (from_bytes ? UINT8_MAX : UINT16_MAX),
                       count);
  else
    for (int64_t i = 0; i < count; i++) ((uint16_t *)OUT(0)->data)[i] <<= 8;
}

static Status *decode_in_module(Decoding *decoding, Str file) {
  OpContext *ctx = decoding->ctx;
  const Attrs *attrs = ctx->attrs;
  const CodecsModule *codecs = NULL;
  TRY(codecs_module_load(&codecs));
  if (decoding->format == PNG) return codecs->decode_png(file, &decoding->canvas);
  if (decoding->format == WEBP)
    return codecs->decode_webp(file, ctx->op->variant != ANY_FORMAT || may_animate(ctx), &decoding->canvas);
  if (decoding->format == GIF) {
    int channels = decoding->canvas.picture.channels;
    REQUIRE(channels == 0 || channels == 3, "A GIF decodes to 3 channels, not %d", channels);
    return codecs->decode_gif(file, ctx->op->variant != ANY_FORMAT || may_animate(ctx), &decoding->canvas);
  }
  JpegReading options = {
      (int)MAX(attr_int(attrs, "ratio"), 1), ctx->op->variant != JPEG || attr_bool(attrs, "fancy_upscaling"),
      attr_is(attrs, "dct_method", "INTEGER_ACCURATE"), attr_bool(attrs, "try_recover_truncated")};
  if (ctx->num_inputs > 1) TRY_ALLOC(options.window = op_indices(ctx, IN(1)));
  return codecs->decode_jpeg(file, &options, &decoding->canvas);
}

static Status *run_decode(OpContext *ctx) {
  Str file = tensor_str(IN(0), 0);
  Format format = format_of(file);
  REQUIRE(format, "Unknown image file format: it must be JPEG, PNG, GIF, WebP or BMP");
  REQUIRE(ctx->op->variant == ANY_FORMAT || (format == BMP) == (ctx->op->variant == BMP),
          "%s cannot decode this format: use DecodeImage", ctx->op->name);
  REQUIRE(ctx->num_inputs == 1 || format == JPEG, "%s can only decode a JPEG", ctx->op->name);
  Picture wanted = {.channels = (int)attr_int(ctx->attrs, "channels"), OUT(0)->dtype == DT_UINT8 ? 1 : 2};
  if (ctx->op->variant == GIF) wanted.channels = 3;
  Decoding decoding = {{wanted, allocate_image}, ctx, format};
  TRY(format == BMP ? decode_bmp(file, &decoding.canvas) : decode_in_module(&decoding, file));
  if (decoding.canvas.picture.pixels != OUT(0)->data) widen_image(ctx, &decoding.canvas.picture);
  return OK;
}

static Status *shape_jpeg_shape(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(3);
  return require_rank(ctx, 0, 0);
}

static Status *run_jpeg_shape(OpContext *ctx) {
  const CodecsModule *codecs = NULL;
  TRY(codecs_module_load(&codecs));
  Canvas canvas = {0};
  TRY(codecs->decode_jpeg(tensor_str(IN(0), 0), &(JpegReading){.header_only = true}, &canvas));
  tensor_set_int(OUT(0), 0, canvas.picture.height);
  tensor_set_int(OUT(0), 1, canvas.picture.width);
  tensor_set_int(OUT(0), 2, canvas.picture.channels);
  return OK;
}

// --- Encoding ---

static Status *shape_encode_jpeg(OpContext *ctx) {
  TRY(require_rank(ctx, 0, 3));
  if (ctx->num_inputs > 1) TRY(at_run_time(require_rank(ctx, 1, 0)));
  int64_t channels = tensor_dim(IN(0), 2);
  int64_t quality =
      ctx->num_inputs > 1 && value_is_known(ctx, 1) ? tensor_int(IN(1), 0) : attr_int(ctx->attrs, "quality");
  REQUIRE_AT_RUN_TIME(quality >= 0 && quality <= 100, "quality must be between 0 and 100, not %jd", quality);
  REQUIRE_AT_RUN_TIME((dims_compatible(channels, 1) && !attr_is(ctx->attrs, "format", "rgb")) ||
                          (dims_compatible(channels, 3) && !attr_is(ctx->attrs, "format", "grayscale")),
                      "A JPEG has 1 channel if grayscale and 3 if rgb, but the image has shape %s",
                      SHAPE_TEXT(IN_SHAPE(0)));
  return shape_scalars(ctx);
}

static Status *shape_encode_png(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 3, MAX_RANK));
  int64_t channels = tensor_dim(IN(0), -1), compression = attr_int(ctx->attrs, "compression");
  REQUIRE_AT_RUN_TIME(compression >= -1 && compression <= 9, "compression must be between -1 and 9, not %jd",
                      compression);
  REQUIRE_AT_RUN_TIME(channels && channels <= 4,
                      "A PNG has pixels of 1 to 4 channels, but the image has shape %s",
                      SHAPE_TEXT(IN_SHAPE(0)));
  REQUIRE_OR(INTERNAL, tensor_dim(IN(0), -3) && tensor_dim(IN(0), -2), "A PNG cannot be empty");
  if (tensor_rank(IN(0)) != UNKNOWN) *OUT_SHAPE(0) = shape_slice(IN_SHAPE(0), 0, tensor_rank(IN(0)) - 3);
  return OK;
}

static JpegWriting jpeg_options(const Attrs *attrs) {
  return (JpegWriting){.quality = (int)attr_int(attrs, "quality"),
                       .x_density = (int)attr_int(attrs, "x_density"),
                       .y_density = (int)attr_int(attrs, "y_density"),
                       .progressive = attr_bool(attrs, "progressive"),
                       .optimizes = attr_bool(attrs, "optimize_size"),
                       .downsamples_chroma = attr_bool(attrs, "chroma_downsampling"),
                       .in_centimetres = attr_is(attrs, "density_unit", "cm"),
                       .xmp = attr_str(attrs, "xmp_metadata")};
}

static Status *set_output(OpContext *ctx, int64_t index, const StrBuilder *bytes) {
  TRY_ALLOC(!bytes->failed);
  return tstring_set(tensor_at(OUT(0), index), builder_str(bytes));
}

static Status *run_encode(OpContext *ctx) {
  const CodecsModule *codecs = NULL;
  TRY(codecs_module_load(&codecs));
  Picture picture = {.frames = 1,
                     .height = tensor_dim(IN(0), -3),
                     .width = tensor_dim(IN(0), -2),
                     .channels = (int)tensor_dim(IN(0), -1),
                     .sample_bytes = (int)dtype_size(IN(0)->dtype)};
  int64_t size = picture.height * picture.width * picture.channels;
  REQUIRE(size <= LARGEST_IMAGE, "An image of shape %s is past the limit of %d samples",
          SHAPE_TEXT(IN_SHAPE(0)), LARGEST_IMAGE);
  JpegWriting options = jpeg_options(ctx->attrs);
  if (ctx->num_inputs > 1)
    options = (JpegWriting){
        .quality = (int)tensor_int(IN(1), 0), .x_density = 300, .y_density = 300, .downsamples_chroma = true};
  for (int64_t i = 0; i < tensor_count(OUT(0)); i++) {
    SCOPED(builder_free) StrBuilder file = {0};
    picture.pixels = tensor_at(IN(0), i * size);
    TRY(ctx->op->variant == JPEG
            ? codecs->encode_jpeg(&picture, &options, &file)
            : codecs->encode_png(&picture, (int)attr_int(ctx->attrs, "compression"), &file));
    TRY(set_output(ctx, i, &file));
  }
  return OK;
}

static Status *run_decompress(OpContext *ctx) {
  if (attr_is(ctx->attrs, "compression_type", ""))
    return copy_elements(DT_STRING, OUT(0)->data, IN(0)->data, tensor_count(IN(0)));
  bool is_gzip = attr_is(ctx->attrs, "compression_type", "GZIP");
  REQUIRE(is_gzip || attr_is(ctx->attrs, "compression_type", "ZLIB"),
          "compression_type must be empty, ZLIB or GZIP");
  const CodecsModule *codecs = NULL;
  TRY(codecs_module_load(&codecs));
  for (int64_t i = 0; i < tensor_count(IN(0)); i++) {
    SCOPED(builder_free) StrBuilder bytes = {0};
    TRY(codecs->decompress(tensor_str(IN(0), i), is_gzip, &bytes));
    TRY(set_output(ctx, i, &bytes));
  }
  return OK;
}

#define DECODE_OP(name, format) {name, shape_decode, run_decode, 0, OP_OWN_OUTPUTS, format}

OP_FAMILY(codec_ops,  //
          DECODE_OP("DecodeImage", ANY_FORMAT), DECODE_OP("DecodeJpeg", JPEG),
          DECODE_OP("DecodeAndCropJpeg", JPEG), DECODE_OP("DecodePng", PNG), DECODE_OP("DecodeGif", GIF),
          DECODE_OP("DecodeBmp", BMP), {"ExtractJpegShape", shape_jpeg_shape, run_jpeg_shape},
          {"EncodeJpeg", shape_encode_jpeg, run_encode, .variant = JPEG},
          {"EncodePng", shape_encode_png, run_encode, .variant = PNG},
          {"DecodeCompressed", shape_unchanged, run_decompress}, DECODE_OP("DecodeWebP", WEBP),
          {"EncodeJpegVariableQuality", shape_encode_jpeg, run_encode, .variant = JPEG});
