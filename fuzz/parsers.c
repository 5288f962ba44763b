// The targets that call a parser directly. The first byte of an input chooses among its uses.
#include <stdio.h>

#include "core/checkpoint/checkpoint.h"
#include "core/op/attr_proto.h"
#include "core/op/op_registry.h"
#include "core/op/op_spec.h"
#include "fuzz.h"

// seeds.py relies on the order of the first five.
static const PbType *(*const types[])(void) = {
    pb_GraphDef, pb_SavedModel, pb_TensorProto, pb_AttrValue, pb_OpDef,
#define ENUMERATION(Name, ...)
#define MESSAGE(Name, ...) pb_##Name,
#include "proto/each_message.inc"
};

static unsigned take_choice(Str *input) {
  if (!input->size) return 0;
  input->size--;
  return (uint8_t)*input->data++;
}

static Status *recode(const PbType *type, Str bytes, StrBuilder *out) {
  SCOPED(arena_free) Arena arena = {0};
  void *message = arena_alloc(&arena, 1, type->size);
  TRY_ALLOC(message);
  TRY(pb_decode(type, bytes, &arena, message));
  pb_encode(type, message, out);
  TRY_ALLOC(!out->failed);
  return OK;
}

static void check_signature(const PbOpDef *proto) {
  SCOPED(signature_free) Signature signature = {0};
  status_free(signature_from_proto(proto, &signature));
}

// What the library makes of the messages that it turns into values.
static void use_message(const PbType *type, Str bytes) {
  SCOPED(builder_free) StrBuilder out = {0};
  SCOPED(arena_free) Arena arena = {0};
  SCOPED(tensor_release) Tensor tensor = {0};
  SCOPED(attr_release_scoped) const Attr *attr = NULL;
  PbOpDef op = {0};
  if (type == pb_TensorProto() && succeeded(tensor_decode(bytes, &tensor)))
    status_free(tensor_encode(&tensor, &out));
  if (type == pb_AttrValue() && succeeded(attr_decode(str_of("a"), bytes, &attr))) {
    attr_describe(attr, &out);
    status_free(attr_encode(attr, &out));
  }
  if (type == pb_OpDef() && succeeded(PB_DECODE(OpDef, bytes, &arena, &op))) check_signature(&op);
}

// What we write, we read back and write the same.
static void check_message(const PbType *type, Str bytes) {
  SCOPED(builder_free) StrBuilder once = {0};
  SCOPED(builder_free) StrBuilder twice = {0};
  SCOPED(builder_free) StrBuilder text = {0};
  if (!succeeded(recode(type, bytes, &once))) return;
  if (unless_out_of_memory(recode(type, builder_str(&once), &twice)))
    EXPECT(str_equal(builder_str(&once), builder_str(&twice)));
  status_free(pb_to_text(type, bytes, bytes.size % 2, &text));
  use_message(type, bytes);
}

void fuzz_wire(Str input) {
  const PbType *type = types[take_choice(&input) % COUNT_OF(types)]();
  check_message(type, input);
}

void fuzz_text(Str input) {
  const PbType *type = types[take_choice(&input) % COUNT_OF(types)]();
  SCOPED(builder_free) StrBuilder wire = {0};
  if (succeeded(pb_from_text(type, input, &wire))) check_message(type, builder_str(&wire));
}

// Lines that each declare an attr, an input or an output; or else a line of the list of signatures.
static Status *read_specs(Str input, Arena *arena, PbOpDef *op) {
  if (take_choice(&input) == 'L') return op_spec_read_line(input, arena, op);
  for (op->name = str_of("Fuzzed"); input.size;) {
    Str line = str_cut(&input, '\n');
    unsigned kind = take_choice(&line);
    TRY_ALLOC(line.data = arena_copy(arena, line.data, line.size));  // So that a read past its end is seen.
    TRY(kind == 'a' ? op_spec_add_attr(op, line, arena) : op_spec_add_arg(op, kind == 'i', line, arena));
  }
  return OK;
}

void fuzz_op_spec(Str input) {
  SCOPED(arena_free) Arena arena = {0};
  PbOpDef op = {0};
  if (succeeded(read_specs(input, &arena, &op))) check_signature(&op);
}

void write_whole(const char *path, Str contents) {
  FILE *file = fopen(path, "wb");
  EXPECT(file && fwrite(contents.data, 1, contents.size, file) == contents.size && fclose(file) == 0);
}

static void read_tensor(Checkpoint *checkpoint, Str name, Str slice) {
  SCOPED(tensor_release) Tensor described = {0};
  SCOPED(tensor_release) Tensor tensor = {0};
  status_free(checkpoint_describe(checkpoint, name, &described));
  status_free(checkpoint_read(checkpoint, &(TensorKey){name, slice}, &tensor, 1, 1));
}

static void read_tensors(Checkpoint *checkpoint, Str slice) {
  for (size_t i = checkpoint->first_tensor; i < checkpoint->rows.count; i++) {
    read_tensor(checkpoint, checkpoint->rows.items[i].key, str_of(""));
    read_tensor(checkpoint, checkpoint->rows.items[i].key, slice);
  }
}

// A line with a slice to ask for, the size of the data in two bytes, the data, and the index.
void fuzz_checkpoint(Str input) {
  Str slice = str_cut(&input, '\n');
  size_t size = take_choice(&input);
  size += take_choice(&input) << 8;
  size = MIN(size, input.size);
  write_whole("fuzzed.data-00000-of-00001", str_slice(input, 0, size));
  write_whole("fuzzed.index", str_slice(input, size, input.size));
  SCOPED(checkpoint_close) Checkpoint checkpoint = {0};
  if (succeeded(checkpoint_open(&checkpoint, "fuzzed"))) read_tensors(&checkpoint, slice);
}

// A line with a slice to ask for, and the file.
void fuzz_checkpoint_v1(Str input) {
  Str slice = str_cut(&input, '\n');
  write_whole("fuzzed", input);
  SCOPED(checkpoint_close) Checkpoint checkpoint = {0};
  if (succeeded(checkpoint_open_version1(&checkpoint, "fuzzed"))) read_tensors(&checkpoint, slice);
}
