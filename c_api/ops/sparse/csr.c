#include "ops/sparse/csr.h"

#include "ops/drivers/combine.h"
#include "ops/drivers/loops.h"
#include "ops/drivers/sort.h"

static const ObjectType csr_type;

Status *csr_check_shape(const Shape *shape) {
  REQUIRE(shape->rank == 2 || shape->rank == 3, "A sparse matrix must have rank 2 or 3, not shape %s",
          SHAPE_TEXT(shape));
  for (int i = 0; i < shape->rank; i++)
    REQUIRE(shape->dims[i] >= 0 && shape->dims[i] < INT32_MAX,
            "The sides of a sparse matrix must be from 0 to below Int32Max, but its shape is %s",
            SHAPE_TEXT(shape));
  REQUIRE(shape_product(shape, 0, shape->rank - 1) < INT32_MAX,
          "Sparse matrices of shape %s have more rows than Int32Max", SHAPE_TEXT(shape));
  return OK;
}

// Appends the matrix's entries, whose values it lends.
static Status *csr_entries(const Csr *matrix, CsrEntries *entries) {
  for (int64_t row = 0; row < csr_rows(matrix); row++)
    for (int64_t i = csr_start(matrix, row); i < csr_start(matrix, row + 1); i++)
      TRY_ALLOC(VEC_PUSH(entries, (CsrEntry){row, csr_column(matrix, i), tensor_at(&matrix->values, i)}));
  return OK;
}

// The entries by their places in the dense form. NULL without memory.
static Keyed *in_order(const CsrEntries *entries, int64_t width) {
  int64_t count = (int64_t)entries->count;
  Keyed *order = NEW_ARRAY(Keyed, 2 * count);
  if (!order) return NULL;
  bool is_sorted = true;
  for (int64_t i = 0; i < count; i++) {
    order[i] = (Keyed){(uint64_t)(entries->items[i].row * width + entries->items[i].column), i};
    is_sorted &= i == 0 || order[i - 1].key <= order[i].key;
  }
  if (!is_sorted) sort_keyed(order, order + count, count);
  return order;
}

Status *csr_new(const Shape *shape, DType dtype, const CsrEntries *entries, Csr **result) {
  int64_t total = (int64_t)entries->count;
  TRY(csr_check_shape(shape));
  REQUIRE(total <= INT32_MAX, "A sparse matrix cannot have %jd entries, which is past Int32Max", total);
  SCOPED(mem_free_scoped) Keyed *order = in_order(entries, shape_dim(shape, -1));
  SCOPED(object_release_scoped) Csr *matrix = object_new(&csr_type);
  TRY_ALLOC(order && matrix);
  int64_t rows = shape_product(shape, 0, shape->rank - 1);
  int64_t count = 0;
  for (int64_t i = 0; i < total; i++) count += i == 0 || order[i].key != order[i - 1].key;
  matrix->shape = *shape;
  TRY(tensor_zeros(&matrix->starts, DT_INT32, &SHAPE(rows + 1)));
  TRY(tensor_alloc(&matrix->columns, DT_INT32, &SHAPE(count)));
  TRY(tensor_alloc(&matrix->values, dtype, &SHAPE(count)));
  int32_t *starts = matrix->starts.data;
  for (int64_t i = 0, last = -1; i < total; i++) {
    const CsrEntry *entry = &entries->items[order[i].index];
    if (i > 0 && order[i].key == order[i - 1].key) {
      void *sum = tensor_at(&matrix->values, last);
      row_loop(BINARY_ADD, dtype)(sum, sum, entry->value, 1);
      continue;
    }
    last++;
    starts[entry->row + 1]++;
    ((int32_t *)matrix->columns.data)[last] = (int32_t)entry->column;
    memcpy(tensor_at(&matrix->values, last), entry->value, dtype_size(dtype));
  }
  for (int64_t row = 0; row < rows; row++) starts[row + 1] += starts[row];
  *result = TAKE(matrix);
  return OK;
}

