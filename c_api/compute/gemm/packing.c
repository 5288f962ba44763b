// Packing the right operand of a product, and getting it back.
#include <string.h>

#include "base/memory.h"
#include "base/pool.h"
#include "compute/gemm/product.h"

WeightsLayout best_layout(int64_t rows, int64_t columns, int64_t segment_length, int64_t matrix_depth) {
  enum {
    FOLDING_STEPS = 8,
    FEWEST_PAIRED_ROWS = 16
  };  // The first is what it costs to add up a vector's lanes.
  const ProductLoops *loops = ISA_PICK(product_loops);
  int64_t lanes = loops->lanes, vectors = (2 * columns + lanes - 1) / lanes;
  bool pairs = rows >= FEWEST_PAIRED_ROWS && matrix_depth % 2 == 0 && (vectors % 2 || vectors == 2) &&
               (vectors - 1) * lanes <= loops->panel_width;
  int64_t steps = pairs ? segment_length / 2 * vectors : segment_length;
  if (columns < lanes && columns * (ceil_div(segment_length, lanes) + FOLDING_STEPS) < steps)
    return PLAIN_COLUMNS;
  return pairs ? PACKED_PAIRS : PACKED_PANELS;
}

int64_t packed_size(const WeightsSource *source, WeightsLayout layout) {
  int64_t unit = layout == PLAIN_COLUMNS ? 1 : ISA_PICK(product_loops)->lanes >> (layout == PACKED_PAIRS);
  return source->count * source->depth * ((source->columns + unit - 1) & -unit);
}

enum { PACKED_ROWS = 16 };  // Read side by side, so that both the reads and the writes are in long runs.

typedef struct PackingJob {
  float *packed;
  const WeightsSource *source;
} PackingJob;

static void pack_row_bands(void *context, int64_t begin, int64_t end, int worker) {
  const PackingJob *packing = context;
  const WeightsSource *s = packing->source;
  const ProductLoops *loops = ISA_PICK(product_loops);
  int64_t bands = ceil_div(s->depth, PACKED_ROWS);
  for (int64_t band = begin; band < end; band++) {
    int64_t matrix = band / bands, row = band % bands * PACKED_ROWS, k = matrix * s->depth + row;
    const float *from = s->data + matrix * s->matrix_step + row * s->row_step;
    for (int64_t panel = 1, column = 0, next; column < s->columns; panel++, column = next) {
      next = panel_start(loops, s->columns, panel);
      int64_t width = (next - column + loops->lanes - 1) & -loops->lanes;
      loops->pack_rows(packing->packed + column * s->count * s->depth + k * width, from + column, s->row_step,
                       MIN(PACKED_ROWS, s->depth - row), next - column);
    }
  }
}

static void pack_transposed_panels(void *context, int64_t begin, int64_t end, int worker) {
  const PackingJob *packing = context;
  const WeightsSource *s = packing->source;
  const ProductLoops *loops = ISA_PICK(product_loops);
  for (int64_t panel = begin; panel < end; panel++) {
    int64_t column = panel_start(loops, s->columns, panel), depth = s->count * s->depth;
    int64_t columns = panel_start(loops, s->columns, panel + 1) - column,
            width = round_up(columns, loops->lanes);
    float *to = packing->packed + column * depth;
    if (width > columns) memset(to, 0, (size_t)(width * depth) * sizeof(float));
    for (int64_t matrix = 0; matrix < s->count; matrix++)
      transpose_2d(to + matrix * s->depth * width, width,
                   s->data + matrix * s->matrix_step + column * s->column_step, s->column_step, columns,
                   s->depth, sizeof(float));
  }
}

static void pack_pairs(float *packed, const WeightsSource *s) {
  int64_t width = round_up(2 * s->columns, ISA_PICK(product_loops)->lanes);
  for (int64_t matrix = 0; matrix < s->count; matrix++)
    for (int64_t row = 0; row < s->depth; row += 2, packed += width) {
      const float *from = s->data + matrix * s->matrix_step + row * s->row_step;
      for (int64_t i = 0; i < s->columns; i++) {
        packed[2 * i] = from[i * s->column_step];
        packed[2 * i + 1] = from[i * s->column_step + s->row_step];
      }
      for (int64_t i = 2 * s->columns; i < width; i++) packed[i] = 0;
    }
}

