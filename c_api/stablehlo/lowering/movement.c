// Ops that make tensors, tell their sizes or only move their elements.
#include "stablehlo/lowering/site.h"

enum { STATIC, DYNAMIC };

static Port attr_constant(Site *site, const char *name) {
  Ints ints = ints_attr(site, name);
  return ints_constant(site->e, &ints);
}

// The result's sizes, which the dynamic form of an op takes as its operand of that index.
static Port wanted_sizes(Site *site, int index) {
  Emitter *e = site->e;
  if (site->rule->variant == STATIC) return result_sizes(site);
  EXPECT(e, result_type(site)->shape.rank != UNKNOWN, "Its result has no static rank");
  return declare_shape(e, as_indices(e, dense(e, &site->operands[index])),
                       &SHAPE(result_type(site)->shape.rank));
}

static Port give_broadcast(Site *site, Port compact, Port sizes) {
  site->results[0].port = compact;
  site->results[0].sizes = sizes;
  return NO_PORT;
}

#define EXPECT_TENSOR_RESULT(site)                                                     \
  EXPECT((site)->e, (site)->num_results == 1 && result_type(site)->kind == HLO_TENSOR, \
         "Its result must be a tensor")

// A constant is decoded once, however often its function is called.
static Status *decode_constant(Lowering *lowering, const HloAttr *attr, const Tensor **tensor) {
  Str key = {(const char *)attr, sizeof *attr};
  *tensor = map_get(&lowering->constants, key);
  if (*tensor) return OK;
  Tensor *made = ARENA_NEW(&lowering->code.arena, Tensor, 1);
  TRY_ALLOC(made && map_put(&lowering->constants, key, made));
  *tensor = made;
  return vhlo_elements(attr, made);
}

static Port lower_constant(Site *site) {
  Emitter *e = site->e;
  EXPECT_TENSOR_RESULT(site);
  const HloAttr *attr = attr_of_kind(site, find_attr(site, "value"), "value", HLO_ELEMENTS);
  const Tensor *tensor;
  if (e->error || !emitter_try(e, decode_constant(site->lowering, attr, &tensor))) return NO_PORT;
  Port value = emit_constant(e, tensor);
  if (is_float8(attr->type)) value = cast_to(e, value, DT_FLOAT);
  if (result_type(site)->quantization) value = from_stored(e, value, result_type(site));
  return give_broadcast(site, value, tensor_rank(tensor) ? NO_PORT : result_sizes(site));
}

static Port lower_iota(Site *site) {
  Emitter *e = site->e;
  EXPECT_TENSOR_RESULT(site);
  const HloType *type = result_type(site);
  int axis = axis_attr(site, "iota_dimension", type->shape.rank);
  Port sizes = wanted_sizes(site, 0);
  Port counts = count_along(e, type->dtype, element_of(e, sizes, axis), axis, type->shape.rank);
  return give_broadcast(site, fit_to_type(e, counts, type), type->shape.rank > 1 ? sizes : NO_PORT);
}

static Port broadcast_along(Site *site, const Ints *places, Port sizes) {
  Emitter *e = site->e;
  Port x = site->operands[0].port;
  const Shape *shape = &result_type(site)->shape;
  EXPECT(e, x.node && are_axes(places, shape->rank), "The dimensions do not fit a result of shape %s",
         SHAPE_TEXT(shape));
  if (!rank_of(x)) return give_broadcast(site, x, sizes);
  Ints added = other_axes(places, shape->rank), rising = other_axes(&added, shape->rank), order = {0};
  for (int i = 0; i < rising.count; i++) ints_add(&order, ints_find(places, rising.at[i]));
  Port compact = place_axes(e, transpose(e, x, &order), &rising, shape->rank);
  for (int axis = 0; axis < rank_of(compact); axis++) {
    int64_t size = known_shape(compact)->dims[axis];
    EXPECT(e, size == 1 || dims_compatible(size, shape->dims[axis]), "Cannot broadcast shape %s to %s",
           SHAPE_TEXT(known_shape(x)), SHAPE_TEXT(shape));
  }
  return give_broadcast(site, compact, sizes);
}

