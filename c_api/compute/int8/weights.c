// Rounding weights to int8, as panels for products and as rows for tables.
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/pool.h"
#include "compute/int8/tiles.h"

// What every form begins with.
typedef struct FormHeader {
  _Alignas(ALIGNMENT) bool is_usable;
} FormHeader;

static const char *after_header(const FormHeader *header) {
  return header->is_usable ? (const char *)(header + 1) : NULL;
}

// --- Panels ---

typedef struct Packing {
  const WeightsSource *source;
  const Int8Weights *weights;
  int64_t groups, group_step;
  bool is_int8;
  int threads;
  const void *elements;
  char *panels;
  _Atomic int64_t nonzero;
  atomic_bool has_non_finite;
} Packing;

// Into [depth][WIDEST_PANEL] floats.
static void read_block(const Packing *packing, int64_t first, int64_t depth, int64_t width, float *block) {
  const WeightsSource *source = packing->source;
  const float *floats = (const float *)packing->elements + (packing->is_int8 ? 0 : first);
  if (packing->is_int8) {
    const int8_t *bytes = (const int8_t *)packing->elements + first;
    for (int64_t k = 0; k < depth; k++)
      for (int64_t i = 0; i < width; i++)
        block[k * WIDEST_PANEL + i] = bytes[k * source->row_step + i * source->column_step];
  } else if (source->column_step == 1) {
    for (int64_t k = 0; k < depth; k++)
      memcpy(block + k * WIDEST_PANEL, floats + k * source->row_step, (size_t)width * sizeof *block);
  } else {
    transpose_2d(block, WIDEST_PANEL, floats, source->column_step, width, depth, sizeof *block);
  }
}

// An item is one block of one tap of one group, in all columns.
static void pack_blocks(void *context, int64_t begin, int64_t end, int worker) {
  Packing *packing = context;
  const WeightsSource *source = packing->source;
  const Int8Loops *loops = int8_loops();
  const Blocks blocks = blocks_of(source->depth);
  _Alignas(ALIGNMENT) float block[LONGEST_BLOCK * WIDEST_PANEL];
  WeightCounts counts = {0};
  for (int64_t item = begin; item < end; item++) {
    int64_t group = item / (source->count * blocks.count), place = item % (source->count * blocks.count);
    int64_t k = place % blocks.count * blocks.length, depth = MIN(blocks.length, source->depth - k);
    int64_t first =
        group * packing->group_step + place / blocks.count * source->matrix_step + k * source->row_step;
    char *panels = packing->panels + group * packed_group_size(packing->weights);
    for (int64_t column = 0; column < source->columns; column += loops->panel_width) {
      int64_t width = MIN(loops->panel_width, source->columns - column),
              padded = round_up(width, loops->lanes);
      if (width < padded || depth < blocks.length) memset(block, 0, sizeof block);
      read_block(packing, first + column * source->column_step, depth, width, block);
      char *into =
          panels + column * packed_column_size(packing->weights) + place * padded * column_block_size(blocks);
      loops->pack_block(into, block, blocks.length, padded, packing->is_int8 ? NULL : &counts);
    }
  }
  packing->nonzero += counts.nonzero;
  if (counts.has_non_finite) packing->has_non_finite = true;
}

// A matrix of nearly all zeros is no trained layer, but picks or pools inputs, as a mel filter bank does. Its
// small results matter as much as its large ones.
static void fill_panels(void *context, const void *elements, void *into) {
  enum { SPARSEST = 8 };
  Packing *packing = context;
  const WeightsSource *source = packing->source;
  FormHeader *header = into;
  int64_t matrices = packing->groups * source->count;
  packing->elements = elements;
  packing->panels = (char *)(header + 1);
  parallel_for(packing->threads, matrices * blocks_of(source->depth).count,
               (double)source->columns * LONGEST_BLOCK, pack_blocks, packing);
  header->is_usable =
      packing->is_int8 ||
      (!packing->has_non_finite && packing->nonzero * SPARSEST > matrices * source->depth * source->columns);
}

static void unpack_panels(const int64_t *parameters, const void *form, int64_t first, int64_t count,
                          void *into) {
  const Int8Loops *loops = int8_loops();
  const Int8Weights weights = {after_header(form), 1, parameters[1], parameters[2]};
  const Blocks blocks = blocks_of(weights.depth);
  const int64_t column_size = packed_column_size(&weights);
  bool is_transposed = parameters[5] != 1;
  for (int64_t at = first; at < first + count; at++) {
    int64_t k = is_transposed ? at % weights.depth : at / weights.columns;
    int64_t column = is_transposed ? at / weights.depth : at % weights.columns;
    int64_t start = column - column % loops->panel_width, term = k % blocks.length;
    int64_t width = round_up(MIN(loops->panel_width, weights.columns - start), loops->lanes);
    const char *block =
        weights.panels + start * column_size + k / blocks.length * width * column_block_size(blocks);
    ((char *)into)[at - first] = block[((int64_t)sizeof(uint32_t) + term - term % loops->group) * width +
                                       (column - start) * loops->group + term % loops->group];
  }
}

