# Since 2023, RE2's header also calls Abseil, whose libraries pkg-config names.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(RE2 QUIET re2)
endif()
if(WIN32)
  set(icu_options -DU_STATIC_IMPLEMENTATION)
endif()
add_module(text HEADERS re2/re2.h unicode/normalizer2.h LIBRARIES re2 icuuc FLAGS ${RE2_LDFLAGS}
  OPTIONS ${icu_options})
