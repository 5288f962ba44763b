// What a plugin registers. While its library loads, that is held back until all of it has proved good.
#pragma once

#include "api/objects.h"

// The start of something that has been checked.
typedef struct Registration {
  Status *(*commit)(struct Registration *registration);  // If it succeeds, it has taken the registration.
  void (*drop)(struct Registration *registration);
  Str op_name, op_def;  // If it is an op.
} Registration;

// Takes the registration, and `mistake` if checking it found one.
MUST_USE Status *registration_submit(Registration *registration, Status *mistake);

// Calls a library's TF_InitGraph, and submits the optimizer.
MUST_USE Status *register_optimizer(void (*init)(TP_OptimizerRegistrationParams *, TF_Status *));
