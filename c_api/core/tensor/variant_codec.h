// Variants as TensorFlow stores them in checkpoints and constants: a type's name, metadata and tensors.
#pragma once

#include "core/tensor/tensor_proto.h"

typedef struct VariantParts {
  StrBuilder metadata;
  VEC(Tensor) tensors;
} VariantParts;

typedef struct VariantCodec {
  const char *type_name;
  const ObjectType *type;
  Status *(*encode)(const Object *object, VariantParts *parts);
  // Fills a new, zeroed object. The parts come from a file, so it checks all that kernels rely on.
  Status *(*decode)(const VariantParts *parts, Object *object);
} VariantCodec;

// Shares the tensor.
MUST_USE Status *variant_parts_add(VariantParts *parts, const Tensor *tensor);

// ops/ has the codecs, and hands them over with its kernels. The list ends with NULL.
void variant_codecs_install(const VariantCodec *const *codecs);

// To and from a VariantTensorDataProto. NULL is the variant that holds nothing, and a type without a codec
// stays encoded.
MUST_USE Status *variant_encode(const Object *object, StrBuilder *out);
MUST_USE Status *variant_decode(Str bytes, Object **object);
MUST_USE Status *variant_from_proto(const PbVariantTensorDataProto *proto, Object **object);

// A resource or variant from a file, kept only so that it can be written again. No kernel accepts it.
MUST_USE Status *encoded_object_new(const PbType *type, const void *message, Object **object);
MUST_USE Status *encoded_object_write(const Object *object, StrBuilder *out);
