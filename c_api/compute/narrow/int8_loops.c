// Quantizing rows and weights, and the integer tiles of their product.
#include "compute/narrow/dots.h"
#include "compute/narrow/totals.h"

// Adding this rounds a float below 2^22 to a whole number, which its low bits then hold.
static const float ROUNDER = 0x1.8p23f;

SIMD_INLINE Ints v_magnitude_bits(Ints x) { return x & INT32_MAX; }

// --- Rows ---

// Lane i of vectors[0] becomes the largest lane of vector i.
#define MERGE_VECTORS(vectors, size)                                                   \
  UNROLL for (int i = 0; i < LANES; i += 2 * (size)) {                                 \
    Ints upper = (vectors)[i], lower = (vectors)[i + (size)];                          \
    (vectors)[i] = v_max_signed(V_SHUFFLE(upper, lower, EACH_LANE(LANE_UPPER, size)),  \
                                V_SHUFFLE(upper, lower, EACH_LANE(LANE_LOWER, size))); \
  }
SIMD_INLINE Floats largest_of_each(Ints vectors[LANES]) {
  MERGE_VECTORS(vectors, 1)
  MERGE_VECTORS(vectors, 2)
#if LANES > 4
  MERGE_VECTORS(vectors, 4)
#endif
#if LANES > 8
  MERGE_VECTORS(vectors, 8)
#endif
  return (Floats)vectors[0];
}

typedef struct Span {
  const float *data;
  int64_t count;
} Span;

// One block for each lane.
typedef struct Ranges {
  Floats scale, offset;
} Ranges;

// Floats are compared by their bits, under which a NaN is the largest. Rows of 8 bits spend all of them on
// the range that the block has, which for the output of a ReLU is twice as fine as a symmetric one.
SIMD_INLINE void find_extremes(Span span, Ints *above, Ints *below) {
  Ints high = {0}, low = (Ints){0} + INT32_MIN;
  UNROLL for (int64_t i = 0; i < LONGEST_BLOCK; i += LANES) {
    if (i >= span.count) break;
    Ints bits = (Ints)v_load_up_to(span.data + i, span.count - i);
    high = v_max_signed(high, GROUP == 4 ? bits : v_magnitude_bits(bits));
    low = v_max_unsigned(low, bits);
  }
  *above = high;
  if (GROUP == 4) *below = v_magnitude_bits(low);
}

SIMD_INLINE Ranges find_ranges(const Span *spans, int count) {
  // Just under the number of steps, so that both ends may round outwards.
  const float step = GROUP == 4 ? 1 / 254.99F : 1 / 32767.0F;
  Ints above[LANES], below[LANES];
  for (int i = 0; i < count; i++)
    if (spans[i].count == LONGEST_BLOCK)
      find_extremes((Span){spans[i].data, LONGEST_BLOCK}, &above[i], &below[i]);
    else
      find_extremes(spans[i], &above[i], &below[i]);
  for (int i = count; i < LANES; i++) above[i] = below[i] = (Ints){0};
  Floats high = largest_of_each(above) * step;
  if (GROUP == 2) return (Ranges){high * 0 + high, v_zero()};
  Floats low = largest_of_each(below), scale = high + low * step;
  // Each end gets half of the spare hundredth of a step. Without it, the lowest element could wrap at a tie.
  return (Ranges){scale * 0 + scale, -LOWEST_BYTE - v_round(low / scale + 0.005F)};
}

SIMD_INLINE void quantize_block(RowElement *into, Span span, int64_t length, float inverse, float shift) {
  UNROLL for (int64_t i = 0; i < LONGEST_BLOCK; i += LANES) {
    if (i >= length) break;
    Floats x = i < span.count ? v_load_up_to(span.data + i, span.count - i) : v_zero();
    v_store_row_elements(into + i, (Ints)v_scale_add(x, inverse, v_splat(shift)));
  }
}

// A block of zeros gets integers of no meaning, which its scale cancels.
static void quantize(char *into, const FloatRows *rows, int64_t depth, bool are_int8) {
  const Blocks blocks = blocks_of(depth);
  const Ranges exact = {v_splat(1), v_splat(GROUP == 4 ? -128 - LOWEST_BYTE : 0)};
  const int64_t size = row_block_size(LANES, GROUP, blocks);
  for (int64_t row = 0, start = 0; row < rows->count;) {
    Span spans[LANES];
    int count = 0;
    for (; count < LANES && row < rows->count; count++) {
      spans[count] = (Span){rows->data + row * rows->step + start, MIN(blocks.length, depth - start)};
      start += blocks.length;
      row += start >= depth;
      if (start >= depth) start = 0;
    }
    Ranges ranges = are_int8 ? exact : find_ranges(spans, count);
    Floats inverses = 1 / ranges.scale, shifts = ROUNDER - ranges.offset;
    Bits offsets = (Bits)(ranges.offset + ROUNDER) & UINT16_MAX;
    for (int i = 0; i < count; i++, into += size) {
      RowElement *elements = (RowElement *)(into + sizeof(RowBlock));
      *(RowBlock *)into = (RowBlock){ranges.scale[i], offsets[i]};
      if (spans[i].count == LONGEST_BLOCK)
        quantize_block(elements, (Span){spans[i].data, LONGEST_BLOCK}, LONGEST_BLOCK, inverses[i], shifts[i]);
      else
        quantize_block(elements, spans[i], blocks.length, inverses[i], shifts[i]);
    }
  }
}

