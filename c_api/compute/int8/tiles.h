// The layouts of quantized rows and weights, and the vector loops over them.
//
// The depth is cut into blocks of equal length, and each block of a row or of a column has its own scale. The
// products of one block are summed in integers, which cannot overflow, and the blocks are summed in floats.
#pragma once

#include "compute/int8/int8.h"

enum { LONGEST_BLOCK = 64, WIDEST_PANEL = 64, TALLEST_STRIP = 96 };

typedef struct Blocks {
  int64_t count, length;  // The last is filled up with zeros.
} Blocks;

static inline Blocks blocks_of(int64_t depth) {
  int64_t count = ceil_div(depth, LONGEST_BLOCK);
  return (Blocks){count, round_up(ceil_div(depth, count), 4)};
}

// A block of a row is this, and then integers q that stand for scale * (q + offset). Zero is exact.
typedef struct RowBlock {
  float scale;      // NaN if the block is not finite.
  uint32_t offset;  // An int16 in the low half.
} RowBlock;

// A block of a panel of columns is a word for each column, and then its weights as
// [length / group][column][group]. The word's high half is the scale, as a bfloat16, and its low half the sum
// of the weights, which the offset multiplies. A panel is [tap][block], and is padded to whole vectors.
static inline int64_t column_block_size(Blocks blocks) { return (int64_t)sizeof(uint32_t) + blocks.length; }

// Some rows of a product. Each is a quantized row for each tap.
typedef struct Int8Strip {
  int count;
  int64_t num_taps;
  const int64_t *taps;         // Which of the weights' taps they meet.
  const char *const *sources;  // [tap][TALLEST_STRIP]
  int64_t output_rows[TALLEST_STRIP];
} Int8Strip;

typedef struct WeightCounts {
  int64_t nonzero;
  bool has_non_finite;
} WeightCounts;

typedef struct Int8Loops {
  int lanes, panel_width, tile_rows;
  int group;  // The terms that one lane sums at once: 4 if rows have 8 bits, and 2 if they have 16.
  void (*quantize)(char *into, const FloatRows *rows, int64_t depth);
  // From [length][WIDEST_PANEL] floats, of which `width` columns count. Without `counts` they are int8.
  void (*pack_block)(char *into, const float *block, int64_t length, int64_t width, WeightCounts *counts);
  // Columns [begin, end), which are whole panels.
  void (*multiply)(const Int8Strip *strip, const Int8Product *product, int64_t begin, int64_t end);
} Int8Loops;
ISA_DECLARE(Int8Loops, int8_loops);
extern const Int8Loops int8_loops_with_dots;

static inline const Int8Loops *int8_loops(void) {
#if defined(__x86_64__) || defined(__aarch64__)
  if (isa_has_byte_dots()) return &int8_loops_with_dots;
#endif
  return ISA_PICK(int8_loops);
}

static inline int64_t row_block_size(int lanes, int group, Blocks blocks) {
  return (int64_t)sizeof(RowBlock) + ((blocks.length + lanes - 1) & -lanes) * (4 / group);
}
static inline int64_t quantized_row_size(const Int8Loops *loops, int64_t depth) {
  Blocks blocks = blocks_of(depth);
  return blocks.count * row_block_size(loops->lanes, loops->group, blocks);
}
static inline int64_t packed_column_size(const Int8Weights *weights) {
  Blocks blocks = blocks_of(weights->depth);
  return weights->taps * blocks.count * column_block_size(blocks);
}
static inline int64_t packed_group_size(const Int8Weights *weights) {
  return round_up(weights->columns, int8_loops()->lanes) * packed_column_size(weights);
}

// --- The driver ---

// Where a product's rows come from.
typedef struct Int8Rows {
  int64_t count, num_taps;
  const int64_t *taps;
  int64_t room;  // The bytes of `scratch` for each row of a strip.
  // Fills in the sources and the output rows of the strip that begins at row `first`.
  void (*fill)(const struct Int8Rows *rows, int64_t first, Int8Strip *strip, const char **sources,
               char *scratch);
} Int8Rows;

MUST_USE bool int8_run(const Host *host, const Int8Rows *rows, const Int8Product *products, int count);
