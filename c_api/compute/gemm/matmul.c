// Chooses the layout in which a matrix product reads its right operand.
#include "compute/gemm/matmul.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/work.h"
#include "compute/gemm/matmul_loops.h"
#include "compute/gemm/product.h"

enum { FEW_ROWS = 12, FEW_DOT_ROWS = 4, L1_FLOATS = 6 << 10, PRODUCTS_PER_POLL = 16 };

WeightsSource matmul_weights(const Matmul *m) {
  return (WeightsSource){.data = m->b.data,
                         .count = 1,
                         .depth = m->depth,
                         .columns = m->columns,
                         .row_step = m->b.row_step,
                         .column_step = m->b.column_step};
}

typedef struct Method {
  WeightsLayout layout;
  bool packs;
} Method;

// Packing pays when the result is kept, or used for many rows.
static Method choose_method(const Matmul *m, bool constant) {
  int lanes = ISA_PICK(product_loops)->lanes;
  bool can_dot = m->a.column_step == 1, has_columns = m->b.row_step == 1;
  WeightsLayout best = can_dot ? best_layout(m->rows, m->columns, m->depth, m->depth) : PACKED_PANELS;
  if (best != PACKED_PANELS) return (Method){best, best == PACKED_PAIRS || !has_columns};
  if (!constant) {
    if (can_dot && has_columns && m->rows <= FEW_DOT_ROWS && m->depth >= 4 * lanes)
      return (Method){PLAIN_COLUMNS};
    if (m->b.column_step == 1 && m->columns >= lanes &&
        (m->rows <= FEW_ROWS || m->depth * m->b.row_step <= L1_FLOATS))
      return (Method){PLAIN_ROWS};
  }
  return (Method){PACKED_PANELS, true};
}

// `weights` are b's elements, which are packed if the method says so.
static Product product_of(const Matmul *m, Method method, const float *weights, const Output *output) {
  static const Segment whole_row = {0, 0};
  int64_t plain_stride = method.layout == PLAIN_ROWS ? m->b.row_step : m->b.column_step;
  return (Product){
      .left = m->a.data,
      .rows = {{1}, {1}, {1}, {m->rows, m->a.row_step, 1}},
      .segments = {&whole_row, 1, m->depth, m->a.column_step},
      .weights = {method.layout, weights, m->depth, m->columns, method.packs ? m->depth : plain_stride},
      .output = *output};
}

typedef struct PackingRequest {
  WeightsSource source;
  WeightsLayout layout;
  int threads;
} PackingRequest;

static void pack(void *context, const void *weights, void *into) {
  PackingRequest *packing = context;
  packing->source.data = weights;
  pack_weights(into, &packing->source, packing->layout, packing->threads);
}

static const float *prepare_weights(const Host *host, const Matmul *m, Method method) {
  if (!method.packs) return m->b.data ? m->b.data : host->read(host);
  PackingRequest packing = {matmul_weights(m), method.layout, host->threads};
  int64_t size = packed_size(&packing.source, method.layout);
  if (host->keep) {
    WeightsKey key = packing_key(&packing.source, method.layout, 1);
    return host_weights(host, &key, size, pack, &packing);
  }
  float *fresh = HOST_SCRATCH(host, float, size);
  if (fresh) pack(&packing, m->b.data, fresh);
  return fresh;
}

bool matmul_as_product(const Host *host, const Matmul *m, const Output *output, Product *product) {
  Method method = choose_method(m, host->keep);
  *product = product_of(m, method, prepare_weights(host, m, method), output);
  return product->weights.data;
}

bool matmul_floats(const Host *host, const Matmul *m, const Output *output) {
  Product product;
  if (!matmul_as_product(host, m, output, &product)) return false;
  product_run(&product, host->threads);
  return true;
}

typedef struct BatchJob {
  const Matmul *matmul;
  const Batch *batch;
  const Output *output;
  Method method;
  float *packed;  // For each worker.
  int64_t packed_size;
  int inner_threads;
} BatchJob;

static void multiply_batch(void *context, int64_t begin, int64_t end, int worker) {
  const BatchJob *job = context;
  const BatchItem *items = job->batch->items;
  float *packed = job->packed ? job->packed + worker * job->packed_size : NULL;
  for (int64_t i = begin; i < end; i++) {
    if ((i - begin) % PRODUCTS_PER_POLL == 0 && work_should_stop()) return;
    Matmul m = *job->matmul;
    m.a.data = (const float *)m.a.data + items[i].a;
    m.b.data = (const float *)m.b.data + items[i].b;
    WeightsSource source = matmul_weights(&m);
    if (packed && (i == begin || items[i].b != items[i - 1].b))
      pack_weights(packed, &source, job->method.layout, job->inner_threads);
    Output output = *job->output;
    output.data += items[i].out;
    Product product = product_of(&m, job->method, packed ? packed : m.b.data, &output);
    product_run(&product, job->inner_threads);
  }
}

bool matmul_floats_batch(const Host *host, const Matmul *m, const Batch *batch, const Output *output) {
  Method method = choose_method(m, false);
  WeightsSource source = matmul_weights(m);
  double cycles = 100 + (double)(m->rows + 4) * (double)m->depth * (double)(m->columns + 8) / 16;
  // Whole products go to threads if they share out evenly enough.
  bool shares_batch = batch->count % host->threads == 0 || batch->count >= 4 * (int64_t)host->threads;
  int threads = shares_batch ? threads_worth_using(host->threads, cycles * (double)batch->count) : 1;
  BatchJob job = {.matmul = m,
                  .batch = batch,
                  .output = output,
                  .method = method,
                  .inner_threads = shares_batch ? 1 : host->threads};
  if (method.packs) {
    job.packed_size = round_up(packed_size(&source, method.layout), ALIGNMENT / sizeof(float));
    job.packed = HOST_SCRATCH(host, float, job.packed_size *threads);
    if (!job.packed) return false;
  }
  parallel_for(threads, batch->count, cycles, multiply_batch, &job);
  return true;
}

void matmul_add(Scalar scalar, const Matmul *matmul, void *out, int64_t row_step, int64_t column_step,
                bool subtract) {
  ISA_PICK(matmul_loops)->add[scalar](matmul, out, row_step, column_step, subtract);
}

void matmul_add_stoppably(Scalar scalar, const Matmul *matmul, void *out, int64_t row_step,
                          int64_t column_step, bool subtract) {
  enum { SLICE_DEPTH = 128 };  // What the loops take at a time anyway, so slicing changes no sum.
  int64_t size = (int64_t)scalar_size(scalar);
  for (int64_t k = 0; k < matmul->depth; k += SLICE_DEPTH) {
    if (k && work_should_stop()) return;
    Matmul slice = *matmul;
    slice.depth = MIN(SLICE_DEPTH, matmul->depth - k);
    slice.a.data = (const char *)matmul->a.data + k * matmul->a.column_step * size;
    slice.b.data = (const char *)matmul->b.data + k * matmul->b.row_step * size;
    matmul_add(scalar, &slice, out, row_step, column_step, subtract);
  }
}
