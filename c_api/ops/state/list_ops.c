// Tensor lists. A list is a value: an op changes one in place only if nothing else can see it.
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/state/elements.h"
#include "ops/state/variant_codecs.h"

typedef struct List {
  Object object;
  DType dtype;
  Shape element_shape;
  int64_t limit;  // Negative for none.
  Elements elements;
} List;

static const ObjectType list_type;

static Status *list_new(DType dtype, const Shape *element_shape, List **list) {
  TRY_ALLOC(*list = object_new(&list_type));
  (*list)->dtype = dtype;
  (*list)->element_shape = *element_shape;
  (*list)->limit = -1;
  return OK;
}

static Status *list_copy(const List *list, List **copy) {
  TRY(list_new(list->dtype, &list->element_shape, copy));
  (*copy)->limit = list->limit;
  return elements_push_all(&(*copy)->elements, &list->elements);
}

static void destroy_list(Object *object) { elements_free(&((List *)object)->elements); }

static Status *zeros_like_list(const Object *object, Object **result) {
  const List *list = (const List *)object;
  SCOPED(object_release_scoped) List *zeros = NULL;
  TRY(list_new(list->dtype, &list->element_shape, &zeros));
  TRY(elements_zeros_like(&list->elements, &zeros->elements));
  *result = &TAKE(zeros)->object;
  return OK;
}

static Status *add_lists(const Object *first, const Object *second, Object **result) {
  const List *a = (const List *)first, *b = (const List *)second;
  REQUIRE(a->dtype == b->dtype, "Trying to add a list of %s to a list of %s", dtype_name(a->dtype),
          dtype_name(b->dtype));
  SCOPED(object_release_scoped) List *sum = NULL;
  TRY(list_new(a->dtype, &a->element_shape, &sum));
  TRY(shape_merge(&sum->element_shape, &b->element_shape));
  TRY(elements_add(&a->elements, &b->elements, &sum->elements));
  *result = &TAKE(sum)->object;
  return OK;
}

static const ObjectType list_type = {.name = "list",
                                     .size = sizeof(List),
                                     .destroy = destroy_list,
                                     .zeros_like = zeros_like_list,
                                     .add = add_lists};

// The metadata is varints (the number of unset elements, their indices, the type, the limit) and a shape.
static Status *encode_list(const Object *object, VariantParts *parts) {
  const List *list = (const List *)object;
  VEC_EACH (element, &list->elements)
    if (element->data) TRY(variant_parts_add(parts, element));
  wire_add_varint(&parts->metadata, list->elements.count - parts->tensors.count);
  for (size_t i = 0; i < list->elements.count; i++)
    if (!list->elements.items[i].data) wire_add_varint(&parts->metadata, i);
  wire_add_varint(&parts->metadata, list->dtype);
  wire_add_varint(&parts->metadata, (uint64_t)list->limit);
  SCOPED(arena_free) Arena arena = {0};
  PbTensorShapeProto shape = {0};
  TRY(shape_to_proto(&list->element_shape, &arena, &shape));
  PB_ENCODE(TensorShapeProto, &shape, &parts->metadata);
  return OK;
}

static Status *decode_elements(const VariantParts *parts, Str *metadata, Elements *elements) {
  uint64_t num_unset;
  size_t taken = 0;
  REQUIRE(wire_read_varint(metadata, &num_unset), "It is cut short");
  for (uint64_t i = 0, index; i < num_unset; i++) {
    REQUIRE(
        wire_read_varint(metadata, &index) && index >= elements->count && index - i <= parts->tensors.count,
        "The indices of its unset elements are out of order");
    while (elements->count < index) TRY(elements_push(elements, &parts->tensors.items[taken++]));
    TRY(elements_resize(elements, (int64_t)index + 1));
  }
  while (taken < parts->tensors.count) TRY(elements_push(elements, &parts->tensors.items[taken++]));
  return OK;
}

