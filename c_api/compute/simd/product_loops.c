// The register tiles of the matrix product.
#include "compute/product.h"
#include "compute/simd/finish.h"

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

typedef struct Panel {
  const float *weights;
  int64_t step;    // From one row of the weights to the next.
  int64_t column;  // In the output.
  const Output *output;
  float *spill;  // If set, the bare sums go here instead, as [row][MOST_VECTORS * LANES].
} Panel;

typedef Floats Sums[MOST_ROWS][MOST_VECTORS];

#define EACH_SUM(r, v) UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < vectors; v++)

SIMD_INLINE void add_step(Sums sums, int rows, int vectors, const float *const *a, int64_t at,
                          const float *b) {
  Floats weights[MOST_VECTORS];
  UNROLL for (int v = 0; v < vectors; v++) weights[v] = v_load(b + v * LANES);
  UNROLL for (int r = 0; r < rows; r++) {
    Floats x = v_splat(a[r][at]);
    UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = v_fma(x, weights[v], sums[r][v]);
  }
}

// One row has too few sums to hide the latency of an addition, so successive steps get sums of their own.
SIMD_INLINE void sum_one_row(Sums sums, int vectors, const Strip *strip, const Panel *panel, int row) {
  enum { CHAINS = 4 };
  const Segments *segments = &strip->segments;
  int64_t a_step = segments->step, b_step = panel->step;
  UNROLL for (int c = 0; c < CHAINS; c++) UNROLL for (int v = 0; v < vectors; v++) sums[c][v] = v_zero();
  for (const Segment *s = segments->items; s < segments->items + segments->count; s++) {
    const float *b = panel->weights + s->k * b_step;
    int64_t at = s->offset, left = segments->length;
    for (; left >= CHAINS; left -= CHAINS) {
      UNROLL for (int c = 0; c < CHAINS; c++, at += a_step, b += b_step)
          add_step(sums + c, 1, vectors, strip->rows + row, at, b);
    }
    for (; left; left--, at += a_step, b += b_step) add_step(sums, 1, vectors, strip->rows + row, at, b);
  }
  UNROLL for (int v = 0; v < vectors; v++) sums[0][v] = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
}

SIMD_INLINE void sum_rows(Sums sums, int rows, int vectors, Strip *strip, const Panel *panel, int row) {
  const Segments *segments = &strip->segments;
  const float *a[MOST_ROWS];
  UNROLL for (int r = 0; r < rows; r++) a[r] = strip->rows[row + r];
  EACH_SUM(r, v) sums[r][v] = v_zero();
  int64_t a_step = segments->step, b_step = panel->step, ahead_step = strip->ahead_step;
  uintptr_t ahead = strip->ahead;
  for (const Segment *s = segments->items; s < segments->items + segments->count; s++) {
    const float *b = panel->weights + s->k * b_step, *end = b + segments->length * b_step;
    for (int64_t at = s->offset; b != end; at += a_step, b += b_step) {
      add_step(sums, rows, vectors, a, at, b);
      if (vectors < PANEL_VECTORS) continue;
      __builtin_prefetch((const void *)ahead, 0, 2);  // NOLINT(performance-no-int-to-ptr)
      ahead += (uintptr_t)ahead_step;
    }
  }
  strip->ahead = ahead;
}

SIMD_INLINE void store_sums(Sums sums, int rows, int vectors, const Strip *strip, const Panel *panel,
                            int row) {
  if (UNLIKELY(panel->spill)) {
    float *spill = panel->spill + row * MOST_VECTORS * LANES;
    EACH_SUM(r, v) v_store(spill + (r * MOST_VECTORS + v) * LANES, sums[r][v]);
    return;
  }
  const Tail *tail = &panel->output->tail;
  const int64_t *output_rows = strip->output_rows + row;
  int64_t column = panel->column, stride = panel->output->stride;
  float *out = panel->output->data + column;
  if (strip->adds) {
    EACH_SUM(r, v) sums[r][v] += v_load(out + output_rows[r] * stride + v * LANES);
  }
  if (strip->finishes) {
    if (tail->scale) {
      EACH_SUM(r, v) sums[r][v] *= v_load(tail->scale + column + v * LANES);
    }
    if (tail->bias) {
      EACH_SUM(r, v) sums[r][v] += v_load(tail->bias + column + v * LANES);
    }
    if (tail->residual) {
      EACH_SUM(r, v)
      sums[r][v] += v_load(tail->residual + output_rows[r] * tail->residual_stride + column + v * LANES);
    }
    if (tail->clamps) {
      EACH_SUM(r, v) sums[r][v] = v_clamp(sums[r][v], tail->low, tail->high);
    }
  }
  UNROLL for (int r = 0; r < rows; r++) {
    float *to = out + output_rows[r] * stride;
    UNROLL for (int v = 0; v < vectors; v++) v_store(to + v * LANES, sums[r][v]);
  }
}

