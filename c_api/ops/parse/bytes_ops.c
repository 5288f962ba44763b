// Tensors to and from strings of bytes.
#include "core/op/run_time_checks.h"
#include "core/tensor/tensor_proto.h"
#include "ops/parse/base64.h"
#include "ops/string/text.h"

static Status *encode_one(void *pads, Str bytes, StrBuilder *text) {
  return base64_encode(bytes, *(bool *)pads, text), OK;
}
static Status *decode_one(void *context, Str text, StrBuilder *bytes) {
  return base64_decode(text, false, bytes);
}
static Status *run_encode_base64(OpContext *ctx) {
  return map_strings(ctx, encode_one, &(bool){attr_bool(ctx->attrs, "pad")});
}
static Status *run_decode_base64(OpContext *ctx) { return map_strings(ctx, decode_one, NULL); }

static Status *shape_raw(OpContext *ctx) {
  int64_t size = UNKNOWN, width = (int64_t)dtype_size(OUT(0)->dtype);
  if (ctx->num_inputs > 1) {
    TRY(dim_from_input(ctx, 1, &size));
    REQUIRE_AT_RUN_TIME(size != 0, "fixed_length (0) must be greater than zero.");
  } else if (value_is_known(ctx, 0)) {
    size = tensor_count(IN(0)) ? (int64_t)tensor_str(IN(0), 0).size : 0;
    for (int64_t i = 1; i < tensor_count(IN(0)); i++)
      REQUIRE(tensor_str(IN(0), i).size == (size_t)size,
              "DecodeRaw requires input strings to all be the same size, but element %jd has size %zu != %jd",
              i, tensor_str(IN(0), i).size, size);
  }
  REQUIRE(size == UNKNOWN || size % width == 0, "A length of %jd is not a multiple of %jd, the size of %s",
          size, width, dtype_name(OUT(0)->dtype));
  *OUT_SHAPE(0) = *IN_SHAPE(0);
  return shape_append(OUT_SHAPE(0), size == UNKNOWN ? UNKNOWN : size / width);
}

static Status *run_raw(OpContext *ctx) {
  DType dtype = OUT(0)->dtype;
  size_t total = tensor_bytes(OUT(0)), size = (size_t)tensor_dim(OUT(0), -1) * dtype_size(dtype);
  char *bytes = OUT(0)->data;
  for (size_t at = 0, i = 0; at < total; at += size) {
    Str text = tensor_str(IN(0), (int64_t)i++);
    memset(mempcpy(bytes + at, text.data, MIN(text.size, size)), 0, size - MIN(text.size, size));
  }
  for (size_t at = 0; dtype == DT_BOOL && at < total; at++) bytes[at] = (char)(bytes[at] != 0);
  if (attr_bool(ctx->attrs, "little_endian")) return OK;
  size_t width = dtype_size(dtype) / (dtype_in(dtype, COMPLEX_TYPES) ? 2 : 1);
  for (char *number = bytes; number < bytes + total; number += width)
    for (size_t i = 0; i < width / 2; i++) SWAP(number[i], number[width - 1 - i]);
  return OK;
}

static Status *run_serialize(OpContext *ctx) {
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(builder_free) StrBuilder bytes = {0};
  PbTensorProto proto = {0};
  TRY((IN(0)->dtype == DT_STRING ? tensor_to_proto : tensor_to_packed_proto)(IN(0), &arena, &proto));
  PB_ENCODE(TensorProto, &proto, &bytes);
  return set_built(OUT(0), 0, &bytes);
}

static Status *shape_parse(OpContext *ctx) { return require_rank(ctx, 0, 0); }

static Status *run_parse(OpContext *ctx) {
  SCOPED(tensor_release) Tensor parsed = {0};
  TRY(status_prefix(tensor_decode(tensor_str(IN(0), 0), &parsed),
                    "Could not parse `serialized` as TensorProto: "));
  REQUIRE(parsed.dtype == OUT(0)->dtype, "Type mismatch between parsed tensor (%s) and dtype (%s)",
          dtype_name(parsed.dtype), dtype_name(OUT(0)->dtype));
  op_share(ctx, 0, &parsed);
  return OK;
}

OP_FAMILY(bytes_ops,                                             //
          {"EncodeBase64", shape_unchanged, run_encode_base64},  //
          {"DecodeBase64", shape_unchanged, run_decode_base64},  //
          {"DecodeRaw", shape_raw, run_raw},                     //
          {"DecodePaddedRaw", shape_raw, run_raw},               //
          {"SerializeTensor", shape_scalars, run_serialize},     //
          {"ParseTensor", shape_parse, run_parse, .flags = OP_OWN_OUTPUTS});