static Status *decode_list(const VariantParts *parts, Object *object) {
  List *list = (List *)object;
  Str metadata = builder_str(&parts->metadata);
  uint64_t dtype, limit;
  TRY(decode_elements(parts, &metadata, &list->elements));
  REQUIRE(wire_read_varint(&metadata, &dtype) && wire_read_varint(&metadata, &limit), "It is cut short");
  list->dtype = (DType)dtype;
  list->limit = (int32_t)limit;
  REQUIRE(dtype_is_valid(list->dtype), "It has no type");
  VEC_EACH (tensor, &parts->tensors) REQUIRE(tensor->dtype == list->dtype, "An element has another type");
  SCOPED(arena_free) Arena arena = {0};
  PbTensorShapeProto shape = {0};
  TRY(PB_DECODE(TensorShapeProto, metadata, &arena, &shape));
  return shape_from_proto(&shape, &list->element_shape);
}

const VariantCodec list_codec = {"tensorflow::TensorList", &list_type, encode_list, decode_list};

// --- Shapes. A hint says what every element is like. ---

static Status *gives_list(OpContext *ctx, const Shape *element_shape) {
  const Hints *given = IN(0)->dtype == DT_VARIANT ? input_hints(ctx, 0) : NULL;
  DType dtype = attr_type(ctx->attrs, "element_dtype");
  *OUT_SHAPE(0) = SCALAR_SHAPE;
  if (ctx->output_hints)
    ctx->output_hints[0] =
        (Hints){.held_dtype = dtype || !given ? dtype : given->held_dtype, .held_shape = *element_shape};
  return OK;
}

// What input 0's hint and an "element_shape" input say together.
static Status *known_element_shape(OpContext *ctx, int index, Shape *shape) {
  TRY(partial_shape_from_input(ctx, index, shape));
  return at_run_time(shape_merge(shape, held_shape(ctx, 0)));
}

static Status *rows_of(const OpContext *ctx, int index, Shape *row) {
  TRY(at_run_time(require_rank_between(ctx, index, 1, MAX_RANK)));
  *row = *IN_SHAPE(index);
  if (row->rank != UNKNOWN) shape_remove(row, 0);
  return OK;
}

static Status *shape_new(OpContext *ctx) {
  Shape shape;
  TRY(partial_shape_from_input(ctx, 0, &shape));
  TRY(require_rank(ctx, 1, 0));
  return gives_list(ctx, &shape);
}

// The variant is the input that gives the element shape. Only a list that is all rows is known to be like
// them.
static Status *shape_from_rows(OpContext *ctx) {
  Shape shape, row;
  TRY(partial_shape_from_input(ctx, ctx->op->variant, &shape));
  TRY(rows_of(ctx, 0, &row));
  REQUIRE(shapes_compatible(&shape, &row), "Specified a list with shape %s from a tensor with shape %s",
          SHAPE_TEXT(&shape), SHAPE_TEXT(IN_SHAPE(0)));
  if (ctx->num_inputs == 2) TRY(shape_merge(&shape, &row));
  if (ctx->num_inputs > 2) TRY(require_rank(ctx, 1, 1));
  TRY(require_scalars(ctx, 3, ctx->num_inputs));
  return gives_list(ctx, &shape);
}

static Status *shape_split(OpContext *ctx) {
  Shape shape;
  TRY(partial_shape_from_input(ctx, 1, &shape));
  REQUIRE(shape.rank != 0, "TensorListSplit requires element_shape to be at least of rank 1, but saw: []");
  TRY(require_rank(ctx, 2, 1));
  return gives_list(ctx, &shape);
}

// The variant is the input that is put into the list, if any.
static Status *shape_changed(OpContext *ctx) {
  Shape shape = *held_shape(ctx, 0);
  if (ctx->op->variant) shape_relax(&shape, IN_SHAPE(ctx->op->variant));
  if (ctx->op->variant != 1) TRY(require_single(ctx, 1));
  return gives_list(ctx, &shape);
}

