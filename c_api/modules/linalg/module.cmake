add_module(linalg LIBRARIES lapack blas)
