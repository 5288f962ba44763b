// PNG files. The library reports errors by a long jump, so all state lives in the caller of the function that
// sets the jump.
#include <png.h>

#include "modules/codecs/codecs.h"

typedef struct Codec {
  png_structp png;
  png_infop info;
  Status *failure;
} Codec;

static void escape(png_structp png, const char *message) {
  Codec *session = png_get_error_ptr(png);
  session->failure = host->fail(INVALID_ARGUMENT, "Invalid PNG image: %s", message);
  png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message) {}

static void read_bytes(png_structp png, png_bytep into, size_t size) {
  if (take_bytes(png_get_io_ptr(png), into, size) < size) png_error(png, "the file is cut short");
}

static void choose_transforms(const Codec *s, Picture *picture) {
  int type = png_get_color_type(s->png, s->info);
  bool has_transparency = png_get_valid(s->png, s->info, PNG_INFO_tRNS);
  if (!picture->channels)
    picture->channels =
        type == PNG_COLOR_TYPE_PALETTE ? 3 + has_transparency : png_get_channels(s->png, s->info);
  png_set_expand(s->png);
  if (picture->channels % 2)
    png_set_strip_alpha(s->png);
  else
    png_set_add_alpha(s->png, UINT16_MAX, PNG_FILLER_AFTER);
  if (picture->channels > 2)
    png_set_gray_to_rgb(s->png);
  else if (type & PNG_COLOR_MASK_COLOR)
    png_set_rgb_to_gray(s->png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (picture->sample_bytes == 1)
    png_set_strip_16(s->png);
  else
    png_set_swap(s->png);
}

// Each byte becomes two of its value, so that 255 is 65535.
static void widen_samples(const Picture *picture) {
  for (int64_t y = 0; y < picture->height; y++) {
    uint8_t *row = picture_row(picture, y);
    for (size_t i = row_bytes(picture); i-- > 0;) row[i] = row[i / 2];
  }
}

static Status *read_image(const Codec *s, Canvas *canvas) {
  Picture *picture = &canvas->picture;
  png_read_info(s->png, s->info);
  picture->frames = 1;
  picture->height = png_get_image_height(s->png, s->info);
  picture->width = png_get_image_width(s->png, s->info);
  choose_transforms(s, picture);
  int passes = png_set_interlace_handling(s->png);
  png_read_update_info(s->png, s->info);
  if (png_get_channels(s->png, s->info) != picture->channels)
    png_error(s->png, "its channels cannot be converted");
  TRY(canvas->allocate(canvas));
  while (passes--)
    for (int64_t y = 0; y < picture->height; y++) png_read_row(s->png, picture_row(picture, y), NULL);
  png_read_end(s->png, s->info);
  if (png_get_rowbytes(s->png, s->info) < row_bytes(picture)) widen_samples(picture);
  return OK;
}

static Status *read_guarded(Codec *s, Str *file, Canvas *canvas) {
  if (setjmp(png_jmpbuf(s->png))) return s->failure;
  png_set_read_fn(s->png, file, read_bytes);
  return read_image(s, canvas);
}

Status *decode_png(Str file, Canvas *canvas) {
  Codec s = {png_create_read_struct(PNG_LIBPNG_VER_STRING, &s, escape, ignore_warning)};
  s.info = png_create_info_struct(s.png);
  Status *status = s.info ? read_guarded(&s, &file, canvas) : host->out_of_memory();
  png_destroy_read_struct(&s.png, &s.info, NULL);
  return status;
}

static void write_bytes(png_structp png, png_bytep bytes, size_t size) {
  host->builder_append(png_get_io_ptr(png), bytes, size);
}
static void flush_nothing(png_structp png) {}

static void write_image(const Codec *s, const Picture *picture, int compression) {
  static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                              PNG_COLOR_TYPE_RGB_ALPHA};
  png_set_compression_level(s->png, compression);
  png_set_IHDR(s->png, s->info, (png_uint_32)picture->width, (png_uint_32)picture->height,
               8 * picture->sample_bytes, types[picture->channels - 1], PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(s->png, s->info);
  png_set_swap(s->png);
  for (int64_t y = 0; y < picture->height; y++) png_write_row(s->png, picture_row(picture, y));
  png_write_end(s->png, NULL);
}

static Status *write_guarded(Codec *s, const Picture *picture, int compression, StrBuilder *file) {
  if (setjmp(png_jmpbuf(s->png))) return s->failure;
  png_set_write_fn(s->png, file, write_bytes, flush_nothing);
  write_image(s, picture, compression);
  return OK;
}

Status *encode_png(const Picture *picture, int compression, StrBuilder *file) {
  Codec s = {png_create_write_struct(PNG_LIBPNG_VER_STRING, &s, escape, ignore_warning)};
  s.info = png_create_info_struct(s.png);
  Status *status = s.info ? write_guarded(&s, picture, compression, file) : host->out_of_memory();
  png_destroy_write_struct(&s.png, &s.info);
  return status;
}