static Status *shape_scattered_into(OpContext *ctx) {
  Shape row;
  TRY(rows_of(ctx, 1, &row));
  TRY(require_rank(ctx, 2, 1));
  shape_relax(&row, held_shape(ctx, 0));
  return gives_list(ctx, &row);
}

static Status *shape_pop(OpContext *ctx) {
  TRY(known_element_shape(ctx, 1, OUT_SHAPE(1)));
  return gives_list(ctx, held_shape(ctx, 0));
}

static Status *shape_item(OpContext *ctx) {
  TRY(require_single(ctx, 1));
  return known_element_shape(ctx, 2, OUT_SHAPE(0));
}

static Status *shape_stack(OpContext *ctx) {
  Shape shape;
  TRY(known_element_shape(ctx, 1, &shape));
  return stacked_shape(MAX(attr_int(ctx->attrs, "num_elements"), UNKNOWN), &shape, OUT_SHAPE(0));
}

static Status *shape_gather(OpContext *ctx) {
  Shape shape;
  TRY(known_element_shape(ctx, 2, &shape));
  return stacked_shape(shape_count(IN_SHAPE(1)), &shape, OUT_SHAPE(0));
}

static Status *concat_element_shape(OpContext *ctx, Shape *shape) {
  *shape = *attr_shape(ctx->attrs, "element_shape");
  if (ctx->num_inputs > 1) TRY(partial_shape_from_input(ctx, 1, shape));
  REQUIRE_AT_RUN_TIME(shape->rank != 0,
                      "Concat requires elements to be at least vectors, found scalars instead.");
  return OK;
}

static Status *shape_concat(OpContext *ctx) {
  TRY(concat_element_shape(ctx, OUT_SHAPE(0)));
  OUT_SHAPE(0)->dims[0] = UNKNOWN;
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  return OK;
}

static Status *shape_push_batch(OpContext *ctx) {
  TRY(require_rank_between(ctx, 1, 1, MAX_RANK));
  TRY(shape_with_rank(ctx, 0, 1, OUT_SHAPE(0)));
  int64_t rows = tensor_dim(IN(1), 0);
  return dim_merge(&OUT_SHAPE(0)->dims[0], rows);
}

static Status *shape_unknown(OpContext *ctx) { return OK; }

// --- Runs ---

static Status *list_at(const OpContext *ctx, int input, int64_t index, List **list) {
  Tensor cell = {DT_VARIANT, .data = tensor_at(IN(input), index)};
  TRY(tensor_object(&cell, &list_type, list));
  DType dtype = attr_type(ctx->attrs, "element_dtype");
  REQUIRE(!dtype || dtype == (*list)->dtype, "Invalid data types; op elements %s but list elements %s",
          dtype_name(dtype), dtype_name((*list)->dtype));
  return OK;
}

static Status *input_list(const OpContext *ctx, List **list) {
  REQUIRE(tensor_rank(IN(0)) == 0, "Input list must be a scalar saw: %s", SHAPE_TEXT(IN_SHAPE(0)));
  return list_at(ctx, 0, 0, list);
}

// Gives output 0 a list like input 0's, which the caller may change.
static Status *forward_list(OpContext *ctx, List **list) {
  TRY(input_list(ctx, list));
  if (op_owns_input(ctx, 0) && ref_is_unique(&(*list)->object.refs)) return op_share(ctx, 0, IN(0)), OK;
  SCOPED(object_release_scoped) List *copy = NULL;
  TRY(list_copy(*list, &copy));
  *list = copy;
  return op_output_object(ctx, 0, copy);
}

static Status *output_new_list(OpContext *ctx, int shape_input, List **list) {
  Shape shape;
  SCOPED(object_release_scoped) List *made = NULL;
  TRY(partial_shape_from_input(ctx, shape_input, &shape));
  TRY(list_new(attr_type(ctx->attrs, "element_dtype"), &shape, &made));
  *list = made;
  return op_output_object(ctx, 0, made);
}

