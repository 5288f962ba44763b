// Stacks of matrix products. Einsum reads and writes its matrices where they lie, so it takes in the
// transposes around a product; and two products with a softmax between them are attention.
#include <float.h>
#include <math.h>

#include "runtime/planner/rewrite.h"

enum { MOST_AXES = 6, FEWEST_QUERIES = 12 };

// A tensor with a letter for each axis.
typedef struct Term {
  Value *value;
  char labels[MOST_AXES + 1];
} Term;

typedef struct Contraction {
  Term terms[2], result;
} Contraction;

static const Shape *shape_of(const Term *term) { return &term->value->tensor.shape; }
static bool has(const Term *term, char label) { return strchr(term->labels, label); }

static bool read_labels(Str *equation, Term *term) {
  for (int axis = 0; axis < shape_of(term)->rank; axis++, equation->data++, equation->size--) {
    if (!equation->size || equation->data[0] < 'A' || has(term, equation->data[0])) return false;
    term->labels[axis] = equation->data[0];
  }
  size_t separator = str_starts_with(*equation, "->") ? 2 : str_starts_with(*equation, ",");
  equation->data += separator;
  equation->size -= separator;
  return separator || !equation->size;
}

static bool label_matrices(const Step *step, Contraction *c) {
  Term *terms[] = {&c->terms[0], &c->terms[1], &c->result};
  const char *ends[] = {attr_bool(step->attrs, "adj_x") ? "kr" : "rk",
                        attr_bool(step->attrs, "adj_y") ? "sk" : "ks", "rs"};
  int stack = shape_of(&c->result)->rank - 2;
  for (size_t i = 0; i < COUNT_OF(terms); i++) {
    if (shape_of(terms[i])->rank != stack + 2) return false;
    for (int axis = 0; axis < stack; axis++) {
      if (shape_of(terms[i])->dims[axis] != shape_of(&c->result)->dims[axis]) return false;
      terms[i]->labels[axis] = (char)('a' + axis);
    }
    memcpy(terms[i]->labels + stack, ends[i], 2);
  }
  return true;
}

static bool has_axes(const Value *value, int fewest) {
  const Shape *shape = &value->tensor.shape;
  return shape->rank >= fewest && shape->rank <= MOST_AXES && shape_count(shape) > 0;
}

// False for anything with an ellipsis, a diagonal or broadcasting. Accepts NULL.
static bool read_terms(const Step *step, int fewest_axes, Contraction *c) {
  bool is_einsum = step_is(step, "Einsum");
  if (!(is_einsum || step_is(step, "BatchMatMul") || step_is(step, "BatchMatMulV2")) ||
      step->num_inputs != 2 || step->rule != RULE_SETTLED || !has_axes(step->inputs[0], fewest_axes) ||
      !has_axes(step->inputs[1], fewest_axes) || !has_axes(step->outputs[0], fewest_axes))
    return false;
  *c = (Contraction){{{step->inputs[0]}, {step->inputs[1]}}, {step->outputs[0]}};
  if (!is_einsum) return label_matrices(step, c);
  Str equation = attr_str(step->attrs, "equation");
  return read_labels(&equation, &c->terms[0]) && read_labels(&equation, &c->terms[1]) &&
         read_labels(&equation, &c->result);
}

// For stacks of matrices.
static bool read_contraction(const Step *step, Contraction *c) { return read_terms(step, 3, c); }

// An Einsum of trailing axes with the leading axes of weights is a dense layer, and so can take a tail.
Status *fuse_projection(Fuser *fuser) {
  const Step *step = fuser->step;
  Contraction c;
  if (!step_is(step, "Einsum") || !read_terms(step, 2, &c) || !is_constant(step->inputs[1])) return OK;
  const char *left = c.terms[0].labels, *right = c.terms[1].labels, *result = c.result.labels;
  int kept = (int)strcspn(left, right), summed = (int)strlen(left) - kept;
  if (strncmp(left + kept, right, (size_t)summed) != 0 || strncmp(left, result, (size_t)kept) != 0 ||
      !text_equal(right + summed, result + kept))
    return OK;
  int64_t rows = shape_product(shape_of(&c.terms[0]), 0, kept);
  int64_t depth = shape_product(shape_of(&c.terms[1]), 0, summed);
  if (rows * depth != shape_count(shape_of(&c.terms[0]))) return OK;
  Tensor matrix = c.terms[1].value->tensor;
  matrix.shape = SHAPE(depth, tensor_count(&matrix) / depth);
  Value *operands[2] = {NULL, plan_new_constant(fuser->builder->plan, &matrix)}, *product;
  TRY_ALLOC(operands[1]);
  TRY(insert_reshape(fuser, c.terms[0].value, &SHAPE(rows, depth), &operands[0]));
  Draft draft;
  TRY(draft_new(fuser, "MatMul", NULL, operands, 2, &draft));
  TRY(insert(fuser, &draft, &product));
  return rewrite_as_view(fuser, product);
}

