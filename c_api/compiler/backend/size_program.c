// Compiling dimensions. An early one is worked out once for a request, and a late one by each step that needs
// it.
#include "compiler/backend/lowering.h"
#include "compiler/ir/polynomial.h"

static Size new_places(Lowering *lowering, size_t count) {
  SizeTable *table = &lowering->plan->sizes;
  Size first = (Size)table->initial.count;
  for (size_t i = 0; i < count; i++)
    if (!VEC_PUSH(&table->initial, 0)) return module_note(lowering->module, out_of_memory());
  return first;
}

static Size add_number(Lowering *lowering, int64_t number) {
  typedef struct Known {
    int64_t number;
    Size size;
  } Known;
  Known *known = map_get(&lowering->numbers, (Str){(const char *)&number, sizeof number});
  if (known) return known->size;
  known = module_copy(lowering->module, &(Known){number, new_places(lowering, 1)}, sizeof *known);
  if (!known || !map_put(&lowering->numbers, (Str){(const char *)&known->number, sizeof number}, known))
    return module_note(lowering->module, out_of_memory());
  lowering->plan->sizes.initial.items[known->size] = number;
  return known->size;
}

static Size add_step(Lowering *lowering, SizeStep step, bool is_late, size_t num_results) {
  step.result = new_places(lowering, num_results);
  bool is_added =
      is_late ? VEC_PUSH(&lowering->late_sizes, step) : VEC_PUSH(&lowering->plan->sizes.early, step);
  if (!is_added) module_note(lowering->module, out_of_memory());
  return step.result;
}

static Size compute(Lowering *lowering, SizeOp op, Size left, Size right, bool is_late) {
  return add_step(lowering, (SizeStep){.op = op, .left = left, .right = right}, is_late, 1);
}

static QueriedOperand queried_operand(Lowering *lowering, const Value *value) {
  QueriedOperand operand = {.tensor = {value->dtype, .shape = dims_static(value->shape)}};
  if (value->constant) {
    tensor_share(&operand.tensor, value->constant);
    return operand;
  }
  operand.dims = new_sizes(lowering, value->shape->at, ir_rank(value));
  if (value->elements) operand.elements = new_sizes(lowering, value->elements, tensor_count(&operand.tensor));
  return operand;
}

static Size add_query(Lowering *lowering, ShapeQuery *source) {
  if (source->first_size) return source->first_size - 1;
  const Instr *instr = source->instr;
  SizeTable *table = &lowering->plan->sizes;
  Tensor *samples = PLAN_NEW(lowering, Tensor, instr->num_results);
  QueriedOperand *operands = PLAN_NEW(lowering, QueriedOperand, source->num_operands);
  Query query = {.op = instr->opaque.op,
                 .operands = operands,
                 .samples = samples,
                 .num_operands = source->num_operands,
                 .num_results = instr->num_results};
  int number = (int)table->queries.count;
  if (!samples || !operands || !VEC_PUSH(&table->queries, query))
    return module_note(lowering->module, out_of_memory());
  module_note(lowering->module, attrs_put_all(&table->queries.items[number].attrs, instr->opaque.attrs));
  for (int i = 0; i < instr->num_results; i++)
    samples[i] = (Tensor){instr->results[i]->dtype, .shape = source->samples[i]};
  for (int i = 0; i < source->num_operands; i++) operands[i] = queried_operand(lowering, source->operands[i]);
  SizeStep step = {.kind = SIZE_QUERIED, .left = number};
  source->first_size = 1 + add_step(lowering, step, false, (size_t)instr->num_results * MAX_RANK);
  return source->first_size - 1;
}

static Size add_symbol(Lowering *lowering, const Symbol *symbol) {
  if (symbol->kind == SYMBOL_QUERY)
    return add_query(lowering, symbol->source) + MAX_RANK * symbol->index + symbol->axis;
  if (symbol->kind == SYMBOL_ARGUMENT)
    return add_step(lowering,
                    (SizeStep){.kind = SIZE_OF_ARGUMENT, .left = symbol->index, .right = symbol->axis}, false,
                    1);
  require_value(lowering, symbol->source);
  return new_places(lowering, 1);
}

static Size add_unresolved(Lowering *lowering, Dim dim);

static Size add_atom(Lowering *lowering, Atom *atom) {
  if (atom->size) return atom->size - 1;
  Size size;
  if (atom->is_symbol) {
    size = add_symbol(lowering, &atom->symbol);
  } else {
    Size left = add_unresolved(lowering, atom->left), right = add_unresolved(lowering, atom->right);
    size = compute(lowering, atom->op, left, right, atom->is_late);
  }
  if (atom->is_symbol || !atom->is_late) atom->size = size + 1;
  return size;
}

static Size add_term(Lowering *lowering, const Term *term, bool is_late) {
  Size product = add_atom(lowering, term->factors[0]);
  for (int f = 1; f < MAX_DEGREE && term->factors[f]; f++)
    product = compute(lowering, SIZE_MULTIPLY, product, add_atom(lowering, term->factors[f]), is_late);
  if (term->coefficient == 1) return product;
  return compute(lowering, SIZE_MULTIPLY, product, add_number(lowering, term->coefficient), is_late);
}

static Size add_sum(Lowering *lowering, Sum *sum) {
  if (sum->size) return sum->size - 1;
  Size total = add_term(lowering, &sum->terms[0], sum->is_late);
  for (int i = 1; i < sum->count; i++)
    total =
        compute(lowering, SIZE_ADD, total, add_term(lowering, &sum->terms[i], sum->is_late), sum->is_late);
  if (!sum->is_late) sum->size = total + 1;
  return total;
}

// A guard must see the symbols that it has made equal to others.
static Size add_unresolved(Lowering *lowering, Dim dim) {
  if (!dim.sum) return add_number(lowering, dim.constant);
  Size sum = add_sum(lowering, dim.sum);
  return dim.constant ? compute(lowering, SIZE_ADD, sum, add_number(lowering, dim.constant), dim.sum->is_late)
                      : sum;
}

Size add_size(Lowering *lowering, Dim dim) { return add_unresolved(lowering, dim_resolve(dim)); }

void add_sizes(Lowering *lowering, const Dim *dims, int count, Size *into) {
  for (int i = 0; i < count; i++) into[i] = add_size(lowering, dims[i]);
}

const Size *new_sizes(Lowering *lowering, const Dim *dims, int64_t count) {
  Size *sizes = PLAN_NEW(lowering, Size, MAX(0, count));
  if (sizes) add_sizes(lowering, dims, (int)count, sizes);
  return sizes;
}

void add_guards(Lowering *lowering) {
  VEC_EACH (guarded, &lowering->module->dims.guards) {
    Guard guard = {add_sum(lowering, *guarded), (*guarded)->assumed};
    if (!VEC_PUSH(&lowering->plan->sizes.guards, guard)) module_note(lowering->module, out_of_memory());
  }
}
