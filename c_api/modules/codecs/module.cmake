add_module(codecs HEADERS jpeglib.h png.h gif_lib.h zlib.h LIBRARIES jpeg png gif z)
