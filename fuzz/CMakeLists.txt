# The fuzzer: the library's own objects and the targets of this folder, in one program. It needs clang.
cmake_minimum_required(VERSION 3.18)
project(pytfc_fuzz LANGUAGES C)

# Casts of floats out of range give what the CPU gives, as in stock. Pointer checks would flag NULL + 0.
set(CMAKE_BUILD_TYPE None)
set(CMAKE_C_FLAGS "-O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,undefined,fuzzer-no-link \
-fno-sanitize=float-cast-overflow,pointer-overflow -fno-sanitize-recover=all -fno-sanitize-coverage=stack-depth")
set(CMAKE_CXX_FLAGS "${CMAKE_C_FLAGS} -fno-sanitize=vptr,function")  # Those two need a C++ runtime in the program.
add_subdirectory(../c_api core EXCLUDE_FROM_ALL)

get_target_property(compute_objects tensorflow SOURCES)
list(FILTER compute_objects INCLUDE REGEX TARGET_OBJECTS)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(fuzzer ${sources} $<TARGET_OBJECTS:tensorflow> ${compute_objects})
target_compile_definitions(fuzzer PRIVATE _GNU_SOURCE)
target_compile_options(fuzzer PRIVATE -Wall -fwrapv -fno-strict-aliasing -fno-sanitize=fuzzer-no-link)
target_include_directories(fuzzer PRIVATE ../c_api ../include)
target_link_libraries(fuzzer PRIVATE -fsanitize=fuzzer m)

# See surroundings.c.
foreach(name malloc calloc realloc posix_memalign crc32c_matches confinement_check_read confinement_check_write)
  target_link_options(fuzzer PRIVATE LINKER:--wrap=${name})
endforeach()

# It finds the modules beside itself. The one for gRPC is left out.
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY core/lib)
foreach(module codecs linalg sentencepiece text)
  if(TARGET pytfc_${module})
    add_dependencies(fuzzer pytfc_${module})
  endif()
endforeach()
