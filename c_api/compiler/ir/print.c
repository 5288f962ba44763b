// The IR as text.
//
//   %3: float[s0,16] = contract %0, weight<8,16> {  # dense/Relu
//     (%1: float[s0,16])
//     %2: float[s0,16] = relu %1
//     yield %2
//   }
#include <inttypes.h>

#include "compiler/ir/ir.h"

enum { MOST_PRINTED_ELEMENTS = 8 };

typedef struct Printer {
  StrBuilder *text;
  int mark, num_values;
} Printer;

const char *ir_opcode_name(const Instr *instr) {
#define OPCODE_NAME(name, text) text,
  static const char *const names[] = {EACH_OPCODE(OPCODE_NAME)};
  if (instr->opcode == IR_MAP) return map_op_table[instr->map].name;
  return instr->opcode == IR_OPAQUE ? instr->opaque.op->name : names[instr->opcode];
}

static void print_dims(const char *open, const Dim *dims, int64_t count, const char *close,
                       StrBuilder *text) {
  builder_add_text(text, open);
  for (int64_t i = 0; i < count; i++) {
    if (i) builder_add_char(text, ',');
    dim_print(dim_resolve(dims[i]), text);
  }
  builder_add_text(text, count == UNKNOWN ? "..." : "");
  builder_add_text(text, close);
}

static void print_ints(const char *name, const int64_t *values, int count, int64_t usual, StrBuilder *text) {
  bool is_usual = true;
  for (int i = 0; i < count; i++) is_usual &= values[i] == usual;
  if (is_usual) return;
  builder_format(text, " %s=[", name);
  for (int i = 0; i < count; i++) builder_format(text, "%s%" PRId64, i ? "," : "", values[i]);
  builder_add_char(text, ']');
}

static void print_axes(uint32_t mask, StrBuilder *text) {
  int64_t axes[MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (mask >> axis & 1) axes[count++] = axis;
  print_ints("axes", axes, count, UNKNOWN, text);
}

static void print_window(const Instr *instr, StrBuilder *text) {
  static const char *const poolings[] = {" max", " mean", " ieee_max", " sum"};
  const Windowing *window = instr->window;
  int count = ir_rank(ir_result(instr)) - 2;
  if (instr->opcode == IR_POOL) {
    builder_add_text(text, poolings[window->pooling]);
    if (window->counts_padding) builder_add_text(text, " with_zeros");
    print_ints("taps", window->taps, count, UNKNOWN, text);
  }
  print_ints("strides", window->strides, count, 1, text);
  print_ints("dilations", window->dilations, count, 1, text);
  print_dims(" before=[", window->before, count, "]", text);
  if (window->groups > 1) builder_format(text, " groups=%" PRId64, window->groups);
  if (window->is_transposed) builder_add_text(text, " transposed");
}

void ir_print_parameters(const Instr *instr, StrBuilder *text) {
  static const char *const reductions[] = {" sum", " mean", " product", " max", " min"};
  const Value *result = instr->num_results ? ir_result(instr) : NULL;
  int64_t order[MAX_RANK];
  switch (instr->opcode) {
    case IR_PERMUTE:
    case IR_ATTENTION:
      for (int axis = 0; axis < ir_rank(result); axis++) order[axis] = instr->order_of_axes[axis];
      print_ints("order", order, ir_rank(result), UNKNOWN, text);
      break;
    case IR_SLICE:
      print_dims(" starts=[", instr->slice.starts, ir_rank(result), "]", text);
      print_ints("steps", instr->slice.steps, ir_rank(result), 1, text);
      break;
    case IR_CONCAT:
    case IR_GATHER:
      builder_format(text, " axis=%d", instr->axis);
      break;
    case IR_PAD:
      print_ints("padding", instr->padding, 2 * ir_rank(result), 0, text);
      break;
    case IR_IOTA:
      print_dims(" start=", &instr->iota.start, 1, "", text);
      print_ints("step", &instr->iota.step, 1, 1, text);
      break;
    case IR_SIZES:
      print_dims(" [", result->elements, dim_static(dims_count(result->shape)), "]", text);
      break;
    case IR_REDUCE:
      builder_add_text(text, reductions[instr->reduce.op]);
      print_axes(instr->reduce.axes, text);
      break;
    case IR_NORM:
      print_axes(instr->norm.axes, text);
      builder_format(text, " epsilon=%.9g%s", instr->norm.epsilon, instr->norm.is_centred ? " centred" : "");
      if (instr->norm.groups > 1) builder_format(text, " groups=%" PRId64, instr->norm.groups);
      break;
    case IR_CONV:
    case IR_POOL:
      print_window(instr, text);
      break;
    case IR_SCAN:
      print_dims(" length=", &instr->loop.length, 1, "", text);
      break;
    default:
      break;
  }
}

static void print_constant(const Value *value, StrBuilder *text) {
  double number;
  int64_t count = dim_static(dims_count(value->shape));
  if (ir_is_number(value, &number))
    builder_format(text, "%g", number);
  else if (value->elements && count <= MOST_PRINTED_ELEMENTS)
    print_dims("[", value->elements, count, "]", text);
  else
    print_dims(value->weight ? "weight<" : "constant<", value->shape->at, ir_rank(value), ">", text);
}

// Values are numbered as they appear.
static void print_name(Printer *printer, Value *value) {
  if (ir_is_constant(value)) {
    print_constant(value, printer->text);
    return;
  }
  if (value->mark != printer->mark) value->id = printer->num_values++;
  value->mark = printer->mark;
  builder_format(printer->text, "%%%d", value->id);
}

static void print_definitions(Printer *printer, Value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    builder_add_text(printer->text, i ? ", " : "");
    print_name(printer, values[i]);
    builder_format(printer->text, ": %s", dtype_name(values[i]->dtype));
    print_dims("[", values[i]->shape->at, ir_rank(values[i]), "]", printer->text);
  }
}

