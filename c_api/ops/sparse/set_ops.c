// Sets, which lie along the last axis of a dense or a sparse tensor.
#include <stdlib.h>
#include <strings.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/sparse/sparse.h"

// The sides are bits, so that a value's owners can be added up.
enum { FIRST = 1, SECOND = 2 };

typedef struct Member {
  int64_t set;  // In row-major order.
  const Tensor *values;
  int64_t at;
  int side;
} Member;

typedef struct Members {
  VEC(Member) list;
  Shape sets;
} Members;

static void members_free(Members *members) { vec_free(&members->list); }

static int compare_members(const void *first, const void *second) {
  const Member *a = first;
  const Member *b = second;
  if (a->set != b->set) return a->set < b->set ? -1 : 1;
  if (a->values->dtype == DT_STRING)
    return str_compare(tensor_str(a->values, a->at), tensor_str(b->values, b->at));
  int64_t x = tensor_int(a->values, a->at);
  int64_t y = tensor_int(b->values, b->at);
  return (x > y) - (x < y);
}

static Status *agree_on_sets(Members *members, const int64_t *dims, int64_t rank) {
  Shape sets;
  REQUIRE(rank >= 2, "A tensor of sets must have rank 2 or more, but has rank %jd", rank);
  TRY(shape_make(&sets, dims, rank - 1));
  TRY(check_dense_size(dims, rank - 1));
  return shape_merge(&members->sets, &sets);
}

static Status *add_dense(const OpContext *ctx, int input, int side, Members *members) {
  const Tensor *values = IN(input);
  TRY(agree_on_sets(members, values->shape.dims, tensor_rank(values)));
  for (int64_t i = 0, count = tensor_count(values); i < count; i++)
    TRY_ALLOC(VEC_PUSH(&members->list, (Member){i / tensor_dim(values, -1), values, i, side}));
  return OK;
}

static Status *add_sparse(OpContext *ctx, int input, int side, Members *members) {
  Sparse sparse;
  TRY(read_sparse(ctx, input, 1, &sparse));
  TRY(agree_on_sets(members, sparse.dims, sparse.rank));
  TRY(check_bounds(&sparse));
  if (attr_bool(ctx->attrs, "validate_indices")) TRY(check_order(&sparse));
  for (int64_t i = 0; i < sparse.count; i++) {
    int64_t set = 0;
    for (int axis = 0; axis < members->sets.rank; axis++)
      set = set * sparse.dims[axis] + sparse_index(&sparse, i)[axis];
    TRY_ALLOC(VEC_PUSH(&members->list, (Member){set, sparse.values, i, side}));
  }
  return OK;
}

// Sorts the members, and keeps each value once if its owners are among the bits of `wanted`.
static void keep_distinct(Members *members, unsigned wanted) {
  Member *all = members->list.items;
  size_t count = members->list.count;
  if (count) qsort(all, count, sizeof *all, compare_members);
  members->list.count = 0;
  for (size_t begin = 0, end = 0; begin < count; begin = end) {
    int owners = 0;
    while (end < count && !compare_members(&all[begin], &all[end])) owners |= all[end++].side;
    if (wanted >> owners & 1) all[members->list.count++] = all[begin];
  }
}

static Status *wanted_owners(const OpContext *ctx, unsigned *wanted) {
  static const struct {
    const char *name;
    unsigned owners;
  } operations[] = {
      {"a-b", 1 << FIRST}, {"b-a", 1 << SECOND}, {"intersection", 1 << (FIRST | SECOND)}, {"union", ~0U}};
  const char *name = attr_str(ctx->attrs, "set_operation").data;
  for (size_t i = 0; i < COUNT_OF(operations); i++) {
    *wanted = operations[i].owners;
    if (strcasecmp(name, operations[i].name) == 0) return OK;
  }
  return fail(INVALID_ARGUMENT, "Invalid set_operation '%s'", name);
}

// The variant is how many of the two operands are dense. Those come first.
static Status *shape_operation(OpContext *ctx) {
  int64_t rank = UNKNOWN;
  for (int operand = 0, input = 0; operand < 2; operand++) {
    bool is_dense = operand < ctx->op->variant;
    Shape sizes = SHAPE(UNKNOWN, tensor_rank(IN(input)));
    TRY(is_dense ? require_rank_between(ctx, input, 2, MAX_RANK) : sparse_sizes(ctx, input, 1, &sizes));
    TRY(dim_merge(&rank, sizes.dims[1]));
    input += is_dense ? 1 : 3;
  }
  set_sparse_shapes(ctx, 0, 1, UNKNOWN, rank);
  return OK;
}

static Status *output_sets(OpContext *ctx, const Members *members) {
  const Shape *sets = &members->sets;
  int64_t count = (int64_t)members->list.count;
  TRY(op_alloc(ctx, 0, &SHAPE(count, sets->rank + 1)));
  TRY(op_alloc(ctx, 1, &SHAPE(count)));
  int64_t largest = 0;
  for (int64_t i = 0, place = 0; i < count; i++) {
    const Member *member = &members->list.items[i];
    int64_t *index = tensor_at(OUT(0), i * (sets->rank + 1));
    place = i && member[-1].set == member->set ? place + 1 : 0;
    unravel_offset(member->set, sets, index);
    index[sets->rank] = place;
    largest = MAX(largest, place + 1);
    TRY(copy_elements(OUT(1)->dtype, tensor_at(OUT(1), i), tensor_at(member->values, member->at), 1));
  }
  Shape shape = *sets;
  TRY(shape_append(&shape, largest));
  return op_output_ints(ctx, 2, &SHAPE(shape.rank), shape.dims);
}

static Status *run_operation(OpContext *ctx) {
  int dense = ctx->op->variant;
  unsigned wanted = 0;
  SCOPED(members_free) Members members = {.sets = UNKNOWN_SHAPE};
  TRY(wanted_owners(ctx, &wanted));
  TRY(dense > 0 ? add_dense(ctx, 0, FIRST, &members) : add_sparse(ctx, 0, FIRST, &members));
  TRY(dense > 1 ? add_dense(ctx, 1, SECOND, &members) : add_sparse(ctx, dense ? 1 : 3, SECOND, &members));
  keep_distinct(&members, wanted);
  return output_sets(ctx, &members);
}

static Status *shape_size(OpContext *ctx) { return at_run_time(sparse_sizes(ctx, 0, 1, &(Shape){0})); }

static Status *run_size(OpContext *ctx) {
  SCOPED(members_free) Members members = {.sets = UNKNOWN_SHAPE};
  TRY(add_sparse(ctx, 0, FIRST, &members));
  keep_distinct(&members, ~0U);
  TRY(op_alloc_zeros(ctx, 0, &members.sets));
  VEC_EACH (member, &members.list) ((int32_t *)OUT(0)->data)[member->set]++;
  return OK;
}

OP_FAMILY(set_ops,  //
          {"DenseToDenseSetOperation", shape_operation, run_operation, .variant = 2},
          {"DenseToSparseSetOperation", shape_operation, run_operation, .variant = 1},
          {"SparseToSparseSetOperation", shape_operation, run_operation}, {"SetSize", shape_size, run_size});
