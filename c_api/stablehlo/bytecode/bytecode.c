#include "stablehlo/bytecode/bytecode.h"

#include "base/stack.h"
#include "base/vec.h"
#include "stablehlo/bytecode/input.h"

// The first version of the format that has each feature.
enum { DIALECT_VERSIONS = 1, LAZY_REGIONS, USE_ORDERS, OPTIONAL_LOCATIONS, PROPERTIES, NEWEST_FORMAT };

typedef enum Section {
  STRINGS,
  DIALECTS,
  ENTRIES,
  ENTRY_SIZES,
  OPERATIONS,
  RESOURCES,
  RESOURCE_SIZES,
  DIALECT_VERSION,
  PROPERTY_LISTS,
  SECTION_COUNT
} Section;

enum {
  HAS_ATTRIBUTES = 1 << 0,
  HAS_RESULTS = 1 << 1,
  HAS_OPERANDS = 1 << 2,
  HAS_SUCCESSORS = 1 << 3,
  HAS_REGIONS = 1 << 4,
  HAS_USE_ORDERS = 1 << 5,
  HAS_PROPERTIES = 1 << 6,
};

// Types, attributes, strings and values each number at most this many.
enum { MAX_TABLE = 1 << 22 };

typedef struct OpName {
  Str dialect, name;
} OpName;

typedef struct Reader {
  Bytecode *code;
  const char *start;
  uint64_t version;
  Str *dialects, *properties;
  size_t num_dialects, num_properties, num_operations, num_values;
  VEC(OpName) op_names;
  VEC(SsaValue *) visible;  // By number. Each open region has room here, which is NULL until it is defined.
} Reader;

// Where a region's values are in Reader.visible.
typedef struct Numbering {
  size_t base;  // Number 0, which is that of the nearest isolated region.
  size_t next;
} Numbering;

static void reader_free(Reader *reader) {
  vec_free(&reader->op_names);
  vec_free(&reader->visible);
}

Status *corrupt_module(const char *part) {
  return fail(INVALID_ARGUMENT, "The StableHLO module is cut short or corrupt, in its %s", part);
}

static Status *check(const Input *in, const char *part) { return in->failed ? corrupt_module(part) : OK; }

static Status *check_size(size_t count, size_t limit, const char *what) {
  REQUIRE_OR(RESOURCE_EXHAUSTED, count <= limit, "The StableHLO module has more than %zu %s", limit, what);
  return OK;
}

static Input read_section(const Reader *reader, Input *in, Section *id) {
  uint8_t head = read_byte(in);
  uint64_t size = read_varint(in), alignment = head & 0x80 ? read_varint(in) : 1;
  *id = (Section)checked_index(in, head & 0x7f, SECTION_COUNT);
  if (__builtin_popcountll(alignment) != 1) input_fail(in);
  read_bytes(in, (uint64_t)(reader->start - in->rest.data) & (alignment - 1));
  Str bytes = read_bytes(in, size);
  return (Input){bytes, in->failed};
}

// The sizes come first, from the last string's back. Each counts a NUL.
static Status *read_strings(Bytecode *code, Input in) {
  code->num_strings = read_count(&in);
  TRY(check_size(code->num_strings, MAX_TABLE, "strings"));
  TRY_ALLOC(code->strings = ARENA_NEW(&code->arena, Str, code->num_strings));
  for (size_t i = code->num_strings; i-- > 0;) {
    size_t size = read_count(&in);
    if (!size) return corrupt_module("strings");
    in.rest.size -= size;
    code->strings[i] = (Str){in.rest.data + in.rest.size, size - 1};
  }
  return check(&in, "strings");
}

static Str read_name(const Reader *reader, Input *in, bool has_flag, bool *flag) {
  size_t index =
      checked_index(in, has_flag ? read_flagged(in, flag) : read_varint(in), reader->code->num_strings);
  return in->failed ? str_of("") : reader->code->strings[index];
}

static Str read_dialect(const Reader *reader, Input *in) {
  size_t index = read_index(in, reader->num_dialects);
  return in->failed ? str_of("") : reader->dialects[index];
}

static Status *read_dialects(Reader *reader, Input in) {
  reader->num_dialects = read_count(&in);
  TRY(check_size(reader->num_dialects, MAX_TABLE, "dialects"));
  TRY_ALLOC(reader->dialects = ARENA_NEW(&reader->code->arena, Str, reader->num_dialects));
  for (size_t i = 0; i < reader->num_dialects; i++) {
    bool has_version = false;
    reader->dialects[i] = read_name(reader, &in, reader->version >= DIALECT_VERSIONS, &has_version);
    if (has_version) read_section(reader, &in, &(Section){0});
  }
  if (reader->version >= OPTIONAL_LOCATIONS) read_varint(&in);  // The number of op names.
  while (in.rest.size) {
    Str dialect = read_dialect(reader, &in);
    for (size_t count = read_count(&in); count; count--) {
      Str name = read_name(reader, &in, reader->version >= PROPERTIES, &(bool){false});
      TRY(check_size(reader->op_names.count + 1, MAX_TABLE, "kinds of op"));
      TRY_ALLOC(VEC_PUSH(&reader->op_names, (OpName){dialect, name}));
    }
  }
  return check(&in, "dialects");
}

