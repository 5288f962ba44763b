// Optionals, for the ops of other families that give one.
#pragma once

#include "ops/state/elements.h"

// Gives output 0 an optional of these components. With none, it has no value.
MUST_USE Status *output_optional(OpContext *ctx, const Elements *components);
