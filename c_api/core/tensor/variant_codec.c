// Turns variants into messages and back, by the codecs of their types.
#include "core/tensor/variant_codec.h"

#include "base/stack.h"
#include "core/device/device.h"

typedef struct EncodedObject {
  Resource resource;  // On no device.
  StrBuilder bytes;
} EncodedObject;

static void destroy_encoded(Object *object) { builder_free(&((EncodedObject *)object)->bytes); }
static const ObjectType encoded_type = {"serialized value", sizeof(EncodedObject), destroy_encoded};

Status *encoded_object_new(const PbType *type, const void *message, Object **object) {
  SCOPED(object_release_scoped) EncodedObject *encoded = object_new(&encoded_type);
  TRY_ALLOC(encoded);
  pb_encode(type, message, &encoded->bytes);
  TRY_ALLOC(!encoded->bytes.failed);
  *object = &TAKE(encoded)->resource.object;
  return OK;
}

Status *encoded_object_write(const Object *object, StrBuilder *out) {
  if (!object) return OK;
  REQUIRE_OR(UNIMPLEMENTED, object->type == &encoded_type, "Cannot serialize a %s", object->type->name);
  builder_add(out, builder_str(&((const EncodedObject *)object)->bytes));
  TRY_ALLOC(!out->failed);
  return OK;
}

static const VariantCodec *const *_Atomic installed;

void variant_codecs_install(const VariantCodec *const *codecs) { installed = codecs; }

static const VariantCodec *find_codec(const ObjectType *type, Str type_name) {
  for (const VariantCodec *const *codec = installed; codec && *codec; codec++)
    if ((*codec)->type == type || str_is(type_name, (*codec)->type_name)) return *codec;
  return NULL;
}

Status *variant_parts_add(VariantParts *parts, const Tensor *tensor) {
  TRY_ALLOC(VEC_PUSH(&parts->tensors, (Tensor){0}));
  tensor_share(&VEC_LAST(&parts->tensors), tensor);
  return OK;
}

static void parts_free(VariantParts *parts) {
  VEC_EACH (tensor, &parts->tensors) tensor_release(tensor);
  vec_free(&parts->tensors);
  builder_free(&parts->metadata);
}

Status *variant_encode(const Object *object, StrBuilder *out) {
  const VariantCodec *codec = object ? find_codec(object->type, str_of("")) : NULL;
  if (!codec) return encoded_object_write(object, out);
  SCOPED(parts_free) VariantParts parts = {0};
  SCOPED(arena_free) Arena arena = {0};
  TRY(stack_check());
  TRY(codec->encode(object, &parts));
  TRY_ALLOC(!parts.metadata.failed);
  PbVariantTensorDataProto proto = {.type_name = str_of(codec->type_name),
                                    .metadata = builder_str(&parts.metadata)};
  VEC_EACH (tensor, &parts.tensors) {
    TRY_ALLOC(PB_ADD(&proto.tensors, &arena));
    TRY(tensor_to_proto(tensor, &arena, &VEC_LAST(&proto.tensors)));
  }
  PB_ENCODE(VariantTensorDataProto, &proto, out);
  TRY_ALLOC(!out->failed);
  return OK;
}

Status *variant_from_proto(const PbVariantTensorDataProto *proto, Object **object) {
  if (!proto->type_name.size && !proto->metadata.size && !proto->tensors.count) return OK;
  const VariantCodec *codec = find_codec(NULL, proto->type_name);
  if (!codec) return encoded_object_new(pb_VariantTensorDataProto(), proto, object);
  SCOPED(parts_free) VariantParts parts = {0};
  SCOPED(object_release_scoped) Object *decoded = object_new(codec->type);
  TRY(stack_check());
  builder_add(&parts.metadata, proto->metadata);
  TRY_ALLOC(decoded && !parts.metadata.failed);
  VEC_EACH (tensor, &proto->tensors) {
    TRY_ALLOC(VEC_PUSH(&parts.tensors, (Tensor){0}));
    TRY(tensor_from_proto(tensor, &VEC_LAST(&parts.tensors)));
  }
  TRY(status_prefix(codec->decode(&parts, decoded), "A stored %s is corrupt: ", codec->type->name));
  *object = TAKE(decoded);
  return OK;
}

Status *variant_decode(Str bytes, Object **object) {
  SCOPED(arena_free) Arena arena = {0};
  PbVariantTensorDataProto proto = {0};
  TRY(PB_DECODE(VariantTensorDataProto, bytes, &arena, &proto));
  return variant_from_proto(&proto, object);
}
