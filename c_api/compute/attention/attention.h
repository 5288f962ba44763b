// softmax(queries * keys * scale + mask) * values, a few rows at a time, so the scores never leave the cache.
#pragma once

#include "compute/host.h"

// The operands and the result are stacks of matrices.
enum {
  ATTENTION_QUERIES,
  ATTENTION_KEYS,
  ATTENTION_VALUES,
  ATTENTION_MASK,
  ATTENTION_RESULT,
  ATTENTION_PARTS
};

typedef struct AttentionPart {
  float *data;                    // NULL for no mask.
  int64_t row_step, column_step;  // The second is 1, but for keys and values, where one of the two is.
  const int64_t *stack_steps;
} AttentionPart;

// Queries are [rows, depth], keys [depth, positions], the mask [rows, positions], values [positions, width].
typedef struct Attention {
  int64_t rows, depth, positions, width;
  int stack_rank;
  const int64_t *stack_dims;
  AttentionPart parts[ATTENTION_PARTS];
  float scale;
} Attention;

MUST_USE bool attention_floats(const Host *host, const Attention *attention);
