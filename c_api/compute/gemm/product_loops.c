// The register tiles of the matrix product.
#include "compute/gemm/finish.h"
#include "compute/gemm/product.h"

// X(rows, vectors) for every tile. The tallest of each width fills the registers, as far as there are general
// registers for the rows' addresses.
#define UP_TO_4(X, v) X(1, v) X(2, v) X(3, v) X(4, v)
#define UP_TO_5(X, v) UP_TO_4(X, v) X(5, v)
#define UP_TO_6(X, v) UP_TO_5(X, v) X(6, v)
#define UP_TO_8(X, v) UP_TO_6(X, v) X(7, v) X(8, v)
#if REGISTERS == 32
enum { PANEL_VECTORS = 4, TILE_ROWS = 6 };
static const unsigned tallest[] = {0, 8, 8, 8, 6, 5};
#define EACH_TILE(X) UP_TO_8(X, 1) UP_TO_8(X, 2) UP_TO_8(X, 3) UP_TO_6(X, 4) UP_TO_5(X, 5)
#else
enum { PANEL_VECTORS = 2, TILE_ROWS = 6 };
static const unsigned tallest[] = {0, 8, 6, 4};
#define EACH_TILE(X) UP_TO_8(X, 1) UP_TO_6(X, 2) UP_TO_4(X, 3)
#endif
enum { MOST_ROWS = 8, MOST_VECTORS = PANEL_VECTORS + 1, PANEL_WIDTH = PANEL_VECTORS * LANES };

// Tiles for PACKED_PAIRS have one height for each width.
#if REGISTERS == 32
#define EACH_PAIRED_TILE(X) X(8, 1) X(8, 2) X(8, 3) X(4, 5)
#else
#define EACH_PAIRED_TILE(X) X(8, 1) X(6, 2) X(4, 3)
#endif

typedef struct Panel {
  const float *weights;
  int64_t step;           // From one row of the weights to the next.
  int64_t column, width;  // In the output.
  const Output *output;
  float *spill;  // If set, the bare sums go here instead, as [row][MOST_VECTORS * LANES].
} Panel;

typedef Floats Sums[MOST_ROWS][MOST_VECTORS];

#define EACH_ROW(r) UNROLL for (int r = 0; r < rows; r++)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < vectors; v++)
#define EACH_SUM(r, v) EACH_ROW(r) EACH_VECTOR(v)

SIMD_INLINE void add_step(Sums sums, int rows, int vectors, bool paired, const float *const *a, int64_t at,
                          const float *b) {
  Floats weights[MOST_VECTORS];
  EACH_VECTOR(v) weights[v] = v_load(b + v * LANES);
  EACH_ROW(r) {
    Floats x = paired ? v_splat_pair(a[r] + at) : v_splat(a[r][at]);
    EACH_VECTOR(v) sums[r][v] = v_fma(x, weights[v], sums[r][v]);
  }
}

// One row has too few sums to hide the latency of an addition, so successive steps get sums of their own.
SIMD_INLINE void sum_one_row(Sums sums, int vectors, const Strip *strip, const Panel *panel, int row) {
  enum { CHAINS = 4 };
  const Segments *segments = &strip->segments;
  int64_t a_step = segments->step, b_step = panel->step;
  UNROLL for (int c = 0; c < CHAINS; c++) EACH_VECTOR(v) sums[c][v] = v_zero();
  for (const Segment *s = segments->items; s < segments->items + segments->count; s++) {
    const float *b = panel->weights + s->k * b_step;
    int64_t at = s->offset, left = segments->length;
    for (; left >= CHAINS; left -= CHAINS) {
      UNROLL for (int c = 0; c < CHAINS; c++, at += a_step, b += b_step)
          add_step(sums + c, 1, vectors, false, strip->rows + row, at, b);
    }
    for (; left; left--, at += a_step, b += b_step)
      add_step(sums, 1, vectors, false, strip->rows + row, at, b);
  }
  EACH_VECTOR(v) sums[0][v] = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
}