void pack_weights(float *packed, const WeightsSource *s, WeightsLayout layout, int threads) {
  if (layout == PLAIN_COLUMNS) {
    for (int64_t column = 0; column < s->columns; column++)
      for (int64_t matrix = 0; matrix < s->count; matrix++)
        for (int64_t row = 0; row < s->depth; row++)
          *packed++ = s->data[matrix * s->matrix_step + row * s->row_step + column * s->column_step];
  } else if (layout == PACKED_PAIRS) {
    pack_pairs(packed, s);
  } else if (s->column_step == 1) {
    parallel_for(threads, s->count * ceil_div(s->depth, PACKED_ROWS), (double)s->columns * PACKED_ROWS * 0.4,
                 pack_row_bands, &(PackingJob){packed, s});
  } else {
    const ProductLoops *loops = ISA_PICK(product_loops);
    parallel_for(threads, panel_count(loops, s->columns),
                 (double)(s->count * s->depth) * loops->panel_width * 0.6, pack_transposed_panels,
                 &(PackingJob){packed, s});
  }
}

// Where the weight of that row and column is. `step` leads to the next row, and `run` columns are adjacent.
static const float *find_packed(const float *packed, int64_t depth, int64_t columns, int64_t row,
                                int64_t column, int64_t *step, int64_t *run) {
  const ProductLoops *loops = ISA_PICK(product_loops);
  int64_t panel = MIN(column / loops->panel_width, panel_count(loops, columns) - 1);
  int64_t begin = panel_start(loops, columns, panel), end = panel_start(loops, columns, panel + 1);
  *step = round_up(end - begin, loops->lanes);
  *run = end - column;
  return packed + begin * depth + row * *step + (column - begin);
}

static void unpack_panels(const int64_t *parameters, const void *packed, int64_t first, int64_t count,
                          void *into) {
  int64_t depth = parameters[0] * parameters[1], columns = parameters[2], step, run;
  bool is_transposed = parameters[5] != 1;
  float *to = into;
  for (int64_t at = first, end = first + count; at < end; at += run, to += run) {
    if (is_transposed) {
      const float *from = find_packed(packed, depth, columns, at % depth, at / depth, &step, &run);
      run = MIN(depth - at % depth, end - at);
      for (int64_t i = 0; i < run; i++) to[i] = from[i * step];
    } else {
      const float *from = find_packed(packed, depth, columns, at / columns, at % columns, &step, &run);
      run = MIN(run, end - at);
      memcpy(to, from, (size_t)run * sizeof *to);
    }
  }
}

// Whether its weights are one whole matrix, or the transpose of one.
static bool is_dense(const WeightsSource *s) {
  if (s->column_step != 1) return s->count == 1 && s->row_step == 1 && s->column_step == s->depth;
  return s->row_step == s->columns && (s->count == 1 || s->matrix_step == s->depth * s->columns);
}

// A block of columns at a time. A vocabulary's matrix can be half of a model, which is too much to hold
// twice.
static void pack_and_discard(const int64_t *parameters, void *weights, void *into, int threads) {
  enum { BLOCKS = 16 };
  const ProductLoops *loops = ISA_PICK(product_loops);
  WeightsSource block = {
      .count = 1, .depth = parameters[1], .row_step = parameters[4], .column_step = parameters[5]};
  int64_t columns = parameters[2], panels = panel_count(loops, columns);
  for (int64_t i = 0; i < BLOCKS; i++) {
    int64_t begin = panel_start(loops, columns, panels * i / BLOCKS);
    int64_t end = panel_start(loops, columns, panels * (i + 1) / BLOCKS);
    block.data = (float *)weights + begin * block.column_step;
    block.columns = end - begin;
    pack_weights((float *)into + begin * block.depth, &block, PACKED_PANELS, threads);
    int64_t runs = block.column_step == 1 ? block.depth : 1;
    for (int64_t run = 0; run < runs; run++)
      mem_discard((float *)weights + run * columns, (size_t)(end * block.column_step) * sizeof(float));
  }
}

WeightsKey packing_key(const WeightsSource *s, WeightsLayout layout, int64_t groups) {
  enum { FEWEST_DISCARDED_COLUMNS = 16 << 10 };
  bool is_exact = layout == PACKED_PANELS && groups == 1 && is_dense(s);
  bool is_wide = s->count == 1 && s->columns >= FEWEST_DISCARDED_COLUMNS;
  return (WeightsKey){.kind = pack_weights,
                      .parameters = {s->count, s->depth, s->columns, s->matrix_step, s->row_step,
                                     s->column_step, layout, groups},
                      .unpack = is_exact ? unpack_panels : NULL,
                      .consume = is_exact && is_wide ? pack_and_discard : NULL,
                      .count = s->count * s->depth * s->columns};
}
