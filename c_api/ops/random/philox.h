// The Philox 4x32-10 generator of Salmon, Moraes, Dror and Shaw, and the streams that random ops draw on.
#pragma once

#include "core/op/kernel.h"

typedef struct Philox {
  uint64_t key, counter[2];  // The counter's low half comes first.
} Philox;

static inline void philox_skip(Philox *philox, uint64_t blocks) {
  philox->counter[1] += (philox->counter[0] += blocks) < blocks;
}

// Writes four words for each block, and moves on.
void philox_fill(Philox *philox, uint32_t *words, int64_t blocks);

// A stream that is read a word at a time. Only `philox` needs setting.
typedef struct Words {
  Philox philox;
  uint32_t block[4];
  unsigned read;
} Words;

static inline uint32_t next_word(Words *words) {
  if (words->read % 4 == 0) philox_fill(&words->philox, words->block, 1);
  return words->block[words->read++ % 4];
}

// An unbiased integer below `limit`, from one word at a time or else from two.
uint64_t next_below(Words *words, uint64_t limit, bool is_wide);

// The low bits of a word that a uniform number of this type has no room for.
static inline int spare_bits(DType dtype) { return dtype == DT_HALF ? 13 : dtype == DT_BFLOAT16 ? 16 : 0; }

// Both are in [0, 1).
static inline float unit_float(uint32_t word) { return (float)(int32_t)(word & 0x7fffff) * 0x1p-23F; }
static inline double unit_double(uint32_t high, uint32_t low) {
  return (double)((int64_t)(high & 0xfffff) << 32 | low) * 0x1p-52;
}

// The generator for a stateless op's pair of seeds.
Philox philox_from_seeds(const Tensor *seeds);

// Where a random op's stream comes from: the `variant` of its row.
typedef enum Seeding {
  BY_ATTRS,  // It goes on from run to run, and the row has SEEDED_BY_ATTRS.
  BY_SEEDS,  // From an input.
  BY_KEY,    // From three inputs: the key, the counter and the algorithm.
  BY_STATE,  // From the first two inputs: a variable that holds the counter and the key, and the algorithm.
  BY_TAGGED_STATE,  // From a variable that holds the algorithm, the counter and the key.
} Seeding;

typedef struct Stream {
  Philox start;
  atomic_ullong used_blocks;
  bool is_seeded;
} Stream;
Status *prepare_stream(Kernel *kernel, void *state);
#define SEEDED_BY_ATTRS .variant = BY_ATTRS, .state_size = sizeof(Stream), .prepare = prepare_stream

// For shape rules. `input` is the first of those that give the seed, if any do.
MUST_USE Status *check_seeding(const OpContext *ctx, int input);
// The generator for this run. A lasting stream moves on by `blocks`.
MUST_USE Status *op_philox(OpContext *ctx, int input, uint64_t blocks, Philox *philox);

enum { PHILOX_ALGORITHM = 1, BLOCKS_RESERVED_PER_VALUE = 256, STATE_SIZE = 3 };
