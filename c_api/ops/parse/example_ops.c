// Parsing tf.Example and tf.SequenceExample messages into dense, sparse and ragged tensors.
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/parse/features.h"
#include "proto/wire.h"

enum Form { SPARSE, DENSE, RAGGED, FORMS };

// Where an op has its keys: in one input for each form, in an input for each key, or in attrs.
enum { KEY_VECTORS, KEY_SCALARS, KEY_ATTRS };

// The features of an Example, or the context or the feature lists of a SequenceExample. Its outputs are the
// sparse indices, values and shapes, the dense values (and for lists their lengths), and the ragged values
// and splits (for lists, outer and inner).
typedef struct Group {
  bool is_lists, has_lengths;
  int batch_rank;            // 0, 1, or UNKNOWN for either.
  const char *key_attrs[2];  // For the sparse and the dense keys.
  int counts[FORMS];
  const Shape *shapes;          // Of the dense ones.
  int keys, defaults, outputs;  // The index of the first of each.
} Group;

enum { ASSUMED_EMPTY = 8 };  // An input of ParseSequenceExampleV2.

static int output_of(const Group *group, enum Form form, int part, int index) {
  int before = form == SPARSE ? 0 : 3 * group->counts[SPARSE];
  if (form == RAGGED) before += (1 + group->has_lengths) * group->counts[DENSE];
  return group->outputs + before + part * group->counts[form] + index;
}

static int count_of(const OpContext *ctx, const char *name, AttrKind kind) {
  return attr_list(ctx->attrs, name, kind)->count;
}

// `names` are the attrs of the sparse count and types, the dense types and shapes, and the ragged values' and
// splits' types.
static Status *read_group(const OpContext *ctx, const char *const names[6], Group *group) {
  const Attr *shapes = attr_list(ctx->attrs, names[3], ATTR_SHAPE);
  group->counts[SPARSE] = count_of(ctx, names[1], ATTR_TYPE);
  group->counts[DENSE] = count_of(ctx, names[2], ATTR_TYPE);
  group->counts[RAGGED] = count_of(ctx, names[4], ATTR_TYPE);
  group->shapes = shapes->shapes;
  REQUIRE(attr_int(ctx->attrs, names[0]) == group->counts[SPARSE], "%s != len(%s)", names[0], names[1]);
  REQUIRE(shapes->count == group->counts[DENSE], "len(%s) != len(%s)", names[2], names[3]);
  REQUIRE(count_of(ctx, names[5], ATTR_TYPE) == group->counts[RAGGED], "len(%s) != len(%s)", names[4],
          names[5]);
  return OK;
}

static Status *example_group(const OpContext *ctx, Group *group) {
  int style = ctx->op->variant;
  *group = (Group){.keys = 2,
                   .batch_rank = style == KEY_VECTORS ? UNKNOWN : style == KEY_SCALARS,
                   .key_attrs = {"sparse_keys", "dense_keys"}};
  TRY(read_group(ctx,
                 (const char *[]){style == KEY_SCALARS ? "Nsparse" : "num_sparse", "sparse_types", "Tdense",
                                  "dense_shapes", "ragged_value_types", "ragged_split_types"},
                 group));
  group->defaults = ctx->num_inputs - group->counts[DENSE];
  REQUIRE(style != KEY_SCALARS || attr_int(ctx->attrs, "Ndense") == group->counts[DENSE],
          "Ndense != len(Tdense)");
  return OK;
}

static Status *sequence_groups(const OpContext *ctx, Group *context, Group *lists) {
  int style = ctx->op->variant;
  int batch_rank = style == KEY_VECTORS ? UNKNOWN : style == KEY_ATTRS;
  *context = (Group){
      .keys = 2, .batch_rank = batch_rank, .key_attrs = {"context_sparse_keys", "context_dense_keys"}};
  TRY(read_group(
      ctx,
      (const char *[]){"Ncontext_sparse", "context_sparse_types", "Tcontext_dense", "context_dense_shapes",
                       "context_ragged_value_types", "context_ragged_split_types"},
      context));
  *lists = (Group){.is_lists = true,
                   .has_lengths = style != KEY_SCALARS,
                   .batch_rank = batch_rank,
                   .key_attrs = {"feature_list_sparse_keys", "feature_list_dense_keys"},
                   .keys = context->keys +
                           (style == KEY_VECTORS ? FORMS : context->counts[SPARSE] + context->counts[DENSE]),
                   .outputs = output_of(context, RAGGED, 2, 0)};
  // ParseSingleSequenceExample ends with its name.
  context->defaults = ctx->num_inputs - context->counts[DENSE] - (style == KEY_SCALARS);
  REQUIRE(style == KEY_VECTORS || attr_int(ctx->attrs, "Ncontext_dense") == context->counts[DENSE],
          "Ncontext_dense != len(Tcontext_dense)");
  TRY(read_group(ctx,
                 (const char *[]){"Nfeature_list_sparse", "feature_list_sparse_types",
                                  "feature_list_dense_types", "feature_list_dense_shapes",
                                  "feature_list_ragged_value_types", "feature_list_ragged_split_types"},
                 lists));
  REQUIRE(attr_int(ctx->attrs, "Nfeature_list_dense") == lists->counts[DENSE],
          "Nfeature_list_dense != len(feature_list_dense_types)");
  return OK;
}

