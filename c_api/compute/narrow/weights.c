// Packing narrow weights into panels, and getting back those that are exact.
#include <string.h>

#include "base/pool.h"
#include "compute/narrow/tiles.h"

typedef struct Packing {
  const WeightsSource *source;
  const NarrowWeights *weights;
  int64_t groups, group_step;
  int threads;
  const void *elements;
  char *panels;
  _Atomic int64_t nonzero;
  atomic_bool has_non_finite;
} Packing;

// The part of a matrix that begins at `from`, with elements of any size.
static void copy_rows(void *into, int64_t stride, const void *from, const WeightsSource *source,
                      int64_t depth, int64_t width, int64_t size) {
  if (source->column_step != 1)
    transpose_2d(into, stride, from, source->column_step, width, depth, (size_t)size);
  for (int64_t k = 0; source->column_step == 1 && k < depth; k++)
    memcpy((char *)into + k * stride * size, (const char *)from + k * source->row_step * size,
           (size_t)(width * size));
}

// An item is one panel of one group.
static void pack_halves(void *context, int64_t begin, int64_t end, int worker) {
  const Packing *packing = context;
  const WeightsSource *source = packing->source;
  const int64_t stride = int8_loops()->panel_width, panels = ceil_div(source->columns, stride);
  const int64_t size = stride * packed_column_size(packing->weights);
  for (int64_t item = begin; item < end; item++) {
    int64_t column = item % panels * stride, width = MIN(stride, source->columns - column);
    const uint16_t *from = (const uint16_t *)packing->elements + item / panels * packing->group_step +
                           column * source->column_step;
    uint16_t *into = (uint16_t *)(packing->panels + item * size);
    if (width < stride) memset(into, 0, (size_t)size);
    for (int64_t tap = 0; tap < source->count; tap++)
      copy_rows(into + tap * source->depth * stride, stride, from + tap * source->matrix_step, source,
                source->depth, width, sizeof *into);
  }
}

// Into [depth][WIDEST_PANEL] floats.
static void read_block(const Packing *packing, int64_t first, int64_t depth, int64_t width, float *block) {
  const WeightsSource *source = packing->source;
  if (packing->weights->format == NARROW_INT8) {
    const int8_t *bytes = (const int8_t *)packing->elements + first;
    for (int64_t k = 0; k < depth; k++)
      for (int64_t i = 0; i < width; i++)
        block[k * WIDEST_PANEL + i] = bytes[k * source->row_step + i * source->column_step];
  } else {
    copy_rows(block, WIDEST_PANEL, (const float *)packing->elements + first, source, depth, width,
              sizeof *block);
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
      loops->pack_block(into, block, blocks.length, padded,
                        packing->weights->format == NARROW_ROUNDED ? &counts : NULL);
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
  if (is_half_format(packing->weights->format)) {
    int64_t width = int8_loops()->panel_width;
    parallel_for(packing->threads, packing->groups * ceil_div(source->columns, width),
                 (double)(source->count * source->depth * width), pack_halves, packing);
  } else {
    parallel_for(packing->threads, matrices * blocks_of(source->depth).count,
                 (double)source->columns * LONGEST_BLOCK, pack_blocks, packing);
  }
  bool is_dense = packing->nonzero * SPARSEST > matrices * source->depth * source->columns;
  header->is_usable = packing->weights->format != NARROW_ROUNDED || (is_dense && !packing->has_non_finite);
}

// The parameters of the keys, which are those of float32 panels but for the format.
enum { KEY_TAPS, KEY_DEPTH, KEY_COLUMNS, KEY_COLUMN_STEP = 5, KEY_FORMAT };

static void unpack_halves(const int64_t *parameters, const void *form, int64_t first, int64_t count,
                          void *into) {
  const int64_t depth = parameters[KEY_TAPS] * parameters[KEY_DEPTH], columns = parameters[KEY_COLUMNS],
                width = int8_loops()->panel_width;
  const bool is_transposed = parameters[KEY_COLUMN_STEP] != 1;
  const uint16_t *panels = (const uint16_t *)after_header(form);
  uint16_t *to = into;
  for (int64_t at = first, run; at < first + count; at += run, to += run) {
    int64_t k = is_transposed ? at % depth : at / columns, column = is_transposed ? at / depth : at % columns;
    const uint16_t *from = panels + (column / width * depth + k) * width + column % width;
    run = MIN(first + count - at, is_transposed ? depth - k : MIN(columns - column, width - column % width));
    for (int64_t i = 0; i < run; i++) to[i] = from[is_transposed ? i * width : i];
  }
}

static void unpack_int8(const int64_t *parameters, const void *form, int64_t first, int64_t count,
                        void *into) {
  const Int8Loops *loops = int8_loops();
  const NarrowWeights weights = {.panels = after_header(form),
                                 .format = NARROW_INT8,
                                 .taps = 1,
                                 .depth = parameters[KEY_DEPTH],
                                 .columns = parameters[KEY_COLUMNS]};
  const Blocks blocks = blocks_of(weights.depth);
  const int64_t column_size = packed_column_size(&weights);
  bool is_transposed = parameters[KEY_COLUMN_STEP] != 1;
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

bool narrow_weights(const Host *host, NarrowFormat format, const WeightsSource *source, int64_t groups,
                    int64_t group_step, NarrowWeights *weights) {
  *weights = (NarrowWeights){
      .format = format, .taps = source->count, .depth = source->depth, .columns = source->columns};
  if (!format || !host->keep) return true;
  WeightsKey key = packing_key(source, PACKED_PANELS, groups);
  bool is_whole = key.unpack;
  key.kind = fill_panels;
  key.parameters[KEY_FORMAT] = format;
  key.consume = NULL;
  key.unpack = NULL;
  if (is_whole && is_half_format(format)) key.unpack = unpack_halves;
  if (is_whole && format == NARROW_INT8 && source->count == 1) key.unpack = unpack_int8;
  Packing packing = {.source = source,
                     .weights = weights,
                     .groups = groups,
                     .group_step = group_step,
                     .threads = host->threads};
  size_t size = sizeof(FormHeader) + (size_t)(groups * packed_group_size(weights));
  const FormHeader *header = host->keep(host, &key, size, fill_panels, &packing);
  if (header) weights->panels = after_header(header);
  return header;
}
