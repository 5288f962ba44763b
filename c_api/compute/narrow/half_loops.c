// The float32 tiles of a product whose weights are float16 or bfloat16.
#include "compute/narrow/totals.h"

enum { CHUNK_DEPTH = 64, FETCHES_IN_CHUNK = 4 };

#if defined(USE_AVX512) || defined(USE_AVX2) || defined(USE_NEON)
enum { WIDENS_IN_REGISTERS = true };
#else
enum { WIDENS_IN_REGISTERS = false };
#endif

// NOT_NARROW stands for weights that have been widened.
SIMD_INLINE Floats v_load_weights(const void *weights, int64_t index, NarrowFormat format) {
  const void *halves = (const uint16_t *)weights + index;
#if defined(USE_AVX512)
  if (format == NARROW_FLOAT16) return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
  if (format == NARROW_BFLOAT16)
    return (Floats)((Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(halves)) << 16);
#elif defined(USE_AVX2)
  if (format == NARROW_FLOAT16) return _mm256_cvtph_ps(_mm_loadu_si128(halves));
  if (format == NARROW_BFLOAT16) return (Floats)((Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(halves)) << 16);
#elif defined(USE_NEON)
  if (format == NARROW_FLOAT16) return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(halves)));
  if (format == NARROW_BFLOAT16) return (Floats)vshll_n_u16(vld1_u16(halves), 16);
#else
  (void)halves;
#endif
  return v_load((const float *)weights + index);
}

// Terms [first, end) of one tap of a panel.
typedef struct Chunk {
  const char *const *rows;
  const uint16_t *halves;
  float *widened;  // Those weights as floats, unless only one tile needs them.
  int count;       // Of the rows.
  int64_t first, end;
  bool opens;  // The totals hold nothing yet.
  float *totals;
  Lookahead ahead;
} Chunk;

#define EACH_SUM(r, v) UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < PANEL_VECTORS; v++)

SIMD_INLINE void run_tile(int rows, NarrowFormat format, Chunk *chunk, int row) {
  Floats sums[TILE_ROWS][PANEL_VECTORS], *totals = (Floats *)chunk->totals + row * PANEL_VECTORS;
  const float *a[TILE_ROWS];
  UNROLL for (int r = 0; r < rows; r++) a[r] = (const float *)chunk->rows[row + r];
  if (chunk->opens) memset(totals, 0, (size_t)rows * PANEL_VECTORS * sizeof *totals);
  EACH_SUM(r, v) sums[r][v] = totals[r * PANEL_VECTORS + v];
  fetch_outputs(&chunk->ahead, row, rows);
  for (int r = row + rows; r < MIN(chunk->count, row + 2 * rows); r++)
    fetch_floats((const float *)chunk->rows[r] + chunk->first, CHUNK_DEPTH);
  float *widened = chunk->widened;
  const void *panel = format ? (const void *)chunk->halves : widened;
  for (int64_t k = chunk->first, index = 0; k < chunk->end;) {
    int64_t end = !widened ? chunk->end : MIN(chunk->end, k + CHUNK_DEPTH / FETCHES_IN_CHUNK);
    fetch_weights(&chunk->ahead);
    for (; k < end; k++, index += PANEL_WIDTH) {
      Floats weights[PANEL_VECTORS];
      UNROLL for (int v = 0; v < PANEL_VECTORS; v++) weights[v] =
          v_load_weights(panel, index + v * LANES, format);
      if (format && !widened) stream_ahead((const uint16_t *)panel + index, PANEL_WIDTH * sizeof(uint16_t));
      if (format && widened) {
        UNROLL for (int v = 0; v < PANEL_VECTORS; v++) v_store(widened + index + v * LANES, weights[v]);
      }
      EACH_SUM(r, v) sums[r][v] = v_fma(v_splat(a[r][k]), weights[v], sums[r][v]);
    }
  }
  EACH_SUM(r, v) totals[r * PANEL_VECTORS + v] = sums[r][v];
}