static Port lower_broadcast_in_dim(Site *site) {
  EXPECT_TENSOR_RESULT(site);
  Ints places = ints_attr(site, "broadcast_dimensions");
  return broadcast_along(site, &places, wanted_sizes(site, 1));
}

static Port lower_broadcast(Site *site) {
  Ints leading = ints_attr(site, "broadcast_sizes");
  Port sizes = concatenate(site->e, PORTS(ints_constant(site->e, &leading), sizes_of(site->e, INPUT(0))), 0);
  return EMIT(site->e, "BroadcastTo", INPUT(0), sizes);
}

static Port lower_get_size(Site *site) {
  Emitter *e = site->e;
  EXPECT_TENSOR_RESULT(site);
  const HloValue *x = site->operands;
  const Shape *shape = x->sizes.node ? &x->type->shape : known_shape(dense(e, x));
  int axis = axis_attr(site, "dimension", shape->rank);
  Port size = x->sizes.node ? element_of(e, x->sizes, axis) : axis_size(e, x->port, axis);
  return give_broadcast(site, cast_to(e, size, result_dtype(site)), NO_PORT);
}

static Port lower_set_size(Site *site) {
  return keep_first(site->e, INPUT(0),
                    size_constant(site->e, axis_attr(site, "dimension", rank_of(INPUT(0)))), INPUT(1));
}

static Port lower_reshape(Site *site) { return reshape_to(site->e, INPUT(0), wanted_sizes(site, 1)); }

static Port lower_transpose(Site *site) {
  Ints order = ints_attr(site, "permutation");
  return transpose(site->e, INPUT(0), &order);
}

static Port lower_reverse(Site *site) {
  return rank_of(INPUT(0)) ? EMIT(site->e, "ReverseV2", INPUT(0), attr_constant(site, "dimensions"))
                           : INPUT(0);
}

static Port lower_concatenate(Site *site) {
  return concatenate(site->e, site->inputs, site->count, axis_attr(site, "dimension", rank_of(INPUT(0))));
}

static Port lower_slice(Site *site) {
  if (!rank_of(INPUT(0))) return INPUT(0);
  return EMIT(site->e, "StridedSlice", INPUT(0), attr_constant(site, "start_indices"),
              attr_constant(site, "limit_indices"), attr_constant(site, "strides"));
}

// With its limit written as start + sizes, the result's shape does not depend on the start.
static Port lower_real_dynamic_slice(Site *site) {
  Emitter *e = site->e;
  Port start = INPUT(1), limit = INPUT(2);
  Ints strides;
  if (!rank_of(INPUT(0))) return INPUT(0);
  if (constant_ints(INPUT(3), &strides) && ints_are_all(&strides, 1) && is_made_by(limit, "AddV2") &&
      ports_equal(limit.node->inputs[0], start))
    return EMIT(e, "XlaDynamicSlice", INPUT(0), as_indices(e, start), as_indices(e, limit.node->inputs[1]));
  return EMIT(e, "StridedSlice", INPUT(0), as_sizes(e, start), as_sizes(e, limit), as_sizes(e, INPUT(3)));
}

static Port starts_from(Site *site, int first) {
  EXPECT(site->e, site->count == first + rank_of(INPUT(0)), "It needs a start for each axis");
  for (int i = first; i < site->count; i++) INPUT(i) = as_sizes(site->e, INPUT(i));
  return vector_of(site->e, site->inputs + first, site->count - first);
}

static Port lower_dynamic_slice(Site *site) {
  return EMIT(site->e, "XlaDynamicSlice", INPUT(0), starts_from(site, 1), attr_constant(site, "slice_sizes"));
}

static Port lower_dynamic_update(Site *site) {
  Port starts = starts_from(site, 2);
  return starts.node ? EMIT(site->e, "XlaDynamicUpdateSlice", INPUT(0), INPUT(1), starts) : NO_PORT;
}