// The attributes and then the types, in runs of one dialect.
static Status *read_entries(const Reader *reader, Input sizes, Input data) {
  Bytecode *code = reader->code;
  code->num_attributes = read_count(&sizes);
  code->num_types = read_count(&sizes);
  size_t total = code->num_attributes + code->num_types;
  TRY(check_size(total, MAX_TABLE, "types and attributes"));
  TRY_ALLOC(code->attributes = ARENA_NEW(&code->arena, Entry, total));
  code->types = code->attributes + code->num_attributes;
  for (size_t next = 0; next < total && !sizes.failed;) {
    Str dialect = read_dialect(reader, &sizes);
    for (size_t count = read_index(&sizes, total - next + 1); count; count--) {
      bool is_binary;
      Str bytes = read_bytes(&data, read_flagged(&sizes, &is_binary));
      code->attributes[next++] = (Entry){.dialect = dialect, .bytes = bytes, .is_text = !is_binary};
    }
  }
  return check(data.failed ? &data : &sizes, "types and attributes");
}

static Status *read_properties(Reader *reader, Input in) {
  reader->num_properties = in.rest.size ? read_count(&in) : 0;
  TRY(check_size(reader->num_properties, MAX_TABLE, "lists of properties"));
  TRY_ALLOC(reader->properties = ARENA_NEW(&reader->code->arena, Str, reader->num_properties));
  for (size_t i = 0; i < reader->num_properties; i++)
    reader->properties[i] = read_bytes(&in, read_varint(&in));
  return check(&in, "properties");
}

// They say how MLIR orders the uses of each value, which means nothing to a program.
static void skip_use_orders(Input *in, int num_values) {
  for (size_t lists = num_values > 1 ? read_count(in) : 1; lists; lists--) {
    if (num_values > 1) read_varint(in);
    for (uint64_t count = read_flagged(in, &(bool){false}); count && !in->failed; count--) read_varint(in);
  }
}

static Status *read_values(Reader *reader, Input *in, bool are_arguments, SsaValue **values, int *count) {
  Bytecode *code = reader->code;
  size_t wanted = read_count(in);
  reader->num_values += wanted;
  TRY(check_size(reader->num_values, MAX_TABLE, "values"));
  TRY_ALLOC(*values = ARENA_NEW(&code->arena, SsaValue, wanted));
  *count = (int)wanted;
  for (size_t i = 0; i < wanted; i++) {
    bool has_location = are_arguments, has_flag = are_arguments && reader->version >= OPTIONAL_LOCATIONS;
    uint64_t type = has_flag ? read_flagged(in, &has_location) : read_varint(in);
    (*values)[i].type = code->types + checked_index(in, type, code->num_types);
    if (has_location) read_varint(in);
  }
  return check(in, "operations");
}

static Status *define(Reader *reader, Numbering *numbering, SsaValue *values, int count) {
  if ((size_t)count > reader->visible.count - numbering->next) return corrupt_module("values");
  for (int i = 0; i < count; i++) reader->visible.items[numbering->next++] = &values[i];
  return OK;
}

static Status *read_operands(Reader *reader, Input *in, const Numbering *numbering, Operation *op) {
  size_t count = read_count(in);
  TRY(check_size(count, MAX_TABLE, "operands of one op"));
  TRY_ALLOC(op->operands = ARENA_NEW(&reader->code->arena, SsaValue *, count));
  op->num_operands = (int)count;
  for (size_t i = 0; i < count; i++) {
    size_t number = read_index(in, reader->visible.count - numbering->base);
    if (in->failed || !reader->visible.items[numbering->base + number]) return corrupt_module("operands");
    op->operands[i] = reader->visible.items[numbering->base + number];
  }
  return OK;
}

static Status *read_block(Reader *reader, Input *in, Numbering *numbering, int depth, Block *block);

static Status *read_region(Reader *reader, Input *in, size_t base, int depth, Block *block) {
  size_t num_blocks = read_count(in), first = reader->visible.count;
  if (!num_blocks) return check(in, "regions");
  REQUIRE(num_blocks == 1, "The StableHLO module has a region of %zu blocks", num_blocks);
  size_t count = read_count(in);
  TRY(check_size(first + count, MAX_TABLE, "values"));
  TRY_ALLOC(VEC_RESERVE(&reader->visible, first + count));
  while (reader->visible.count < first + count) reader->visible.items[reader->visible.count++] = NULL;
  Numbering numbering = {base, first};
  TRY(read_block(reader, in, &numbering, depth, block));
  reader->visible.count = first;
  return numbering.next == first + count ? OK : corrupt_module("values");
}