static Status *check_fits(const List *list, const Tensor *element) {
  REQUIRE(shapes_compatible(&list->element_shape, &element->shape),
          "Tried to put a tensor of shape %s into a list with element shape %s", SHAPE_TEXT(&element->shape),
          SHAPE_TEXT(&list->element_shape));
  return OK;
}

static Status *check_index(const List *list, int64_t index) {
  REQUIRE(index >= 0 && (size_t)index < list->elements.count,
          "Trying to access element %jd in a list with %zu elements.", index, list->elements.count);
  return OK;
}

static Status *put(List *list, int64_t index, const Tensor *element, bool grows) {
  TRY(check_fits(list, element));
  if (grows && index >= (int64_t)list->elements.count) TRY(elements_resize(&list->elements, index + 1));
  TRY(check_index(list, index));
  tensor_release(&list->elements.items[index]);
  tensor_share(&list->elements.items[index], element);
  return OK;
}

static Status *push(List *list, const Tensor *element) {
  REQUIRE(list->limit < 0 || (int64_t)list->elements.count < list->limit,
          "Tried to push item into a full list list size: %zu max_num_elements: %jd", list->elements.count,
          list->limit);
  return put(list, (int64_t)list->elements.count, element, true);
}

static Status *run_empty(OpContext *ctx) {
  List *list;
  TRY(output_new_list(ctx, 0, &list));
  list->limit = tensor_int(IN(1), 0);
  return OK;
}

static Status *run_reserve(OpContext *ctx) {
  List *list;
  TRY(output_new_list(ctx, 0, &list));
  return elements_resize(&list->elements, tensor_int(IN(1), 0));
}

static Status *run_from_tensor(OpContext *ctx) {
  List *list;
  TRY(output_new_list(ctx, 1, &list));
  return elements_unstack(&list->elements, IN(0));
}

static Status *run_split(OpContext *ctx) {
  List *list;
  TRY(output_new_list(ctx, 1, &list));
  TRY(elements_split(&list->elements, IN(0), IN(2)));
  Shape row = list->element_shape;
  row.dims[0] = UNKNOWN;
  REQUIRE(shapes_compatible(&row, IN_SHAPE(0)), "Tensor shape %s is not compatible with element_shape %s",
          SHAPE_TEXT(IN_SHAPE(0)), SHAPE_TEXT(&list->element_shape));
  return OK;
}

static Status *scatter(List *list, const Tensor *tensor, const Tensor *indices, bool grows) {
  REQUIRE(tensor_count(indices) == tensor_dim(tensor, 0),
          "Expected len(indices) == tensor.shape[0], but saw: %jd vs. %jd", tensor_count(indices),
          tensor_dim(tensor, 0));
  SCOPED(elements_free) Elements rows = {0};
  TRY(elements_unstack(&rows, tensor));
  for (size_t i = 0; i < rows.count; i++)
    TRY(put(list, tensor_int(indices, (int64_t)i), &rows.items[i], grows));
  return OK;
}

static Status *run_scatter(OpContext *ctx) {
  List *list;
  TRY(output_new_list(ctx, 2, &list));
  int64_t count = ctx->num_inputs > 3 ? tensor_int(IN(3), 0) : -1;
  if (count != -1) TRY(elements_resize(&list->elements, count));
  return scatter(list, IN(0), IN(1), count == -1);
}

static Status *run_scatter_into(OpContext *ctx) {
  List *list;
  TRY(forward_list(ctx, &list));
  return scatter(list, IN(1), IN(2), true);
}

static Status *run_set(OpContext *ctx) {
  List *list;
  TRY(forward_list(ctx, &list));
  return put(list, tensor_int(IN(1), 0), IN(2), attr_bool(ctx->attrs, "resize_if_index_out_of_bounds"));
}

