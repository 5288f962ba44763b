// Sparse tensors packed into three strings or variants, which is how they pass through batches and datasets.
#include "core/tensor/tensor_proto.h"
#include "ops/sparse/sparse.h"
#include "ops/state/elements.h"
#include "ops/state/variant_codecs.h"
#include "ops/string/text.h"

enum { INDICES, VALUES, DIMS, PARTS };

typedef struct Boxed {
  Object object;
  Tensor tensor;
} Boxed;

static void boxed_destroy(Object *object) { tensor_release(&((Boxed *)object)->tensor); }
static const ObjectType boxed_type = {"tensor", sizeof(Boxed), boxed_destroy};

static Status *encode_boxed(const Object *object, VariantParts *parts) {
  return variant_parts_add(parts, &((const Boxed *)object)->tensor);
}

static Status *decode_boxed(const VariantParts *parts, Object *object) {
  REQUIRE(parts->tensors.count == 1, "It has %zu tensors", parts->tensors.count);
  return tensor_keep(&((Boxed *)object)->tensor, parts->tensors.items);
}

const VariantCodec boxed_tensor_codec = {"tensorflow::Tensor", &boxed_type, encode_boxed, decode_boxed};

static Status *pack(const Tensor *part, Tensor *packed, int64_t at) {
  if (packed->dtype == DT_STRING) {
    SCOPED(builder_free) StrBuilder bytes = {0};
    SCOPED(arena_free) Arena arena = {0};
    PbTensorProto proto = {0};
    TRY(tensor_to_packed_proto(part, &arena, &proto));
    PB_ENCODE(TensorProto, &proto, &bytes);
    return set_built(packed, at, &bytes);
  }
  Boxed *boxed = object_new(&boxed_type);
  TRY_ALLOC(*(Boxed **)tensor_at(packed, at) = boxed);
  return tensor_keep(&boxed->tensor, part);
}

static Status *unpack(const Tensor *packed, int64_t at, Tensor *part) {
  if (packed->dtype == DT_STRING) return tensor_decode(tensor_str(packed, at), part);
  const Boxed *boxed = NULL;
  TRY(tensor_object(&(Tensor){DT_VARIANT, .data = tensor_at(packed, at)}, &boxed_type, &boxed));
  tensor_share(part, &boxed->tensor);
  return OK;
}

// The variant tells whether each row is packed by itself.
static Status *shape_pack(OpContext *ctx) {
  *OUT_SHAPE(0) = ctx->op->variant ? SHAPE(UNKNOWN, PARTS) : SHAPE(PARTS);
  return sparse_sizes(ctx, 0, 1, &(Shape){0});
}

static Status *run_pack(OpContext *ctx) {
  for (int i = 0; i < PARTS; i++) TRY(pack(IN(i), OUT(0), i));
  return OK;
}

static Status *pack_row(OpContext *ctx, const Sparse *sparse, int64_t row, int64_t begin, int64_t end) {
  int64_t rank = sparse->rank - 1;
  SCOPED(elements_free) Elements parts = {0};
  TRY(elements_resize(&parts, PARTS));
  TRY(tensor_alloc(&parts.items[INDICES], DT_INT64, &SHAPE(end - begin, rank)));
  for (int64_t i = begin; i < end; i++)
    memcpy(tensor_at(&parts.items[INDICES], (i - begin) * rank), sparse_index(sparse, i) + 1,
           (size_t)rank * sizeof(int64_t));
  tensor_view(&parts.items[VALUES], sparse->values, begin, &SHAPE(end - begin));
  tensor_view(&parts.items[DIMS], IN(DIMS), 1, &SHAPE(rank));
  for (int i = 0; i < PARTS; i++) TRY(pack(&parts.items[i], OUT(0), row * PARTS + i));
  return OK;
}

static Status *run_pack_rows(OpContext *ctx) {
  Sparse sparse;
  TRY(read_sparse(ctx, 0, 1, &sparse));
  REQUIRE(sparse.rank > 1, "Rank of input SparseTensor should be > 1, but saw rank: %jd", sparse.rank);
  TRY(check_bounds(&sparse));
  TRY(check_order(&sparse));
  TRY(op_alloc(ctx, 0, &SHAPE(sparse.dims[0], PARTS)));
  for (int64_t row = 0, end = 0; row < sparse.dims[0]; row++) {
    int64_t begin = end;
    while (end < sparse.count && *sparse_index(&sparse, end) == row) end++;
    TRY(pack_row(ctx, &sparse, row, begin, end));
  }
  return OK;
}

