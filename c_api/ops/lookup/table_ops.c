// Lookup tables. The ops of version 1 pass the same tables along reference edges, and get no shape rule then,
// so every check is made in the run.

#include "ops/io/paths.h"
#include "ops/lookup/buckets.h"
#include "ops/string/text.h"

enum { INSERT, REMOVE, IMPORT, INITIALIZE };
enum { FIXED, MUTABLE, MUTABLE_ROWS, DENSE };
#define KEY_TYPES (INDEX_TYPES | TYPE(STRING))
#define VALUE_TYPES (KEY_TYPES | TYPE(FLOAT) | TYPE(DOUBLE) | TYPE(BOOL))

// Neither attr changes how this library stores a table, but a model that TensorFlow refuses is refused.
static Status *check_dense_attrs(const Attrs *attrs) {
  int64_t buckets = attr_int(attrs, "initial_num_buckets");
  float load_factor = attr_float(attrs, "max_load_factor");
  REQUIRE(load_factor > 0 && load_factor < 1, "max_load_factor must be between 0 and 1, got: %g",
          load_factor);
  REQUIRE(buckets >= 4 && (buckets & (buckets - 1)) == 0,
          "Number of buckets must be at least 4 and a power of 2, got: %jd", buckets);
  return OK;
}

static Status *read_kind(const OpKernel *op, const Attrs *attrs, TableKind *kind) {
  *kind = (TableKind){attr_type(attrs, "key_dtype"), attr_type(attrs, "value_dtype"),
                      .is_mutable = op->variant != FIXED};
  REQUIRE_OR(NOT_FOUND, dtype_in(kind->key_dtype, KEY_TYPES) && dtype_in(kind->value_dtype, VALUE_TYPES),
             "No OpKernel was registered to support Op '%s' from %s to %s", op->name,
             dtype_name(kind->key_dtype), dtype_name(kind->value_dtype));
  kind->is_dense = op->variant == DENSE;
  if (kind->is_dense) TRY(check_dense_attrs(attrs));
  if (op->variant < MUTABLE_ROWS) return OK;
  kind->value_shape = *attr_shape(attrs, "value_shape");
  REQUIRE((kind->value_shape.rank == 1 || (kind->is_dense && kind->value_shape.rank == 0)) &&
              shape_is_known(&kind->value_shape),
          "Default value must be a vector, got shape %s", SHAPE_TEXT(&kind->value_shape));
  return OK;
}

static Status *require_types(const Table *table, DType key, DType value) {
  REQUIRE(key == table->kind.key_dtype && value == table->kind.value_dtype,
          "Conflicting key/value dtypes %s->%s with %s->%s for table %s", dtype_name(key), dtype_name(value),
          dtype_name(table->kind.key_dtype), dtype_name(table->kind.value_dtype), table->resource.name);
  return OK;
}

static Status *set_kind(void *table, void *kind) {
  ((Table *)table)->kind = *(TableKind *)kind;
  return OK;
}

static Status *prepare_table(Kernel *kernel, void *state) {
  TableKind kind;
  TRY(read_kind(kernel->op, &kernel->attrs, &kind));
  TRY(kernel_resource(kernel, attr_bool(&kernel->attrs, "use_node_name_sharing"), &table_type, set_kind,
                      &kind, state));
  return require_types(*(Table **)state, kind.key_dtype, kind.value_dtype);
}

static Status *output_handle(OpContext *ctx, Table *table) {
  if (ctx->op->variant == DENSE) TRY(buckets_set_marks(table, IN(0), IN(1)));
  return op_output_object(ctx, 0, table);
}

static Status *run_handle(OpContext *ctx) { return output_handle(ctx, *(Table **)ctx->kernel->state); }

static Status *run_anonymous(OpContext *ctx) {
  TableKind kind;
  SCOPED(object_release_scoped) Table *table = NULL;
  TRY(read_kind(ctx->op, ctx->attrs, &kind));
  TRY(device_resource(ctx->kernel->device, (Str){0}, (Str){0}, &table_type, set_kind, &kind, &table));
  return output_handle(ctx, table);
}

// Checks the types of the keys and values that follow the handle, and gives the shape of one row for each
// key.
static Status *table_and_rows(OpContext *ctx, Table **table, Shape *shape) {
  TRY(tensor_object(IN(0), &table_type, table));
  TRY(require_types(*table, IN(1)->dtype, ctx->num_inputs > 2 ? IN(2)->dtype : (*table)->kind.value_dtype));
  if ((*table)->kind.is_dense && ctx->op->variant != IMPORT) TRY(buckets_check_keys(*table, IN(1)));
  *shape = *IN_SHAPE(1);
  return shape_extend(shape, &(*table)->kind.value_shape, 0);
}

