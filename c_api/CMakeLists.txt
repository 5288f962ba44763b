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
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Integer kernels wrap as stock's do, and tensors are viewed through several element types. A product
# is fused with a sum only where the code says so, or ops would round differently on ARM.
add_compile_options(-fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections
  -Wall -Wextra -Wshadow -Wvla $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>
  -Wno-unused-parameter -Wno-missing-field-initializers $<$<BOOL:${TFC_WERROR}>:-Werror>)
# GCC clears and copies structs with `rep` instructions, which are slow to start.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-mstringop-strategy=libcall)
endif()
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/../include ${PROJECT_BINARY_DIR}/generated)

set(patterns base proto core ops graph stablehlo autodiff compiler runtime saved_model plugin cluster api)
list(TRANSFORM patterns APPEND "/*.c")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX "/c_api/base/(compat|darwin|linux|posix|windows)/[^/]+$")
add_library(tensorflow SHARED ${sources})
set_source_files_properties(api/version.c PROPERTIES COMPILE_DEFINITIONS TFC_VERSION="${PROJECT_VERSION}")

string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
include(cmake/systems/${system}.cmake)
list(TRANSFORM base_folders REPLACE ".+" "base/\\0/*.c")
file(GLOB system_sources CONFIGURE_DEPENDS ${base_folders})
target_sources(tensorflow PRIVATE ${system_sources})

# Each part adds its own sources, generated files or targets.
file(GLOB parts CONFIGURE_DEPENDS cmake/*.cmake)
foreach(part ${parts})
  include(${part})
endforeach()