#define DEFINE_TILE(rows, vectors)                                                 \
  static void tile_##rows##_##vectors(Strip *strip, const Panel *panel, int row) { \
    Sums sums;                                                                     \
    if ((rows) == 1)                                                               \
      sum_one_row(sums, vectors, strip, panel, row);                               \
    else                                                                           \
      sum_rows(sums, rows, vectors, strip, panel, row);                            \
    store_sums(sums, rows, vectors, strip, panel, row);                            \
  }
EACH_TILE(DEFINE_TILE)

#define TILE_ENTRY(rows, vectors) [vectors][rows] = tile_##rows##_##vectors,
static void (*const tiles[MOST_VECTORS + 1][MOST_ROWS + 1])(Strip *, const Panel *,
                                                            int) = {EACH_TILE(TILE_ENTRY)};

// In tiles of nearly equal height, since a short one is slow.
static void multiply_panel(Strip *strip, const Panel *panel, int64_t vectors) {
  unsigned rows = (unsigned)strip->count, height = tallest[vectors];
  if (rows <= height) {
    tiles[vectors][rows](strip, panel, 0);
    return;
  }
  unsigned count = (rows + height - 1) / height, shorter = rows / count, taller_count = rows % count;
  for (unsigned tile = 0, row = 0; tile < count; tile++, row += height) {
    height = shorter + (tile < taller_count);
    tiles[vectors][height](strip, panel, (int)row);
  }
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
      if (strip->finishes) x = v_finish(x, &own.tail, row, column + i, width - i);
      v_store_up_to(out + i, x, width - i);
    }
  }
}

// The last panel, when it ends within a vector.
static void multiply_ragged(Strip *strip, const Weights *weights, Panel *panel, int64_t width) {
  _Alignas(Floats) float spill[STRIP_CAPACITY * MOST_VECTORS * LANES];
  int64_t whole = width / LANES, rest = width % LANES;
  if (weights->layout == PACKED_PANELS) {
    panel->spill = spill;
    multiply_panel(strip, panel, whole + 1);
    store_spilled(strip, spill, panel->output, panel->column, width);
    return;
  }
  if (whole) multiply_panel(strip, panel, whole);
  // These rows have no padding to read, so the last vector steps back over columns that are done.
  multiply_panel(strip, &(Panel){panel->weights + width - LANES, panel->step, .spill = spill}, 1);
  for (int r = 0; r < strip->count; r++) v_store(spill + (r * MOST_VECTORS + 1) * LANES, v_zero());
  store_spilled(strip, spill + LANES - rest, panel->output, panel->column + whole * LANES, rest);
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
  for (int64_t column = begin, width; column < end; column += width) {
    width = end - column <= MOST_VECTORS * LANES ? end - column : PANEL_WIDTH;
    if (weights->layout == PLAIN_COLUMNS) {
      multiply_columns(strip, weights, column, width, output);
      continue;
    }
    bool packed = weights->layout == PACKED_PANELS;
    Panel panel = {weights->data + column * (packed ? weights->depth : 1),
                   packed ? (width + LANES - 1) & -LANES : weights->stride, column, output};
    if (width % LANES)
      multiply_ragged(strip, weights, &panel, width);
    else
      multiply_panel(strip, &panel, width / LANES);
  }
  if (!strip->finishes || !has_activation(&output->tail)) return;
  for (int r = 0, count; r < strip->count; r += count) {
    for (count = 1;
         r + count < strip->count && strip->output_rows[r + count] == strip->output_rows[r] + count;)
      count++;
    activate(output, strip->output_rows[r], count, begin, end - begin);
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
      Floats x = v_finish(v_load_up_to(results + i, channels - i), &output->tail, row, i, channels - i);
      v_store_up_to(output->data + row * output->stride + i, x, channels - i);
    }
  if (has_activation(&output->tail)) activate(output, 0, rows, 0, channels);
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