// Only a table of scalars takes a scalar default.
static Status *shape_find(OpContext *ctx) {
  if (IN_SHAPE(2)->rank == 0) *OUT_SHAPE(0) = *IN_SHAPE(1);
  return OK;
}

static Status *run_find(OpContext *ctx) {
  Table *table = NULL;
  Shape shape;
  TRY(table_and_rows(ctx, &table, &shape));
  REQUIRE(shape_equal(IN_SHAPE(2), &table->kind.value_shape) || shape_equal(IN_SHAPE(2), &shape),
          "Expected shape %s or %s for default value, got %s", SHAPE_TEXT(&table->kind.value_shape),
          SHAPE_TEXT(&shape), SHAPE_TEXT(IN_SHAPE(2)));
  TRY(op_alloc(ctx, 0, &shape));
  return table_find(table, IN(1), IN(2), OUT(0), ctx->run->threads);
}

static Status *run_change(OpContext *ctx) {
  int change = ctx->op->variant;
  Table *table = NULL;
  Shape shape;
  TRY(table_and_rows(ctx, &table, &shape));
  if (change == IMPORT && table->kind.is_dense) return buckets_import(table, IN(1), IN(2));
  REQUIRE(change == REMOVE || shape_equal(IN_SHAPE(2), &shape), "Expected shape %s for value, got %s",
          SHAPE_TEXT(&shape), SHAPE_TEXT(IN_SHAPE(2)));
  REQUIRE(change != INITIALIZE || !table->kind.is_mutable, "Table %s is not initializable",
          table->resource.name);
  REQUIRE(change != INITIALIZE || shape.rank == 1, "Keys must be a vector, but received %s",
          SHAPE_TEXT(&shape));
  REQUIRE_OR(UNIMPLEMENTED, change >= IMPORT || table->kind.is_mutable, "Table %s is not mutable",
             table->resource.name);
  REQUIRE(table->kind.is_mutable || tensor_count(IN(1)), "keys and values cannot be empty tensors.");
  if (change == REMOVE) return table_remove(table, IN(1)), OK;
  return change == INSERT ? table_insert(table, IN(1), IN(2)) : table_import(table, IN(1), IN(2));
}

static Status *run_export(OpContext *ctx) {
  Table *table = NULL;
  TRY(tensor_object(IN(0), &table_type, &table));
  TRY(require_types(table, OUT(0)->dtype, OUT(1)->dtype));
  return (table->kind.is_dense ? buckets_export : table_export)(table, OUT(0), OUT(1));
}

static Status *run_size(OpContext *ctx) {
  Table *table = NULL;
  TRY(tensor_object(IN(0), &table_type, &table));
  TRY(op_alloc(ctx, 0, &SCALAR_SHAPE));
  tensor_set_int(OUT(0), 0, table_size(table));
  return OK;
}

// --- Vocabulary files ---

enum { WHOLE_LINE = -2, LINE_NUMBER = -1 };

static Status *check_column(int64_t column, DType dtype) {
  REQUIRE(column != LINE_NUMBER || dtype == DT_INT64, "Line numbers need a table of int64, not %s",
          dtype_name(dtype));
  REQUIRE(column != WHOLE_LINE || dtype_in(dtype, KEY_TYPES),
          "Whole lines need a table of strings or integers, not %s", dtype_name(dtype));
  return OK;
}

static Status *store_column(const Attrs *attrs, int64_t column, Str line, int64_t number, Tensor *into) {
  if (column == LINE_NUMBER) return tensor_set_int(into, number, number + attr_int(attrs, "offset")), OK;
  Str field = line;
  const char *end = line.data + line.size;
  for (int64_t i = 0; i <= column; i++) {
    REQUIRE(i == 0 || field.data + field.size < end, "Invalid number of columns: expected at least %jd",
            column + 1);
    field = str_cut(&line, attr_str(attrs, "delimiter").data[0]);
  }
  return parse_element(field, into, number);
}

static Status *read_lines(const Attrs *attrs, Str text, Tensor *keys, Tensor *values) {
  int64_t key_column = attr_int(attrs, "key_index"), value_column = attr_int(attrs, "value_index");
  for (int64_t i = 0; i < tensor_count(keys); i++) {
    Str line = str_cut(&text, '\n');
    Status *status = line.size ? store_column(attrs, key_column, line, i, keys)
                               : fail(INVALID_ARGUMENT, "The line is empty");
    if (!status) status = store_column(attrs, value_column, line, i, values);
    if (status) return status_suffix(status, " (line %jd)", i + 1);
  }
  return OK;
}