static Status *shape_unpack(OpContext *ctx) {
  TRY(ctx->op->variant ? require_rank(ctx, 0, 2) : require_rank_between(ctx, 0, 1, MAX_RANK));
  REQUIRE(dims_compatible(tensor_dim(IN(0), -1), PARTS),
          "Serialized sparse should have 3 as the last dimension, but has shape %s", SHAPE_TEXT(IN_SHAPE(0)));
  set_sparse_shapes(ctx, 0, 1, UNKNOWN, UNKNOWN);
  return OK;
}

// `parts` are those of one sparse tensor, and `first` those of the first, whose rank all must have.
static Status *check_parts(const Tensor *parts, const Tensor *first, DType dtype) {
  REQUIRE(parts[INDICES].dtype == DT_INT64 && parts[DIMS].dtype == DT_INT64 && parts[VALUES].dtype == dtype,
          "Requested a SparseTensor of type %s, but the parts are %s, %s and %s", dtype_name(dtype),
          dtype_name(parts[INDICES].dtype), dtype_name(parts[VALUES].dtype), dtype_name(parts[DIMS].dtype));
  int64_t rank = tensor_count(&first[DIMS]);
  REQUIRE(tensor_rank(&parts[VALUES]) == 1 && shape_equal(&parts[DIMS].shape, &SHAPE(rank)) &&
              shape_equal(&parts[INDICES].shape, &SHAPE(tensor_count(&parts[VALUES]), rank)),
          "Parts of shapes %s, %s and %s do not make a SparseTensor of rank %jd",
          SHAPE_TEXT(&parts[INDICES].shape), SHAPE_TEXT(&parts[VALUES].shape), SHAPE_TEXT(&parts[DIMS].shape),
          rank);
  return OK;
}

// The tensors stand on the leading axes of the result, which is as large as the largest along the others.
static Status *join_parts(OpContext *ctx, const Elements *parts, int64_t total) {
  Shape batch = shape_slice(IN_SHAPE(0), 0, tensor_rank(IN(0)) - 1);
  int64_t inner = tensor_count(&parts->items[DIMS]);
  int64_t rank = batch.rank + inner;
  TRY(op_alloc(ctx, INDICES, &SHAPE(total, rank)));
  TRY(op_alloc(ctx, VALUES, &SHAPE(total)));
  TRY(op_alloc_zeros(ctx, DIMS, &SHAPE(rank)));
  int64_t *dims = OUT(DIMS)->data;
  memcpy(dims, batch.dims, (size_t)batch.rank * sizeof *dims);
  for (int64_t place = 0, entry = 0; place < shape_count(&batch); place++) {
    const Tensor *own = &parts->items[place * PARTS];
    int64_t count = tensor_count(&own[VALUES]);
    for (int64_t axis = 0; axis < inner; axis++)
      dims[batch.rank + axis] = MAX(dims[batch.rank + axis], tensor_int(&own[DIMS], axis));
    TRY(copy_elements(OUT(VALUES)->dtype, tensor_at(OUT(VALUES), entry), own[VALUES].data, count));
    for (int64_t i = 0; i < count; i++) {
      int64_t *index = tensor_at(OUT(INDICES), rank * entry++);
      unravel_offset(place, &batch, index);
      memcpy(index + batch.rank, tensor_at(&own[INDICES], i * inner), (size_t)inner * sizeof *index);
    }
  }
  return OK;
}

static Status *run_unpack(OpContext *ctx) {
  int64_t count = tensor_count(IN(0));
  REQUIRE(count, "Serialized sparse should have at least 1 serialized tensor, but has shape %s",
          SHAPE_TEXT(IN_SHAPE(0)));
  SCOPED(elements_free) Elements parts = {0};
  TRY(elements_resize(&parts, count));
  for (int64_t i = 0; i < count; i++) TRY(unpack(IN(0), i, &parts.items[i]));
  int64_t total = 0;
  for (int64_t i = 0; i < count; i += PARTS) {
    TRY(check_parts(&parts.items[i], parts.items, OUT(VALUES)->dtype));
    total += tensor_count(&parts.items[i + VALUES]);
  }
  return join_parts(ctx, &parts, total);
}

OP_FAMILY(serialize_ops,  //
          {"SerializeSparse", shape_pack, run_pack},
          {"SerializeManySparse", shape_pack, run_pack_rows, .variant = true},
          {"DeserializeSparse", shape_unpack, run_unpack},
          {"DeserializeManySparse", shape_unpack, run_unpack, .variant = true});
