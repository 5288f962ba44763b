// The BLAS routines in which LAPACK spends most of its time, for real numbers.
//
// The reference BLAS is ten times slower than the core's product, and a tuned one is ten times the core's
// size. So the module defines these itself. They are hidden, so only the LAPACK that is linked into the
// module calls them.
#pragma once

#include "core/module/linalg.h"

// Fortran takes everything by address, and then the length of each character argument.
typedef const int *Int;
typedef const char *Char;
typedef void Gemm(Char, Char, Int, Int, Int, const double *, const double *, Int, const double *, Int,
                  const double *, double *, Int, size_t, size_t);
typedef void Trsm(Char, Char, Char, Char, Int, Int, const double *, const double *, Int, double *, Int,
                  size_t, size_t, size_t, size_t);
typedef void Gemv(Char, Int, Int, const double *, const double *, Int, const double *, Int, const double *,
                  double *, Int, size_t);
typedef void Syrk(Char, Char, Int, Int, const double *, const double *, Int, const double *, double *, Int,
                  size_t, size_t);
typedef void Syr2k(Char, Char, Int, Int, const double *, const double *, Int, const double *, Int,
                   const double *, double *, Int, size_t, size_t);
typedef void Symv(Char, Int, const double *, const double *, Int, const double *, Int, const double *,
                  double *, Int, size_t);
typedef void Ger(Int, Int, const double *, const double *, Int, const double *, Int, double *, Int);

Gemm dgemm_;
Syrk dsyrk_;
Syr2k dsyr2k_;
Trsm dtrsm_, dtrmm_;
Gemv dgemv_;
Symv dsymv_;
Ger dger_;

void lend_product(AddProduct product);