// --- Shapes ---

static bool has_any_length(const Shape *shape) { return shape->rank > 0 && shape->dims[0] == UNKNOWN; }

static Status *shape_dense(OpContext *ctx, const Group *group, int index, const Shape *batch, bool may_vary) {
  const Shape *shape = &group->shapes[index];
  bool varies = may_vary && has_any_length(shape);
  Shape fixed = varies ? shape_slice(shape, 1, shape->rank) : *shape,
        *result = OUT_SHAPE(output_of(group, DENSE, 0, index));
  REQUIRE(shape_count(&fixed) >= 0, "The dense shape %s must be known%s", SHAPE_TEXT(shape),
          may_vary ? ", but for its first dimension" : "");
  *result = *batch;
  if (group->is_lists) {
    if (group->has_lengths) *OUT_SHAPE(output_of(group, DENSE, 1, index)) = *batch;
    TRY(shape_append(result, UNKNOWN));
  } else {
    int64_t given = shape_count(IN_SHAPE(group->defaults + index));
    REQUIRE(!varies || dims_compatible(given, 1),
            "The default of a dense feature of any length must be one element, to pad with");
    if (!varies && given > 0) TRY(require_shape(ctx, group->defaults + index, shape));
  }
  return shape_extend(result, shape, 0);
}

static Status *shape_group(OpContext *ctx, const Group *group, bool may_vary) {
  int style = ctx->op->variant;
  Shape batch = *IN_SHAPE(0);
  TRY(group->batch_rank == UNKNOWN ? require_rank_between(ctx, 0, 0, 1)
                                   : shape_with_rank(ctx, 0, group->batch_rank, &batch));
  for (int form = SPARSE; style == KEY_ATTRS && form <= DENSE; form++)
    REQUIRE(count_of(ctx, group->key_attrs[form], ATTR_STRING) == group->counts[form],
            "There must be one key for each type");
  int64_t names = group->batch_rank == 0 ? 0 : shape_count(IN_SHAPE(1)),
          rank = dim_add(batch.rank, 1 + group->is_lists);
  REQUIRE(names <= 0 || shapes_compatible(IN_SHAPE(1), &batch),
          "Expected names to be empty, or to have the shape of serialized");
  for (int form = 0; style == KEY_VECTORS && form < FORMS; form++)
    REQUIRE(dims_compatible(shape_count(IN_SHAPE(group->keys + form)), group->counts[form]),
            "There must be one key for each type");
  for (int i = group->keys; style == KEY_SCALARS && i < group->defaults; i++) TRY(require_single(ctx, i));
  for (int i = 0; i < group->counts[SPARSE]; i++) {
    *OUT_SHAPE(output_of(group, SPARSE, 0, i)) = SHAPE(UNKNOWN, rank);
    *OUT_SHAPE(output_of(group, SPARSE, 1, i)) = SHAPE(UNKNOWN);
    *OUT_SHAPE(output_of(group, SPARSE, 2, i)) = SHAPE(rank);
  }
  for (int i = 0; i < group->counts[DENSE]; i++) TRY(shape_dense(ctx, group, i, &batch, may_vary));
  // Without a batch there are no rows to split, and the two kinds of op say so differently.
  Shape splits = batch.rank == 1           ? SHAPE(dim_add(batch.dims[0], 1))
                 : may_vary && !batch.rank ? SHAPE(0)
                                           : batch;
  for (int i = 0; i < group->counts[RAGGED]; i++) {
    *OUT_SHAPE(output_of(group, RAGGED, 0, i)) = SHAPE(UNKNOWN);
    *OUT_SHAPE(output_of(group, RAGGED, 1, i)) = splits;
    if (group->is_lists) *OUT_SHAPE(output_of(group, RAGGED, 2, i)) = SHAPE(UNKNOWN);
  }
  return OK;
}