static bool is_reordering(const Step *step) {
  return step_is(step, "Transpose") && step->rule == RULE_SETTLED && is_constant(step->inputs[1]);
}

static int source_axis(const Step *transpose, int axis) {
  const Tensor *order = &transpose->inputs[1]->tensor;
  return (int)((tensor_int(order, axis) + tensor_count(order)) % tensor_count(order));
}

Status *fuse_transposes(Fuser *fuser) {
  const Step *step = fuser->step;
  Contraction c;
  bool follows = is_reordering(step) && step->inputs[0]->readers == 1, changes = follows;
  if (!read_contraction(follows ? source_of(fuser, step->inputs[0]) : step, &c)) return OK;
  Term result = c.result;
  for (int axis = 0; follows && result.labels[axis]; axis++)
    result.labels[axis] = c.result.labels[source_axis(step, axis)];
  for (Term *term = c.terms; term < c.terms + 2; term++) {
    const Step *transpose = made_only_by(fuser, term->value, "Transpose");
    if (!is_reordering(transpose)) continue;
    Term earlier = {transpose->inputs[0]};
    for (int axis = 0; term->labels[axis]; axis++)
      earlier.labels[source_axis(transpose, axis)] = term->labels[axis];
    *term = earlier;
    changes = true;
  }
  if (!changes) return OK;
  Draft draft;
  const char *equation = arena_format(&fuser->builder->scratch, "%s,%s->%s", c.terms[0].labels,
                                      c.terms[1].labels, result.labels);
  TRY_ALLOC(equation);
  TRY(draft_new(fuser, "Einsum", NULL, (Value *[]){c.terms[0].value, c.terms[1].value}, 2, &draft));
  TRY(attrs_set_string(draft.attrs, "equation", equation));
  return rewrite(fuser, &draft);
}

static int64_t size_along(const Term *term, char label) {
  return has(term, label) ? shape_of(term)->dims[strchr(term->labels, label) - term->labels] : 1;
}

static int64_t step_along(const Term *term, char label) {
  if (size_along(term, label) == 1) return 0;
  int axis = (int)(strchr(term->labels, label) - term->labels);
  return shape_product(shape_of(term), axis + 1, shape_of(term)->rank);
}

// The one label of the term that the other lacks, or 0.
static char own_label(const Term *term, const Term *other) {
  char own = 0;
  for (const char *label = term->labels; *label; label++) {
    if (has(other, *label)) continue;
    if (own) return 0;
    own = *label;
  }
  return own;
}

// What happens to the scores between their product and the softmax.
typedef struct Scoring {
  Contraction product;
  Value *mask;
  double scale;
} Scoring;

static bool read_scaled_product(const Fuser *fuser, Value *value, Scoring *scoring) {
  Product scaled = product_of(fuser, value);
  scoring->scale = scaled.coefficient;
  return scaled.count == 1 && scaled.factors[0]->readers == 1 &&
         read_contraction(source_of(fuser, scaled.factors[0]), &scoring->product);
}

static bool read_scoring(const Fuser *fuser, Value *logits, Scoring *scoring) {
  const Step *sum = made_only_by(fuser, logits, "Add");
  float shift;  // Some libraries add a tiny one, which a softmax does not notice.
  if (sum && scalar_of_value(sum->inputs[1], &shift) && fabsf(shift) < FLT_EPSILON &&
      shape_equal(&sum->inputs[0]->tensor.shape, &logits->tensor.shape)) {
    logits = sum->inputs[0];
    sum = made_only_by(fuser, logits, "Add");
  }
  scoring->mask = NULL;
  for (int i = 0; sum && i < 2; i++) {
    scoring->mask = sum->inputs[!i];
    if (sum->rule == RULE_SETTLED && shape_equal(&sum->inputs[i]->tensor.shape, &logits->tensor.shape) &&
        read_scaled_product(fuser, sum->inputs[i], scoring))
      return true;
  }
  return !sum && read_scaled_product(fuser, logits, scoring);
}

