add_module(codecs HEADERS jpeglib.h png.h gif_lib.h webp/demux.h zlib.h
  LIBRARIES jpeg png|libpng gif webp|libwebp webpdemux|libwebpdemux z)
