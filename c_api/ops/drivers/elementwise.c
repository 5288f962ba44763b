#include "ops/drivers/elementwise.h"

#include "ops/drivers/convert.h"
#include "ops/drivers/strided.h"

enum { BLOCK = 512, SHORT_ROW = 64, PIECE = 4096, BLOCK_BYTES = BLOCK * sizeof(float) };
_Static_assert(SHORT_ROW * sizeof(TString) <= BLOCK_BYTES, "a block holds a short row of any type");

typedef struct ElementwiseJob {
  SpanLoop loop;
  const void *parameters;
  const Tensor *out, *const *inputs;
  int num_inputs;
  DType dtype;  // What the loop sees of the last input.
  bool widens, takes_scalars;
  atomic_bool failed;
  int64_t piece, pieces;  // The work is cut into pieces of this many elements of a row, or short rows.
  Walk walk;              // Of the inputs; the output is dense.
} ElementwiseJob;

// Blocks are on the stack, which may be small, so they hold fewer of the wider elements.
static int64_t block_length(const ElementwiseJob *mapping) {
  size_t widest = sizeof(float);
  for (int i = 0; i < mapping->num_inputs; i++) widest = MAX(widest, dtype_size(mapping->inputs[i]->dtype));
  return (int64_t)(BLOCK_BYTES / widest);
}

// Feeds the loop in blocks, where halves are widened and single elements spelt out.
static bool run_in_blocks(const ElementwiseJob *mapping, const Span *whole) {
  _Alignas(ALIGNMENT) char blocks[MAX_OPERANDS][BLOCK_BYTES];
  float results[BLOCK];
  DType out_dtype = mapping->out->dtype;
  bool ok = true, narrows = mapping->widens && dtype_in(out_dtype, HALF_TYPES);
  Span span = *whole;
  for (int64_t done = 0, length = block_length(mapping); done < whole->count; done += length) {
    span.count = MIN(length, whole->count - done);
    for (int i = 0; i < mapping->num_inputs; i++) {
      if (done && !whole->step[i]) continue;
      DType dtype = mapping->inputs[i]->dtype;
      span.in[i] = (const char *)whole->in[i] + done * (int64_t)dtype_size(dtype);
      if (mapping->widens && dtype_in(dtype, HALF_TYPES)) {
        convert_row(DT_FLOAT, blocks[i], dtype, span.in[i], whole->step[i] ? span.count : 1);
        span.in[i] = blocks[i];
        dtype = DT_FLOAT;
      }
      if (whole->step[i] || mapping->takes_scalars) continue;
      copy_row(dtype_size(dtype), blocks[i], 1, span.in[i], 0, span.count);
      span.in[i] = blocks[i];
      span.step[i] = 1;
    }
    void *out = (char *)whole->out + done * (int64_t)dtype_size(out_dtype);
    span.out = narrows ? results : out;
    ok &= mapping->loop(&span);
    if (narrows) convert_row(out_dtype, out, DT_FLOAT, results, span.count);
  }
  return ok;
}

static void run_span(ElementwiseJob *mapping, Span *span) {
  span->dtype = mapping->dtype;
  span->parameters = mapping->parameters;
  bool is_ready = !mapping->widens;
  for (int i = 0; !mapping->takes_scalars && i < mapping->num_inputs; i++) is_ready &= span->step[i] != 0;
  if (!(is_ready ? mapping->loop(span) : run_in_blocks(mapping, span))) mapping->failed = true;
}

// Every input is either as large as the output or a single element, whose step is in the walk's first row.
static void map_flat(void *context, int64_t begin, int64_t end, int worker) {
  ElementwiseJob *mapping = context;
  Span span;
  span.out = tensor_at(mapping->out, begin);
  span.count = end - begin;
  for (int i = 0; i < mapping->num_inputs; i++) {
    span.step[i] = mapping->walk.strides[i][0];
    span.in[i] = tensor_at(mapping->inputs[i], begin * span.step[i]);
  }
  run_span(mapping, &span);
}

static void map_long_rows(void *context, int64_t begin, int64_t end, int worker) {
  ElementwiseJob *mapping = context;
  int last = mapping->walk.rank - 1;
  int64_t width = mapping->walk.dims[last], row = begin / mapping->pieces, piece = begin % mapping->pieces;
  Span span;
  Cursor at;
  cursor_start(&at, &mapping->walk, last, row);
  for (int64_t item = begin; item < end; item++) {
    int64_t first = piece * mapping->piece;
    span.out = tensor_at(mapping->out, row * width + first);
    span.count = MIN(mapping->piece, width - first);
    for (int i = 0; i < mapping->num_inputs; i++) {
      span.step[i] = mapping->walk.strides[i][last];
      span.in[i] = tensor_at(mapping->inputs[i], at.offsets[i] + first * span.step[i]);
    }
    run_span(mapping, &span);
    if (++piece < mapping->pieces) continue;
    piece = 0;
    row++;
    cursor_advance(&at, 1);
  }
}

