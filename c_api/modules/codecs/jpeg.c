// JPEG files. The library reports errors by a long jump, so all state lives in the caller of the function
// that sets the jump.
#include <setjmp.h>
#include <stdio.h>

#include "modules/codecs/codecs.h"

// After stdio.h, which it needs.
#include <jpeglib.h>
// Last, since the codes of its messages depend on the version that jpeglib.h defines.
#include <jerror.h>

enum { MOST_SCANS = 500, CHUNK = 4096 };  // Each scan is a pass over the image, however few its bytes.

typedef struct Errors {
  struct jpeg_error_mgr manager;
  jmp_buf escape;
  bool tolerates_end;
} Errors;

static void escape(j_common_ptr codec) { longjmp(((Errors *)codec->err)->escape, 1); }

static void note_warning(j_common_ptr codec, int level) {
  if (codec->err->msg_code == JWRN_JPEG_EOF && !((Errors *)codec->err)->tolerates_end) escape(codec);
}

static struct jpeg_error_mgr *catch_errors(Errors *errors) {
  jpeg_std_error(&errors->manager);
  errors->manager.error_exit = escape;
  errors->manager.emit_message = note_warning;
  return &errors->manager;
}

static Status *failure(j_common_ptr codec, const char *action) {
  if (codec->err->msg_code == JERR_OUT_OF_MEMORY) return host->out_of_memory();
  char message[JMSG_LENGTH_MAX];
  codec->err->format_message(codec, message);
  return host->fail(INVALID_ARGUMENT, "Cannot %s the JPEG image: %s", action, message);
}

static void limit_scans(j_common_ptr codec) {
  if (((j_decompress_ptr)codec)->input_scan_number > MOST_SCANS)
    ERREXIT1(codec, JERR_BAD_SCAN_SCRIPT, MOST_SCANS);
}

// Adobe's programs store inks inverted.
static void convert_inks(uint8_t *out, const uint8_t *inks, int64_t count, int channels, bool inverted) {
  for (int flip = inverted ? 0 : 255; count > 0; count--, inks += 4, out += channels) {
    int rgb[3];
    for (int c = 0; c < 3; c++) rgb[c] = (inks[c] ^ flip) * (inks[3] ^ flip) / 255;
    if (channels == 1) rgb[0] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
    for (int c = 0; c < channels; c++) out[c] = (uint8_t)rgb[c];
  }
}

static Status *read_rows(j_decompress_ptr codec, const int64_t *window, Canvas *canvas) {
  Picture *picture = &canvas->picture;
  int64_t top = window[0], left = window[1];
  picture->height = window[2];
  picture->width = window[3];
  if (top < 0 || left < 0 || picture->height <= 0 || picture->width <= 0 ||
      top + picture->height > codec->output_height || left + picture->width > codec->output_width)
    return host->fail(INVALID_ARGUMENT,
                      "The crop window is not inside the image, which is %u high and %u wide",
                      codec->output_height, codec->output_width);
  TRY(canvas->allocate(canvas));
  jpeg_start_decompress(codec);
  JSAMPARRAY line = codec->mem->alloc_sarray((j_common_ptr)codec, JPOOL_IMAGE, 4 * codec->output_width, 1);
  JDIMENSION first = (JDIMENSION)left;  // Moves back to the edge of a block.
  jpeg_crop_scanline(codec, &first, &(JDIMENSION){(JDIMENSION)picture->width});
  left -= first;
  if (top) jpeg_skip_scanlines(codec, (JDIMENSION)top);
  for (int64_t y = 0; y < picture->height; y++) {
    jpeg_read_scanlines(codec, line, 1);

    if (codec->out_color_space == JCS_CMYK)
      convert_inks(picture_row(picture, y), *line + 4 * left, picture->width, picture->channels,
                   codec->saw_Adobe_marker);
    else
      memcpy(picture_row(picture, y), *line + left * picture->channels, row_bytes(picture));
  }
  return OK;
}

static Status *read_image(j_decompress_ptr codec, const JpegReading *options, Canvas *canvas) {
  Picture *picture = &canvas->picture;
  jpeg_read_header(codec, TRUE);
  if (options->header_only) {
    *picture = (Picture){1, codec->image_height, codec->image_width, codec->num_components};
    return OK;
  }
  *picture =
      (Picture){1, .channels = picture->channels ? picture->channels : MIN(codec->num_components, 3), 1};
  if (picture->channels != 1 && picture->channels != 3)
    return host->fail(INVALID_ARGUMENT, "A JPEG image decodes to 1 or 3 channels, not %d", picture->channels);
  if (codec->out_color_space != JCS_CMYK)
    codec->out_color_space = picture->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  codec->do_fancy_upsampling = options->fancy_upscaling;
  codec->scale_denom = (unsigned)options->ratio;
  codec->dct_method = options->accurate ? JDCT_ISLOW : JDCT_IFAST;
  jpeg_calc_output_dimensions(codec);
  return read_rows(
      codec, options->window ? options->window : (int64_t[]){0, 0, codec->output_height, codec->output_width},
      canvas);
}