static Status *shape_example(OpContext *ctx) {
  Group group;
  TRY(example_group(ctx, &group));
  return shape_group(ctx, &group, true);
}

static Status *shape_sequence(OpContext *ctx) {
  Group context, lists;
  TRY(sequence_groups(ctx, &context, &lists));
  REQUIRE(ctx->op->variant != KEY_VECTORS ||
              dims_compatible(shape_count(IN_SHAPE(ASSUMED_EMPTY)), lists.counts[DENSE]),
          "feature_list_dense_missing_assumed_empty must have one item for each dense feature list");
  TRY(shape_group(ctx, &context, false));
  return shape_group(ctx, &lists, false);
}

// --- Parsing ---

// One key's Features: one for each example, or for lists one for each step of each example.
typedef struct Column {
  const Group *group;
  int index;
  DType dtype;
  int64_t rows, most_steps, most_values;
  const Str *found;  // For each example.
  VEC(Str) cells;
  VEC(int64_t) row_starts, cell_starts;  // In cells, and in values.
} Column;

static void column_free(Column *column) {
  vec_free(&column->cells);
  vec_free(&column->row_starts);
  vec_free(&column->cell_starts);
}

static Status *add_cell(Column *column, Str feature) {
  int64_t count = 0;
  TRY(read_feature(feature, column->dtype, NULL, &count));
  column->most_values = MAX(column->most_values, count);
  TRY_ALLOC(VEC_PUSH(&column->cells, feature) &&
            VEC_PUSH(&column->cell_starts, VEC_LAST(&column->cell_starts) + count));
  return OK;
}

static Status *add_steps(Column *column, Str list) {
  for (WireField step; wire_next(&list, &step);) {
    REQUIRE(step.number == ITEM_FIELD && step.type == WIRE_BYTES, "Can't parse a feature list");
    TRY(add_cell(column, step.bytes));
  }
  REQUIRE(!list.size, "Can't parse a feature list");
  return OK;
}

static Status *measure(Column *column) {
  TRY_ALLOC(VEC_PUSH(&column->row_starts, 0) && VEC_PUSH(&column->cell_starts, 0));
  for (int64_t row = 0; row < column->rows; row++) {
    TRY(status_prefix((column->group->is_lists ? add_steps : add_cell)(column, column->found[row]),
                      "Index: %jd. ", row));
    column->most_steps =
        MAX(column->most_steps, (int64_t)column->cells.count - VEC_LAST(&column->row_starts));
    TRY_ALLOC(VEC_PUSH(&column->row_starts, (int64_t)column->cells.count));
  }
  return OK;
}

static int64_t values_in(const Column *column, int64_t cell) {
  return column->cell_starts.items[cell + 1] - column->cell_starts.items[cell];
}

static Status *write_cell(const Column *column, int64_t cell, Tensor *tensor, int64_t at) {
  return read_feature(column->cells.items[cell], column->dtype, tensor_at(tensor, at), &(int64_t){0});
}

static Status *write_values(OpContext *ctx, const Column *column, int output) {
  TRY(op_alloc(ctx, output, &SHAPE(VEC_LAST(&column->cell_starts))));
  for (size_t cell = 0; cell < column->cells.count; cell++)
    TRY(write_cell(column, (int64_t)cell, OUT(output), column->cell_starts.items[cell]));
  return OK;
}

// Writes those of the three coordinates that the result has.
static int64_t *write_position(int64_t *next, bool is_batch, bool is_lists, int64_t row, int64_t step,
                               int64_t place) {
  if (is_batch) *next++ = row;
  if (is_lists) *next++ = step;
  *next++ = place;
  return next;
}

static Status *write_sparse(OpContext *ctx, const Column *column) {
  const Group *group = column->group;
  bool is_batch = tensor_rank(IN(0));
  int rank = is_batch + group->is_lists + 1;
  int indices = output_of(group, SPARSE, 0, column->index),
      shape = output_of(group, SPARSE, 2, column->index);
  TRY(op_alloc(ctx, indices, &SHAPE(VEC_LAST(&column->cell_starts), rank)));
  TRY(op_alloc(ctx, shape, &SHAPE(rank)));
  write_position(OUT(shape)->data, is_batch, group->is_lists, column->rows, column->most_steps,
                 column->most_values);
  int64_t *next = OUT(indices)->data;
  const int64_t *starts = column->row_starts.items;
  for (int64_t row = 0; row < column->rows; row++)
    for (int64_t cell = starts[row]; cell < starts[row + 1]; cell++)
      for (int64_t place = 0; place < values_in(column, cell); place++)
        next = write_position(next, is_batch, group->is_lists, row, cell - starts[row], place);
  return write_values(ctx, column, output_of(group, SPARSE, 1, column->index));
}