static Status *run_push(OpContext *ctx) {
  List *list;
  TRY(forward_list(ctx, &list));
  return push(list, IN(1));
}

static Status *run_resize(OpContext *ctx) {
  List *list;
  TRY(forward_list(ctx, &list));
  return elements_resize(&list->elements, tensor_int(IN(1), 0));
}

static Status *wanted_shape(OpContext *ctx, const List *list, int shape_input, Shape *shape) {
  TRY(partial_shape_from_input(ctx, shape_input, shape));
  return shape_merge(shape, &list->element_shape);
}

static Status *output_element(OpContext *ctx, int output, const List *list, int64_t index, int shape_input) {
  TRY(check_index(list, index));
  const Elements *elements = &list->elements;
  if (LIKELY(elements->items[index].data)) return op_share(ctx, output, &elements->items[index]), OK;
  Shape shape;
  TRY(wanted_shape(ctx, list, shape_input, &shape));
  if (!shape_is_known(&shape)) TRY(elements_common_shape(elements->items, elements->count, &shape));
  return op_alloc_zeros(ctx, output, &shape);
}

static Status *run_get(OpContext *ctx) {
  List *list;
  TRY(input_list(ctx, &list));
  return output_element(ctx, 0, list, tensor_int(IN(1), 0), 2);
}

static Status *run_pop(OpContext *ctx) {
  List *list;
  TRY(forward_list(ctx, &list));
  int64_t last = (int64_t)list->elements.count - 1;
  REQUIRE(last >= 0, "Trying to pop from an empty list.");
  TRY(output_element(ctx, 1, list, last, 1));
  return elements_resize(&list->elements, last);
}

static Status *run_stack(OpContext *ctx) {
  List *list;
  Shape shape;
  TRY(input_list(ctx, &list));
  int64_t expected = attr_int(ctx->attrs, "num_elements");
  REQUIRE(expected == -1 || expected == (int64_t)list->elements.count,
          "Operation expected a list with %jd elements but got a list with %zu elements.", expected,
          list->elements.count);
  TRY(wanted_shape(ctx, list, 1, &shape));
  return elements_stack(ctx, 0, list->elements.items, list->elements.count, shape);
}

static Status *run_gather(OpContext *ctx) {
  List *list;
  Shape shape;
  TRY(input_list(ctx, &list));
  TRY(wanted_shape(ctx, list, 2, &shape));
  SCOPED(elements_free) Elements chosen = {0};
  for (int64_t i = 0; i < tensor_count(IN(1)); i++) {
    TRY(check_index(list, tensor_int(IN(1), i)));
    TRY(elements_push(&chosen, &list->elements.items[tensor_int(IN(1), i)]));
  }
  return elements_stack(ctx, 0, chosen.items, chosen.count, shape);
}

// The first dimension of the elements that are set, if they agree on it. Otherwise UNKNOWN.
static int64_t common_length(const Elements *elements) {
  int64_t length = UNKNOWN;
  VEC_EACH (element, elements) {
    if (!element->data) continue;
    if (!dims_compatible(length, tensor_dim(element, 0))) return UNKNOWN;
    length = tensor_dim(element, 0);
  }
  return length;
}

static Status *run_concat(OpContext *ctx) {
  List *list;
  Shape shape;
  TRY(input_list(ctx, &list));
  TRY(concat_element_shape(ctx, &shape));
  Shape own = list->element_shape;
  REQUIRE(own.rank != 0, "Concat requires elements to be at least vectors, found scalars instead.");
  int64_t length = shape_dim(&own, 0) != UNKNOWN ? own.dims[0] : shape_dim(&shape, 0);
  if (length == UNKNOWN) length = common_length(&list->elements);
  own.dims[0] = UNKNOWN;
  shape.dims[0] = UNKNOWN;
  TRY(shape_merge(&shape, &own));
  if (shape.rank != UNKNOWN) shape_remove(&shape, 0);
  return elements_concat(ctx, &list->elements, shape, length, ctx->num_inputs > 2 ? IN(2) : NULL);
}

