// The shape function of a plugin's op, as a shape rule.
#pragma once

#include "api/objects.h"

typedef void (*ShapeFunction)(TF_ShapeInferenceContext *ctx, TF_Status *status);

// The row's `data` is the function.
Status *call_shape_function(OpContext *ctx);