Status *csr_transposed(const Csr *matrix, bool conjugates, Csr **result) {
  int64_t height = csr_height(matrix);
  SCOPED(vec_free) CsrEntries entries = {0};
  TRY(csr_entries(matrix, &entries));
  VEC_EACH (entry, &entries)
    *entry = (CsrEntry){entry->row / height * csr_width(matrix) + entry->column, entry->row % height,
                        entry->value};
  Shape shape = matrix->shape;
  SWAP(shape.dims[shape.rank - 2], shape.dims[shape.rank - 1]);
  TRY(csr_new(&shape, matrix->values.dtype, &entries, result));
  if (conjugates) conjugate_in_place(&(*result)->values);
  return OK;
}

Status *csr_input(const OpContext *ctx, int index, DType dtype, Csr **matrix) {
  TRY(require_rank(ctx, index, 0));
  TRY(tensor_object(IN(index), &csr_type, matrix));
  REQUIRE(dtype == DT_INVALID || dtype == (*matrix)->values.dtype,
          "Asked for a CSRSparseMatrix of type %s but saw dtype: %s", dtype_name(dtype),
          dtype_name((*matrix)->values.dtype));
  return OK;
}

#define ADD_SCALED(DTYPE, Type, name)                                                           \
  static void name##_##DTYPE(void *into, const void *factor, const void *from, int64_t count) { \
    Type scale = *(const Type *)factor;                                                         \
    INDEPENDENT_LOOP                                                                            \
    for (int64_t i = 0; i < count; i++) ((Type *)into)[i] += scale * ((const Type *)from)[i];   \
  }
EACH_INEXACT(ADD_SCALED, add_scaled)

AddScaled add_scaled_for(DType dtype) {
  static const AddScaled loops[DTYPE_COUNT] = {EACH_INEXACT(LOOP_ENTRY, add_scaled)};
  return loops[dtype];
}

void conjugate_in_place(const Tensor *tensor) {
  int64_t count = tensor_count(tensor);
  for (int64_t i = 0; tensor->dtype == DT_COMPLEX64 && i < count; i++)
    ((float *)tensor->data)[2 * i + 1] *= -1;
  for (int64_t i = 0; tensor->dtype == DT_COMPLEX128 && i < count; i++)
    ((double *)tensor->data)[2 * i + 1] *= -1;
}

// --- As a variant ---

static void csr_destroy(Object *object) {
  Csr *matrix = (Csr *)object;
  tensor_release(&matrix->starts);
  tensor_release(&matrix->columns);
  tensor_release(&matrix->values);
}

// With no `b`, it is a copy of `a`.
static Status *csr_sum(const Csr *a, const Csr *b, Object **result) {
  SCOPED(vec_free) CsrEntries entries = {0};
  TRY(csr_entries(a, &entries));
  if (b) TRY(csr_entries(b, &entries));
  return csr_new(&a->shape, a->values.dtype, &entries, (Csr **)result);
}

// It keeps the entries, since gradients flow only where there are some.
static Status *csr_zeros_like(const Object *object, Object **result) {
  TRY(csr_sum((const Csr *)object, NULL, result));
  const Tensor *values = &((Csr *)*result)->values;
  memset(values->data, 0, tensor_bytes(values));
  return OK;
}

static Status *csr_add(const Object *a, const Object *b, Object **result) {
  const Csr *first = (const Csr *)a;
  const Csr *second = (const Csr *)b;
  REQUIRE(first->values.dtype == second->values.dtype && shape_equal(&first->shape, &second->shape),
          "Cannot add sparse matrices of different types or shapes");
  return csr_sum(first, second, result);
}

static Status *csr_conjugate(const Object *object, Object **result) {
  TRY(csr_sum((const Csr *)object, NULL, result));
  conjugate_in_place(&((Csr *)*result)->values);
  return OK;
}

static const ObjectType csr_type = {.name = "sparse matrix",
                                    .size = sizeof(Csr),
                                    .destroy = csr_destroy,
                                    .zeros_like = csr_zeros_like,
                                    .add = csr_add,
                                    .conjugate = csr_conjugate};