SIMD_INLINE void sum_rows(Sums sums, int rows, int vectors, bool paired, Strip *strip, const Panel *panel,
                          int row) {
  const Segments *segments = &strip->segments;
  const float *a[MOST_ROWS];
  EACH_ROW(r) a[r] = strip->rows[row + r];
  EACH_SUM(r, v) sums[r][v] = v_zero();
  int64_t a_step = paired ? 2 : segments->step, b_step = paired ? vectors * LANES / 2 : panel->step;
  uintptr_t ahead = strip->ahead, ahead_step = (uintptr_t)strip->ahead_step;
  for (const Segment *s = segments->items; s < segments->items + segments->count; s++) {
    const float *b = panel->weights + s->k * b_step, *end = b + segments->length * b_step;
    for (int64_t at = s->offset; b != end; at += a_step, b += b_step << paired) {
      add_step(sums, rows, vectors, paired, a, at, b);
      if (vectors == 1) continue;  // Its loads are the limit already.
      fetch_address(ahead);
      ahead += ahead_step;
    }
  }
  strip->ahead = ahead;
}

// What the tile will write and add at its end is fetched while it multiplies.
SIMD_INLINE void fetch_outputs(int rows, int vectors, const int64_t *output_rows, const Panel *panel) {
  const Output *output = panel->output;
  const Epilogue *epilogue = &output->epilogue;
  EACH_ROW(r) fetch_floats(output->data + output_rows[r] * output->stride + panel->column, vectors * LANES);
  if (epilogue->residual) {
    EACH_ROW(r)
    fetch_floats(epilogue->residual + output_rows[r] * epilogue->residual_stride + panel->column,
                 vectors * LANES);
  }
}

// Only the last vector may be a part of one, with `last` lanes.
SIMD_INLINE Floats load_vector(const float *from, int v, int vectors, int64_t last) {
  return v == vectors - 1 ? v_load_end(from + v * LANES, last) : v_load(from + v * LANES);
}

SIMD_INLINE void finish_sums(Sums sums, int rows, int vectors, const int64_t *output_rows,
                             const Epilogue *epilogue, int64_t column, int64_t last) {
  if (epilogue->shift) {
    EACH_SUM(r, v) sums[r][v] += load_vector(epilogue->shift + column, v, vectors, last);
  }
  if (epilogue->scale && epilogue->bias) {
    EACH_VECTOR(v) {
      Floats scale = load_vector(epilogue->scale + column, v, vectors, last),
             bias = load_vector(epilogue->bias + column, v, vectors, last);
      EACH_ROW(r) sums[r][v] = v_fma(sums[r][v], scale, bias);
    }
  } else if (epilogue->scale) {
    EACH_SUM(r, v) sums[r][v] *= load_vector(epilogue->scale + column, v, vectors, last);
  } else if (epilogue->bias) {
    EACH_SUM(r, v) sums[r][v] += load_vector(epilogue->bias + column, v, vectors, last);
  }
  if (epilogue->residual) {
    EACH_SUM(r, v)
    sums[r][v] += load_vector(epilogue->residual + output_rows[r] * epilogue->residual_stride + column, v,
                              vectors, last);
  }
  if (epilogue->clamps) {
    EACH_SUM(r, v) sums[r][v] = v_clamp(sums[r][v], epilogue->low, epilogue->high);
  }
  if (epilogue->slopes) {
    EACH_VECTOR(v) {
      Floats slopes = load_vector(epilogue->slopes + column, v, vectors, last);
      EACH_ROW(r) sums[r][v] = v_leaky_relu(sums[r][v], slopes);
    }
  }
}

