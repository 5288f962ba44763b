# For Clang with MinGW-w64's headers, and the Universal C Runtime. GCC does not align the stack for AVX here.
if(NOT MINGW OR NOT CMAKE_C_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "The library for Windows is built by Clang with MinGW-w64: see `make dist-windows`")
endif()

set(base_folders windows compat)
set(CMAKE_SHARED_MODULE_PREFIX "")
set_target_properties(tensorflow PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
# MinGW's printf writes NaN as glibc does, where Microsoft's writes "-nan(ind)".
add_compile_definitions(TF_COMPILE_LIBRARY __USE_MINGW_ANSI_STDIO=1)
set(system_options $<$<COMPILE_LANGUAGE:C>:-include${PROJECT_SOURCE_DIR}/base/compat/libc.h>)
target_compile_options(tensorflow PRIVATE ${system_options})
add_compile_options(${system_options})
target_link_libraries(tensorflow PRIVATE api-ms-win-core-synch-l1-2-0 ws2_32)
target_link_options(tensorflow PRIVATE LINKER:--gc-sections)
