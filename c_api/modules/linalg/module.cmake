# A static LAPACK becomes part of the module, so it calls blas.c and nothing else in the process does. A shared
# one may serve the whole process, and keeps its own BLAS.
add_module(linalg LIBRARIES liblapack.a libblas.a gfortran|libgfortran.so.5 OPTIONS -fopenmp-simd QUIET)
if(NOT TARGET pytfc_linalg)
  add_module(linalg LIBRARIES lapack blas OPTIONS -fopenmp-simd)
endif()