// Short rows go to the loop many at a time, with each input that repeats spelt out in a block. The block
// only borrows what its elements own.
static void map_short_rows(void *context, int64_t begin, int64_t end, int worker) {
  ElementwiseJob *mapping = context;
  const Walk *walk = &mapping->walk;
  int last = walk->rank - 1;
  int64_t width = walk->dims[last];
  _Alignas(ALIGNMENT) char blocks[MAX_OPERANDS][BLOCK_BYTES];
  const void *repeated[MAX_OPERANDS] = {0};
  Span span;
  Cursor at;
  cursor_start(&at, walk, last, begin);
  for (int64_t row = begin, rows; row < end; row += rows, cursor_advance(&at, rows)) {
    rows = MIN(MIN(mapping->piece, end - row), walk->dims[last - 1] - at.index[last - 1]);
    for (int i = 0; i < mapping->num_inputs; i++) {
      int64_t step = walk->strides[i][last], row_step = walk->strides[i][last - 1];
      int64_t size = (int64_t)dtype_size(mapping->inputs[i]->dtype);
      const char *from = tensor_at(mapping->inputs[i], at.offsets[i]);
      bool is_even = row_step == step * width;
      span.in[i] = is_even ? from : blocks[i];
      span.step[i] = is_even ? step : 1;
      if (is_even || repeated[i] == from) continue;
      int64_t spelt = row_step ? rows : MIN(mapping->piece, walk->dims[last - 1]);
      if (width < 8)
        for (int64_t c = 0; c < width; c++)
          copy_row((size_t)size, blocks[i] + c * size, width, from + c * step * size, row_step, spelt);
      else
        for (int64_t r = 0; r < spelt; r++)
          copy_row((size_t)size, blocks[i] + r * width * size, 1, from + r * row_step * size, step, width);
      repeated[i] = row_step ? NULL : from;
    }
    span.out = tensor_at(mapping->out, row * width);
    span.count = rows * width;
    run_span(mapping, &span);
  }
}

static void map_broadcast(int threads, ElementwiseJob *mapping, double cycles) {
  const Shape *shapes[MAX_OPERANDS];
  for (int i = 0; i < mapping->num_inputs; i++) shapes[i] = &mapping->inputs[i]->shape;
  walk_broadcast(&mapping->walk, &mapping->out->shape, shapes, mapping->num_inputs);
  int last = mapping->walk.rank - 1;
  int64_t width = mapping->walk.dims[last], rows = walk_count(&mapping->walk, last);
  if (width < SHORT_ROW) {
    mapping->piece = block_length(mapping) / width;
    parallel_for(threads, rows, (double)width * cycles + 2, map_short_rows, mapping);
  } else {
    mapping->piece = MIN(width, PIECE);
    mapping->pieces = ceil_div(width, PIECE);
    parallel_for(threads, rows * mapping->pieces, (double)mapping->piece * cycles + 20, map_long_rows,
                 mapping);
  }
}

Status *map_tensors(int threads, const Elementwise *op, const void *parameters, const Tensor *out,
                    const Tensor *const *inputs, int num_inputs) {
  DType dtype = inputs[num_inputs - 1]->dtype;
  ElementwiseJob mapping;  // Its walk is large, and seldom needed.
  mapping.widens = dtype_in(dtype, HALF_TYPES) && !op->loops[dtype] && op->loops[DT_FLOAT];
  mapping.dtype = mapping.widens ? DT_FLOAT : dtype;
  mapping.loop = op->loops[mapping.dtype] ? op->loops[mapping.dtype] : op->other_types;
  mapping.takes_scalars = mapping.loop == vector_binary_span || dtype_in(mapping.dtype, op->takes_scalars);
  REQUIRE_OR(NOT_FOUND, mapping.loop, "No OpKernel was registered for type %s", dtype_name(dtype));
  mapping.parameters = parameters;
  mapping.out = out;
  mapping.inputs = inputs;
  mapping.num_inputs = num_inputs;
  atomic_init(&mapping.failed, false);
  int64_t count = tensor_count(out);
  if (!count) return OK;
  bool is_flat = true;
  for (int i = 0; i < num_inputs; i++) {
    int64_t own = tensor_count(inputs[i]);
    is_flat &= own == count || own == 1;
    mapping.walk.strides[i][0] = own == count;
  }
  double cycles = op->cycles ? op->cycles : 0.5;
  if (!is_flat)
    map_broadcast(threads, &mapping, cycles);
  else if (count <= BLOCK && cycles < 100)
    map_flat(&mapping, 0, count, 0);
  else
    parallel_for(threads, count, cycles, map_flat, &mapping);
  // A loop over strings fails only for lack of memory.
  REQUIRE_OR(out->dtype == DT_STRING ? RESOURCE_EXHAUSTED : INVALID_ARGUMENT,
             !atomic_load_explicit(&mapping.failed, memory_order_relaxed), "%s",
             op->failure ? op->failure : "An element is out of range");
  return OK;
}

Status *map_elements(OpContext *ctx, const Elementwise *op, const void *parameters) {
  return map_tensors(ctx->run->threads, op, parameters, OUT(0), ctx->inputs, ctx->num_inputs);
}

Status *run_elementwise(OpContext *ctx) { return map_elements(ctx, ctx->op->data, &ctx->op->variant); }

bool vector_unary_span(const Span *span) {
  floats_unary(*(const int *)span->parameters, span->out, span->in[0], span->count);
  return true;
}

bool vector_binary_span(const Span *span) {
  BinaryForm form = !span->step[0] ? SCALAR_VECTOR : !span->step[1] ? VECTOR_SCALAR : VECTOR_VECTOR;
  floats_binary_loop(*(const int *)span->parameters, form)(span->out, span->in[0], span->in[1], span->count);
  return true;
}
