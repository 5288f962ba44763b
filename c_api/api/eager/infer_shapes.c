// Lists of static shapes, and inferring those of an eager op.
#include "api/eager/eager.h"
#include "api/graph/graph.h"
#include "graph/build.h"

TF_ShapeAndTypeList *TF_NewShapeAndTypeList(int num_shapes) {
  SCOPED(mem_free_scoped) TF_ShapeAndTypeList *list = num_shapes >= 0 ? NEW(TF_ShapeAndTypeList) : NULL;
  if (!list) return NULL;
  *list = (TF_ShapeAndTypeList){num_shapes, NEW_ARRAY(TF_ShapeAndType, num_shapes)};
  return list->items ? TAKE(list) : NULL;
}

void TF_DeleteShapeAndTypeList(TF_ShapeAndTypeList *shape_list) {
  if (!shape_list) return;
  for (int i = 0; i < shape_list->num_items; i++) mem_free(shape_list->items[i].dims);
  mem_free(shape_list->items);
  mem_free(shape_list);
}
DEFINE_SCOPED(TF_ShapeAndTypeList, TF_DeleteShapeAndTypeList)

void TF_DeleteShapeAndTypeListArray(TF_ShapeAndTypeList **shape_list_array, int num_items) {
  for (int i = 0; shape_list_array && i < num_items; i++) TF_DeleteShapeAndTypeList(shape_list_array[i]);
  mem_free(shape_list_array);
}

static TF_ShapeAndType *item_at(TF_ShapeAndTypeList *list, int index) {
  return list && index >= 0 && index < list->num_items ? &list->items[index] : NULL;
}

// Without memory, the shape becomes unknown.
void TF_ShapeAndTypeListSetShape(TF_ShapeAndTypeList *shape_list, int index, const int64_t *dims,
                                 int num_dims) {
  TF_ShapeAndType *item = item_at(shape_list, index);
  if (!item) return;
  int64_t *copy = dims && num_dims > 0 ? mem_copy(dims, (size_t)num_dims * sizeof *dims) : NULL;
  mem_free(item->dims);
  item->dims = copy;
  item->num_dims = copy || !num_dims ? num_dims : UNKNOWN;
}

void TF_ShapeAndTypeListSetUnknownShape(TF_ShapeAndTypeList *shape_list, int index) {
  TF_ShapeAndTypeListSetShape(shape_list, index, NULL, UNKNOWN);
}

void TF_ShapeAndTypeListSetDtype(TF_ShapeAndTypeList *shape_list, int index, TF_DataType dtype) {
  TF_ShapeAndType *item = item_at(shape_list, index);
  if (item) item->dtype = dtype;
}

// What a client knows of an op's inputs.
typedef struct Known {
  TF_ShapeAndTypeList *shapes, *as_shapes, **held;
  TF_Tensor **tensors;
} Known;

static Status *read_shape(const TF_ShapeAndType *item, Shape *shape) {
  REQUIRE(item->dims || item->num_dims <= 0, "The dims of a shape are NULL");
  return shape_make(shape, item->dims, item->num_dims);
}

static Status *describe_input(const Known *known, int index, DType dtype, Tensor *input, Hints *hints) {
  const TF_ShapeAndType *elements = item_at(known->as_shapes, index);
  const TF_ShapeAndType *held = known->held ? item_at(known->held[index], 0) : NULL;
  const TF_Tensor *value = known->tensors ? known->tensors[index] : NULL;
  *input = value ? value->tensor : (Tensor){.dtype = dtype};
  if (!value) TRY(read_shape(&known->shapes->items[index], &input->shape));
  REQUIRE(input->dtype == dtype, "Input %d is %s, but the op expects %s", index, dtype_name(input->dtype),
          dtype_name(dtype));
  hints->has_elements = elements && elements->num_dims > 0 && input->shape.rank == 1 &&
                        input->shape.dims[0] == elements->num_dims && dtype_in(dtype, INDEX_TYPES);
  if (hints->has_elements) TRY(read_shape(elements, &hints->elements));
  if (!held || !dtype_is_valid((DType)held->dtype)) return OK;
  hints->held_dtype = (DType)held->dtype;
  return read_shape(held, &hints->held_shape);
}

// Shapes seldom depend on types, so a client need not set those that follow from the inputs.
static Status *supply_attrs(const OpDef *def, const Known *known, Attrs *attrs) {
  int count = known->shapes->num_items, index = 0;
  for (const ArgDef *arg = def->inputs; arg < def->inputs + def->num_inputs; arg++) {
    if (arg->number_attr && !attrs_find(attrs, arg->number_attr))
      TRY(attrs_set_int(attrs, arg->number_attr, count - def->num_inputs + 1));
    if (arg->type_attr && !attrs_find(attrs, arg->type_attr) && index < count) {
      const AttrDef *attr = op_def_attr(def, arg->type_attr);
      const Attr *usual = attr->default_value ? attr->default_value : attr->allowed_values;
      DType dtype = known->tensors && known->tensors[index] ? known->tensors[index]->tensor.dtype
                                                            : (DType)known->shapes->items[index].dtype;
      TRY(attrs_set_type(attrs, attr->name,
                         dtype                   ? dtype
                         : usual && usual->count ? usual->types[0]
                                                 : DT_FLOAT));
    }
    int64_t length = arg_length(arg, attrs);
    index = length >= 0 && length <= count - index ? index + (int)length : count;
  }
  return OK;
}

