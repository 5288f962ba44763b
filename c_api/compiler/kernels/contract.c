// Matrix products.
#include "compiler/kernels/kernels.h"

// --- By one right operand ---

typedef struct ProductSpec {
  Size columns, row_step, column_step;
  NarrowFormat format;
  WeightsSpec weights;
  EpilogueSpec epilogue;
} ProductSpec;

// Output i is the left operand times right operand i.
typedef struct Products {
  Access left;
  Size rows, depth, row_step, depth_step;
  bool is_in_scan;
  Size iteration;
  ProductSpec items[];
} Products;

typedef struct AllWeights {
  int count;
  OpenWeights items[MOST_PRODUCTS];
} AllWeights;

static void close_all(AllWeights *all) {
  for (int i = 0; i < all->count; i++) weights_close(&all->items[i]);
}

// The products of one step, by the kernel that takes them.
typedef struct Jobs {
  int num_floats, num_narrow;
  Product floats[MOST_PRODUCTS];
  NarrowProduct narrow[MOST_PRODUCTS];
} Jobs;

static bool add_job(Jobs *jobs, const ProductSpec *spec, const Host *host, const Matmul *matmul,
                    const Output *output) {
  WeightsSource source = matmul_weights(matmul);
  NarrowWeights narrow = {0};
  if (spec->format && !narrow_weights(host, spec->format, &source, 1, 0, &narrow)) return false;
  if (!narrow.panels) return matmul_as_product(host, matmul, output, &jobs->floats[jobs->num_floats++]);
  jobs->narrow[jobs->num_narrow++] = (NarrowProduct){narrow, *output};
  return true;
}

static Status *run_products(OpContext *ctx) {
  const Products *spec = launch_of(ctx)->parameters;
  SCOPED(close_all) AllWeights all;
  all.count = 0;
  Mapping mappings[MOST_PRODUCTS];
  Jobs jobs;
  jobs.num_floats = 0;
  jobs.num_narrow = 0;
  Matmul matmul = {
      .rows = SIZE_OF(spec->rows),
      .depth = SIZE_OF(spec->depth),
      .a = {access_data(launch_of(ctx), &spec->left), SIZE_OF(spec->row_step), SIZE_OF(spec->depth_step)}};
  for (int i = 0; i < ctx->num_outputs; i++) {
    const ProductSpec *item = &spec->items[i];
    matmul.columns = SIZE_OF(item->columns);
    if (!matmul.columns) continue;
    Output output = bind_output(ctx, i, &item->epilogue, &mappings[i]);
    if (!matmul.depth) {
      float *zeros = SCRATCH(float, tensor_count(OUT(i)));
      TRY_ALLOC(zeros);
      output_store(&output, memset(zeros, 0, tensor_bytes(OUT(i))), matmul.rows, matmul.columns);
      continue;
    }
    OpenWeights *weights = memset(&all.items[all.count++], 0, sizeof *weights);
    TRY(weights_open(ctx, &item->weights, weights));
    matmul.b = (Matrix){weights->part.data, SIZE_OF(item->row_step), SIZE_OF(item->column_step)};
    if (!add_job(&jobs, item, weights_host(weights), &matmul, &output)) return weights_failure(weights, 1);
  }
  for (int i = 0; spec->is_in_scan && i < jobs.num_floats; i++)
    jobs.floats[i].sweep = SIZE_OF(spec->iteration) % 2 ? SWEEP_BACKWARDS : SWEEP_FORWARDS;
  products_run(jobs.floats, jobs.num_floats, ctx->run->threads);
  FloatRows left = {.data = matmul.a.data, .count = matmul.rows, .step = matmul.a.row_step};
  TRY_ALLOC(!jobs.num_narrow ||
            narrow_multiply(weights_host(all.items), &left, jobs.narrow, jobs.num_narrow));
  return OK;
}

static Dims axes_before(const Value *value, int count) {
  Dims leading = *value->shape;
  leading.rank -= count;
  return leading;
}

static Viewed as_matrices(Value *value, Fit fit) {
  return (Viewed){.value = value, .trailing = DIMS(ir_dim(value, -2), ir_dim(value, -1)), .fit = fit};
}

static ProductSpec add_product(Lowering *lowering, const Instr *instr) {
  Viewed right = as_matrices(ir_operand(instr, 1), FIT_MATRIX);
  const Dim *strides = right.strides + find_grid(&(Dims){0}, &right, 1).rank;
  bool is_static =
      dim_is_static(dims_count(right.value->shape)) && dim_is_static(strides[0]) && dim_is_static(strides[1]);
  ProductSpec spec = {.columns = add_size(lowering, ir_dim(right.value, -1)),
                      .row_step = add_size(lowering, strides[0]),
                      .column_step = add_size(lowering, strides[1])};
  Shape matrix = SHAPE(1, dim_static(ir_dim(right.value, -2)), dim_static(ir_dim(right.value, -1)));
  if (is_static && dim_is_static(right.layout.offset))
    spec.format = choose_format(lowering, instr, &right.layout.base, &matrix);
  spec.weights = add_weights(lowering, right.layout.base, right.layout.offset, is_static);
  spec.epilogue = add_epilogue(lowering, instr);
  return spec;
}

