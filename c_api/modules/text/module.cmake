add_module(text HEADERS pcre2.h utf8proc.h LIBRARIES pcre2-8 utf8proc)
