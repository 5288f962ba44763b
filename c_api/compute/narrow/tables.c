// Embeddings in int8. Each row is the scales of its blocks, and then its elements.
#include <math.h>

#include "base/pool.h"
#include "compute/narrow/tiles.h"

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