static void lower_products(Lowering *lowering, Instr *first, Instr *last) {
  static const OpKernel kernel = {"contract", .run = run_products};
  size_t count = 0;
  for (const Instr *instr = first; instr != last->next; instr = instr->next) count++;
  Products *spec = use_kernel(lowering, &kernel, sizeof *spec + count * sizeof(ProductSpec));
  if (!spec) return;
  ProductSpec *item = spec->items;
  bool needs_dense_rows = false;
  for (const Instr *instr = first; instr != last->next; instr = instr->next, item++) {
    *item = add_product(lowering, instr);
    needs_dense_rows |= item->format != NOT_NARROW;
  }
  Value *left = ir_operand(first, 0);
  Dims leading = axes_before(left, 1);
  Dim rows = dims_count(&leading), depth = ir_dim(left, -1);
  Layout layout = layout_of(left);
  Dim strides[2];
  if (!layout_strides(&layout, &DIMS(rows, depth), strides) || dim_is(strides[1], 0) ||
      dim_sample(strides[1]) < 0 || (needs_dense_rows && !dim_is(strides[1], 1))) {
    if (!dim_is(depth, 1) || !layout_strides(&layout, &DIMS(rows, depth), strides)) {
      layout = layout_dense(left);
      strides[0] = depth;
    }
    strides[1] = DIM(1);
  }
  spec->left =
      (Access){.input = add_input(lowering, layout.base), .offset = add_size(lowering, layout.offset)};
  spec->rows = add_size(lowering, rows);
  spec->depth = add_size(lowering, depth);
  spec->row_step = add_size(lowering, strides[0]);
  spec->depth_step = add_size(lowering, strides[1]);
  spec->is_in_scan = first->parent->owner && first->parent->owner->opcode == IR_SCAN;
  if (spec->is_in_scan) spec->iteration = add_size(lowering, ir_dim(first->parent->arguments[0], 0));
}

// --- By a batch of them ---

typedef struct BatchSpec {
  int rank;
  Size dims[MAPPING_AXES], depth;
  Access left, right;
} BatchSpec;

static Matrix bind_matrix(const OpContext *ctx, const Access *access, int rank) {
  return (Matrix){access_data(launch_of(ctx), access), SIZE_OF(access->strides[rank]),
                  SIZE_OF(access->strides[rank + 1])};
}

static Status *run_batch(OpContext *ctx) {
  const BatchSpec *spec = launch_of(ctx)->parameters;
  Matmul matmul = {.rows = tensor_dim(OUT(0), -2),
                   .depth = SIZE_OF(spec->depth),
                   .columns = tensor_dim(OUT(0), -1),
                   .a = bind_matrix(ctx, &spec->left, spec->rank),
                   .b = bind_matrix(ctx, &spec->right, spec->rank)};
  if (!matmul.depth) {
    memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
    return OK;
  }
  int64_t size = matmul.rows * matmul.columns, count = tensor_count(OUT(0)) / size;
  BatchItem *items = SCRATCH(BatchItem, count);
  TRY_ALLOC(items);
  for (int64_t i = 0; i < count; i++) {
    items[i] = (BatchItem){.out = i * size};
    for (int64_t axis = spec->rank - 1, rest = i; rest; axis--) {
      int64_t index = rest % SIZE_OF(spec->dims[axis]);
      rest /= SIZE_OF(spec->dims[axis]);
      items[i].a += index * SIZE_OF(spec->left.strides[axis]);
      items[i].b += index * SIZE_OF(spec->right.strides[axis]);
    }
  }
  OpHost host = op_host(ctx, NULL);
  TRY_ALLOC(matmul_floats_batch(&host.host, &matmul, &(Batch){count, items},
                                &(Output){OUT(0)->data, matmul.columns}));
  return OK;
}

static void lower_batch(Lowering *lowering, const Instr *instr) {
  static const OpKernel kernel = {"contract", .run = run_batch};
  BatchSpec *spec = use_kernel(lowering, &kernel, sizeof *spec);
  if (!spec) return;
  Viewed operands[] = {as_matrices(ir_operand(instr, 0), FIT_MATRIX),
                       as_matrices(ir_operand(instr, 1), FIT_MATRIX)};
  Dims leading = axes_before(ir_result(instr), 2), grid = find_grid(&leading, operands, COUNT_OF(operands));
  spec->rank = grid.rank;
  add_sizes(lowering, grid.at, grid.rank, spec->dims);
  spec->depth = add_size(lowering, ir_dim(operands[0].value, -1));
  spec->left = add_access(lowering, &operands[0], &grid);
  spec->right = add_access(lowering, &operands[1], &grid);
}

bool lower_contract(Lowering *lowering, Instr *first, Instr *last) {
  int rank = ir_rank(ir_operand(last, 1));
  if (rank > MAPPING_AXES) return false;
  if (rank == 2)
    lower_products(lowering, first, last);
  else
    lower_batch(lowering, last);
  return true;
}
