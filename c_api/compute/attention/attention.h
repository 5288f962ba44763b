// softmax(queries * keys) * values, a few rows at a time, so the scores never leave the cache.
#pragma once

#include "compute/elementwise/mapping.h"
#include "compute/host.h"

// The operands and the result are stacks of matrices.
enum { PART_QUERIES, PART_KEYS, PART_VALUES, PART_RESULT, ATTENTION_PARTS };

typedef struct AttentionPart {
  float *data;
  int64_t row_step, column_step;  // The second is 1, but for keys and values, where one of the two is.
  int64_t stack_steps[MAPPING_AXES];
} AttentionPart;

// Queries are [rows, depth], keys [depth, positions], and values [positions, width]. No size is 0.
typedef struct Attention {
  int64_t rows, depth, positions, width;
  int stack_rank;
  int64_t stack_dims[MAPPING_AXES];
  AttentionPart parts[ATTENTION_PARTS];
  float scale, shift;  // Of the scores, before anything else.
  // Each is NULL, or has the grid [stack..., rows, positions]. They come before the softmax, and after it.
  const Mapping *scoring, *weighting;
  // The scoring moves no score further than it is moved itself, and the weighting leaves zeros as they are.
  // Positions that the scoring makes too low to count are then skipped.
  bool may_skip;
} Attention;

MUST_USE bool attention_floats(const Host *host, const Attention *attention);
