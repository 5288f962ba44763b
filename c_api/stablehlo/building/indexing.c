// Pads, gathers and scatters.
#include "stablehlo/building/primitives.h"

static bool is_plain_padding(Port low, Port high, Port interior) {
  Ints before, after, gaps;
  if (!constant_ints(low, &before) || !constant_ints(high, &after) || !constant_ints(interior, &gaps))
    return false;
  Ints both = ints_joined(&before, &after);
  for (int i = 0; i < both.count; i++)
    if (both.at[i] < 0) return false;
  return gaps.count && gaps.count == before.count && ints_are_all(&gaps, 0);
}

Port build_pad(Emitter *e, Port x, Port filler, Port low, Port high, Port interior) {
  EXPECT(e, dtype_of(x) == dtype_of(filler), "Cannot pad %s with %s", dtype_name(dtype_of(x)),
         dtype_name(dtype_of(filler)));
  Port inputs[] = {x, filler, as_sizes(e, low), as_sizes(e, high), as_sizes(e, interior)};
  if (!is_plain_padding(low, high, interior))
    return emit_own(e, "_HloPad", NULL, inputs, 5, &(DType){dtype_of(x)}, 1);
  Port padding = EMIT_WITH(e, "Pack", SETTINGS(SET_INT("axis", 1)), inputs[2], inputs[3]);
  Ints amounts;
  if (constant_ints(padding, &amounts) && amounts.count == 2 * rank_of(x) && ints_are_all(&amounts, 0))
    return x;
  return ports_equal(filler, number_like(e, x, 0)) ? EMIT(e, "Pad", x, padding)
                                                   : EMIT(e, "PadV2", x, padding, filler);
}

// An Indexing in which the indices' last axis holds a start for each of `indexed`, and there are no batch
// axes.
typedef struct Starts {
  Port indices;
  Ints indexed, dropped;
  Ints order;  // The axes of the result or the updates: first those of the indices, then those of the window.
} Starts;

static Port find_starts(Emitter *e, Port x, Port indices, const Indexing *indexing, Starts *starts) {
  int64_t vector_axis = indexing->index_vector_axis;
  EXPECT(e, vector_axis >= 0 && vector_axis <= rank_of(indices),
         "index_vector_dim %jd does not fit indices of shape %s", vector_axis,
         SHAPE_TEXT(known_shape(indices)));
  starts->indexed = ints_joined(&indexing->indexed_axes, &indexing->batch_axes);
  starts->dropped = ints_joined(&indexing->dropped_axes, &indexing->batch_axes);
  int batch_rank = rank_of(indices) - (vector_axis < rank_of(indices)),
      rank = batch_rank + indexing->window_axes.count;
  EXPECT(e,
         are_axes(&starts->indexed, rank_of(x)) && are_axes(&starts->dropped, rank_of(x)) &&
             starts->dropped.count + indexing->window_axes.count == rank_of(x) && rank <= MAX_RANK &&
             are_axes(&indexing->window_axes, rank) &&
             are_axes(&indexing->index_batch_axes, rank_of(indices)) &&
             ints_find(&indexing->index_batch_axes, vector_axis) == UNKNOWN &&
             indexing->index_batch_axes.count == indexing->batch_axes.count,
         "The dimension numbers do not fit an operand of shape %s and indices of shape %s",
         SHAPE_TEXT(known_shape(x)), SHAPE_TEXT(known_shape(indices)));
  Ints outer = other_axes(&indexing->window_axes, rank);
  starts->order = ints_joined(&outer, &indexing->window_axes);

  indices = as_indices(e, indices);
  Port columns[MAX_RANK + 1], sizes[MAX_RANK + 1];
  columns[0] = batch_rank == rank_of(indices) ? insert_axis(e, indices, batch_rank)
                                              : move_axis(e, indices, (int)vector_axis, batch_rank);
  for (int axis = 0; indexing->batch_axes.count && axis <= batch_rank; axis++)
    sizes[axis] = axis < batch_rank ? axis_size(e, columns[0], axis) : size_constant(e, 1);
  for (int i = 0; i < indexing->batch_axes.count; i++) {
    int64_t axis = indexing->index_batch_axes.at[i];
    axis -= axis > vector_axis;
    Port counts = count_along(e, dtype_of(indices), sizes[axis], (int)axis, batch_rank + 1);
    columns[1 + i] = EMIT(e, "BroadcastTo", counts, vector_of(e, sizes, batch_rank + 1));
  }
  starts->indices = concatenate(e, columns, 1 + indexing->batch_axes.count, batch_rank);
  return starts->indices;
}

