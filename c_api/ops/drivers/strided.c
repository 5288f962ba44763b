#include "ops/drivers/strided.h"

#include "base/pool.h"
#include "compute/elementwise/vector_math.h"

enum { INTO, FROM, PIECE_BYTES = 32 << 10, TRANSPOSE_BAND = 64, SHORT_ROW_BYTES = 16 };
enum { CALLED_ROW_BYTES = 256, FEW_ROWS = 32, PARALLEL_CLEAR_BYTES = 1 << 20 };

typedef struct Wide {
  uint64_t halves[2];
} Wide;

#define COPY_ROW(Type)                                                             \
  case sizeof(Type): {                                                             \
    Type *out = into;                                                              \
    const Type *in = from;                                                         \
    if (into_step == 1 && from_step == 0) {                                        \
      Type value = *in, block[32 / sizeof(Type)];                                  \
      int64_t i = 0, width = (int64_t)COUNT_OF(block);                             \
      for (int64_t j = 0; j < width; j++) block[j] = value;                        \
      for (; i + width <= count; i += width) memcpy(out + i, block, sizeof block); \
      for (; i < count; i++) out[i] = value;                                       \
    } else {                                                                       \
      for (int64_t i = 0; i < count; i++) out[i * into_step] = in[i * from_step];  \
    }                                                                              \
    return;                                                                        \
  }

void copy_row(size_t element_size, void *into, int64_t into_step, const void *from, int64_t from_step,
              int64_t count) {
  if (count <= 0) return;
  if (into_step == 1 && from_step == 1 && (size_t)count * element_size > SHORT_ROW_BYTES) {
    memcpy(into, from, (size_t)count * element_size);
    return;
  }
  switch (element_size) {
    COPY_ROW(uint8_t)
    COPY_ROW(uint16_t)
    COPY_ROW(uint32_t)
    COPY_ROW(uint64_t)
    COPY_ROW(Wide)
    default:
      for (int64_t i = 0, size = (int64_t)element_size; i < count; i++)
        memmove((char *)into + i * into_step * size, (const char *)from + i * from_step * size, element_size);
  }
}

typedef struct Copy {
  Walk walk;
  int64_t size;  // Of an element.
  char *into;
  const char *from;
  int64_t piece, pieces;  // Each row, or each plane of a transposition, is cut into pieces of this length.
} Copy;

static void copy_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Copy *copy = context;
  int last = copy->walk.rank - 1;
  int64_t into_step = copy->walk.strides[INTO][last], from_step = copy->walk.strides[FROM][last];
  Cursor at;
  cursor_start(&at, &copy->walk, last, begin / copy->pieces);
  for (int64_t item = begin, piece = begin % copy->pieces; item < end; item++) {
    int64_t first = piece * copy->piece;
    copy_row((size_t)copy->size, copy->into + (at.offsets[INTO] + first * into_step) * copy->size, into_step,
             copy->from + (at.offsets[FROM] + first * from_step) * copy->size, from_step,
             MIN(copy->piece, copy->walk.dims[last] - first));
    if (++piece < copy->pieces) continue;
    piece = 0;
    cursor_advance(&at, 1);
  }
}

// Rows that are dense on both sides, and too short to be worth a call each. Blocks overlap to cover a row.
static ALWAYS_INLINE void copy_in_blocks(char *into, int64_t into_step, const char *from, int64_t from_step,
                                         int64_t rows, int64_t bytes, size_t block) {
  for (int64_t last = bytes - (int64_t)block; rows > 0; rows--, into += into_step, from += from_step) {
    for (int64_t i = 0; i < last; i += (int64_t)block) memcpy(into + i, from + i, block);
    memcpy(into + last, from + last, block);
  }
}