static void print_region(Printer *printer, const Region *region, int depth);

void ir_print_name(const char *name, StrBuilder *text) {
  for (const char *at = name; *at; at++) builder_add_char(text, (unsigned char)*at < ' ' ? '?' : *at);
}

static void print_origin(const Instr *instr, StrBuilder *text) {
  if (instr->opcode == IR_YIELD) return;
  builder_add_text(text, "  # ");
  if (instr->is_int8) ir_print_name(instr->origin->scope, text);
  ir_print_name(instr->origin->name, text);
}

static void print_link(Printer *printer, const char *label, Value *value) {
  if (!value) return;
  builder_add_text(printer->text, label);
  print_name(printer, value);
}

static void print_instr(Printer *printer, const Instr *instr, int depth) {
  static const char *const joins[] = {"", " merged", " chained", " concurrent"};
  StrBuilder *text = printer->text;
  builder_format(text, "%*s", 2 * depth, "");
  print_definitions(printer, instr->results, instr->num_results);
  builder_format(text, "%s%s", instr->num_results ? " = " : "", ir_opcode_name(instr));
  for (int i = 0; i < instr->num_operands; i++) {
    builder_add_text(text, i ? ", " : " ");
    print_name(printer, ir_operand(instr, i));
  }
  ir_print_parameters(instr, text);
  builder_add_text(text, instr->is_int8 ? " int8" : "");
  builder_add_text(text, joins[instr->join]);
  print_link(printer, " into ", instr->destination);
  print_link(printer, " if=", instr->predicate.value);
  print_link(printer, " done=", instr->done);
  builder_add_text(text, instr->num_regions ? " {" : "");
  print_origin(instr, text);
  builder_add_char(text, '\n');
  for (int r = 0; r < instr->num_regions; r++) {
    print_region(printer, &instr->regions[r], depth + 1);
    builder_format(text, "%*s}%s\n", 2 * depth, "", r + 1 < instr->num_regions ? " {" : "");
  }
}

static void print_region(Printer *printer, const Region *region, int depth) {
  if (region->num_arguments) {
    builder_format(printer->text, "%*s(", 2 * depth, "");
    print_definitions(printer, region->arguments, region->num_arguments);
    builder_add_text(printer->text, ")\n");
  }
  for (const Instr *instr = region->first; instr; instr = instr->next) print_instr(printer, instr, depth);
}

void ir_print(Module *module, StrBuilder *text) {
  print_region(&(Printer){text, ir_new_mark(module)}, &module->body, 0);
  dim_print_guards(&module->dims, text);
}
