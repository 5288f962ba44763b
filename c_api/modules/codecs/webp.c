// WebP files, still or animated.
#include <webp/decode.h>
#include <webp/demux.h>

#include "modules/codecs/codecs.h"

DEFINE_SCOPED(WebPAnimDecoder, WebPAnimDecoderDelete)

static Status *damaged(void) {
  return host->fail(INVALID_ARGUMENT, "Invalid WebP image: it is damaged or cut short");
}

static Status *decode_animation(Str file, bool all_frames, Canvas *canvas) {
  Picture *picture = &canvas->picture;
  WebPData data = {(const uint8_t *)file.data, file.size};
  WebPDemuxer *demuxer = WebPDemux(&data);
  if (!demuxer) return damaged();
  if (all_frames) picture->frames = WebPDemuxGetI(demuxer, WEBP_FF_FRAME_COUNT);
  WebPDemuxDelete(demuxer);
  // First, since this checks the size, and the decoder allocates two frames.
  TRY(canvas->allocate(canvas));
  SCOPED(WebPAnimDecoderDelete_scoped) WebPAnimDecoder *decoder = WebPAnimDecoderNew(&data, NULL);
  for (int64_t frame = 0; frame < picture->frames; frame++) {
    uint8_t *pixels = NULL;
    if (!decoder || !WebPAnimDecoderGetNext(decoder, &pixels, &(int){0})) return damaged();
    memcpy(picture_row(picture, frame * picture->height), pixels,
           (size_t)picture->height * row_bytes(picture));
  }
  return OK;
}

Status *decode_webp(Str file, bool all_frames, Canvas *canvas) {
  const uint8_t *bytes = (const uint8_t *)file.data;
  Picture *picture = &canvas->picture;
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(bytes, file.size, &features) != VP8_STATUS_OK) return damaged();
  int channels = features.has_alpha || features.has_animation ? 4 : 3;
  if (picture->channels && picture->channels != channels)
    return host->fail(INVALID_ARGUMENT, "This WebP image decodes to %d channels, not %d", channels,
                      picture->channels);
  *picture = (Picture){.frames = 1,
                       .height = features.height,
                       .width = features.width,
                       .channels = channels,
                       .sample_bytes = 1};
  if (features.has_animation) return decode_animation(file, all_frames, canvas);
  TRY(canvas->allocate(canvas));
  size_t stride = row_bytes(picture);
  bool is_decoded = (channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(
      bytes, file.size, picture->pixels, (size_t)picture->height * stride, (int)stride);
  return is_decoded ? OK : damaged();
}