static void copy_short_rows(void *context, int64_t begin, int64_t end, int worker) {
  const Copy *copy = context;
  const Walk *walk = &copy->walk;
  int axis = walk->rank - 2;
  int64_t size = copy->size, bytes = walk->dims[axis + 1] * size;
  int64_t into_step = walk->strides[INTO][axis] * size, from_step = walk->strides[FROM][axis] * size;
  Cursor at;
  cursor_start(&at, walk, axis + 1, begin);
  for (int64_t rows; begin < end; begin += rows, cursor_advance(&at, rows)) {
    rows = MIN(end - begin, walk->dims[axis] - at.index[axis]);
    char *into = copy->into + at.offsets[INTO] * size;
    const char *from = copy->from + at.offsets[FROM] * size;
    if (bytes >= 64)
      copy_in_blocks(into, into_step, from, from_step, rows, bytes, 64);
    else if (bytes >= 16)
      copy_in_blocks(into, into_step, from, from_step, rows, bytes, 16);
    else
      copy_in_blocks(into, into_step, from, from_step, rows, bytes, 8);
  }
}

// The source is dense along the last axis but one, and the target along the last.
static void copy_transposed(void *context, int64_t begin, int64_t end, int worker) {
  const Copy *copy = context;
  const Walk *walk = &copy->walk;
  int rows = walk->rank - 2, last = walk->rank - 1;
  int cut = walk->dims[rows] > walk->dims[last] ? rows : last;
  for (int64_t item = begin; item < end; item++) {
    Cursor at;
    cursor_start(&at, walk, rows, item / copy->pieces);
    int64_t first = item % copy->pieces * copy->piece, length = MIN(copy->piece, walk->dims[cut] - first);
    transpose_2d(copy->into + (at.offsets[INTO] + first * walk->strides[INTO][cut]) * copy->size,
                 walk->strides[INTO][rows],
                 copy->from + (at.offsets[FROM] + first * walk->strides[FROM][cut]) * copy->size,
                 walk->strides[FROM][last], cut == last ? length : walk->dims[last],
                 cut == rows ? length : walk->dims[rows], (size_t)copy->size);
  }
}

static void swap_axes(Walk *walk, int a, int b) {
  SWAP(walk->dims[a], walk->dims[b]);
  SWAP(walk->strides[INTO][a], walk->strides[INTO][b]);
  SWAP(walk->strides[FROM][a], walk->strides[FROM][b]);
}

static bool arrange_as_transposition(Walk *walk) {
  int last = walk->rank - 1;
  if (walk->strides[INTO][last] != 1 || walk->strides[FROM][last] <= 1) return false;
  for (int axis = 0; axis < last; axis++) {
    if (walk->strides[FROM][axis] != 1 || walk->dims[axis] * walk->dims[last] < TRANSPOSE_BAND) continue;
    swap_axes(walk, axis, last - 1);
    return true;
  }
  return false;
}

static Status *copy_owning(const Copy *copy, DType dtype) {
  Cursor at;
  cursor_start(&at, &copy->walk, copy->walk.rank, 0);
  for (int64_t left = walk_count(&copy->walk, copy->walk.rank); left--; cursor_advance(&at, 1))
    TRY(copy_elements(dtype, copy->into + at.offsets[INTO] * copy->size,
                      copy->from + at.offsets[FROM] * copy->size, 1));
  return OK;
}

static void set_strides(Walk *walk, int array, const int64_t *strides) {
  if (strides)
    memcpy(walk->strides[array], strides, (size_t)walk->rank * sizeof *strides);
  else
    dense_strides(walk->dims, walk->rank, walk->strides[array]);
}

