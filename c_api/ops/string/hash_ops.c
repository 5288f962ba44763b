// Hashes of strings and tensors.
#include "core/op/run_time_checks.h"
#include "ops/string/hashes.h"
#include "ops/string/text.h"

enum { MURMUR, FARM, SIP };

static Status *shape_buckets(OpContext *ctx) {
  int count = attr_list(ctx->attrs, "key", ATTR_INT)->count;
  REQUIRE_AT_RUN_TIME(ctx->op->variant != SIP || count == 2, "Key must have 2 elements, not %d", count);
  return shape_unchanged(ctx);
}

static Status *run_buckets(OpContext *ctx) {
  uint64_t buckets = (uint64_t)attr_int(ctx->attrs, "num_buckets"), *results = OUT(0)->data;
  const uint64_t *key = attr_list(ctx->attrs, "key", ATTR_INT)->values;
  int method = ctx->op->variant;
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    Str text = tensor_str(IN(0), i);
    results[i] = (method == FARM  ? farm_fingerprint(text)
                  : method == SIP ? sip_hash(key[0], key[1], text)
                                  : murmur_hash(text)) %
                 buckets;
  }
  return OK;
}

static Status *shape_fingerprint(OpContext *ctx) {
  TRY(require_rank_between(ctx, 0, 1, MAX_RANK));
  TRY(require_rank(ctx, 1, 0));
  REQUIRE(!value_is_known(ctx, 1) || str_is(tensor_str(IN(1), 0), "farmhash64"), "Unsupported method: %.*s",
          STR_ARGS(tensor_str(IN(1), 0)));
  *OUT_SHAPE(0) = SHAPE(tensor_dim(IN(0), 0), sizeof(uint64_t));
  return OK;
}

// A row of several strings is hashed by way of their hashes.
static Status *run_fingerprint(OpContext *ctx) {
  int64_t rows = tensor_dim(IN(0), 0), count = tensor_count(IN(0));
  uint64_t *results = OUT(0)->data;
  Str bytes = {IN(0)->data, tensor_bytes(IN(0))};
  if (IN(0)->dtype == DT_STRING) {
    uint64_t *hashes = count == rows ? results : SCRATCH(uint64_t, count);
    TRY_ALLOC(hashes);
    for (int64_t i = 0; i < count; i++) hashes[i] = farm_fingerprint(tensor_str(IN(0), i));
    if (count == rows) return OK;
    bytes = (Str){(const char *)hashes, (size_t)count * sizeof *hashes};
  }
  size_t size = bytes.size / (size_t)rows;
  for (int64_t i = 0; i < rows; i++)
    results[i] = farm_fingerprint((Str){bytes.data + (size_t)i * size, size});
  return OK;
}

OP_FAMILY(hash_ops,  //
          {"StringToHashBucket", shape_buckets, run_buckets, .variant = MURMUR},
          {"StringToHashBucketFast", shape_buckets, run_buckets, .variant = FARM},
          {"StringToHashBucketStrong", shape_buckets, run_buckets, .variant = SIP},
          {"Fingerprint", shape_fingerprint, run_fingerprint, ~(TYPE(RESOURCE) | TYPE(VARIANT))});