// --- Weights ---

// The least bfloat16 that keeps each column within 127.
SIMD_INLINE Floats find_scales(const float *block, int64_t length, WeightCounts *counts) {
  Ints largest = {0}, nonzero = {0};
  for (int64_t k = 0; k < length; k++) {
    Ints magnitude = v_magnitude_bits((Ints)v_load(block + k * WIDEST_PANEL));
    largest = v_max_signed(largest, magnitude);
    nonzero -= magnitude != 0;
  }
  counts->nonzero += (int64_t)v_sum_of_lanes(__builtin_convertvector(nonzero, Floats));
  counts->has_non_finite |= !isfinite(v_max_of_lanes((Floats)largest));
  return (Floats)(((Bits)((Floats)largest / 127) + UINT16_MAX) & ~(uint32_t)UINT16_MAX);
}

static void pack_block(char *into, const float *block, int64_t length, int64_t width, WeightCounts *counts) {
  for (int64_t column = 0; column < width; column += LANES) {
    Floats scales = counts ? find_scales(block + column, length, counts) : v_splat(1);
    Floats inverses = v_select(scales > 0, 1 / scales, v_zero());
    Bits sums = {0};
    for (int64_t k = 0; k < length; k += GROUP) {
      Bits group = {0};
      UNROLL for (int i = 0; i < GROUP; i++) {
        Bits rounded =
            (Bits)v_fma(v_load(block + (k + i) * WIDEST_PANEL + column), inverses, v_splat(ROUNDER));
        sums += rounded;
        group |= (rounded & UINT8_MAX) << 8 * i;
      }
      char *to = into + (k + (int64_t)sizeof(uint32_t)) * width + column * GROUP;
      if (GROUP == 4)
        *(UnalignedInts *)to = (Ints)group;
      else
        v_store_shorts(to, (Ints)group);
    }
    *(UnalignedInts *)(into + column * (int64_t)sizeof(uint32_t)) =
        (Ints)((Bits)scales | (sums & UINT16_MAX));
  }
}

// --- Tiles ---

enum { CHUNK_SIZE = 10 << 10 };

// Successive blocks of one tap of a panel, which stay in the L1 cache while all rows of a strip pass.
typedef struct Chunk {
  const char *const *rows;
  const char *weights;
  int64_t first, end;  // The bytes of each row that it covers.
  int64_t row_block_size, length;
  bool opens;     // The totals hold nothing yet.
  float *totals;  // [row][PANEL_WIDTH]
  Lookahead ahead;
} Chunk;

#define EACH_ROW(r) UNROLL for (int r = 0; r < rows; r++)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < vectors; v++)

SIMD_INLINE void sum_block(Ints sums[TILE_ROWS][PANEL_VECTORS], int rows, int vectors, const char *const *a,
                           int64_t at, const char *b, int64_t length) {
  const UnalignedInts *words = (const UnalignedInts *)b;
  EACH_ROW(r) {
    Ints offset = v_splat_word(a[r] + at + offsetof(RowBlock, offset));
    EACH_VECTOR(v) sums[r][v] = GROUP == 4 ? v_multiply_low_halves(offset, words[v]) : (Ints){0};
  }
  b += vectors * sizeof *words;
  at += sizeof(RowBlock);
  const char *end = b + length * vectors * LANES;
  do {
    Ints weights[PANEL_VECTORS];
    EACH_VECTOR(v) weights[v] = v_load_weights(b + v * LANES * GROUP);
    if (rows <= FEW_ROWS) stream_ahead(b, vectors * LANES * GROUP);
    EACH_ROW(r) {
      Ints group = v_splat_word(a[r] + at);
      EACH_VECTOR(v) sums[r][v] = v_dot(sums[r][v], group, weights[v]);
    }
    at += GROUP * sizeof(RowElement);
    b += vectors * LANES * GROUP;
  } while (b != end);
}