// JAX writes a slice of a tensor with open sizes as a gather of one window.
static Port gather_one_window(Emitter *e, Port x, Port sizes, const Starts *starts) {
  Port first[MAX_RANK],
      indices = cast_to(e, declare_shape(e, starts->indices, &SHAPE(starts->indexed.count)), DT_INT64);
  for (int axis = 0; axis < rank_of(x); axis++) {
    int place = ints_find(&starts->indexed, axis);
    first[axis] = place == UNKNOWN ? size_constant(e, 0) : element_of(e, indices, place);
  }
  Port window = EMIT(e, "XlaDynamicSlice", x, vector_of(e, first, rank_of(x)), sizes);
  if (starts->dropped.count)
    window = EMIT_WITH(e, "Squeeze", SETTINGS(SET_INTS("squeeze_dims", &starts->dropped)), window);
  Ints order = inverse_order(&starts->order);
  return transpose(e, window, &order);
}

// Single elements along one axis, as embeddings and frames are taken.
static Port gather_along_axis(Emitter *e, Port x, Port sizes, const Starts *starts) {
  int axis = (int)starts->indexed.at[0], rank = rank_of(x), batch_rank = rank_of(starts->indices) - 1;
  Port kept[MAX_RANK];
  for (int i = 0; i < rank; i++) kept[i] = i == axis ? axis_size(e, x, axis) : element_of(e, sizes, i);
  Port table_sizes = vector_of(e, kept, rank);
  Ints zeros = ints_filled(rank, 0);
  Port table = ports_equal(table_sizes, sizes_of(e, x))
                   ? x
                   : EMIT(e, "Slice", x, ints_constant(e, &zeros), table_sizes);
  Port indices = remove_axis(e, starts->indices, batch_rank);
  if (known_shape(x)->dims[axis] > INT32_MAX) indices = cast_to(e, indices, DT_INT64);
  Port last = cast_to(e, EMIT(e, "Sub", kept[axis], size_constant(e, 1)), dtype_of(indices));
  indices = EMIT(e, "Maximum", EMIT(e, "Minimum", indices, last), number_like(e, indices, 0));
  Ints order = inverse_order(&starts->order);
  for (int i = 0; i < order.count; i++) {
    int64_t at = order.at[i];
    if (at < batch_rank + axis) order.at[i] = at < batch_rank ? axis + at : at - batch_rank;
  }
  return transpose(e, EMIT(e, "GatherV2", table, indices, size_constant(e, axis)), &order);
}

Port build_gather(Emitter *e, Port x, Port indices, Port sizes, const Indexing *indexing) {
  Starts starts;
  sizes = declare_shape(e, as_sizes(e, sizes), &SHAPE(rank_of(x)));
  if (!find_starts(e, x, indices, indexing, &starts).node || e->error) return NO_PORT;
  if (rank_of(starts.indices) == 1) return gather_one_window(e, x, sizes, &starts);
  if (starts.indexed.count == 1 && starts.dropped.count == 1 && starts.indexed.at[0] == starts.dropped.at[0])
    return gather_along_axis(e, x, sizes, &starts);
  Port gathered = emit_own(
      e, "_HloGather", SETTINGS(SET_INTS("indexed", &starts.indexed), SET_INTS("dropped", &starts.dropped)),
      PORTS(x, starts.indices, sizes), &(DType){dtype_of(x)}, 1);
  Ints order = inverse_order(&starts.order);
  return transpose(e, gathered, &order);
}

Port build_scatter(Emitter *e, Port *operands, int count, Port indices, const Indexing *indexing,
                   const Computation *update) {
  Starts starts;
  Port *inputs = EMITTER_NEW(e, Port, 2 * count + 1);
  if (!computation_folds(e, update, operands, count, 2) ||
      !find_starts(e, operands[0], indices, indexing, &starts).node)
    return NO_PORT;
  for (int i = 0; i < count; i++) {
    inputs[i] = operands[i];
    inputs[count + i] = transpose(e, operands[count + i], &starts.order);
  }
  inputs[2 * (size_t)count] = starts.indices;
  return emit_computing(e, "_HloScatter", update,
                        SETTINGS(SET_INTS("indexed", &starts.indexed), SET_INTS("dropped", &starts.dropped)),
                        inputs, 2 * count + 1, update->results.items, count);
}