static Status *read_regions(Reader *reader, Input *in, const Numbering *numbering, int depth, Operation *op) {
  bool is_isolated;
  uint64_t count = read_flagged(in, &is_isolated);
  if (count > in->rest.size) return corrupt_module("regions");
  TRY(check_size(count, MAX_TABLE, "regions of one op"));
  TRY_ALLOC(op->regions = ARENA_NEW(&reader->code->arena, Block, count));
  op->num_regions = (int)count;
  Input section;
  if (count && is_isolated && reader->version >= LAZY_REGIONS) {
    section = read_section(reader, in, &(Section){0});
    in = &section;
  }
  size_t base = is_isolated ? reader->visible.count : numbering->base;
  for (size_t i = 0; i < count; i++) TRY(read_region(reader, in, base, depth + 1, &op->regions[i]));
  return OK;
}

static Status *read_operation(Reader *reader, Input *in, Numbering *numbering, int depth, Operation *op) {
  Bytecode *code = reader->code;
  size_t name = read_index(in, reader->op_names.count);
  uint8_t parts = read_byte(in);
  read_varint(in);  // Its location.
  if (parts & HAS_ATTRIBUTES) op->attributes = code->attributes + read_index(in, code->num_attributes);
  size_t properties = parts & HAS_PROPERTIES ? read_index(in, reader->num_properties) : 0;
  if (in->failed || (parts & HAS_SUCCESSORS)) return corrupt_module("operations");
  op->dialect = reader->op_names.items[name].dialect;
  op->name = reader->op_names.items[name].name;
  if (parts & HAS_PROPERTIES) op->properties = reader->properties[properties];
  if (parts & HAS_RESULTS) TRY(read_values(reader, in, false, &op->results, &op->num_results));
  if (parts & HAS_OPERANDS) TRY(read_operands(reader, in, numbering, op));
  if (parts & HAS_USE_ORDERS) skip_use_orders(in, op->num_results);
  if (parts & HAS_REGIONS) TRY(read_regions(reader, in, numbering, depth, op));
  return define(reader, numbering, op->results, op->num_results);
}

static Status *read_block(Reader *reader, Input *in, Numbering *numbering, int depth, Block *block) {
  REQUIRE_OR(RESOURCE_EXHAUSTED, depth <= MAX_MODULE_DEPTH,
             "The StableHLO module nests regions past the limit of %d", MAX_MODULE_DEPTH);
  TRY(stack_check());
  bool has_arguments;
  uint64_t count = read_flagged(in, &has_arguments);
  if (count > in->rest.size) return corrupt_module("operations");
  reader->num_operations += count;
  TRY(check_size(reader->num_operations, MAX_MODULE_OPS, "ops"));
  if (has_arguments) {
    TRY(read_values(reader, in, true, &block->arguments, &block->num_arguments));
    TRY(define(reader, numbering, block->arguments, block->num_arguments));
    if (reader->version >= USE_ORDERS && read_byte(in)) skip_use_orders(in, block->num_arguments);
  }
  TRY_ALLOC(block->operations = ARENA_NEW(&reader->code->arena, Operation, count));
  block->num_operations = (int)count;
  for (size_t i = 0; i < count; i++) TRY(read_operation(reader, in, numbering, depth, &block->operations[i]));
  return check(in, "operations");
}

static Status *read_header(Reader *reader, Input *in) {
  REQUIRE(str_consume(&in->rest, "ML\xefR"),
          "The module is not a StableHLO portable artifact (MLIR bytecode)");
  reader->version = read_varint(in);
  reader->code->producer = str_cut(&in->rest, '\0');
  TRY(check(in, "header"));
  REQUIRE_OR(UNIMPLEMENTED, reader->version <= NEWEST_FORMAT,
             "The module has version %ju of MLIR's bytecode, and the newest that is supported is %d",
             reader->version, NEWEST_FORMAT);
  return OK;
}

Status *bytecode_read(Str bytes, Bytecode *code) {
  SCOPED(reader_free) Reader reader = {.code = code, .start = bytes.data};
  Input in = {bytes}, sections[SECTION_COUNT] = {0};
  TRY(read_header(&reader, &in));
  while (in.rest.size) {
    Section id;
    Input section = read_section(&reader, &in, &id);
    sections[id] = section;
  }
  TRY(check(&in, "sections"));
  TRY(read_strings(code, sections[STRINGS]));
  TRY(read_dialects(&reader, sections[DIALECTS]));
  TRY(read_entries(&reader, sections[ENTRY_SIZES], sections[ENTRIES]));
  TRY(read_properties(&reader, sections[PROPERTY_LISTS]));
  return read_block(&reader, &sections[OPERATIONS], &(Numbering){0}, 0, &code->top);
}