// As in TensorFlow, every carriage return is dropped. Gives the number of lines.
static int64_t normalize_lines(StrBuilder *text) {
  int64_t lines = 0;
  size_t size = 0;
  for (size_t i = 0; i < text->size; i++) {
    lines += text->data[i] == '\n';
    if (text->data[i] != '\r') text->data[size++] = text->data[i];
  }
  builder_truncate(text, size);
  return lines + (size && text->data[size - 1] != '\n');
}

static Status *run_from_file(OpContext *ctx) {
  CONFINE_AS_MARKED(ctx);
  Table *table = NULL;
  const char *path = NULL;
  TRY(tensor_object(IN(0), &table_type, &table));
  TRY(require_rank(ctx, 1, 0));
  TRY(op_path(ctx, tensor_str(IN(1), 0), &path));
  REQUIRE(*path, "filename cannot be empty.");
  REQUIRE(attr_str(ctx->attrs, "delimiter").size == 1, "delimiter should be only 1 char");
  REQUIRE(!table->kind.is_mutable, "Table %s is not initializable", table->resource.name);
  TRY(check_column(attr_int(ctx->attrs, "key_index"), table->kind.key_dtype));
  TRY(check_column(attr_int(ctx->attrs, "value_index"), table->kind.value_dtype));
  SCOPED(builder_free) StrBuilder text = {0};
  TRY(file_read_all(path, &text));
  if (table->is_initialized) return OK;
  int64_t lines = normalize_lines(&text), count = attr_int(ctx->attrs, "vocab_size");
  REQUIRE(count <= lines, "Invalid vocab_size in %s: expected %jd but got %jd", path, count, lines);
  if (count < 0) count = lines;
  REQUIRE_OR(OUT_OF_RANGE, count, "The vocabulary %s is empty", path);
  SCOPED(tensor_release) Tensor keys = {0};
  SCOPED(tensor_release) Tensor values = {0};
  TRY(tensor_alloc(&keys, table->kind.key_dtype, &SHAPE(count)));
  TRY(tensor_alloc(&values, table->kind.value_dtype, &SHAPE(count)));
  TRY(status_prefix(read_lines(ctx->attrs, builder_str(&text), &keys, &values),
                    "Invalid content in %s: ", path));
  return table_import(table, &keys, &values);
}

#define TABLE_FLAGS (OP_OWN_OUTPUTS | OP_IMPURE | OP_READS_RESOURCES)
#define HANDLE(name, kind)                                                                       \
  {name,          shape_scalars,        run_handle, 0, TABLE_FLAGS, kind, NULL, sizeof(Table *), \
   prepare_table, object_release_scoped}
#define HANDLES(name, kind)                                              \
  HANDLE(name, kind), HANDLE(name "V2", kind), {                         \
    "Anonymous" name, shape_scalars, run_anonymous, 0, TABLE_FLAGS, kind \
  }
#define BOTH_VERSIONS(name, shape, run, change) \
  {name, NULL, run, 0, TABLE_FLAGS, change}, { name "V2", shape, run, 0, TABLE_FLAGS, change }

OP_FAMILY(table_ops,  //
          HANDLES("HashTable", FIXED), HANDLES("MutableHashTable", MUTABLE),
          HANDLES("MutableHashTableOfTensors", MUTABLE_ROWS), HANDLE("MutableDenseHashTableV2", DENSE),
          {"AnonymousMutableDenseHashTable", shape_scalars, run_anonymous, 0, TABLE_FLAGS, DENSE},
          BOTH_VERSIONS("InitializeTable", NULL, run_change, INITIALIZE),
          BOTH_VERSIONS("InitializeTableFromTextFile", NULL, run_from_file, 0),
          BOTH_VERSIONS("LookupTableFind", shape_find, run_find, 0),
          BOTH_VERSIONS("LookupTableInsert", NULL, run_change, INSERT),
          BOTH_VERSIONS("LookupTableImport", NULL, run_change, IMPORT),
          BOTH_VERSIONS("LookupTableExport", NULL, run_export, 0),
          BOTH_VERSIONS("LookupTableSize", shape_scalars, run_size, 0),
          {"LookupTableRemoveV2", NULL, run_change, 0, TABLE_FLAGS, REMOVE});
