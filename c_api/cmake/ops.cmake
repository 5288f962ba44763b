# The typed loops of ops/ are plain C, left to the compiler's vectoriser in optimised builds.
file(GLOB loop_sources CONFIGURE_DEPENDS ops/drivers/*.c ops/array/*.c ops/math/*.c ops/random/*.c ops/sparse/*.c ops/training/*.c ops/image/*.c
  ops/nn/*.c ops/signal/*.c ops/stablehlo/*_elementwise_ops.c)
set(loop_options -fno-trapping-math $<$<CONFIG:Release>:-O3>)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # Complex products are the textbook ones, as in stock, rather than calls that rescue infinities.
  list(APPEND loop_options -fcx-fortran-rules)
endif()
set_source_files_properties(${loop_sources} PROPERTIES COMPILE_OPTIONS "${loop_options}")
