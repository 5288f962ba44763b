// The XlaCallModule op: how its inputs and attrs meet a module's function "main".
#include "stablehlo/lowering/site.h"
#include "stablehlo/sources.h"

enum { OLDEST_VERSION = 5, FIRST_WITH_DISABLED_CHECKS, NEWEST_VERSION = 10 };

static int find_string(const Attr *list, const char *text) {
  for (int i = 0; i < list->count; i++)
    if (str_is(list->strings[i], text)) return i;
  return UNKNOWN;
}

static bool is_disabled(const Attrs *attrs, const char *check) {
  return find_string(attr_list(attrs, "disabled_checks", ATTR_STRING), check) != UNKNOWN;
}

static Status *check_attrs(const Attrs *attrs) {
  int64_t version = attr_int(attrs, "version");
  REQUIRE(version >= OLDEST_VERSION && version <= NEWEST_VERSION,
          "XlaCallModule has version %jd, and versions %d to %d are supported", version, OLDEST_VERSION,
          NEWEST_VERSION);
  REQUIRE(!attr_list(attrs, "dim_args_spec", ATTR_STRING)->count,
          "Attr 'dim_args_spec' is not supported from version 5 on");
  const Attr *platforms = attr_list(attrs, "platforms", ATTR_STRING);
  REQUIRE(platforms->count || version < FIRST_WITH_DISABLED_CHECKS,
          "XlaCallModule of version %jd must list its platforms", version);
  if (!platforms->count || find_string(platforms, "CPU") != UNKNOWN || is_disabled(attrs, "platform"))
    return OK;
  SCOPED(builder_free) StrBuilder names = {0};
  for (int i = 0; i < platforms->count; i++)
    builder_format(&names, "%s%s", i ? ", " : "", platforms->strings[i].data);
  return fail(NOT_FOUND, "The current platform CPU is not among the platforms required by the module: [%s]",
              builder_text(&names));
}

// DT_INVALID if TensorFlow has no such type.
static DType outer_dtype(const HloType *type) {
  if (type->kind != HLO_TENSOR || type->quantization) return DT_INVALID;
  return type->narrow_bits || type->narrow_dtype ? type->narrow_dtype : type->dtype;
}

static Port take_input(Emitter *e, const Node *node, int index, const HloType *type) {
  EXPECT(e, index < node->num_inputs, "The module's function 'main' takes more than the %d inputs of the op",
         node->num_inputs);
  DType dtype = outer_dtype(type);
  if (!dtype)
    return refuse(e, UNIMPLEMENTED, "Input %d of the module is not a tensor of one of TensorFlow's types",
                  index);
  EXPECT(e, dtype == node->input_types[index], "Input %d is %s, and the module takes %s", index,
         dtype_name(node->input_types[index]), dtype_name(dtype));
  e->origin = "input";
  // Inference must not see the declared shape until it has been checked.
  Port argument = cast_to(e, frame_argument(e, dtype, &UNKNOWN_SHAPE), type->dtype);
  return EMIT_WITH(e, "EnsureShape", SETTINGS({"shape", ATTR_SHAPE, &type->shape, NOT_A_LIST}), argument);
}

// The op itself supplies the index of the platform, if there are several, and the tokens.
static Port take_arguments(Lowering *lowering, const Node *node, const Block *main, HloValue *arguments) {
  Emitter *e = &lowering->emitter;
  const Attr *platforms = attr_list(&node->attrs, "platforms", ATTR_STRING);
  int taken = 0;
  for (int i = 0; i < main->num_arguments && !e->error; i++) {
    const HloType *type = type_of(lowering, &main->arguments[i]);
    arguments[i].type = type;
    if (i == 0 && platforms->count > 1) {
      EXPECT(e, dtype_in(type->dtype, INDEX_TYPES),
             "A module for several platforms must first take the index of one");
      arguments[i].port = number_of(e, type->dtype, MAX(0, find_string(platforms, "CPU")));
    } else if (type->kind != HLO_TOKEN) {
      arguments[i].port = take_input(e, node, taken++, type);
    }
  }
  EXPECT(e, taken == node->num_inputs, "The op has %d inputs, and the module's function 'main' takes %d",
         node->num_inputs, taken);
  return NO_PORT;
}

static void lower_main(Lowering *lowering, const Node *node, HloFunction *main) {
  Emitter *e = &lowering->emitter;
  HloValue *arguments = EMITTER_NEW(e, HloValue, main->body->num_arguments);
  if (arguments) take_arguments(lowering, node, main->body, arguments);
  int count;
  const HloValue *results = lower_function(lowering, main, arguments, main->body->num_arguments, &count);
  e->origin = "output";
  for (int i = 0; i < count; i++) {
    const HloType *type = results[i].type;
    if (type->kind == HLO_TOKEN) continue;
    if (!outer_dtype(type))
      refuse(e, UNIMPLEMENTED, "Result %d of the module is not a tensor of one of TensorFlow's types", i);
    frame_result(e, cast_to(e, dense(e, &results[i]), outer_dtype(type)));
  }
}

Status *lower_call_module(const Node *node, FunctionBody *body) {
  TRY(check_attrs(&node->attrs));
  SCOPED(lowering_free)
  Lowering lowering = {.emitter = {.origin = "main"},
                       .callbacks = attr_list(&node->attrs, "function_list", ATTR_FUNC),
                       .skips_assertions = is_disabled(&node->attrs, "shape_assertions")};
  HloFunction *main;
  TRY(lowering_open(&lowering, attr_str(&node->attrs, "module"), &main));
  SCOPED(frame_free) Frame frame = {0};
  frame_open(&lowering.emitter, &frame, NULL);
  lower_main(&lowering, node, main);
  SWAP(*body, frame.body);
  return TAKE(lowering.emitter.error);
}
