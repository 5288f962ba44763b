// The layouts of narrow weights and of quantized rows, and the vector loops over them.
//
// In int8 the depth is cut into blocks of equal length, and each block of a row or of a column has its own
// scale. The products of one block are summed in integers, which cannot overflow, and the blocks are summed
// in floats.
#pragma once

#include "base/memory.h"
#include "compute/narrow/narrow.h"

enum { LONGEST_BLOCK = 64, WIDEST_PANEL = 64, TALLEST_STRIP = 96, TILE_ROWS = 6 };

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

// Some rows of a product. Each has a source for each tap: a quantized row or, for halves, floats.
typedef struct NarrowStrip {
  int count;
  int64_t num_taps;
  const int64_t *taps;         // Which of the weights' taps they meet.
  const char *const *sources;  // [tap][TALLEST_STRIP]
  int64_t output_rows[TALLEST_STRIP];
} NarrowStrip;

typedef struct WeightCounts {
  int64_t nonzero;
  bool has_non_finite;
} WeightCounts;

// Columns [begin, end), which are whole panels.
typedef void (*MultiplyLoop)(const NarrowStrip *strip, const NarrowProduct *product, int64_t begin,
                             int64_t end);

typedef struct Int8Loops {
  int lanes, panel_width;
  int group;  // The terms that one lane sums at once: 4 if rows have 8 bits, and 2 if they have 16.
  void (*quantize)(char *into, const FloatRows *rows, int64_t depth, bool are_int8);
  // From [length][WIDEST_PANEL] floats, of which `width` columns count. Without `counts` they are int8.
  void (*pack_block)(char *into, const float *block, int64_t length, int64_t width, WeightCounts *counts);
  MultiplyLoop multiply;
} Int8Loops;
ISA_DECLARE(Int8Loops, int8_loops);
extern const Int8Loops int8_loops_with_dots;

static inline const Int8Loops *int8_loops(void) {
#if defined(__x86_64__) || defined(__aarch64__)
  if (isa_has_byte_dots()) return &int8_loops_with_dots;
#endif
  return ISA_PICK(int8_loops);
}

// A panel of halves is as wide as one of int8. It is [tap][depth][column], and is padded to that whole width.
typedef struct HalfLoops {
  MultiplyLoop multiply;
} HalfLoops;
ISA_DECLARE(HalfLoops, half_loops);

static inline int64_t row_block_size(int lanes, int group, Blocks blocks) {
  return (int64_t)sizeof(RowBlock) + ((blocks.length + lanes - 1) & -lanes) * (4 / group);
}
// 0 for halves, whose rows are read where they lie.
static inline int64_t quantized_row_size(const NarrowWeights *weights) {
  const Int8Loops *loops = int8_loops();
  Blocks blocks = blocks_of(weights->depth);
  return is_half_format(weights->format) ? 0
                                         : blocks.count * row_block_size(loops->lanes, loops->group, blocks);
}
static inline void quantize_rows(char *into, const FloatRows *rows, const NarrowWeights *weights) {
  int8_loops()->quantize(into, rows, weights->depth, weights->format == NARROW_INT8);
}

static inline int64_t packed_column_size(const NarrowWeights *weights) {
  if (is_half_format(weights->format)) return weights->taps * weights->depth * (int64_t)sizeof(uint16_t);
  Blocks blocks = blocks_of(weights->depth);
  return weights->taps * blocks.count * column_block_size(blocks);
}
static inline int64_t packed_group_size(const NarrowWeights *weights) {
  int unit = is_half_format(weights->format) ? int8_loops()->panel_width : int8_loops()->lanes;
  return round_up(weights->columns, unit) * packed_column_size(weights);
}

// What all packed weights begin with.
typedef struct FormHeader {
  _Alignas(ALIGNMENT) bool is_usable;
} FormHeader;

static inline const char *after_header(const FormHeader *header) {
  return header->is_usable ? (const char *)(header + 1) : NULL;
}

// --- The driver ---

// Where a product's rows come from.
typedef struct NarrowRows {
  int64_t count, num_taps;
  const int64_t *taps;
  int64_t room;  // The bytes of `scratch` for each row of a strip.
  // Fills in the sources and the output rows of the strip that begins at row `first`.
  void (*fill)(const struct NarrowRows *rows, int64_t first, NarrowStrip *strip, const char **sources,
               char *scratch);
} NarrowRows;

MUST_USE bool narrow_run(const Host *host, const NarrowRows *rows, const NarrowProduct *products, int count);
