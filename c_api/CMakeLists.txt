cmake_minimum_required(VERSION 3.18)
project(pytfc VERSION 0.2.0 LANGUAGES C)

option(TFC_WERROR "Treat compiler warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Integer kernels wrap as stock's do, and tensors are viewed through several element types.
add_compile_options(-fwrapv -fno-strict-aliasing -fno-math-errno -ffunction-sections -fdata-sections
  -Wall -Wextra -Wshadow -Wvla $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>
  -Wno-unused-parameter -Wno-missing-field-initializers $<$<BOOL:${TFC_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/../include ${PROJECT_BINARY_DIR}/generated)

set(patterns base proto core ops graph stablehlo autodiff compiler runtime saved_model plugin cluster api)
list(TRANSFORM patterns APPEND "/*.c")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
add_library(tensorflow SHARED ${sources})
set_target_properties(tensorflow PROPERTIES SOVERSION 2)
set_source_files_properties(api/version.c PROPERTIES COMPILE_DEFINITIONS TFC_VERSION="${PROJECT_VERSION}")
find_package(Threads REQUIRED)
target_link_libraries(tensorflow PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tensorflow PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:--gc-sections)
if(NOT CMAKE_C_FLAGS MATCHES "sanitize")
  target_link_options(tensorflow PRIVATE LINKER:--no-undefined)
endif()

# Each part adds its own sources, generated files or targets.
file(GLOB parts CONFIGURE_DEPENDS cmake/*.cmake)
foreach(part ${parts})
  include(${part})
endforeach()