static bool keep_panels(const Host *host, Packing *packing, Int8Weights *weights) {
  const WeightsSource *source = packing->source;
  *weights = (Int8Weights){NULL, source->count, source->depth, source->columns};
  packing->weights = weights;
  packing->threads = host->threads;
  WeightsKey key = packing_key(source, PACKED_PANELS, packing->groups);
  key.kind = fill_panels;
  key.consume = NULL;
  key.unpack = key.unpack && packing->is_int8 ? unpack_panels : NULL;
  size_t size = sizeof(FormHeader) + (size_t)(packing->groups * packed_group_size(weights));
  const FormHeader *header = host->keep(host, &key, size, fill_panels, packing);
  if (header) weights->panels = after_header(header);
  return header;
}

bool int8_round_weights(const Host *host, const WeightsSource *source, int64_t groups, int64_t group_step,
                        Int8Weights *weights) {
  return keep_panels(host, &(Packing){.source = source, .groups = groups, .group_step = group_step}, weights);
}

bool int8_pack_weights(const Host *host, const WeightsSource *source, Int8Weights *weights) {
  return keep_panels(host, &(Packing){.source = source, .groups = 1, .is_int8 = true}, weights);
}

// --- Tables: each row is the scales of its blocks, and then its elements ---

static int64_t table_row_size(int64_t width) {
  return blocks_of(width).count * (int64_t)sizeof(float) + round_up(width, sizeof(float));
}

typedef struct Rounding {
  const Int8Table *table;
  int threads;
  const float *elements;
  char *rows;
  atomic_bool has_non_finite;
} Rounding;

static void round_rows(void *context, int64_t begin, int64_t end, int worker) {
  Rounding *rounding = context;
  const int64_t width = rounding->table->width, size = table_row_size(width);
  const Blocks blocks = blocks_of(width);
  for (int64_t row = begin; row < end; row++) {
    float *scales = (float *)(rounding->rows + row * size);
    int8_t *into = (int8_t *)(scales + blocks.count);
    for (int64_t start = 0; start < width; start += blocks.length, scales++) {
      const float *from = rounding->elements + row * width + start;
      int64_t count = MIN(blocks.length, width - start);
      float high = floats_max(from, count), low = floats_min(from, count), whole[LONGEST_BLOCK];
      if (!isfinite(high) || !isfinite(low)) {
        rounding->has_non_finite = true;
        return;
      }
      *scales = MAX(high, -low) / 127;
      floats_with_scalar(BINARY_MUL, whole, from, *scales > 0 ? 1 / *scales : 0, count);
      floats_unary(UNARY_ROUND, whole, whole, count);
#pragma omp simd
      for (int64_t i = 0; i < count; i++) into[start + i] = (int8_t)whole[i];
    }
  }
}

static void fill_table(void *context, const void *elements, void *into) {
  Rounding *rounding = context;
  FormHeader *header = into;
  rounding->elements = elements;
  rounding->rows = (char *)(header + 1);
  parallel_for(rounding->threads, rounding->table->height, (double)rounding->table->width, round_rows,
               rounding);
  header->is_usable = !rounding->has_non_finite;
}

bool int8_round_table(const Host *host, int64_t height, int64_t width, Int8Table *table) {
  *table = (Int8Table){NULL, height, width};
  size_t size = sizeof(FormHeader) + (size_t)(height * table_row_size(width));
  const FormHeader *header = host->keep(host, &(WeightsKey){fill_table, {height, width}}, size, fill_table,
                                        &(Rounding){table, host->threads});
  if (header) table->rows = after_header(header);
  return header;
}

void int8_gather(const Int8Table *table, const int64_t *indices, int64_t count, float *out) {
  const int64_t width = table->width, size = table_row_size(width);
  const Blocks blocks = blocks_of(width);
  for (int64_t row = 0; row < count; row++, out += width) {
    const float *scales = (const float *)(table->rows + indices[row] * size);
    const int8_t *elements = (const int8_t *)(scales + blocks.count);
    for (int64_t start = 0; start < width; start += blocks.length) {
      float scale = *scales++;
      int64_t end = MIN(start + blocks.length, width);
#pragma omp simd
      for (int64_t i = start; i < end; i++) out[i] = (float)elements[i] * scale;
    }
  }
}