static Status *read_guarded(j_decompress_ptr codec, Str file, const JpegReading *options, Canvas *canvas) {
  if (setjmp(((Errors *)codec->err)->escape)) return failure((j_common_ptr)codec, "decode");
  jpeg_create_decompress(codec);
  codec->progress = &(struct jpeg_progress_mgr){.progress_monitor = limit_scans};
  jpeg_mem_src(codec, (const unsigned char *)file.data, file.size);
  return read_image(codec, options, canvas);
}

Status *decode_jpeg(Str file, const JpegReading *options, Canvas *canvas) {
  Errors errors = {.tolerates_end = options->recovers_truncated};
  SCOPED(jpeg_destroy_decompress) struct jpeg_decompress_struct codec = {.err = catch_errors(&errors)};
  return read_guarded(&codec, file, options, canvas);
}

typedef struct Sink {
  struct jpeg_destination_mgr manager;
  StrBuilder *file;
  JOCTET chunk[CHUNK];
} Sink;

static void start_chunk(j_compress_ptr codec) {
  codec->dest->next_output_byte = ((Sink *)codec->dest)->chunk;
  codec->dest->free_in_buffer = CHUNK;
}

static void end_chunk(j_compress_ptr codec) {
  Sink *sink = (Sink *)codec->dest;
  host->builder_append(sink->file, sink->chunk, CHUNK - sink->manager.free_in_buffer);
}

static boolean next_chunk(j_compress_ptr codec) {
  codec->dest->free_in_buffer = 0;
  end_chunk(codec);
  start_chunk(codec);
  return TRUE;
}

static void write_xmp(j_compress_ptr codec, Str xmp) {
  static const char space[] = "http://ns.adobe.com/xap/1.0/";
  jpeg_write_m_header(codec, JPEG_APP0 + 1, (unsigned)MIN(sizeof space + xmp.size, UINT16_MAX));
  for (size_t i = 0; i < sizeof space + xmp.size; i++)
    jpeg_write_m_byte(codec, i < sizeof space ? space[i] : xmp.data[i - sizeof space]);
}

static void write_image(j_compress_ptr codec, const Picture *picture, const JpegWriting *options) {
  codec->image_height = (JDIMENSION)picture->height;
  codec->image_width = (JDIMENSION)picture->width;
  codec->input_components = picture->channels;
  codec->in_color_space = picture->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(codec);
  codec->optimize_coding = options->optimizes;
  codec->density_unit = 1 + options->in_centimetres;
  codec->X_density = (UINT16)options->x_density;
  codec->Y_density = (UINT16)options->y_density;
  jpeg_set_quality(codec, options->quality, TRUE);
  if (options->progressive) jpeg_simple_progression(codec);
  if (!options->downsamples_chroma) {
    codec->comp_info[0].h_samp_factor = 1;
    codec->comp_info[0].v_samp_factor = 1;
  }
  jpeg_start_compress(codec, TRUE);
  if (options->xmp.size) write_xmp(codec, options->xmp);
  for (int64_t y = 0; y < picture->height; y++)
    jpeg_write_scanlines(codec, &(JSAMPROW){picture_row(picture, y)}, 1);
  jpeg_finish_compress(codec);
}

static Status *write_guarded(j_compress_ptr codec, Sink *sink, const Picture *picture,
                             const JpegWriting *options) {
  if (setjmp(((Errors *)codec->err)->escape)) return failure((j_common_ptr)codec, "encode");
  jpeg_create_compress(codec);
  codec->dest = &sink->manager;
  write_image(codec, picture, options);
  return OK;
}

Status *encode_jpeg(const Picture *picture, const JpegWriting *options, StrBuilder *file) {
  Errors errors = {0};
  Sink sink = {{.init_destination = start_chunk, next_chunk, end_chunk}, file};
  SCOPED(jpeg_destroy_compress) struct jpeg_compress_struct codec = {.err = catch_errors(&errors)};
  return write_guarded(&codec, &sink, picture, options);
}
