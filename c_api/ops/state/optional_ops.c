// Optionals, in which a branch's gradient is handed what the branch computed.
#include "ops/state/optional.h"
#include "ops/state/variant_codecs.h"

typedef struct Optional {
  Object object;
  Elements components;  // None if it has no value.
} Optional;

static const ObjectType optional_type;

static void destroy_optional(Object *object) { elements_free(&((Optional *)object)->components); }

static Status *zeros_like_optional(const Object *object, Object **result) {
  SCOPED(object_release_scoped) Optional *zeros = object_new(&optional_type);
  TRY_ALLOC(zeros);
  TRY(elements_zeros_like(&((const Optional *)object)->components, &zeros->components));
  *result = &TAKE(zeros)->object;
  return OK;
}

static Status *add_optionals(const Object *a, const Object *b, Object **result) {
  SCOPED(object_release_scoped) Optional *sum = object_new(&optional_type);
  TRY_ALLOC(sum);
  TRY(elements_add(&((const Optional *)a)->components, &((const Optional *)b)->components, &sum->components));
  *result = &TAKE(sum)->object;
  return OK;
}

static const ObjectType optional_type = {.name = "optional",
                                         .size = sizeof(Optional),
                                         .destroy = destroy_optional,
                                         .zeros_like = zeros_like_optional,
                                         .add = add_optionals};

// The metadata is a byte that tells whether it has a value.
static Status *encode_optional(const Object *object, VariantParts *parts) {
  const Elements *components = &((const Optional *)object)->components;
  builder_add_char(&parts->metadata, (char)(components->count > 0));
  VEC_EACH (component, components) TRY(variant_parts_add(parts, component));
  return OK;
}

static Status *decode_optional(const VariantParts *parts, Object *object) {
  VEC_EACH (tensor, &parts->tensors) TRY(elements_push(&((Optional *)object)->components, tensor));
  return OK;
}

const VariantCodec optional_codec = {"tensorflow::data::Optional", &optional_type, encode_optional,
                                     decode_optional};

Status *output_optional(OpContext *ctx, const Elements *components) {
  SCOPED(object_release_scoped) Optional *optional = object_new(&optional_type);
  TRY_ALLOC(optional);
  TRY(elements_push_all(&optional->components, components));
  return op_output_object(ctx, 0, optional);
}

static Status *run_wrap(OpContext *ctx) {
  SCOPED(elements_free) Elements components = {0};
  for (int i = 0; i < ctx->num_inputs; i++) TRY(elements_push(&components, IN(i)));
  return output_optional(ctx, &components);
}

static Status *run_has_value(OpContext *ctx) {
  Optional *optional;
  TRY(tensor_object(IN(0), &optional_type, &optional));
  *(bool *)OUT(0)->data = optional->components.count;
  return OK;
}

static Status *shape_unwrap(OpContext *ctx) {
  const Attr *shapes = attr_list(ctx->attrs, "output_shapes", ATTR_SHAPE);
  REQUIRE(shapes->count == ctx->num_outputs,
          "output_types and output_shapes must be same length, got %d and %d", ctx->num_outputs,
          shapes->count);
  for (int i = 0; i < shapes->count; i++) *OUT_SHAPE(i) = shapes->shapes[i];
  return require_rank(ctx, 0, 0);
}

static Status *run_unwrap(OpContext *ctx) {
  Optional *optional;
  TRY(tensor_object(IN(0), &optional_type, &optional));
  const Elements *components = &optional->components;
  REQUIRE(components->count, "The given optional does not have a value.");
  REQUIRE(components->count == (size_t)ctx->num_outputs, "The given optional has %zu components, expected %d",
          components->count, ctx->num_outputs);
  for (int i = 0; i < ctx->num_outputs; i++) {
    const Tensor *component = &components->items[i];
    REQUIRE(component->dtype == OUT(i)->dtype && shapes_compatible(&component->shape, OUT_SHAPE(i)),
            "Component %d of the optional is %s %s, expected %s %s", i, dtype_name(component->dtype),
            SHAPE_TEXT(&component->shape), dtype_name(OUT(i)->dtype), SHAPE_TEXT(OUT_SHAPE(i)));
    op_share(ctx, i, component);
  }
  return OK;
}

OP_FAMILY(optional_ops,  //
          {"OptionalNone", shape_scalars, run_wrap, .flags = OP_OWN_OUTPUTS},
          {"OptionalFromValue", shape_scalars, run_wrap, .flags = OP_OWN_OUTPUTS},
          {"OptionalHasValue", shape_scalars, run_has_value},
          {"OptionalGetValue", shape_unwrap, run_unwrap, .flags = OP_OWN_OUTPUTS});
