// GIF files. One pass measures the frames without decompressing them, and a second draws each over the last.
#include <gif_lib.h>

#include "modules/codecs/codecs.h"

typedef struct Reader {
  Str rest;
  GifFileType *gif;
  int transparent;  // For the next frame.
  GifPixelType *line;
} Reader;

static void reader_free(Reader *reader) {
  if (reader->gif) DGifCloseFile(reader->gif, NULL);
  host->mem_free(reader->line);
}

static int read_bytes(GifFileType *gif, GifByteType *into, int size) {
  return (int)take_bytes(gif->UserData, into, (size_t)size);
}

static Status *failure(int error) {
  if (error == D_GIF_ERR_NOT_ENOUGH_MEM) return host->out_of_memory();
  const char *cause = GifErrorString(error);
  return host->fail(INVALID_ARGUMENT, "Invalid GIF image: %s", cause ? cause : "it is damaged");
}

static bool read_extension(Reader *reader) {
  int kind = 0;
  GifByteType *block = NULL;
  GraphicsControlBlock control;
  if (!DGifGetExtension(reader->gif, &kind, &block)) return false;
  if (block && kind == GRAPHICS_EXT_FUNC_CODE && DGifExtensionToGCB(block[0], block + 1, &control))
    reader->transparent = control.TransparentColor;
  while (block)
    if (!DGifGetExtensionNext(reader->gif, &block)) return false;
  return true;
}

static Status *measure_frame(Reader *reader, Picture *picture, int64_t frame) {
  picture->frames = frame + 1;
  picture->height = MAX(picture->height, reader->gif->Image.Height);
  picture->width = MAX(picture->width, reader->gif->Image.Width);
  GifByteType *block = NULL;
  bool ok = DGifGetCode(reader->gif, &(int){0}, &block);
  while (ok && block) ok = DGifGetCodeNext(reader->gif, &block);
  return ok ? OK : failure(reader->gif->Error);
}

static Status *draw_line(Reader *reader, const Picture *picture, int64_t frame, int y) {
  const GifImageDesc *image = &reader->gif->Image;
  const ColorMapObject *colours = image->ColorMap ? image->ColorMap : reader->gif->SColorMap;
  if (!colours) return failure(D_GIF_ERR_NO_COLOR_MAP);
  if (!DGifGetLine(reader->gif, reader->line, image->Width)) return failure(reader->gif->Error);
  if (image->Top + y >= picture->height) return OK;
  uint8_t *row = picture_row(picture, frame * picture->height + image->Top + y);
  for (int64_t x = 0; x < MIN(image->Width, picture->width - image->Left); x++) {
    int index = reader->line[x];
    if (index == reader->transparent) continue;
    if (index >= colours->ColorCount) return failure(D_GIF_ERR_IMAGE_DEFECT);
    memcpy(row + 3 * (image->Left + x), &colours->Colors[index], 3);
  }
  return OK;
}

static Status *draw_frame(Reader *reader, Picture *picture, int64_t frame) {
  static const int starts[] = {0, 4, 2, 1}, steps[] = {8, 8, 4, 2};
  const GifImageDesc *image = &reader->gif->Image;
  size_t size = (size_t)picture->height * row_bytes(picture);
  uint8_t *pixels = picture_row(picture, frame * picture->height);
  if (frame)
    memcpy(pixels, pixels - size, size);
  else
    memset(pixels, 0, size);
  for (int pass = 0; pass < (image->Interlace ? 4 : 1); pass++)
    for (int y = starts[pass]; y < image->Height; y += image->Interlace ? steps[pass] : 1)
      TRY(draw_line(reader, picture, frame, y));
  return OK;
}

static Status *visit_frames(Str file, int64_t most, Picture *picture, __typeof__(draw_frame) *visit) {
  SCOPED(reader_free) Reader reader = {file, .transparent = NO_TRANSPARENT_COLOR};
  int error = 0;
  reader.gif = DGifOpen(&reader.rest, read_bytes, &error);
  if (!reader.gif) return failure(error);
  reader.line = host->mem_alloc((size_t)picture->width);
  if (!reader.line) return host->out_of_memory();
  for (int64_t frame = 0; frame < most;) {
    if (frame && !reader.rest.size) return OK;  // Some encoders leave out the trailer.
    GifRecordType type;
    if (!DGifGetRecordType(reader.gif, &type)) return failure(reader.gif->Error);
    if (type == TERMINATE_RECORD_TYPE) return frame ? OK : failure(D_GIF_ERR_NO_IMAG_DSCR);
    if (!(type == EXTENSION_RECORD_TYPE ? read_extension(&reader) : DGifGetImageDesc(reader.gif)))
      return failure(reader.gif->Error);
    if (type == EXTENSION_RECORD_TYPE) continue;
    if (!reader.gif->Image.Width || !reader.gif->Image.Height) return failure(D_GIF_ERR_IMAGE_DEFECT);
    TRY(visit(&reader, picture, frame++));
    reader.transparent = NO_TRANSPARENT_COLOR;
  }
  return OK;
}

Status *decode_gif(Str file, bool all_frames, Canvas *canvas) {
  Picture *picture = &canvas->picture;
  *picture = (Picture){.channels = 3, 1};
  TRY(visit_frames(file, INT64_MAX, picture, measure_frame));
  if (!all_frames) picture->frames = 1;
  TRY(canvas->allocate(canvas));
  return visit_frames(file, picture->frames, picture, draw_frame);
}
