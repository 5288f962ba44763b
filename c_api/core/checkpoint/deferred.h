// Weights that stay in their checkpoint until they are wanted, so that a model whose kernels keep only small
// forms of them never holds them all. Its files stay open, so they may be removed or replaced by renaming.
#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/tensor/weight.h"

// An Object, for any number of threads.
typedef struct SharedCheckpoint SharedCheckpoint;

MUST_USE Status *shared_checkpoint_open(const char *prefix, SharedCheckpoint **shared);
MUST_USE Status *shared_checkpoint_read(SharedCheckpoint *shared, TensorKey key, int threads, Tensor *tensor);
// Checks all that reading would. A slice, or a tensor that is small or not in a local file, is read at once,
// and its weight has no recipe.
MUST_USE Status *shared_checkpoint_defer(SharedCheckpoint *shared, TensorKey key, DType dtype, int threads,
                                         Weight **weight);