SIMD_INLINE void add_to_totals(Floats *totals, bool opens, Ints sums[TILE_ROWS][PANEL_VECTORS], int rows,
                               int vectors, const char *const *a, int64_t at, const char *b) {
  Floats scales[PANEL_VECTORS];
  EACH_VECTOR(v) scales[v] = (Floats)(((const UnalignedInts *)b)[v] & ~UINT16_MAX);
  EACH_ROW(r) {
    float row_scale = ((const RowBlock *)(a[r] + at))->scale;
    EACH_VECTOR(v) {
      Floats *total = &totals[r * PANEL_VECTORS + v];
      // The product of the two scales alone could underflow.
      Floats weighted = __builtin_convertvector(sums[r][v], Floats) * scales[v];
      *total = v_fma(weighted, v_splat(row_scale), opens ? v_zero() : *total);
    }
  }
}

SIMD_INLINE void run_tile(int rows, int vectors, Chunk *chunk, int row) {
  const char *a[TILE_ROWS], *b = chunk->weights;
  EACH_ROW(r) a[r] = chunk->rows[row + r];
  Floats *totals = (Floats *)chunk->totals + row * PANEL_VECTORS;
  fetch_outputs(&chunk->ahead, row, rows);
  for (int64_t at = chunk->first; at < chunk->end; at += chunk->row_block_size) {
    fetch_weights(&chunk->ahead);
    Ints sums[TILE_ROWS][PANEL_VECTORS];
    sum_block(sums, rows, vectors, a, at, b, chunk->length);
    if (chunk->opens && at == chunk->first)
      add_to_totals(totals, true, sums, rows, vectors, a, at, b);
    else
      add_to_totals(totals, false, sums, rows, vectors, a, at, b);
    b += (chunk->length + (int64_t)sizeof(uint32_t)) * vectors * LANES;
  }
}

// Each takes rows [row, end), a whole number of tiles.
typedef void (*Tiles)(Chunk *chunk, int row, int end);

#define EACH_HEIGHT(X, vectors) \
  X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if REGISTERS == 32
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif
#define DEFINE_TILES(rows, vectors)                                       \
  static void tiles_##rows##_##vectors(Chunk *chunk, int row, int end) {  \
    for (; row < end; row += (rows)) run_tile(rows, vectors, chunk, row); \
  }
EACH_TILE(DEFINE_TILES)
#define TILES_ENTRY(rows, vectors) [vectors][rows] = tiles_##rows##_##vectors,
static const Tiles tiles[PANEL_VECTORS + 1][TILE_ROWS + 1] = {EACH_TILE(TILES_ENTRY)};

// Rows that one tile holds read each weight once, so they take the whole depth as one chunk.
static void sum_panel(const NarrowStrip *strip, const NarrowProduct *product, int64_t column, float *totals) {
  const NarrowWeights *weights = &product->weights;
  const Blocks blocks = blocks_of(weights->depth);
  const Tiling tiling = tiling_of(strip);
  int64_t vectors = MIN(PANEL_VECTORS, ceil_div(weights->columns - column, LANES));
  int64_t block_size = column_block_size(blocks) * vectors * LANES;
  int64_t chunk_blocks = tiling.count == 1 ? blocks.count : CHUNK_SIZE / block_size;
  const char *panel = weights->panels + column * packed_column_size(weights);
  Chunk chunk = {
      .row_block_size = row_block_size(LANES, GROUP, blocks),
      .length = blocks.length,
      .opens = true,
      .totals = totals,
      .ahead = {.lines = tiling.count == 1 ? 0 : ceil_div(block_size, (int64_t)CACHE_LINE * tiling.count),
                .output_rows = strip->output_rows,
                .column = column}};
  for (int64_t tap = 0; tap < strip->num_taps; tap++)
    for (int64_t block = 0; block < blocks.count; block += chunk_blocks, chunk.opens = false) {
      int64_t end = MIN(block + chunk_blocks, blocks.count);
      chunk.rows = strip->sources + tap * TALLEST_STRIP;
      chunk.weights = panel + (strip->taps[tap] * blocks.count + block) * block_size;
      chunk.first = block * chunk.row_block_size;
      chunk.end = end * chunk.row_block_size;
      chunk.ahead.weights = (uintptr_t)chunk.weights + (uintptr_t)(chunk_blocks * block_size);
      if (tap == strip->num_taps - 1 && end == blocks.count) chunk.ahead.output = &product->output;
      if (tiling.rows_in_taller) tiles[vectors][tiling.height + 1](&chunk, 0, tiling.rows_in_taller);
      tiles[vectors][tiling.height](&chunk, tiling.rows_in_taller, strip->count);
    }
}

static void multiply(const NarrowStrip *strip, const NarrowProduct *product, int64_t begin, int64_t end) {
  multiply_panels(sum_panel, strip, product, begin, end);
}

#if defined(SIMD_BYTE_DOTS)
#define TABLE_NAME int8_loops_with_dots
#else
#define TABLE_NAME SIMD_TABLE(int8_loops)
#endif
const Int8Loops TABLE_NAME = {
    .lanes = LANES,
    .panel_width = PANEL_WIDTH,
    .group = GROUP,
    .quantize = quantize,
    .pack_block = pack_block,
    .multiply = multiply,
};