static Port lower_pad(Site *site) {
  if (site->rule->variant == DYNAMIC)
    return build_pad(site->e, INPUT(0), INPUT(1), INPUT(2), INPUT(3), INPUT(4));
  return build_pad(site->e, INPUT(0), INPUT(1), attr_constant(site, "edge_padding_low"),
                   attr_constant(site, "edge_padding_high"), attr_constant(site, "interior_padding"));
}

// The names are those of the fields of an Indexing. The first versions of the ops have no batch axes.
static Indexing read_indexing(Site *site, const char *const names[5]) {
  Indexing indexing = {.window_axes = ints_attr(site, names[0]),
                       .dropped_axes = ints_attr(site, names[1]),
                       .indexed_axes = ints_attr(site, names[2]),
                       .index_vector_axis = int_attr(site, "index_vector_dim")};
  if (find_attr(site, names[3])) {
    indexing.batch_axes = ints_attr(site, names[3]);
    indexing.index_batch_axes = ints_attr(site, names[4]);
  }
  return indexing;
}

static Port lower_gather(Site *site) {
  static const char *const names[] = {"offset_dims", "collapsed_slice_dims", "start_index_map",
                                      "operand_batching_dims", "start_indices_batching_dims"};
  Indexing indexing = read_indexing(site, names);
  Port sizes = site->rule->variant == DYNAMIC ? INPUT(2) : attr_constant(site, "slice_sizes");
  return build_gather(site->e, INPUT(0), INPUT(1), sizes, &indexing);
}

static Port lower_scatter(Site *site) {
  static const char *const names[] = {"update_window_dims", "inserted_window_dims",
                                      "scatter_dims_to_operand_dims", "input_batching_dims",
                                      "scatter_indices_batching_dims"};
  EXPECT(site->e, site->count % 2, "It needs an update for each input");
  Indexing indexing = read_indexing(site, names);
  SCOPED(computation_free) Computation update = {0};
  lower_computation(site, region_of(site, 0), &update);
  int count = site->count / 2;
  Port indices = INPUT(count);
  memmove(site->inputs + count, site->inputs + count + 1, (size_t)count * sizeof(Port));
  return give_outputs(site, build_scatter(site->e, site->inputs, count, indices, &indexing, &update));
}

static Port lower_index_select(Site *site) {
  return EMIT_WITH(site->e, "GatherV2", SETTINGS(SET_INT("batch_dims", int_attr(site, "batch_dims"))),
                   INPUT(0), as_indices(site->e, INPUT(1)), size_constant(site->e, int_attr(site, "dim")));
}

const Rule hlo_movement_rules[] = {
    {"constant", lower_constant, 0, TAKES_VALUES},
    {"iota", lower_iota, 0, TAKES_VALUES},
    {"dynamic_iota", lower_iota, 1, TAKES_VALUES, .variant = DYNAMIC},
    {"broadcast_in_dim", lower_broadcast_in_dim, 1, TAKES_VALUES},
    {"dynamic_broadcast_in_dim", lower_broadcast_in_dim, 2, TAKES_VALUES, .variant = DYNAMIC},
    {"broadcast", lower_broadcast, 1},
    {"get_dimension_size", lower_get_size, 1, TAKES_VALUES},
    {"set_dimension_size", lower_set_size, 2},
    {"reshape", lower_reshape, 1},
    {"dynamic_reshape", lower_reshape, 2, .variant = DYNAMIC},
    {"transpose", lower_transpose, 1},
    {"reverse", lower_reverse, 1},
    {"concatenate", lower_concatenate, ANY_COUNT},
    {"slice", lower_slice, 1},
    {"real_dynamic_slice", lower_real_dynamic_slice, 4},
    {"dynamic_slice", lower_dynamic_slice, ANY_COUNT},
    {"dynamic_update_slice", lower_dynamic_update, ANY_COUNT},
    {"pad", lower_pad, 2},
    {"dynamic_pad", lower_pad, 5, .variant = DYNAMIC},
    {"gather", lower_gather, 2},
    {"dynamic_gather", lower_gather, 3, .variant = DYNAMIC},
    {"scatter", lower_scatter, ANY_COUNT},
    {"torch_index_select", lower_index_select, 2},
    {0},
};
