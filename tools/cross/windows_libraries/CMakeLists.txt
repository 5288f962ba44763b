# The modules' libraries of which conda-forge has no build for Windows that MinGW can link: those in C++, and
# giflib. They become static libraries, from Debian's sources in SOURCES.
cmake_minimum_required(VERSION 3.20)
project(windows_libraries LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)
add_compile_options(-O2 -w -DNDEBUG -fvisibility=hidden -ffunction-sections -fdata-sections)

function(add_from name folder)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  file(GLOB sources ${ARGN})
  list(FILTER sources EXCLUDE REGEX "(_test|_main|_trainer)[.]cc$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PRIVATE ${folder})
  install(TARGETS ${name})
endfunction()

add_from(gif ${SOURCES}/giflib dgif_lib.c gif_err.c gifalloc.c openbsd-reallocarray.c)
install(FILES ${SOURCES}/giflib/gif_lib.h TYPE INCLUDE)

# Debian's source leaves out the generated tables. They are made from its package unicode-data.
execute_process(COMMAND make REBUILD_TABLES=1 re2/perl_groups.cc re2/unicode_casefold.cc re2/unicode_groups.cc
  WORKING_DIRECTORY ${SOURCES}/re2 COMMAND_ERROR_IS_FATAL ANY)
add_from(re2 ${SOURCES}/re2 re2/*.cc util/rune.cc util/strutil.cc)
install(DIRECTORY ${SOURCES}/re2/re2 TYPE INCLUDE FILES_MATCHING PATTERN *.h)

set(pieces ${SOURCES}/sentencepiece)
add_from(sentencepiece ${pieces} src/*_model.cc src/model_*.cc src/error.cc src/filesystem.cc src/normalizer.cc
  src/sentencepiece_processor.cc src/util.cc src/builtin_pb/*.cc third_party/protobuf-lite/*.cc
  third_party/absl/flags/flag.cc)
configure_file(${pieces}/config.h.in config.h)
target_include_directories(sentencepiece PRIVATE ${PROJECT_BINARY_DIR} ${pieces}/src ${pieces}/src/builtin_pb
  ${pieces}/third_party/protobuf-lite)
install(FILES ${pieces}/src/sentencepiece_processor.h TYPE INCLUDE)

# Of ICU's 30 MB of data, the text module needs two tables. The rest of what it uses is in the code.
set(icu ${SOURCES}/icu/source)
find_program(ICUPKG icupkg PATHS /usr/sbin REQUIRED)
find_program(GENCCODE genccode PATHS /usr/sbin REQUIRED)
file(GLOB all_data ${icu}/data/in/icudt*l.dat)
get_filename_component(data ${all_data} NAME_WE)
string(REGEX REPLACE "l$" "" symbol ${data})
add_custom_command(OUTPUT ${data}_dat.c
  COMMAND ${ICUPKG} -s ${icu}/data/in -a nfkc.nrm new ${data}.dat
  COMMAND ${ICUPKG} -s ${icu}/data/in -a nfkc_cf.nrm ${data}.dat
  COMMAND ${GENCCODE} ${data}.dat)
set(icu_files appendable bmpset bytesinkutil bytestream bytestrie charstr cmemory cstring edits
  loadednormalizer2impl localebuilder locid loclikely locmap normalizer2 normalizer2impl patternprops propname putil
  resource stringpiece uarrsort ucase ucasemap uchar ucln_cmn ucmndata ucol_swp ucptrie udata udatamem udataswp uenum
  uhash uinvchar uloc uloc_keytype uloc_tag umapfile umath umutablecptrie umutex unifilt unifunct uniset unisetspan
  unistr uobject uresbund uresdata uscript_props ustrcase ustrcase_locale ustrenum ustring ustrtrns utf_impl util
  utrace utrie2 utrie_swap utypes uvector wintz)
list(TRANSFORM icu_files APPEND .cpp)
add_from(icuuc ${icu}/common ${icu_files})
target_sources(icuuc PRIVATE ${data}_dat.c)
set_source_files_properties(${data}_dat.c PROPERTIES COMPILE_OPTIONS "-includeuchar.h;-D${data}_dat=${symbol}_dat")
target_compile_definitions(icuuc PRIVATE U_COMMON_IMPLEMENTATION U_STATIC_IMPLEMENTATION U_ENABLE_DYLOAD=0
  UCONFIG_NO_FILE_IO UCONFIG_NO_LEGACY_CONVERSION UCONFIG_NO_IDNA UCONFIG_NO_SERVICE)
install(DIRECTORY ${icu}/common/unicode TYPE INCLUDE)
