// The rules of tensor lists, optionals and tensor arrays. The gradient of a list is a list of the same
// length, in which an element that is not set counts as zero. So it declares no shape, and every read gives
// one.
#include "autodiff/formulas.h"
#include "autodiff/graph/graph_emitter.h"

#define ANY_SHAPE INT(-1)
#define OF_TYPE(x) WITH(TYPE_ATTR("element_dtype", (x)->dtype))

static Sym *row_shape(Grad *g, Sym *x) { return dims_of(g, x, 1, TO_END); }
static Sym *as_long_as_input(Grad *g, Sym *list) {
  return OP("TensorListResize", list, OP("TensorListLength", X(0)));
}
static Sym *unset_list(Grad *g) {
  return OP_WITH("TensorListReserve", OF_TYPE(Y(0)), ANY_SHAPE, OP("TensorListLength", X(0)));
}

static void push_rule(Grad *g) {
  DX(0) = OP_WITH("TensorListPopBack", OF_TYPE(X(1)), DY(0), shape_of(g, X(1)));
  DX(1) = nth(DX(0), 1);
}

static void pop_rule(Grad *g) {
  Sym *rest = HAS_DY(0)
                  ? DY(0)
                  : OP_WITH("TensorListReserve", OF_TYPE(Y(1)), ANY_SHAPE, OP("TensorListLength", Y(0)));
  DX(0) = OP("TensorListPushBack", rest, DY(1));
}

static void stack_rule(Grad *g) { DX(0) = OP("TensorListFromTensor", DY(0), ANY_SHAPE); }
static void from_tensor_rule(Grad *g) {
  DX(0) = OP_WITH("TensorListStack", OF_TYPE(X(0)), DY(0), row_shape(g, X(0)));
}
static void resize_rule(Grad *g) { DX(0) = as_long_as_input(g, DY(0)); }
static void get_rule(Grad *g) { DX(0) = OP("TensorListSetItem", unset_list(g), X(1), DY(0)); }

static void set_rule(Grad *g) {
  if (WANTS(2)) DX(2) = OP_WITH("TensorListGetItem", OF_TYPE(X(2)), DY(0), X(1), shape_of(g, X(2)));
  if (!WANTS(0)) return;
  DX(0) = OP("TensorListSetItem", DY(0), X(1), zeros_like(g, X(2)));
  if (attr_bool(g->attrs, "resize_if_index_out_of_bounds")) DX(0) = as_long_as_input(g, DX(0));
}

static void gather_rule(Grad *g) {
  Sym *distinct = OP("Unique", X(1)), *sums = add_rows(g, DY(0), nth(distinct, 1), size_of(g, distinct));
  DX(0) = OP("TensorListScatterIntoExistingList", unset_list(g), sums, distinct);
}

static Sym *scattered_rows(Grad *g, int rows) {
  return OP_WITH("TensorListGather", OF_TYPE(X(rows)), DY(0), X(rows + 1), row_shape(g, X(rows)));
}
static void scatter_rule(Grad *g) { DX(0) = scattered_rows(g, 0); }

static void scatter_into_rule(Grad *g) {
  if (WANTS(0)) DX(0) = as_long_as_input(g, OP(g->op, DY(0), zeros_like(g, X(1)), X(2)));
  if (WANTS(1)) DX(1) = scattered_rows(g, 1);
}

static Sym *piece_shape(Grad *g, Sym *whole) { return CONCAT(INTS(-1), row_shape(g, whole)); }
static void concat_rule(Grad *g) { DX(0) = OP("TensorListSplit", DY(0), piece_shape(g, Y(0)), Y(1)); }
static void split_rule(Grad *g) {
  DX(0) = OP_WITH("TensorListConcatV2", OF_TYPE(X(0)), DY(0), piece_shape(g, X(0)), X(2));
}

static void wrap_rule(Grad *g) {
  DType *types = rule_memory(g, g->num_inputs, sizeof(DType));
  Shape *shapes = rule_memory(g, g->num_inputs, sizeof(Shape));
  if (!shapes) return;
  for (int i = 0; i < g->num_inputs; i++) {
    types[i] = X(i)->dtype;
    shapes[i] = X(i)->shape;
  }
  Sym *parts = OP_WITH("OptionalGetValue",
                       WITH({"output_types", ATTR_TYPE, g->num_inputs, types},
                            {"output_shapes", ATTR_SHAPE, g->num_inputs, shapes}),
                       DY(0));
  for (int i = 0; i < g->num_inputs; i++) DX(i) = nth(parts, i);
}

