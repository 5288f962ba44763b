// A plain register tile for every scalar type. The right operand is copied to the stack a panel at a time.
#include "compute/gemm/matmul_loops.h"

#include "compute/simd/vector.h"

enum { ROWS = 6, VECTORS = 2, DEPTH = 128, BAND = 40 * ROWS };

#if defined(USE_AVX512)
#define DOUBLES_FMA(a, b, c) _mm512_fmadd_pd(a, b, c)
#elif defined(USE_AVX2)
#define DOUBLES_FMA(a, b, c) _mm256_fmadd_pd(a, b, c)
#elif defined(USE_NEON)
#define DOUBLES_FMA(a, b, c) vfmaq_f64(c, a, b)
#else
#define DOUBLES_FMA PLAIN_FMA
#endif
#define PLAIN_FMA(a, b, c) ((a) * (b) + (c))

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define DEFINE_MATMUL(name, Type, fma)                                                                  \
  typedef Type name##_Vector __attribute__((vector_size(LANES * 4)));                                   \
  typedef union {                                                                                       \
    name##_Vector vectors[VECTORS];                                                                     \
    Type items[VECTORS * LANES * 4 / sizeof(Type)];                                                     \
  } name##_Line;                                                                                        \
                                                                                                        \
  /* Rows past the last repeat it. */                                                                   \
  static void name##_tile(name##_Line *tile, const Type *a, const Matrix *steps, int64_t rows,          \
                          const name##_Line *panel, int64_t depth) {                                    \
    name##_Vector sums[ROWS][VECTORS] = {0};                                                            \
    const Type *lines[ROWS];                                                                            \
    UNROLL for (int r = 0; r < ROWS; r++) lines[r] = a + MIN(r, rows - 1) * steps->row_step;            \
    for (int64_t k = 0, at = 0; k < depth; k++, at += steps->column_step) {                             \
      UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < VECTORS; v++) sums[r][v] =       \
          fma(lines[r][at] - (name##_Vector){0}, panel[k].vectors[v], sums[r][v]);                      \
    }                                                                                                   \
    UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < VECTORS; v++) tile[r].vectors[v] = \
        sums[r][v];                                                                                     \
  }                                                                                                     \
                                                                                                        \
  static void name##_pack(name##_Line *panel, const Type *b, const Matrix *steps, int64_t depth,        \
                          int64_t width, bool negate) {                                                 \
    for (int64_t k = 0; k < depth; k++, b += steps->row_step) {                                         \
      if (steps->column_step == 1 && width == COUNT_OF(panel->items)) {                                 \
        memcpy(&panel[k], b, sizeof *panel);                                                            \
      } else {                                                                                          \
        UNROLL for (int v = 0; v < VECTORS; v++) panel[k].vectors[v] = (name##_Vector){0};              \
        for (int64_t i = 0; i < width; i++) panel[k].items[i] = b[i * steps->column_step];              \
      }                                                                                                 \
      for (int v = 0; negate && v < VECTORS; v++) panel[k].vectors[v] = -panel[k].vectors[v];           \
    }                                                                                                   \
  }                                                                                                     \
                                                                                                        \
  SIMD_INLINE void name##_add_line(Type *out, int64_t step, const name##_Line *line, int64_t width) {   \
    if (step != 1 || width < (int64_t)COUNT_OF(line->items)) {                                          \
      for (int64_t i = 0; i < width; i++) out[i * step] += line->items[i];                              \
      return;                                                                                           \
    }                                                                                                   \
    UNROLL for (int v = 0; v < VECTORS; v++, out += COUNT_OF(line->items) / VECTORS) {                  \
      name##_Vector total;                                                                              \
      memcpy(&total, out, sizeof total);                                                                \
      total += line->vectors[v];                                                                        \
      memcpy(out, &total, sizeof total);                                                                \
    }                                                                                                   \
  }                                                                                                     \
                                                                                                        \
  static void name(const Matmul *m, void *out, int64_t row_step, int64_t column_step, bool subtract) {  \
    name##_Line panel[DEPTH], tile[ROWS];                                                               \
    const int64_t full = COUNT_OF(panel->items);                                                        \
    for (int64_t top = 0; top < m->rows; top += BAND)                                                   \
      for (int64_t k = 0; k < m->depth; k += DEPTH)                                                     \
        for (int64_t column = 0; column < m->columns; column += full) {                                 \
          int64_t depth = MIN(DEPTH, m->depth - k), width = MIN(full, m->columns - column);             \
          const Type *b = (const Type *)m->b.data + k * m->b.row_step + column * m->b.column_step;      \
          name##_pack(panel, b, &m->b, depth, width, subtract);                                         \
          for (int64_t row = top; row < MIN(top + BAND, m->rows); row += ROWS) {                        \
            const Type *a = (const Type *)m->a.data + row * m->a.row_step + k * m->a.column_step;       \
            name##_tile(tile, a, &m->a, m->rows - row, panel, depth);                                   \
            for (int64_t r = 0; r < MIN(ROWS, m->rows - row); r++)                                      \
              name##_add_line((Type *)out + (row + r) * row_step + column * column_step, column_step,   \
                              &tile[r], width);                                                         \
          }                                                                                             \
        }                                                                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_MATMUL(add_floats, float, v_fma)
DEFINE_MATMUL(add_doubles, double, DOUBLES_FMA)
DEFINE_MATMUL(add_int8s, uint8_t, PLAIN_FMA)
DEFINE_MATMUL(add_int16s, uint16_t, PLAIN_FMA)
DEFINE_MATMUL(add_int32s, uint32_t, PLAIN_FMA)
DEFINE_MATMUL(add_int64s, uint64_t, PLAIN_FMA)

const MatmulLoops SIMD_TABLE(matmul_loops) = {
    {add_floats, add_doubles, add_int8s, add_int16s, add_int32s, add_int64s}};