static Status *write_ragged(OpContext *ctx, const Column *column) {
  const Group *group = column->group;
  int outer = output_of(group, RAGGED, 1, column->index), inner = output_of(group, RAGGED, 2, column->index);
  const int64_t *starts = group->is_lists ? column->row_starts.items : column->cell_starts.items;
  Shape shape = *OUT_SHAPE(outer);
  TRY(op_output_ints(ctx, outer, &shape, starts));
  if (group->is_lists)
    TRY(op_output_ints(ctx, inner, &SHAPE((int64_t)column->cell_starts.count), column->cell_starts.items));
  return write_values(ctx, column, output_of(group, RAGGED, 0, column->index));
}

// Allocates the dense output, whose one unknown dimension, if it has one, is `length`.
static Status *allocate_dense(OpContext *ctx, const Column *column, int64_t length, Tensor **tensor) {
  int output = output_of(column->group, DENSE, 0, column->index);
  Shape shape = *OUT_SHAPE(output);
  if (!shape_is_known(&shape)) shape.dims[tensor_rank(IN(0))] = length;
  *tensor = OUT(output);
  return column->group->is_lists ? op_alloc_zeros(ctx, output, &shape) : op_alloc(ctx, output, &shape);
}

static Status *require_count(const Column *column, int64_t row, int64_t cell) {
  const Shape *shape = &column->group->shapes[column->index];
  REQUIRE(values_in(column, cell) == shape_count(shape),
          "Index: %jd. Number of values != expected. Values size: %jd but output shape: %s", row,
          values_in(column, cell), SHAPE_TEXT(shape));
  return OK;
}

static Status *write_fixed(OpContext *ctx, const Column *column) {
  const Tensor *defaults = IN(column->group->defaults + column->index);
  int64_t width = shape_count(&column->group->shapes[column->index]);
  Tensor *tensor;
  TRY(allocate_dense(ctx, column, 0, &tensor));
  for (int64_t row = 0; row < column->rows; row++) {
    if (feature_is_set(column->cells.items[row])) {
      TRY(require_count(column, row, row));
      TRY(write_cell(column, row, tensor, row * width));
    } else {
      REQUIRE(tensor_count(defaults),
              "Index: %jd. The feature (data type: %s) is required but could not be found.", row,
              dtype_name(column->dtype));
      TRY(copy_elements(column->dtype, tensor_at(tensor, row * width), defaults->data, width));
    }
  }
  return OK;
}

static Status *write_padded(OpContext *ctx, const Column *column) {
  const Shape *shape = &column->group->shapes[column->index];
  int64_t stride = shape_product(shape, 1, shape->rank), width = column->most_values;
  for (int64_t row = 0; row < column->rows; row++)
    REQUIRE(stride ? values_in(column, row) % stride == 0 : !width,
            "Index: %jd. Number of values is not a multiple of stride length. Saw %jd values but output "
            "shape is: %s",
            row, values_in(column, row), SHAPE_TEXT(shape));
  Tensor *tensor;
  TRY(allocate_dense(ctx, column, width / MAX(stride, 1), &tensor));
  const void *padding = IN(column->group->defaults + column->index)->data;
  for (int64_t row = 0; row < column->rows; row++) {
    TRY(write_cell(column, row, tensor, row * width));
    for (int64_t i = values_in(column, row); i < width; i++)
      TRY(copy_elements(column->dtype, tensor_at(tensor, row * width + i), padding, 1));
  }
  return OK;
}

static Str key_of(const OpContext *ctx, const Group *group, enum Form form, int index) {
  if (ctx->op->variant == KEY_VECTORS) return tensor_str(IN(group->keys + form), index);
  if (ctx->op->variant == KEY_SCALARS)
    return tensor_str(IN(group->keys + (form == DENSE ? group->counts[SPARSE] : 0) + index), 0);
  return attr_list(ctx->attrs, group->key_attrs[form], ATTR_STRING)->strings[index];
}