static void unwrap_rule(Grad *g) {
  for (int i = 0; i < g->num_outputs; i++) (void)DY(i);
  DX(0) = emit(g, "OptionalFromValue", NULL, g->dys, g->num_outputs);
}

// A tensor array has a gradient array for each request's gradients. The flows, which are zero, only order the
// ops: the gradient array is asked for after `flow`, and its own flow is its second output.
static Sym *gradient_array(Grad *g, Sym *flow) {
  return OP_WITH("TensorArrayGradV3",
                 WITH(TEXT_ATTR("source", g->node ? graph_emitter_of(g)->prefix : "tape")), X(0), flow);
}

static void array_read_rule(Grad *g) {
  Sym *gradients = gradient_array(g, X(2));
  DX(2) =
      OP(VARIANT ? "TensorArrayScatterV3" : "TensorArrayWriteV3", gradients, X(1), DY(0), nth(gradients, 1));
}

static void array_concat_rule(Grad *g) {
  Sym *gradients = gradient_array(g, X(1));
  DX(1) = OP("TensorArraySplitV3", gradients, DY(0), Y(1), nth(gradients, 1));
}

static Sym *twin_after_writing(Grad *g) {
  DX(3) = DY(0);
  return gradient_array(g, ADD(DY(0), OP("StopGradient", Y(0))));
}

static void array_write_rule(Grad *g) {
  Sym *gradients = twin_after_writing(g);
  DX(2) = OP_WITH(VARIANT ? "TensorArrayGatherV3" : "TensorArrayReadV3", WITH(COPIED_ATTR("dtype", "T")),
                  gradients, X(1), ADD(DY(0), nth(gradients, 1)));
}

static void array_split_rule(Grad *g) {
  Sym *gradients = twin_after_writing(g);
  DX(1) = OP_WITH("TensorArrayConcatV3", WITH(COPIED_ATTR("dtype", "T")), gradients,
                  ADD(DY(0), nth(gradients, 1)));
}

static Sym *map_of(Grad *g, Sym *key, Sym *value) {
  return OP("TensorMapInsert", emit(g, "EmptyTensorMap", NULL, NULL, 0), key, value);
}

static void map_lookup_rule(Grad *g) { DX(0) = map_of(g, X(1), DY(0)); }

// The gradient may lack the key, so it is inserted first.
static void map_erase_rule(Grad *g) {
  Sym *zero = scalar(g, attr_type(g->attrs, "value_dtype"), 0);
  DX(0) = again_with(g, 0, OP("TensorMapInsert", DY(0), X(1), zero));
}

// The gradient lacks the key if nothing read it, so a zero is added under it first.
static void map_insert_rule(Grad *g) {
  Sym *whole = OP("AddN", DY(0), map_of(g, X(1), zeros_like(g, X(2))));
  DX(0) = OP_WITH("TensorMapErase", WITH(SAME_ATTRS), whole, X(1));
  DX(2) = OP_WITH("TensorMapLookup", WITH(SAME_ATTRS), whole, X(1));
}

RULE_FAMILY(list_rules,  //
            {"TensorListPushBack", push_rule}, {"TensorListPopBack", pop_rule},
            {"TensorListStack", stack_rule}, {"TensorListFromTensor", from_tensor_rule},
            {"TensorListResize", resize_rule}, {"TensorListGetItem", get_rule},
            {"TensorListSetItem", set_rule}, {"TensorListGather", gather_rule},
            {"TensorListScatter", scatter_rule}, {"TensorListScatterV2", scatter_rule},
            {"TensorListScatterIntoExistingList", scatter_into_rule}, {"TensorListConcat", concat_rule},
            {"TensorListConcatV2", concat_rule}, {"TensorListSplit", split_rule},
            {"OptionalFromValue", wrap_rule}, {"OptionalGetValue", unwrap_rule},
            {"TensorArrayReadV3", array_read_rule, KEEPS_X(2)},
            {"TensorArrayGatherV3", array_read_rule, KEEPS_X(2), true},
            {"TensorArrayConcatV3", array_concat_rule, KEEPS_X(1)},
            {"TensorArrayWriteV3", array_write_rule, KEEPS_Y(0)},
            {"TensorArrayScatterV3", array_write_rule, KEEPS_Y(0), true},
            {"TensorArraySplitV3", array_split_rule, KEEPS_Y(0)},
            {"TensorMapLookup", map_lookup_rule, KEEPS_X(1)},
            {"TensorMapInsert", map_insert_rule, KEEPS_X(1)}, {"TensorMapErase", map_erase_rule, KEEPS_X(1)});
