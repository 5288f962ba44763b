// A filter's side of Winograd's method. The transformed filter is four times the size of the taps, so only a
// small one is kept. A large one is made in each run: whole if it serves many tiles, and otherwise a piece at
// a time in the cache, which costs about as much as reading it from memory would.
#include "base/pool.h"
#include "compute/conv/winograd.h"

enum { TAPS = 9, BAND_ROWS = 16, WIDEST_PANEL = 80 };

// One panel of the packed taps.
static WeightsSource panel_taps(const Weights *taps, int64_t panel) {
  const ProductLoops *loops = ISA_PICK(product_loops);
  int64_t column = panel_start(loops, taps->columns, panel), depth = taps->depth / TAPS;
  int64_t columns = panel_start(loops, taps->columns, panel + 1) - column;
  int64_t width = round_up(columns, loops->lanes);
  return (WeightsSource){.data = taps->data + column * taps->depth,
                         .count = TAPS,
                         .depth = depth,
                         .columns = columns,
                         .matrix_step = depth * width,
                         .row_step = width,
                         .column_step = 1};
}

// --- All at once ---

typedef struct Transforming {
  const Weights *taps;
  WeightsLayout layout;
  int threads;
  float *points;
} Transforming;

static void transform_bands(void *context, int64_t begin, int64_t end, int worker) {
  const Transforming *job = context;
  const ProductLoops *loops = ISA_PICK(product_loops);
  int64_t depth = job->taps->depth / TAPS, bands = ceil_div(depth, BAND_ROWS);
  _Alignas(64) float repacked[TAPS * BAND_ROWS * WIDEST_PANEL];
  for (int64_t i = begin; i < end; i++) {
    int64_t row = i % bands * BAND_ROWS, column = panel_start(loops, job->taps->columns, i / bands);
    WeightsSource band = panel_taps(job->taps, i / bands);
    band.data += row * band.row_step;
    band.depth = MIN(BAND_ROWS, depth - row);
    int64_t count = packed_size(&band, job->layout) / TAPS, width = count / band.depth;
    TapRows taps = {band.data, band.matrix_step, count};
    if (job->layout != PACKED_PANELS) {
      pack_weights(repacked, &band, job->layout, 1);
      taps.data = repacked;
      taps.tap_step = count;
    }
    float *points = job->points + column * WINOGRAD_POINTS * depth + row * width;
    for (int y = 0; y < WINOGRAD_INPUT; y++)
      ISA_PICK(winograd_loops)->filter[y](points + y * WINOGRAD_INPUT * depth * width, depth * width, &taps);
  }
}

static void transform_filter(void *context, const void *weights, void *into) {
  Transforming *job = context;
  const ProductLoops *loops = ISA_PICK(product_loops);
  int64_t columns = job->taps->columns, bands = ceil_div(job->taps->depth / TAPS, BAND_ROWS);
  job->points = into;
  parallel_for(job->threads, panel_count(loops, columns) * bands,
               (double)MIN(columns, loops->panel_width) * BAND_ROWS * 8, transform_bands, job);
}

const float *winograd_transform_filter(const Host *host, const Weights *taps, WeightsLayout layout,
                                       bool is_reversed) {
  WeightsSource shape = {.count = WINOGRAD_POINTS, .depth = taps->depth / TAPS, .columns = taps->columns};
  int64_t count = packed_size(&shape, layout);
  Transforming job = {.taps = taps, .layout = layout, .threads = host->threads};
  WeightsKey key = {.kind = winograd_transform_filter,
                    .parameters = {shape.depth, shape.columns, is_reversed},
                    .is_optional = true};
  const float *kept = host->keep && shape.depth * shape.columns <= WINOGRAD_SMALL_FILTER
                          ? host->keep(host, &key, (size_t)count * sizeof(float), transform_filter, &job)
                          : NULL;
  if (kept) return kept;
  float *fresh = HOST_SCRATCH(host, float, count);
  if (fresh) transform_filter(&job, NULL, fresh);
  return fresh;
}

// --- A piece at a time ---

enum {
  PIECE_FLOATS = 2048,  // Of each point, in a panel of the usual width.
  POINT_SKEW = 80,      // Keeps the points in different sets of the cache.
  FEW_TILES = 8,        // Their products are short, so it matters more that a piece fits in the L1 cache.
  PARTS_OF_TAP = WINOGRAD_POINTS / TAPS,
};

// A part of the next piece's taps is fetched during each product.
static void multiply_piece(const PointProducts *products, const TapRows *taps, int64_t row, uintptr_t next) {
  _Alignas(64) float points[WINOGRAD_INPUT * (PIECE_FLOATS * 3 / 2 + POINT_SKEW)];
  const ProductLoops *loops = ISA_PICK(product_loops);
  int64_t point_step = taps->count + POINT_SKEW, rows = taps->count / products->width;
  int64_t part = taps->count / PARTS_OF_TAP;
  Segment segment = {row, 0};
  Strip *strip = products->strip;
  strip->segments = (Segments){&segment, 1, rows, 1};
  strip->adds = row > 0;
  strip->ahead_step =
      ceil_div(part * (int64_t)sizeof(float), rows * ceil_div(strip->count, loops->tile_rows));
  Output sums = products->sums;
  for (int point = 0; point < WINOGRAD_POINTS; point++) {
    int x = point % WINOGRAD_INPUT;
    if (!x) ISA_PICK(winograd_loops)->filter[point / WINOGRAD_INPUT](points, point_step, taps);
    int64_t ahead = point / PARTS_OF_TAP * taps->tap_step + point % PARTS_OF_TAP * part;
    strip->ahead = next + (uintptr_t)ahead * sizeof(float);
    Weights weights = {PACKED_PANELS, points + x * point_step, rows, products->width};
    loops->multiply(strip, &weights, 0, products->width, &sums);
    segment.offset += products->input_step;
    sums.data += products->sum_step;
  }
}

void winograd_multiply_taps(const PointProducts *products, const Weights *taps, int64_t panel) {
  WeightsSource all = panel_taps(taps, panel);
  int64_t height = PIECE_FLOATS / ISA_PICK(product_loops)->panel_width;
  if (products->strip->count <= FEW_TILES) height /= 2;
  for (int64_t row = 0; row < all.depth; row += height) {
    int64_t next_row = row + height < all.depth ? row + height : taps->depth;
    TapRows piece = {all.data + row * all.row_step, all.matrix_step,
                     MIN(height, all.depth - row) * all.row_step};
    multiply_piece(products, &piece, row, (uintptr_t)(all.data + next_row * all.row_step));
  }
}