// The older ops list the keys of the dense feature lists that may be absent.
static bool may_be_absent(const OpContext *ctx, const Column *column) {
  if (ctx->op->variant == KEY_VECTORS) return tensor_int(IN(ASSUMED_EMPTY), column->index);
  Str key = key_of(ctx, column->group, DENSE, column->index);
  const Attr *listed = attr_list(ctx->attrs, "feature_list_dense_missing_assumed_empty", ATTR_STRING);
  bool in_attr = ctx->op->variant == KEY_ATTRS;
  for (int64_t i = 0; i < (in_attr ? listed->count : tensor_count(IN(1))); i++)
    if (str_equal(key, in_attr ? listed->strings[i] : tensor_str(IN(1), i))) return true;
  return false;
}

static Status *write_steps(OpContext *ctx, const Column *column) {
  int lengths = output_of(column->group, DENSE, 1, column->index);
  int64_t width = shape_count(&column->group->shapes[column->index]);
  const int64_t *starts = column->row_starts.items;
  for (int64_t row = 0; row < column->rows; row++) {
    REQUIRE(column->found[row].data || may_be_absent(ctx, column),
            "Index: %jd. The feature list is required but could not be found.", row);
    for (int64_t cell = starts[row]; cell < starts[row + 1]; cell++) TRY(require_count(column, row, cell));
  }
  Tensor *tensor;
  TRY(allocate_dense(ctx, column, column->most_steps, &tensor));
  bool has_lengths = column->group->has_lengths;
  if (has_lengths) TRY(op_alloc(ctx, lengths, IN_SHAPE(0)));
  for (int64_t row = 0; row < column->rows; row++) {
    if (has_lengths) tensor_set_int(OUT(lengths), row, starts[row + 1] - starts[row]);
    for (int64_t cell = starts[row]; cell < starts[row + 1]; cell++)
      TRY(write_cell(column, cell, tensor, (row * column->most_steps + cell - starts[row]) * width));
  }
  return OK;
}

static Status *parse_column(OpContext *ctx, const Group *group, enum Form form, int index, const Str *found) {
  SCOPED(column_free)
  Column column = {.group = group,
                   .index = index,
                   .dtype = OUT(output_of(group, form, form == SPARSE, index))->dtype,
                   .rows = tensor_count(IN(0)),
                   .found = found};
  TRY(measure(&column));
  if (form != DENSE) return (form == SPARSE ? write_sparse : write_ragged)(ctx, &column);
  return (group->is_lists                         ? write_steps
          : has_any_length(&group->shapes[index]) ? write_padded
                                                  : write_fixed)(ctx, &column);
}

static Status *parse_group(OpContext *ctx, const Group *group) {
  Str *keys = SCRATCH(Str, group->counts[SPARSE] + group->counts[DENSE] + group->counts[RAGGED]),
      *found = NULL;
  TRY_ALLOC(keys);
  int count = 0;
  for (enum Form form = SPARSE; form < FORMS; form++)
    for (int i = 0; i < group->counts[form]; i++) keys[count++] = key_of(ctx, group, form, i);
  TRY(find_features(ctx, IN(0), group->is_lists ? FEATURE_LISTS_FIELD : FEATURES_FIELD, keys, count, &found));
  for (enum Form form = SPARSE; form < FORMS; form++)
    for (int i = 0; i < group->counts[form]; i++, keys++, found += tensor_count(IN(0)))
      TRY(status_prefix(parse_column(ctx, group, form, i, found), "Key: %.*s. ", STR_ARGS(*keys)));
  return OK;
}

static Status *run_example(OpContext *ctx) {
  Group group;
  TRY(example_group(ctx, &group));
  return parse_group(ctx, &group);
}

static Status *run_sequence(OpContext *ctx) {
  Group context, lists;
  TRY(sequence_groups(ctx, &context, &lists));
  TRY(parse_group(ctx, &context));
  return parse_group(ctx, &lists);
}

OP_FAMILY(example_ops,  //
          {"ParseExample", shape_example, run_example, 0, OP_OWN_OUTPUTS, KEY_SCALARS},
          {"ParseExampleV2", shape_example, run_example, 0, OP_OWN_OUTPUTS, KEY_VECTORS},
          {"ParseSingleExample", shape_example, run_example, 0, OP_OWN_OUTPUTS, KEY_ATTRS},
          {"ParseSequenceExampleV2", shape_sequence, run_sequence, 0, OP_OWN_OUTPUTS, KEY_VECTORS},
          {"ParseSequenceExample", shape_sequence, run_sequence, 0, OP_OWN_OUTPUTS, KEY_ATTRS},
          {"ParseSingleSequenceExample", shape_sequence, run_sequence, 0, OP_OWN_OUTPUTS, KEY_SCALARS});
