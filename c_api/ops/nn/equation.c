#include "ops/nn/equation.h"

// The letters of one operand, and where among them the ellipsis is, if anywhere.
typedef struct Subscripts {
  int count, ellipsis;
  char letters[MAX_RANK];
} Subscripts;

static Status *read_subscripts(Str text, Subscripts *subscripts) {
  *subscripts = (Subscripts){.ellipsis = -1};
  while (text.size) {
    if (text.data[0] == '.') {
      REQUIRE(subscripts->ellipsis < 0 && str_consume(&text, "..."),
              "A period must be part of an operand's one ellipsis");
      subscripts->ellipsis = subscripts->count;
      continue;
    }
    REQUIRE(subscripts->count < MAX_RANK, "An operand has more than %d labels", MAX_RANK);
    subscripts->letters[subscripts->count++] = text.data[0];
    text = str_slice(text, 1, text.size);
  }
  return OK;
}

static Status *split(const OpContext *ctx, Str text, Subscripts *inputs, Subscripts *output) {
  const char *arrow = memmem(text.data, text.size, "->", 2);
  REQUIRE(arrow && !memmem(arrow + 2, (size_t)(text.data + text.size - arrow) - 2, "->", 2),
          "Expecting exactly one '->'");
  Str left = {text.data, (size_t)(arrow - text.data)};
  size_t operands = 1;
  for (size_t i = 0; i < left.size; i++) operands += left.data[i] == ',';
  REQUIRE(operands <= 2, "Expecting 1 or 2 inputs, but there are subscripts for %zu", operands);
  REQUIRE(operands == (size_t)ctx->num_inputs, "Expected %zu inputs but got: %d", operands, ctx->num_inputs);
  for (size_t i = 0; i < operands; i++) TRY(read_subscripts(str_cut(&left, ','), &inputs[i]));
  return read_subscripts(str_slice(text, (size_t)(arrow - text.data) + 2, text.size), output);
}

typedef struct Reader {
  Equation *equation;
  int broadcast_rank;  // Labels below this are the ellipsis's.
  char letters[MAX_LABELS];
} Reader;

static int find_letter(const Reader *reader, char letter) {
  int label = reader->broadcast_rank;
  while (label < reader->equation->label_count && reader->letters[label] != letter) label++;
  return label;
}

// The ellipsis stands for the last `spread` of the broadcast axes.
static void assign_labels(Reader *reader, const Subscripts *subscripts, int spread, Labels *labels) {
  labels->count = 0;
  for (int i = 0; i <= subscripts->count; i++) {
    for (int left = i == subscripts->ellipsis ? spread : 0; left > 0; left--)
      labels->items[labels->count++] = (uint8_t)(reader->broadcast_rank - left);
    if (i == subscripts->count) break;
    int label = find_letter(reader, subscripts->letters[i]);
    if (label == reader->equation->label_count) {
      reader->letters[label] = subscripts->letters[i];
      reader->equation->sizes[reader->equation->label_count++] = UNKNOWN;
    }
    labels->items[labels->count++] = (uint8_t)label;
  }
}

static Status *merge_sizes(const Reader *reader, const Labels *labels, const Shape *shape) {
  for (int axis = 0; axis < labels->count; axis++) {
    int64_t *size = &reader->equation->sizes[labels->items[axis]], dim = shape_dim(shape, axis);
    bool broadcasts = labels->items[axis] < reader->broadcast_rank;
    if (broadcasts && *size == 1)
      *size = dim;
    else if ((!broadcasts || dim != 1) && !succeeded(dim_merge(size, dim)))
      return fail(INVALID_ARGUMENT, "Expected dimension %jd at axis %d of the input shaped %s", *size, axis,
                  SHAPE_TEXT(shape));
  }
  return OK;
}

static Status *label_output(Reader *reader, const Subscripts *output) {
  REQUIRE(output->ellipsis >= 0 || !reader->broadcast_rank,
          "The output needs an ellipsis for the inputs' broadcast axes");
  REQUIRE(output->count + reader->broadcast_rank <= MAX_RANK, "The output has more than %d axes", MAX_RANK);
  for (int i = 0; i < output->count; i++)
    REQUIRE(find_letter(reader, output->letters[i]) < reader->equation->label_count,
            "No input has the label '%c'", output->letters[i]);
  assign_labels(reader, output, reader->broadcast_rank, &reader->equation->output);
  return OK;
}

static Status *apply(const OpContext *ctx, Str text, Equation *equation) {
  Subscripts inputs[2], output;
  TRY(split(ctx, text, inputs, &output));
  Reader reader = {equation};
  int spreads[2] = {0};
  equation->is_known = false;
  for (int i = 0; i < ctx->num_inputs; i++) {
    if (inputs[i].ellipsis < 0) {
      TRY(require_rank(ctx, i, inputs[i].count));
      continue;
    }
    TRY(require_rank_between(ctx, i, inputs[i].count, MAX_RANK));
    if (tensor_rank(IN(i)) == UNKNOWN) return OK;
    spreads[i] = tensor_rank(IN(i)) - inputs[i].count;
  }
  equation->is_known = true;
  reader.broadcast_rank = MAX(spreads[0], spreads[1]);
  equation->label_count = reader.broadcast_rank;
  equation->num_broadcast = reader.broadcast_rank;
  for (int label = 0; label < reader.broadcast_rank; label++) equation->sizes[label] = 1;
  for (int i = 0; i < ctx->num_inputs; i++) {
    assign_labels(&reader, &inputs[i], spreads[i], &equation->inputs[i]);
    TRY(merge_sizes(&reader, &equation->inputs[i], IN_SHAPE(i)));
  }
  return label_output(&reader, &output);
}

Status *equation_read(const OpContext *ctx, Equation *equation) {
  Str text = attr_str(ctx->attrs, "equation");
  Status *status = apply(ctx, text, equation);
  return status ? status_suffix(status, ", in the equation '%.*s'", STR_ARGS(text)) : OK;
}
