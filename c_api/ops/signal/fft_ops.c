// Fourier transforms over the last one, two or three axes.
#include "compute/signal/fft.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/strided.h"
#include "ops/nn/bridge.h"

typedef enum Kind { FORWARD, INVERSE, FROM_REAL, TO_REAL } Kind;

typedef struct FftOp {
  Kind kind;
  int axes;
} FftOp;

static bool is_double(DType dtype) { return dtype == DT_DOUBLE || dtype == DT_COMPLEX128; }
static int64_t spectrum_length(int64_t length) { return length > 0 ? length / 2 + 1 : length; }

static Status *shape_fft(OpContext *ctx) {
  const FftOp *op = ctx->op->data;
  TRY(require_rank_between(ctx, 0, op->axes, MAX_RANK));
  Shape *shape = OUT_SHAPE(0), lengths;
  *shape = *IN_SHAPE(0);
  if (op->kind == FORWARD || op->kind == INVERSE) return OK;
  REQUIRE_AT_RUN_TIME(is_double(IN(0)->dtype) == is_double(OUT(0)->dtype), "%s cannot turn %s into %s",
                      ctx->op->name, dtype_name(IN(0)->dtype), dtype_name(OUT(0)->dtype));
  TRY(shape_from_input(ctx, 1, &lengths));
  REQUIRE(rank_may_be(&lengths, op->axes), "fft_length must have %d elements, not %d", op->axes,
          lengths.rank);
  for (int axis = -op->axes; axis < 0 && shape->rank != UNKNOWN; axis++) {
    int64_t length = shape_dim(&lengths, axis), *dim = &shape->dims[shape->rank + axis];
    int64_t needed = axis == -1 && op->kind == TO_REAL ? spectrum_length(length) : length;
    REQUIRE_AT_RUN_TIME(*dim <= 0 || *dim >= needed,
                        "Input dimension %d must have a length of at least %jd, but has %jd",
                        shape->rank + axis, needed, *dim);
    *dim = axis == -1 && op->kind == FROM_REAL ? spectrum_length(length) : length;
  }
  return OK;
}

static FftArray fft_array(const Tensor *tensor, int axis, int64_t length) {
  int64_t stored = tensor->shape.dims[axis];
  return (FftArray){.data = tensor->data,
                    .is_double = is_double(tensor->dtype),
                    .is_real = !dtype_in(tensor->dtype, COMPLEX_TYPES),
                    .length = MIN(length, stored),
                    .stored = stored};
}

static Status *transform_axis(OpContext *ctx, const Tensor *to, const Tensor *from, int axis,
                              int64_t length) {
  Kind kind = ((const FftOp *)ctx->op->data)->kind;
  bool from_spectrum = !dtype_in(to->dtype, COMPLEX_TYPES);
  Fft fft = {.outer = shape_product(&to->shape, 0, axis),
             .length = length,
             .inner = shape_product(&to->shape, axis + 1, tensor_rank(to)),
             .inverse = kind == INVERSE || kind == TO_REAL,
             .input = fft_array(from, axis, from_spectrum ? spectrum_length(length) : length),
             .output = fft_array(to, axis, length)};
  OpHost host = op_host(ctx, NULL);
  TRY_ALLOC(fft_run(&host.host, &fft));
  return OK;
}

// A copy of the input in scratch memory, cut to the output's lengths along all axes but the last.
static Status *crop_input(OpContext *ctx, int64_t last_length, Tensor *cropped) {
  int rank = tensor_rank(IN(0));
  *cropped = (Tensor){IN(0)->dtype, .shape = *OUT_SHAPE(0)};
  cropped->shape.dims[rank - 1] = last_length;
  cropped->data = op_scratch(ctx, tensor_count(cropped), dtype_size(cropped->dtype));
  TRY_ALLOC(cropped->data);
  int64_t strides[MAX_RANK];
  dense_strides(IN_SHAPE(0)->dims, rank, strides);
  return copy_strided(ctx->run->threads, cropped->dtype, cropped->shape.dims, rank, cropped->data, NULL,
                      IN(0)->data, strides);
}

static Status *run_fft(OpContext *ctx) {
  if (!tensor_count(IN(0))) return op_alloc_zeros(ctx, 0, OUT_SHAPE(0));
  const FftOp *op = ctx->op->data;
  int last = tensor_rank(IN(0)) - 1;
  int64_t length = op->kind == FROM_REAL ? tensor_int(IN(1), op->axes - 1) : tensor_dim(OUT(0), last);
  Tensor input = *IN(0);
  if (op->axes > 1 && (op->kind == FROM_REAL || op->kind == TO_REAL))
    TRY(crop_input(ctx, op->kind == TO_REAL ? spectrum_length(length) : length, &input));
  // The other axes are transformed in place, on the side that is complex.
  const Tensor *spectrum = op->kind == TO_REAL ? &input : OUT(0);
  if (op->kind != TO_REAL) TRY(transform_axis(ctx, OUT(0), &input, last, length));
  for (int axis = last - 1; axis > last - op->axes; axis--)
    TRY(transform_axis(ctx, spectrum, spectrum, axis, tensor_dim(spectrum, axis)));
  return op->kind == TO_REAL ? transform_axis(ctx, OUT(0), &input, last, length) : OK;
}

#define FFT_OP(name, kind, axes)                                    \
  {                                                                 \
    name, shape_fft, run_fft, .data = &(const FftOp) { kind, axes } \
  }
#define FFT_OPS(name, kind) FFT_OP(name, kind, 1), FFT_OP(name "2D", kind, 2), FFT_OP(name "3D", kind, 3)

OP_FAMILY(fft_ops, FFT_OPS("FFT", FORWARD), FFT_OPS("IFFT", INVERSE), FFT_OPS("RFFT", FROM_REAL),
          FFT_OPS("IRFFT", TO_REAL));
