// RestoreV2 and an assignment, between which a tensor passes as a variant that holds a Weight.
#pragma once

#include "core/op/kernel.h"

// The first does so for each output that is a variant where attr "dtypes" names another type.
extern const OpKernel deferred_restore, deferred_assign;