SIMD_INLINE void store_sums(Sums sums, int rows, int vectors, const Strip *strip, const Panel *panel,
                            int row) {
  if (vectors == 1 && UNLIKELY(panel->spill)) {
    EACH_ROW(r) v_store(panel->spill + (row + r) * MOST_VECTORS * LANES, sums[r][0]);
    return;
  }
  const int64_t *output_rows = strip->output_rows + row;
  int64_t stride = panel->output->stride, last = panel->width - (vectors - 1) * LANES;
  float *out = panel->output->data + panel->column;
  if (strip->adds) {
    EACH_SUM(r, v) sums[r][v] += load_vector(out + output_rows[r] * stride, v, vectors, last);
  }
  if (strip->finishes)
    finish_sums(sums, rows, vectors, output_rows, &panel->output->epilogue, panel->column, last);
  EACH_ROW(r) {
    float *to = out + output_rows[r] * stride;
    UNROLL for (int v = 0; v < vectors - 1; v++) v_store(to + v * LANES, sums[r][v]);
    v_store_end(to + (vectors - 1) * LANES, sums[r][vectors - 1], last);
  }
}

SIMD_INLINE void run_tile(int rows, int vectors, bool paired, Strip *strip, const Panel *panel, int row) {
  Sums sums;
  int results = paired ? (vectors + 1) / 2 : vectors;
  if (strip->fetches_outputs && !panel->spill) fetch_outputs(rows, results, strip->output_rows + row, panel);
  if (rows == 1)
    sum_one_row(sums, vectors, strip, panel, row);
  else
    sum_rows(sums, rows, vectors, paired, strip, panel, row);
  if (paired) {
    EACH_ROW(r)
    UNROLL for (int v = 0; v < results; v++) sums[r][v] =
        v_add_pairs(sums[r][2 * v], sums[r][MIN(2 * v + 1, vectors - 1)]);
  }
  store_sums(sums, rows, results, strip, panel, row);
}

// Each takes the strip's rows [row, end), a whole number of tiles.
typedef void (*Tiles)(Strip *strip, const Panel *panel, int row, int end);

#define DEFINE_TILES(name, rows, vectors, paired)                                             \
  static void name##_##rows##_##vectors(Strip *strip, const Panel *panel, int row, int end) { \
    for (; row < end; row += (rows)) run_tile(rows, vectors, paired, strip, panel, row);      \
  }
#define DEFINE_PLAIN_TILES(rows, vectors) DEFINE_TILES(tiles, rows, vectors, false)
#define DEFINE_PAIRED_TILES(rows, vectors) DEFINE_TILES(paired_tiles, rows, vectors, true)
EACH_TILE(DEFINE_PLAIN_TILES)
EACH_PAIRED_TILE(DEFINE_PAIRED_TILES)

#define TILES_ENTRY(rows, vectors) [vectors][rows] = tiles_##rows##_##vectors,
static const Tiles tiles[MOST_VECTORS + 1][MOST_ROWS + 1] = {EACH_TILE(TILES_ENTRY)};
#define PAIRED_TILES_ENTRY(rows, vectors) [vectors] = paired_tiles_##rows##_##vectors,
static const Tiles paired_tiles[MOST_VECTORS + 1] = {EACH_PAIRED_TILE(PAIRED_TILES_ENTRY)};

// In tiles of nearly equal height, since a short one is slow.
static void multiply_panel(Strip *strip, const Panel *panel) {
  uint64_t vectors = ((uint64_t)panel->width + LANES - 1) / LANES;
  unsigned rows = (unsigned)strip->count, height = tallest[vectors];
  if (rows <= height) {
    tiles[vectors][rows](strip, panel, 0, strip->count);
    return;
  }
  unsigned count = (rows + height - 1) / height, shorter = rows / count;
  int in_taller = (int)(rows % count * (shorter + 1));
  if (in_taller) tiles[vectors][shorter + 1](strip, panel, 0, in_taller);
  tiles[vectors][shorter](strip, panel, in_taller, strip->count);
}