static Status *run_length(OpContext *ctx) {
  List *list;
  TRY(input_list(ctx, &list));
  tensor_set_int(OUT(0), 0, (int64_t)list->elements.count);
  return OK;
}

static Status *run_element_shape(OpContext *ctx) {
  List *list;
  TRY(input_list(ctx, &list));
  const Shape *shape = &list->element_shape;
  if (shape->rank == UNKNOWN)
    return tensor_from_ints(OUT(0), OUT(0)->dtype, &SCALAR_SHAPE, &(int64_t){UNKNOWN});
  return tensor_from_ints(OUT(0), OUT(0)->dtype, &SHAPE(shape->rank), shape->dims);
}

static Status *run_push_batch(OpContext *ctx) {
  SCOPED(elements_free) Elements rows = {0};
  TRY(elements_unstack(&rows, IN(1)));
  List **results = OUT(0)->data, *list;
  for (size_t i = 0; i < rows.count; i++) {
    TRY(list_at(ctx, 0, (int64_t)i, &list));
    TRY(list_copy(list, &results[i]));
    TRY(put(results[i], (int64_t)list->elements.count, &rows.items[i], true));
  }
  return OK;
}

static Status *run_concat_lists(OpContext *ctx) {
  List **results = OUT(0)->data, *a, *b;
  for (int64_t i = 0; i < tensor_count(OUT(0)); i++) {
    TRY(list_at(ctx, 0, i, &a));
    TRY(list_at(ctx, 1, i, &b));
    REQUIRE(shape_equal(&a->element_shape, &b->element_shape),
            "input_a and input_b TensorList element shapes are not identical at index %jd. Saw %s vs. %s", i,
            SHAPE_TEXT(&a->element_shape), SHAPE_TEXT(&b->element_shape));
    TRY(list_copy(a, &results[i]));
    TRY(elements_push_all(&results[i]->elements, &b->elements));
  }
  return OK;
}

#define LIST_OP(name, shape, run, input) {name, shape, run, .flags = OP_OWN_OUTPUTS, .variant = (input)}

OP_FAMILY(list_ops,  //
          LIST_OP("EmptyTensorList", shape_new, run_empty, 0),
          LIST_OP("TensorListReserve", shape_new, run_reserve, 0),
          LIST_OP("TensorListFromTensor", shape_from_rows, run_from_tensor, 1),
          LIST_OP("TensorListScatter", shape_from_rows, run_scatter, 2),
          LIST_OP("TensorListScatterV2", shape_from_rows, run_scatter, 2),
          LIST_OP("TensorListSplit", shape_split, run_split, 0),
          LIST_OP("TensorListScatterIntoExistingList", shape_scattered_into, run_scatter_into, 0),
          LIST_OP("TensorListSetItem", shape_changed, run_set, 2),
          LIST_OP("TensorListPushBack", shape_changed, run_push, 1),
          LIST_OP("TensorListResize", shape_changed, run_resize, 0),
          LIST_OP("TensorListPopBack", shape_pop, run_pop, 0),
          LIST_OP("TensorListGetItem", shape_item, run_get, 0),
          LIST_OP("TensorListStack", shape_stack, run_stack, 0),
          LIST_OP("TensorListGather", shape_gather, run_gather, 0),
          LIST_OP("TensorListConcat", shape_concat, run_concat, 0),
          LIST_OP("TensorListConcatV2", shape_concat, run_concat, 0),
          LIST_OP("TensorListElementShape", shape_unknown, run_element_shape, 0),
          {"TensorListLength", shape_scalars, run_length},
          {"TensorListPushBackBatch", shape_push_batch, run_push_batch},
          {"TensorListConcatLists", shape_all_same, run_concat_lists});