// One of the parts of core/op/fused.h. `scores` spells their axes as this part's product does.
typedef struct Part {
  Term term;
  const char *scores;
  char row, column;
} Part;

// Appends its steps, and tells whether the kernel can take them.
static bool add_steps(const Part *part, bool may_lie_across, int stack_rank, int64_t **steps) {
  int64_t row_step = step_along(&part->term, part->row), column_step = step_along(&part->term, part->column);
  *(*steps)++ = row_step;
  *(*steps)++ = column_step;
  for (int axis = 0; axis < stack_rank; axis++) *(*steps)++ = step_along(&part->term, part->scores[axis]);
  return column_step == 1 || (may_lie_across && row_step == 1 && column_step);
}

static Status *rewrite_as_attention(Fuser *fuser, const Scoring *scoring, const Term *weights,
                                    const Term *values, const Term *result) {
  const Term *scores = &scoring->product.result;
  const char *first = scores->labels, *second = weights->labels;
  int stack = shape_of(scores)->rank - 2;
  bool is_swapped = !has(&scoring->product.terms[0], first[stack]);
  const Term *queries = &scoring->product.terms[is_swapped], *keys = &scoring->product.terms[!is_swapped];
  char depth = own_label(queries, scores), width = own_label(values, weights);
  if (!depth || !width || own_label(keys, scores) != depth || own_label(result, weights) != width ||
      own_label(weights, result) != second[stack + 1] || has(queries, first[stack + 1]) ||
      has(keys, first[stack]) || has(values, second[stack]))
    return OK;
  int64_t sizes[ATTENTION_SIZES + MOST_AXES] = {size_along(scores, first[stack]), size_along(queries, depth),
                                                size_along(scores, first[stack + 1]),
                                                size_along(values, width)};
  memcpy(sizes + ATTENTION_SIZES, shape_of(scores)->dims, (size_t)stack * sizeof *sizes);
  Term mask = {scoring->mask ? scoring->mask : fuser->unused};
  if (scoring->mask)
    memcpy(mask.labels, first + stack + 2 - shape_of(&mask)->rank, (size_t)shape_of(&mask)->rank);
  Part parts[] = {{*queries, first, first[stack], depth},
                  {*keys, first, depth, first[stack + 1]},
                  {*values, second, second[stack + 1], width},
                  {mask, first, first[stack], first[stack + 1]},
                  {*result, second, second[stack], width}};
  int64_t steps[COUNT_OF(parts) * MOST_AXES], *end = steps;
  bool fits = sizes[0] >= FEWEST_QUERIES && size_along(keys, depth) == sizes[1] &&
              size_along(values, second[stack + 1]) == sizes[2];
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    fits &= add_steps(&parts[i], i == 1 || i == 2, stack, &end) || parts[i].term.value == fuser->unused;
  for (int axis = 0; axis < stack; axis++)
    fits &= size_along(result, second[axis]) == sizes[ATTENTION_SIZES + axis];
  if (!fits) return OK;
  Draft draft;
  TRY(draft_new(fuser, "_TFCAttention", NULL,
                (Value *[]){queries->value, keys->value, values->value, mask.value}, 4, &draft));
  TRY(attrs_set(draft.attrs, "dims", ATTR_INT, shape_of(result)->dims, shape_of(result)->rank));
  TRY(attrs_set(draft.attrs, "sizes", ATTR_INT, sizes, ATTENTION_SIZES + stack));
  TRY(attrs_set(draft.attrs, "steps", ATTR_INT, steps, end - steps));
  TRY(attrs_set_float(draft.attrs, "scale", (float)scoring->scale));
  return rewrite(fuser, &draft);
}

Status *fuse_attention(Fuser *fuser) {
  Contraction mixing;
  if (!read_contraction(fuser->step, &mixing)) return OK;
  for (int i = 0; i < 2; i++) {
    const Step *softmax = made_only_by(fuser, mixing.terms[i].value, "Softmax");
    Scoring scoring;
    if (softmax && read_scoring(fuser, softmax->inputs[0], &scoring))
      return rewrite_as_attention(fuser, &scoring, &mixing.terms[i], &mixing.terms[!i], &mixing.result);
  }
  return OK;
}
