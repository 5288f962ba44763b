// The one float matrix product behind dense layers and convolutions. Its left operand is never copied: each
// row is an address, and each row's elements are the same few segments from that address. For a convolution
// the rows are pixels, and the segments are the lines of the window.
#pragma once

#include "compute/gemm/epilogue.h"
#include "compute/host.h"
#include "compute/simd/isa.h"

typedef enum WeightsLayout {
  // Panels of a few vectors' width, each [depth][width], padded with zeros to whole vectors.
  PACKED_PANELS,
  // For few columns: [depth / 2][columns][2], padded likewise. Each lane sums every other term, so a vector
  // covers half as many columns, and less of it is padding. Segments need step 1, an even length and even k.
  PACKED_PAIRS,
  PLAIN_ROWS,     // [depth][stride], with at least a vector of columns.
  PLAIN_COLUMNS,  // [columns][stride], multiplied by dot products.
} WeightsLayout;

// The right operand.
typedef struct Weights {
  WeightsLayout layout;
  const float *data;
  int64_t depth, columns, stride;
} Weights;

// A run of elements that begins `offset` floats from a row's address, and meets the weights from row `k` on.
typedef struct Segment {
  int64_t offset, k;
} Segment;

typedef struct Segments {
  const Segment *items;
  int64_t count, length;
  int64_t step;  // Floats from one element to the next. PLAIN_COLUMNS needs 1.
} Segments;

// The rows are the points of a grid. A step along an axis moves so many floats in the left operand, and so
// many rows in the output.
enum { ROW_AXES = 4 };
typedef struct RowAxis {
  int64_t count, step, output_step;
} RowAxis;

// A loop's product reads its weights in alternate directions, so it begins with what is still in the cache.
typedef enum Sweep { SWEEP_ONCE, SWEEP_FORWARDS, SWEEP_BACKWARDS } Sweep;

typedef struct Product {
  const float *left;
  RowAxis rows[ROW_AXES];  // The last varies fastest.
  Segments segments;
  Weights weights;
  Output output;
  bool adds;  // To what the output holds.
  Sweep sweep;
} Product;

void product_run(const Product *product, int threads);
// Several that are not empty, as one job: a thread that has finished its part of one goes on to the next
// without waiting.
enum { MOST_PRODUCTS = 4 };
void products_run(const Product *products, int count, int threads);

// The best of PACKED_PANELS, PACKED_PAIRS and PLAIN_COLUMNS, for segments of step 1 whose lengths and starts
// in the weights are multiples of `matrix_depth`.
WeightsLayout best_layout(int64_t rows, int64_t columns, int64_t segment_length, int64_t matrix_depth);

// A stack of `count` matrices that make up the weights' rows, as a filter's taps do.
typedef struct WeightsSource {
  const float *data;
  int64_t count, depth, columns;
  int64_t matrix_step, row_step, column_step;  // One of the last two is 1.
} WeightsSource;

// The source within weights that begin at that address. With a negative step, its first matrix is their last.
static inline WeightsSource source_within(WeightsSource source, const void *weights) {
  source.data = (const float *)weights - MIN(0, (source.count - 1) * source.matrix_step);
  return source;
}

// The floats that the source takes in any layout but PLAIN_ROWS.
int64_t packed_size(const WeightsSource *source, WeightsLayout layout);
void pack_weights(float *packed, const WeightsSource *source, WeightsLayout layout, int threads);
// Names the packing of `groups` such sources that lie side by side.
WeightsKey packing_key(const WeightsSource *source, WeightsLayout layout, int64_t groups);
static inline Weights packed_weights(const float *packed, const WeightsSource *source, WeightsLayout layout) {
  int64_t depth = source->count * source->depth;
  return (Weights){layout, packed, depth, source->columns, depth};
}

// --- Below the driver ---

enum { STRIP_ROWS = 24, STRIP_CAPACITY = 32 };  // Every tile's height divides the first, or nearly.

enum { STRIP_SLACK = 8 };  // Room to fill up the last tile.

// A few rows, which stay in the L1 cache while the weights stream past.
typedef struct Strip {
  int count;
  const float *rows[STRIP_CAPACITY + STRIP_SLACK];
  int64_t output_rows[STRIP_CAPACITY + STRIP_SLACK];
  Segments segments;
  bool adds;      // To what the output holds, from the segments before these.
  bool finishes;  // These are the last segments, so the epilogue applies.
  bool fetches_outputs, goes_backwards;
  // Weights or rows that will be needed next are fetched meanwhile, so many bytes for each step of each tile.
  uintptr_t ahead;
  int64_t ahead_step;
} Strip;

typedef struct ProductLoops {
  int lanes, panel_width, tile_rows;
  int64_t block_floats;  // How much of the weights to keep in the L2 cache.
  // Columns [begin, end), which are whole panels.
  void (*multiply)(Strip *strip, const Weights *weights, int64_t begin, int64_t end, const Output *output);
  // Copies `depth` rows of `columns` floats into a panel, whose width is that rounded up to whole vectors.
  void (*pack_rows)(float *panel, const float *from, int64_t row_step, int64_t depth, int64_t columns);
  __typeof__(output_store) *store;
} ProductLoops;
ISA_DECLARE(ProductLoops, product_loops);

// A last panel of just one vector would be slow, so that vector joins the panel before.
static inline int64_t panel_count(const ProductLoops *loops, int64_t columns) {
  return MAX(1, (columns - loops->lanes + loops->panel_width - 1) / loops->panel_width);
}
// The first column of a panel; `columns` for the one after the last.
static inline int64_t panel_start(const ProductLoops *loops, int64_t columns, int64_t panel) {
  int64_t start = panel * loops->panel_width;
  return panel && start + loops->lanes >= columns ? columns : start;
}
