add_module(linalg LIBRARIES lapack blas)
if(TARGET pytfc_linalg)
  target_compile_options(pytfc_linalg PRIVATE -fopenmp-simd)
endif()
