// The wire format, shown as protobuf's text format. Fields that the tables do not describe are left out.
#include <inttypes.h>

#include "base/number.h"
#include "proto/codec.h"

typedef struct Writer {
  StrBuilder *out;
  bool one_line;
  int depth;
} Writer;

void pb_escape(StrBuilder *out, Str bytes) {
  static const char special[] = "\n\r\t\"'\\", letters[] = "nrt\"'\\";
  for (size_t i = 0; i < bytes.size; i++) {
    uint8_t c = (uint8_t)bytes.data[i];
    const char *found = memchr(special, c, sizeof special - 1);
    if (found)
      builder_format(out, "\\%c", letters[found - special]);
    else if (c < ' ' || c > '~')
      builder_format(out, "\\%03o", c);
    else
      builder_add_char(out, (char)c);
  }
}

static void begin_line(Writer *writer, const char *name, const char *after) {
  builder_format(writer->out, "%*s%s%s", writer->one_line ? 0 : 2 * writer->depth, "", name, after);
}

static void end_line(Writer *writer) { builder_add_char(writer->out, writer->one_line ? ' ' : '\n'); }

static void write_number(Writer *writer, const PbField *field, uint64_t bits) {
  StrBuilder *out = writer->out;
  const char *name = field->kind == PB_ENUM ? pb_enum_name(field->type(), (int32_t)bits) : NULL;
  if (field->kind == PB_BOOL) name = bits ? "true" : "false";
  begin_line(writer, field->name, ": ");
  if (name)
    builder_add_text(out, name);
  else if (field->kind == PB_FLOAT)
    builder_add_float(out, *(float *)&bits);
  else if (field->kind == PB_DOUBLE)
    builder_add_double(out, *(double *)&bits);
  else if (field->kind == PB_UINT64 || field->kind == PB_FIXED64)
    builder_format(out, "%" PRIu64, bits);
  else
    builder_format(out, "%" PRId64, (int64_t)bits);
  end_line(writer);
}

static Status *write_fields(Writer *writer, const PbType *type, Str wire) {
  REQUIRE(writer->depth < PB_MAX_DEPTH, "%s is nested more than %d deep", type->name, PB_MAX_DEPTH);
  for (WireField value; wire_next(&wire, &value);) {
    const PbField *field = pb_field(type, value.number);
    if (!field) continue;
    if (field->kind < PB_BYTES) {
      if (value.type != WIRE_BYTES) write_number(writer, field, value.bits);
      for (uint64_t bits; wire_read_number(&value.bytes, pb_wire_type(field->kind), &bits);)
        write_number(writer, field, bits);
    } else if (field->kind == PB_BYTES) {
      begin_line(writer, field->name, ": \"");
      pb_escape(writer->out, value.bytes);
      builder_add_char(writer->out, '"');
      end_line(writer);
    } else if (field->type) {
      begin_line(writer, field->name, " {");
      end_line(writer);
      writer->depth++;
      TRY(write_fields(writer, field->type(), value.bytes));
      writer->depth--;
      begin_line(writer, "}", "");
      end_line(writer);
    }
  }
  REQUIRE(!wire.size, "Malformed %s", type->name);
  return OK;
}

Status *pb_to_text(const PbType *type, Str wire, bool one_line, StrBuilder *text) {
  size_t before = text->size;
  TRY(write_fields(&(Writer){text, one_line, 0}, type, wire));
  TRY_ALLOC(!text->failed);
  if (one_line && text->size > before) builder_truncate(text, text->size - 1);
  return OK;
}
