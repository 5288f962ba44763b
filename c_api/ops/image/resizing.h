// What the ops that resize images share. Positions are worked out in single precision, as TensorFlow's are,
// since their rounding decides which pixels are read.
#pragma once

#include "core/op/kernel.h"

// Input 0 is images, and input 1 their new height and width. The second also needs them to have channels.
Status *shape_to_size(OpContext *ctx);
Status *shape_resize(OpContext *ctx);
// Input 0 is the gradient for the resized images, and input 1 the originals.
Status *shape_resize_gradient(OpContext *ctx);

// Original pixels for each resized one, by attr "align_corners".
float resize_scale(const Attrs *attrs, int64_t original, int64_t resized);
