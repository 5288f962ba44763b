// From the IR to a plan.
#pragma once

#include "compiler/backend/plan.h"
#include "compiler/environment.h"
#include "compiler/ir/ir.h"

// Fills the plan's blocks and sizes. The module is of no use afterwards.
MUST_USE Status *lower_module(const Environment *environment, Module *module, Plan *plan);

// Finds the last use of every slot.
MUST_USE Status *plan_liveness(Plan *plan);