// The last tile is filled with copies of the last row.
static void multiply_pairs(Strip *strip, const Weights *weights, const Output *output) {
  for (int r = strip->count; r < strip->count + MOST_ROWS - 1; r++) {
    strip->rows[r] = strip->rows[strip->count - 1];
    strip->output_rows[r] = strip->output_rows[strip->count - 1];
  }
  paired_tiles[ceil_div(2 * weights->columns, LANES)](
      strip, &(Panel){weights->data, 0, 0, weights->columns, output}, 0, strip->count);
}

static void store_spilled(const Strip *strip, const float *spill, const Output *output, int64_t column,
                          int64_t width) {
  const Output own = *output;
  for (int r = 0; r < strip->count; r++, spill += MOST_VECTORS * LANES) {
    int64_t row = strip->output_rows[r];
    float *out = own.data + row * own.stride + column;
    for (int64_t i = 0; i < width; i += LANES) {
      Floats x = v_load(spill + i);
      if (strip->adds) x += v_load_up_to(out + i, width - i);
      if (strip->finishes) x = v_finish(x, &own.epilogue, row, column + i, width - i);
      v_store_up_to(out + i, x, width - i);
    }
  }
}

// Plain rows that end within a vector have no padding to read, so the last vector steps back over columns
// that are done.
static void multiply_ragged(Strip *strip, Panel *panel) {
  _Alignas(Floats) float spill[STRIP_CAPACITY * MOST_VECTORS * LANES];
  int64_t rest = panel->width % LANES;
  multiply_panel(strip,
                 &(Panel){panel->weights + panel->width - LANES, panel->step, 0, LANES, .spill = spill});
  panel->width -= rest;
  if (panel->width) multiply_panel(strip, panel);
  for (int r = 0; r < strip->count; r++) v_store(spill + (r * MOST_VECTORS + 1) * LANES, v_zero());
  store_spilled(strip, spill + LANES - rest, panel->output, panel->column + panel->width, rest);
}

enum { DOT_ROWS = 4, DOT_COLUMNS = 4 };

SIMD_INLINE void add_dots(Floats sums[DOT_ROWS][DOT_COLUMNS], int rows, int columns, const float *const *a,
                          int64_t at, const float *const *b, int64_t k, int64_t left) {
  Floats weights[DOT_COLUMNS];
  UNROLL for (int c = 0; c < columns; c++) weights[c] = v_load_up_to(b[c] + k, left);
  UNROLL for (int r = 0; r < rows; r++) {
    Floats x = v_load_up_to(a[r] + at, left);
    UNROLL for (int c = 0; c < columns; c++) sums[r][c] = v_fma(x, weights[c], sums[r][c]);
  }
}

// Every row of the strip times a few columns. A tile that reaches past the rows or the columns repeats the
// last.
SIMD_INLINE void dot_tiles(int rows, int columns, const Strip *strip, const Weights *weights, int64_t column,
                           float *spill) {
  const Segments *segments = &strip->segments;
  const float *a[DOT_ROWS], *b[DOT_COLUMNS];
  UNROLL for (int c = 0; c < columns; c++) b[c] =
      weights->data + MIN(column + c, weights->columns - 1) * weights->stride;
  for (int row = 0; row < strip->count; row += rows) {
    Floats sums[DOT_ROWS][DOT_COLUMNS] = {0};
    UNROLL for (int r = 0; r < rows; r++) a[r] = strip->rows[MIN(row + r, strip->count - 1)];
    for (const Segment *s = segments->items; s < segments->items + segments->count; s++) {
      int64_t i = 0, length = segments->length;
      for (; i + LANES <= length; i += LANES)
        add_dots(sums, rows, columns, a, s->offset + i, b, s->k + i, LANES);
      if (i < length) add_dots(sums, rows, columns, a, s->offset + i, b, s->k + i, length - i);
    }
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int c = 0; c < columns; c++)
        spill[(row + r) * MOST_VECTORS * LANES + c] = v_sum_of_lanes(sums[r][c]);
  }
}

