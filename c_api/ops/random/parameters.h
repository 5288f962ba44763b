// The parameters of a distribution: an op's last inputs, which broadcast against each other.
#pragma once

#include "core/op/kernel.h"

typedef struct Parameters {
  int64_t count;  // Of their sets.
  const double *values[4];
} Parameters;

// A shape rule. Input 0 gives the output's shape, which must end with that of the parameters.
MUST_USE Status *shape_with_parameters(OpContext *ctx, int num_parameters);
// In scratch memory.
MUST_USE Status *read_parameters(OpContext *ctx, int num_parameters, Parameters *parameters);
