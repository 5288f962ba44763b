# compute/ is optimised in every kind of build, and its NAME_loops.c files are compiled once for each instruction set.
option(TFC_OPTIMISE_KERNELS "Turn this off only to check that the library links" ON)
set(compute_options $<$<BOOL:${TFC_OPTIMISE_KERNELS}>:-O2> -fno-trapping-math -fopenmp-simd)
file(GLOB_RECURSE compute_sources CONFIGURE_DEPENDS compute/*.c)
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS compute/*_loops.c)
list(REMOVE_ITEM compute_sources ${simd_sources})
add_library(compute OBJECT ${compute_sources})
target_compile_options(compute PRIVATE ${compute_options})
target_sources(tensorflow PRIVATE $<TARGET_OBJECTS:compute>)

# Fully instrumented and optimised, each file of vector loops would take minutes to compile.
if(CMAKE_C_FLAGS MATCHES "sanitize")
  set(sanitized_options -O1 -fno-sanitize=undefined
    "$<$<C_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0;-fno-sanitize-address-use-after-scope>"
    "$<$<C_COMPILER_ID:Clang>:-w;-fno-sanitize=fuzzer-no-link;-mllvm;-asan-instrumentation-with-call-threshold=0>")
endif()

function(add_instruction_set name)
  string(TOUPPER ${name} upper)
  add_library(compute_${name} OBJECT ${simd_sources})
  target_compile_definitions(compute_${name} PRIVATE SIMD_NAME=${name} SIMD_${upper})
  target_compile_options(compute_${name} PRIVATE ${compute_options} ${sanitized_options} ${ARGN})
  target_sources(tensorflow PRIVATE $<TARGET_OBJECTS:compute_${name}>)
  # One entry for each file is enough for editors and linters.
  if(NOT name STREQUAL "baseline")
    set_target_properties(compute_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endfunction()

# The int8 loops have one more form: that of an instruction set with dot products of bytes.
function(add_byte_dots name)
  add_library(compute_byte_dots OBJECT compute/narrow/int8_loops.c)
  target_compile_definitions(compute_byte_dots PRIVATE SIMD_BYTE_DOTS
    $<TARGET_PROPERTY:compute_${name},COMPILE_DEFINITIONS>)
  target_compile_options(compute_byte_dots PRIVATE $<TARGET_PROPERTY:compute_${name},COMPILE_OPTIONS> ${ARGN})
  set_target_properties(compute_byte_dots PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_sources(tensorflow PRIVATE $<TARGET_OBJECTS:compute_byte_dots>)
endfunction()

add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_options -mavx2 -mfma -mf16c)
  add_instruction_set(avx2 ${avx2_options})
  # These releases of Clang take the width of the vectors for a feature of its own, which Zig leaves off.
  if(CMAKE_C_COMPILER_ID STREQUAL "Clang" AND CMAKE_C_COMPILER_VERSION MATCHES "^(18|19|20)[.]")
    set(full_width -mevex512)
  endif()
  add_instruction_set(avx512 ${avx2_options} -mavx512f -mavx512vl -mavx512dq -mavx512bw ${full_width})
  add_byte_dots(avx512 -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon)
  # Every Mac has them, and Zig takes no -march.
  set(dot_option $<IF:$<C_COMPILER_ID:GNU>,-march=armv8.2-a+dotprod,-mcpu=generic+dotprod>)
  add_byte_dots(neon $<$<NOT:$<PLATFORM_ID:Darwin>>:${dot_option}>)
endif()