static void multiply_columns(const Strip *strip, const Weights *weights, int64_t column, int64_t width,
                             const Output *output) {
  _Alignas(Floats) float spill[STRIP_CAPACITY * MOST_VECTORS * LANES];
  for (int r = 0; r < strip->count; r++)
    v_store(spill + (r * MOST_VECTORS + (width - 1) / LANES) * LANES, v_zero());
  for (int64_t i = 0; i < width;) {
    int count = strip->count == 1 ? DOT_COLUMNS : width - i == 4 ? 2 : (int)MIN(width - i, 3);
    if (count == DOT_COLUMNS) dot_tiles(1, DOT_COLUMNS, strip, weights, column + i, spill + i);
    if (count == 3) dot_tiles(DOT_ROWS, 3, strip, weights, column + i, spill + i);
    if (count == 2) dot_tiles(DOT_ROWS, 2, strip, weights, column + i, spill + i);
    if (count == 1) dot_tiles(DOT_ROWS, 1, strip, weights, column + i, spill + i);
    i += count;
  }
  store_spilled(strip, spill, output, column, width);
}

static void multiply(Strip *strip, const Weights *weights, int64_t begin, int64_t end, const Output *output) {
  int64_t panels = MAX(1, (end - begin - LANES + PANEL_WIDTH - 1) / PANEL_WIDTH);
  for (int64_t i = 0; i < panels; i++) {
    int64_t panel = strip->goes_backwards ? panels - 1 - i : i, column = begin + panel * PANEL_WIDTH;
    int64_t width = panel == panels - 1 ? end - column : PANEL_WIDTH;
    if (weights->layout == PACKED_PANELS) {
      multiply_panel(strip, &(Panel){weights->data + column * weights->depth, (width + LANES - 1) & -LANES,
                                     column, width, output});
    } else if (weights->layout == PACKED_PAIRS) {
      multiply_pairs(strip, weights, output);
    } else if (weights->layout == PLAIN_COLUMNS) {
      multiply_columns(strip, weights, column, width, output);
    } else {
      Panel plain = {weights->data + column, weights->stride, column, width, output};
      width % LANES ? multiply_ragged(strip, &plain) : multiply_panel(strip, &plain);
    }
  }
  if (!strip->finishes || !has_second_pass(&output->epilogue)) return;
  for (int r = 0, count; r < strip->count; r += count) {
    for (count = 1;
         r + count < strip->count && strip->output_rows[r + count] == strip->output_rows[r] + count;)
      count++;
    run_second_pass(output, strip->output_rows[r], count, begin, end - begin);
  }
}

static void pack_rows(float *panel, const float *from, int64_t row_step, int64_t depth, int64_t columns) {
  if (columns == PANEL_WIDTH) {
    for (; depth > 0; depth--, from += row_step, panel += PANEL_WIDTH) {
      UNROLL for (int i = 0; i < PANEL_WIDTH; i += LANES) v_store(panel + i, v_load(from + i));
    }
  }
  for (; depth > 0; depth--, from += row_step)
    for (int64_t i = 0; i < columns; i += LANES, panel += LANES)
      v_store(panel, v_load_up_to(from + i, columns - i));
}

static void store(const Output *output, const float *results, int64_t rows, int64_t channels) {
  for (int64_t row = 0; row < rows; row++, results += channels)
    for (int64_t i = 0; i < channels; i += LANES) {
      Floats x = v_finish(v_load_up_to(results + i, channels - i), &output->epilogue, row, i, channels - i);
      v_store_up_to(output->data + row * output->stride + i, x, channels - i);
    }
  if (has_second_pass(&output->epilogue)) run_second_pass(output, 0, rows, 0, channels);
}

const ProductLoops SIMD_TABLE(product_loops) = {
    .lanes = LANES,
    .panel_width = PANEL_WIDTH,
    .tile_rows = TILE_ROWS,
    .block_floats = LANES == 16 ? 64 << 10 : 32 << 10,  // CPUs with AVX-512 have at least 1 MB.
    .multiply = multiply,
    .pack_rows = pack_rows,
    .store = store,
};