// Each takes rows [row, end), a whole number of tiles.
typedef void (*Tiles)(Chunk *chunk, int row, int end);

#define EACH_HEIGHT(X, format) X(1, format) X(2, format) X(3, format) X(4, format) X(5, format) X(6, format)
#define EACH_TILE(X) EACH_HEIGHT(X, NOT_NARROW) EACH_HEIGHT(X, NARROW_FLOAT16) EACH_HEIGHT(X, NARROW_BFLOAT16)
#define DEFINE_TILES(rows, format)                                       \
  static void tiles_##rows##_##format(Chunk *chunk, int row, int end) {  \
    for (; row < end; row += (rows)) run_tile(rows, format, chunk, row); \
  }
EACH_TILE(DEFINE_TILES)
#define TILES_ENTRY(rows, format) [format][rows] = tiles_##rows##_##format,
static const Tiles tiles[NARROW_BFLOAT16 + 1][TILE_ROWS + 1] = {EACH_TILE(TILES_ENTRY)};

// The first tile widens the weights as it reads them, and leaves them so for the others.
static void run_chunk(Chunk *chunk, Tiling tiling, NarrowFormat format) {
  int done = WIDENS_IN_REGISTERS ? tiling.height + (tiling.rows_in_taller > 0) : 0;
  if (done) {
    tiles[format][done](chunk, 0, done);
  } else {
    const ElementLoops *loops = &SIMD_TABLE(element_loops);
    (format == NARROW_FLOAT16 ? loops->from_half : loops->from_bfloat16)(
        chunk->widened, chunk->halves, (chunk->end - chunk->first) * PANEL_WIDTH);
  }
  if (done < tiling.rows_in_taller) tiles[NOT_NARROW][tiling.height + 1](chunk, done, tiling.rows_in_taller);
  tiles[NOT_NARROW][tiling.height](chunk, MAX(done, tiling.rows_in_taller), chunk->count);
}

static void sum_panel(const NarrowStrip *strip, const NarrowProduct *product, int64_t column, float *totals) {
  _Alignas(Floats) float widened[CHUNK_DEPTH * PANEL_WIDTH];
  const NarrowWeights *weights = &product->weights;
  const Tiling tiling = tiling_of(strip);
  const bool is_lone = WIDENS_IN_REGISTERS && tiling.count == 1;
  const int64_t depth = weights->depth, step = is_lone ? depth : CHUNK_DEPTH;
  const int64_t lines = (int64_t)sizeof widened / 2 / CACHE_LINE / FETCHES_IN_CHUNK;
  const uint16_t *panel = (const uint16_t *)(weights->panels + column * packed_column_size(weights));
  Chunk chunk = {.widened = is_lone ? NULL : widened,
                 .count = strip->count,
                 .opens = true,
                 .totals = totals,
                 .ahead = {.lines = is_lone ? 0 : ceil_div(lines, tiling.count),
                           .output_rows = strip->output_rows,
                           .column = column}};
  for (int64_t tap = 0; tap < strip->num_taps; tap++)
    for (int64_t k = 0; k < depth; k += step, chunk.opens = false) {
      chunk.rows = strip->sources + tap * TALLEST_STRIP;
      chunk.halves = panel + (strip->taps[tap] * depth + k) * PANEL_WIDTH;
      chunk.first = k;
      chunk.end = MIN(k + step, depth);
      chunk.ahead.weights = (uintptr_t)(chunk.halves + (chunk.end - k) * PANEL_WIDTH);
      if (tap == strip->num_taps - 1 && chunk.end == depth) chunk.ahead.output = &product->output;
      run_chunk(&chunk, tiling, weights->format);
    }
}

static void multiply(const NarrowStrip *strip, const NarrowProduct *product, int64_t begin, int64_t end) {
  multiply_panels(sum_panel, strip, product, begin, end);
}

const HalfLoops SIMD_TABLE(half_loops) = {.multiply = multiply};
