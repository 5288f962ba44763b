#include "ops/drivers/convert.h"

#include "compute/elementwise/vector_math.h"
#include "ops/drivers/loops.h"

enum { BLOCK = 512 };

typedef void (*ConvertLoop)(void *restrict into, const void *restrict from, int64_t count);

// A list of its own, since a macro cannot be used within itself. A float goes to a narrow integer by way of
// the third type, so that it wraps.
#define EACH_TARGET(X, ...)                       \
  X(INT8, int8_t, int32_t, __VA_ARGS__)           \
  X(INT16, int16_t, int32_t, __VA_ARGS__)         \
  X(INT32, int32_t, int32_t, __VA_ARGS__)         \
  X(INT64, int64_t, int64_t, __VA_ARGS__)         \
  X(UINT8, uint8_t, int32_t, __VA_ARGS__)         \
  X(UINT16, uint16_t, int32_t, __VA_ARGS__)       \
  X(UINT32, uint32_t, int64_t, __VA_ARGS__)       \
  X(UINT64, uint64_t, uint64_t, __VA_ARGS__)      \
  X(FLOAT, float, float, __VA_ARGS__)             \
  X(DOUBLE, double, double, __VA_ARGS__)          \
  X(COMPLEX64, Complex64, Complex64, __VA_ARGS__) \
  X(COMPLEX128, Complex128, Complex128, __VA_ARGS__)

#define CONVERT_LOOP(INTO, Into, Between, FROM, From)                                               \
  static void FROM##_to_##INTO(void *restrict into, const void *restrict from, int64_t count) {     \
    for (int64_t i = 0; i < count; i++) ((Into *)into)[i] = (Into)(Between)((const From *)from)[i]; \
  }
#define CONVERT_ENTRY(INTO, Into, Between, FROM) [DT_##INTO] = FROM##_to_##INTO,
// As for every real type, a complex number loses its imaginary part.
#define TRUTH_LOOP(FROM, From)                                                                    \
  static void FROM##_to_BOOL(void *restrict into, const void *restrict from, int64_t count) {     \
    for (int64_t i = 0; i < count; i++) ((bool *)into)[i] = __real__((const From *)from)[i] != 0; \
  }
#define LOOPS_FROM(FROM, From, unused)                                             \
  TRUTH_LOOP(FROM, From)                                                           \
  EACH_TARGET(CONVERT_LOOP, FROM, From)                                            \
  static const ConvertLoop from_##FROM[DTYPE_COUNT] = {[DT_BOOL] = FROM##_to_BOOL, \
                                                       EACH_TARGET(CONVERT_ENTRY, FROM)};

EACH_NUMBER(LOOPS_FROM, )
static const ConvertLoop *const loops_from[DTYPE_COUNT] = {[DT_BOOL] = from_UINT8,
                                                           EACH_NUMBER(LOOP_ENTRY, from)};

void convert_row(DType into_type, void *into, DType from_type, const void *from, int64_t count) {
  bool from_halves = dtype_in(from_type, HALF_TYPES), into_halves = dtype_in(into_type, HALF_TYPES);
  if (into_type == from_type) {
    memcpy(into, from, (size_t)count * dtype_size(into_type));
  } else if (!from_halves && !into_halves) {
    loops_from[storage_type(from_type)][storage_type(into_type)](into, from, count);
  } else if (into_type == DT_FLOAT) {
    (from_type == DT_HALF ? floats_from_half : floats_from_bfloat16)(into, from, count);
  } else if (from_type == DT_FLOAT) {
    (into_type == DT_HALF ? floats_to_half : floats_to_bfloat16)(into, from, count);
  } else {
    float floats[BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
      int64_t length = MIN(BLOCK, count - done);
      convert_row(DT_FLOAT, floats, from_type, (const char *)from + (size_t)done * dtype_size(from_type),
                  length);
      convert_row(into_type, (char *)into + (size_t)done * dtype_size(into_type), DT_FLOAT, floats, length);
    }
  }
}

typedef struct Conversion {
  DType into_type, from_type;
  char *into;
  const char *from;
} Conversion;

static void convert_range(void *context, int64_t begin, int64_t end, int worker) {
  const Conversion *job = context;
  convert_row(job->into_type, job->into + (size_t)begin * dtype_size(job->into_type), job->from_type,
              job->from + (size_t)begin * dtype_size(job->from_type), end - begin);
}

void convert_elements(int threads, DType into_type, void *into, DType from_type, const void *from,
                      int64_t count) {
  parallel_for(threads, count, 0.7, convert_range, &(Conversion){into_type, from_type, into, from});
}

const void *op_converted(OpContext *ctx, const Tensor *tensor, DType dtype) {
  if (tensor->dtype == dtype) return tensor->data;
  void *converted = op_scratch(ctx, tensor_count(tensor), dtype_size(dtype));
  if (converted)
    convert_elements(ctx->run->threads, dtype, converted, tensor->dtype, tensor->data, tensor_count(tensor));
  return converted;
}

Status *op_output_ints(OpContext *ctx, int output, const Shape *shape, const int64_t *values) {
  TRY(op_alloc(ctx, output, shape));
  int64_t count = tensor_count(OUT(output));
  if (count) convert_row(OUT(output)->dtype, OUT(output)->data, DT_INT64, values, count);
  return OK;
}