static Status *set_item(TF_ShapeAndTypeList *list, int index, DType dtype, const Shape *shape) {
  TF_ShapeAndTypeListSetShape(list, index, shape->dims, shape->rank);
  TF_ShapeAndTypeListSetDtype(list, index, (TF_DataType)dtype);
  TRY_ALLOC(list && list->items[index].num_dims == shape->rank);
  return OK;
}

static Status *export_held(const OpContext *ctx, TF_ShapeAndTypeList ***result) {
  TF_ShapeAndTypeList **lists = NEW_ARRAY(TF_ShapeAndTypeList *, ctx->num_outputs);
  TRY_ALLOC(lists);
  Status *status = OK;
  for (int i = 0; !status && i < ctx->num_outputs; i++) {
    const Hints *hints = &ctx->output_hints[i];
    if (!hints->held_dtype) continue;
    lists[i] = TF_NewShapeAndTypeList(1);
    status = set_item(lists[i], 0, hints->held_dtype, &hints->held_shape);
  }
  if (status) TF_DeleteShapeAndTypeListArray(TAKE(lists), ctx->num_outputs);
  *result = lists;
  return status;
}

static Status *infer(TFE_Op *op, const Known *known, TF_ShapeAndTypeList **output_shapes,
                     TF_ShapeAndTypeList ***output_held) {
  REQUIRE(op && op->op.def && known->shapes && output_shapes, "op, input_shapes or output_shapes is NULL");
  SCOPED(attrs_free) Attrs attrs = {0};
  SCOPED(vec_free) DTypes input_types = {0};
  SCOPED(vec_free) DTypes output_types = {0};
  TRY(op_attrs(op, &attrs));
  TRY(supply_attrs(op->op.def, known, &attrs));
  TRY(node_types(op->op.def, &attrs, &input_types, &output_types));
  int count = known->shapes->num_items, num_outputs = (int)output_types.count;
  REQUIRE((size_t)count == input_types.count, "Op %s has %zu inputs, but %d shapes were given",
          op->op.def->name, input_types.count, count);

  SCOPED(arena_free) Arena arena = {0};
  const Tensor **inputs = ARENA_NEW(&arena, const Tensor *, count);
  const Hints **hints = ARENA_NEW(&arena, const Hints *, count);
  OpContext ctx = {.op = op->op.function ? NULL : kernel_find(str_of(op->op.def->name)),
                   .attrs = &attrs,
                   .num_inputs = count,
                   .num_outputs = num_outputs,
                   .inputs = inputs,
                   .outputs = ARENA_NEW(&arena, Tensor, num_outputs),
                   .input_hints = hints,
                   .output_hints = ARENA_NEW(&arena, Hints, num_outputs)};
  TRY_ALLOC(inputs && hints && ctx.outputs && ctx.output_hints);
  for (int i = 0; i < count; i++) {
    TRY_ALLOC((inputs[i] = ARENA_NEW(&arena, Tensor, 1)) && (hints[i] = ARENA_NEW(&arena, Hints, 1)));
    TRY(describe_input(known, i, dtype_base(input_types.items[i]), (Tensor *)inputs[i], (Hints *)hints[i]));
  }
  for (int i = 0; i < num_outputs; i++)
    ctx.outputs[i] = (Tensor){.dtype = dtype_base(output_types.items[i]), .shape = UNKNOWN_SHAPE};
  if (ctx.op) TRY(op_infer(&ctx));

  SCOPED(TF_DeleteShapeAndTypeList_scoped) TF_ShapeAndTypeList *shapes = TF_NewShapeAndTypeList(num_outputs);
  TRY_ALLOC(shapes);
  for (int i = 0; i < num_outputs; i++) TRY(set_item(shapes, i, ctx.outputs[i].dtype, &ctx.outputs[i].shape));
  if (output_held) TRY(export_held(&ctx, output_held));
  *output_shapes = TAKE(shapes);
  return OK;
}

void TFE_InferShapes(TFE_Op *op, TF_ShapeAndTypeList *input_shapes, TF_Tensor **input_tensors,
                     TF_ShapeAndTypeList *input_tensor_as_shapes,
                     TF_ShapeAndTypeList **input_resource_shapes_and_types,
                     TF_ShapeAndTypeList **output_shapes,
                     TF_ShapeAndTypeList ***output_resource_shapes_and_types, TF_Status *status) {
  Known known = {input_shapes, input_tensor_as_shapes, input_resource_shapes_and_types, input_tensors};
  report(status, infer(op, &known, output_shapes, output_resource_shapes_and_types));
}