Status *copy_strided(int threads, DType dtype, const int64_t *dims, int rank, void *into,
                     const int64_t *into_strides, const void *from, const int64_t *from_strides) {
  Copy copy;
  Walk *walk = &copy.walk;
  copy.size = (int64_t)dtype_size(dtype);
  copy.into = into;
  copy.from = from;
  walk->rank = rank;
  walk->arrays = 2;
  for (int axis = 0; axis < rank; axis++) {
    if (!dims[axis]) return OK;
    walk->dims[axis] = dims[axis];
  }
  set_strides(walk, INTO, into_strides);
  set_strides(walk, FROM, from_strides);
  walk_simplify(walk);
  if (!dtype_is_plain(dtype)) return copy_owning(&copy, dtype);

  int last = walk->rank - 1;
  if (arrange_as_transposition(walk)) {
    int64_t longer = MAX(walk->dims[last - 1], walk->dims[last]);
    int64_t shorter = MIN(walk->dims[last - 1], walk->dims[last]);
    copy.piece = MIN(longer, round_up(PIECE_BYTES / copy.size / shorter + 1, TRANSPOSE_BAND));
    copy.pieces = ceil_div(longer, copy.piece);
    parallel_for(threads, walk_count(walk, last - 1) * copy.pieces, (double)(copy.piece * shorter),
                 copy_transposed, &copy);
    return OK;
  }
  int64_t row_bytes = walk->dims[last] * copy.size;
  if (walk->strides[INTO][last] == 1 && walk->strides[FROM][last] == 1 && row_bytes >= 8 &&
      row_bytes <= CALLED_ROW_BYTES) {
    if (last > 1 && walk->dims[last - 1] < 4 && walk->dims[last - 2] > 16)
      swap_axes(walk, last - 2, last - 1);
    parallel_for(threads, walk_count(walk, last), 2 + (double)row_bytes / 8, copy_short_rows, &copy);
    return OK;
  }
  // Stepping costs more than copying a few elements, so short rows are copied a column at a time.
  if (walk->dims[last] * copy.size <= SHORT_ROW_BYTES && walk->dims[last - 1] > 4 * walk->dims[last])
    swap_axes(walk, last - 1, last);
  copy.piece = MIN(walk->dims[last], PIECE_BYTES / copy.size);
  copy.pieces = ceil_div(walk->dims[last], copy.piece);
  parallel_for(threads, walk_count(walk, last) * copy.pieces, 10 + (double)(copy.piece * copy.size) / 4,
               copy_rows, &copy);
  return OK;
}

Status *fill_elements(int threads, DType dtype, void *into, const void *value, int64_t count) {
  return copy_strided(threads, dtype, &count, 1, into, NULL, value, &(int64_t){0});
}

Status *copy_matrix(int threads, DType dtype, int64_t rows, int64_t width, void *into, int64_t into_stride,
                    const void *from, int64_t from_stride) {
  if (!width) return OK;
  int64_t size = (int64_t)dtype_size(dtype);
  if (rows > FEW_ROWS || rows * width * size > PIECE_BYTES || !dtype_is_plain(dtype))
    return copy_strided(threads, dtype, (int64_t[]){rows, width}, 2, into, (int64_t[]){into_stride, 1}, from,
                        (int64_t[]){from_stride, 1});
  for (int64_t row = 0; row < rows; row++)
    memcpy((char *)into + row * into_stride * size, (const char *)from + row * from_stride * size,
           (size_t)(width * size));
  return OK;
}

Status *clear_elements(int threads, DType dtype, void *into, int64_t count) {
  size_t bytes = (size_t)count * dtype_size(dtype);
  if (!dtype_is_plain(dtype) || (threads > 1 && bytes > PARALLEL_CLEAR_BYTES))
    return fill_elements(threads, dtype, into, &(TString){.large = {0}}, count);
  memset(into, 0, bytes);
  return OK;
}

Status *copy_permuted(int threads, void *into, const Tensor *from, const int *permutation) {
  int64_t dense[MAX_RANK], dims[MAX_RANK], strides[MAX_RANK];
  int rank = tensor_rank(from);
  dense_strides(from->shape.dims, rank, dense);
  for (int axis = 0; axis < rank; axis++) {
    dims[axis] = from->shape.dims[permutation[axis]];
    strides[axis] = dense[permutation[axis]];
  }
  return copy_strided(threads, from->dtype, dims, rank, into, NULL, from->data, strides);
}
