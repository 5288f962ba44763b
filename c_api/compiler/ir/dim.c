// Arithmetic on dimensions, kept in a normal form so that equal ones mostly look equal.
#include <inttypes.h>

#include "compiler/ir/polynomial.h"

enum { GUESSED_SIZE = 32, DEEPEST_PRINTED = 4 };

Dim dim_symbol(DimTable *table, Symbol symbol, int64_t sample) {
  bool is_late = symbol.kind == SYMBOL_LATE;
  return atom_add(table, &(Atom){.is_symbol = true,
                                 .symbol = symbol,
                                 .sample = is_late ? GUESSED_SIZE : sample,
                                 .bounds = {0, is_late ? INT64_MAX : INT32_MAX},
                                 .is_late = is_late});
}

// --- Bounds ---

static Bounds intersect(Bounds a, Bounds b) { return (Bounds){MAX(a.low, b.low), MIN(a.high, b.high)}; }

// Every operation is monotonic in each operand, as long as a divisor is positive.
static Bounds bounds_of(SizeOp op, Bounds a, Bounds b) {
  if (op == SIZE_FLOOR_DIVIDE && b.low <= 0) return ANY_BOUNDS;
  Bounds result = {INT64_MAX, -INT64_MAX};
  for (int corner = 0; corner < 4; corner++) {
    int64_t value = size_apply(op, corner & 1 ? a.high : a.low, corner & 2 ? b.high : b.low);
    result = (Bounds){MIN(result.low, value), MAX(result.high, value)};
  }
  // A saturated end stands for no bound, and stays so.
  if (op == SIZE_ADD && MIN(a.low, b.low) == -INT64_MAX) result.low = -INT64_MAX;
  if (op == SIZE_ADD && MAX(a.high, b.high) == INT64_MAX) result.high = INT64_MAX;
  return result;
}

static Bounds exactly(int64_t value) { return (Bounds){value, value}; }

Bounds dim_bounds(Dim dim) {
  dim = dim_resolve(dim);
  if (!dim.sum) return exactly(dim.constant);
  const Sum *unit = dim.sum->unit;
  Bounds total = {0};
  for (const Term *term = unit->terms; term < unit->terms + unit->count; term++) {
    Bounds product = exactly(term->coefficient);
    for (int f = 0; f < MAX_DEGREE && term->factors[f]; f++) {
      const Atom *atom = term->factors[f];
      product = bounds_of(SIZE_MULTIPLY, product, intersect(atom->bounds, atom->alone->assumed));
    }
    total = bounds_of(SIZE_ADD, total, product);
  }
  total = bounds_of(SIZE_MULTIPLY, intersect(total, unit->assumed), exactly(dim.sum->scale));
  return bounds_of(SIZE_ADD, total, exactly(dim.constant));
}

// --- Arithmetic ---

static DimTable *table_of(Dim a, Dim b) { return (a.sum ? a.sum : b.sum)->table; }

static Dim operation(SizeOp op, Dim a, Dim b) {
  if (!a.sum && !b.sum) return DIM(size_apply(op, a.constant, b.constant));
  DimTable *table = table_of(a, b);
  Dim key[] = {DIM(op), a, b};
  Sum *known = map_get(&table->atoms, (Str){(const char *)key, sizeof key});
  if (known) return (Dim){.sum = known};
  Dim made = atom_add(table, &(Atom){.op = op,
                                     .left = a,
                                     .right = b,
                                     .sample = size_apply(op, dim_sample(a), dim_sample(b)),
                                     .bounds = bounds_of(op, dim_bounds(a), dim_bounds(b)),
                                     .is_late = dim_is_late(a) || dim_is_late(b)});
  const char *kept = arena_copy(&table->arena, key, sizeof key);
  table->failed |= !made.sum || !kept || !map_put(&table->atoms, (Str){kept, sizeof key}, made.sum);
  return made;
}

Dim dim_plus(Dim a, Dim b) {
  a = dim_resolve(a);
  b = dim_resolve(b);
  if (!a.sum && !b.sum) return operation(SIZE_ADD, a, b);
  Polynomial sum = polynomial_of(a);
  polynomial_add(&sum, &(Term){1}, b);
  return sum.overflows ? operation(SIZE_ADD, a, b) : polynomial_intern(table_of(a, b), &sum);
}

Dim dim_minus(Dim a, Dim b) { return dim_plus(a, dim_times(b, DIM(-1))); }

Dim dim_times(Dim a, Dim b) {
  a = dim_resolve(a);
  b = dim_resolve(b);
  if (!a.sum && !b.sum) return operation(SIZE_MULTIPLY, a, b);
  if (!a.sum && a.constant == 1) return b;
  if (!b.sum && b.constant == 1) return a;
  Polynomial left = polynomial_of(a), product = {.overflows = left.overflows};
  for (int i = 0; i < left.count; i++) polynomial_add(&product, &left.terms[i], b);
  return product.overflows ? operation(SIZE_MULTIPLY, a, b) : polynomial_intern(table_of(a, b), &product);
}

// Long division, by the leading terms.
bool dim_divide_exactly(Dim a, Dim b, Dim *quotient) {
  a = dim_resolve(a);
  b = dim_resolve(b);
  if (dim_is(b, 0)) return false;
  if (!a.sum && !b.sum) {
    *quotient = DIM(size_floor_divide(a.constant, b.constant));
    return size_multiply(quotient->constant, b.constant) == a.constant;
  }
  Polynomial rest = polynomial_of(a), result = {0};
  Term divisor = b.sum ? b.sum->terms[0] : (Term){b.constant};
  for (int turn = 0; rest.count; turn++) {
    Term part;
    if (turn == MAX_TERMS || rest.overflows || !term_divide(&rest.terms[0], &divisor, &part)) return false;
    polynomial_add(&result, &part, DIM(1));
    part.coefficient = -part.coefficient;
    polynomial_add(&rest, &part, b);
  }
  *quotient = polynomial_intern(table_of(a, b), &result);
  return !rest.overflows && !result.overflows;
}

// Takes out the multiples of the divisor, so that (2n + 5) / 2 is n + 2.
static Dim divide_by_number(Dim a, int64_t divisor) {
  Polynomial whole = {0}, rest = {0};
  for (int i = 0; i < a.sum->count; i++) {
    Term term = a.sum->terms[i];
    bool divides = term.coefficient % divisor == 0;
    if (divides) term.coefficient /= divisor;
    polynomial_add(divides ? &whole : &rest, &term, DIM(1));
  }
  int64_t carried = size_floor_divide(a.constant, divisor);
  Dim quotient = dim_plus(polynomial_intern(a.sum->table, &whole), DIM(carried));
  Dim remainder = dim_plus(polynomial_intern(a.sum->table, &rest), DIM(a.constant - carried * divisor));
  Bounds bounds = dim_bounds(remainder);
  if (bounds.low >= 0 && bounds.high < divisor) return quotient;
  // (x / m + r) / d = (x + r m) / (m d), which keeps a stack of strided layers flat.
  const Atom *inner = dim_lone_atom(remainder);
  if (inner && !inner->is_symbol && inner->op == SIZE_FLOOR_DIVIDE && dim_static(inner->right) > 0 &&
      size_multiply(inner->right.constant, divisor) <= INT32_MAX) {
    Dim merged = dim_plus(inner->left, dim_times(DIM(remainder.constant), inner->right));
    return dim_plus(quotient, dim_floor_divide(merged, DIM(inner->right.constant * divisor)));
  }
  return dim_plus(quotient, operation(SIZE_FLOOR_DIVIDE, remainder, DIM(divisor)));
}

Dim dim_floor_divide(Dim a, Dim b) {
  a = dim_resolve(a);
  b = dim_resolve(b);
  if (a.sum && !b.sum && b.constant > 0) return divide_by_number(a, b.constant);
  Dim quotient;
  if (dim_bounds(b).low > 0 && dim_divide_exactly(a, b, &quotient)) return quotient;
  return operation(SIZE_FLOOR_DIVIDE, a, b);
}

Dim dim_ceil_divide(Dim a, int64_t b) { return dim_floor_divide(dim_plus(a, DIM(b - 1)), DIM(b)); }

static Dim extremum(SizeOp op, Dim a, Dim b) {
  Bounds difference = dim_bounds(dim_minus(a, b));
  if (difference.low >= 0) return op == SIZE_MIN ? b : a;
  if (difference.high <= 0) return op == SIZE_MIN ? a : b;
  return operation(op, dim_resolve(a), dim_resolve(b));
}

Dim dim_min(Dim a, Dim b) { return extremum(SIZE_MIN, a, b); }
Dim dim_max(Dim a, Dim b) { return extremum(SIZE_MAX_OF, a, b); }

// --- Replaced symbols ---

static Dim resolve_atom(const Atom *atom) {
  static Dim (*const operations[])(Dim, Dim) = {[SIZE_ADD] = dim_plus,
                                                [SIZE_MULTIPLY] = dim_times,
                                                [SIZE_FLOOR_DIVIDE] = dim_floor_divide,
                                                [SIZE_MIN] = dim_min,
                                                [SIZE_MAX_OF] = dim_max};
  if (atom->is_replaced) return dim_resolve(atom->replacement);
  if (atom->is_symbol) return (Dim){.sum = atom->alone};
  Dim left = dim_resolve(atom->left), right = dim_resolve(atom->right);
  if (left.sum == atom->left.sum && right.sum == atom->right.sum) return (Dim){.sum = atom->alone};
  return operations[atom->op](left, right);
}

static void resolve_sum(Sum *sum) {
  Dim factors[MAX_TERMS][MAX_DEGREE];
  bool changes = false;
  for (int i = 0; i < sum->count; i++)
    for (int f = 0; f < MAX_DEGREE && sum->terms[i].factors[f]; f++) {
      factors[i][f] = resolve_atom(sum->terms[i].factors[f]);
      changes |= factors[i][f].sum != sum->terms[i].factors[f]->alone;
    }
  Dim total = changes ? DIM(0) : (Dim){.sum = sum};
  for (int i = 0; changes && i < sum->count; i++) {
    Dim product = DIM(sum->terms[i].coefficient);
    for (int f = 0; f < MAX_DEGREE && sum->terms[i].factors[f]; f++)
      product = dim_times(product, factors[i][f]);
    total = dim_plus(total, product);
  }
  sum->resolved = total;
  sum->generation = sum->table->generation;
}

Dim dim_resolve(Dim dim) {
  if (!dim.sum) return dim;
  if (dim.sum->generation != dim.sum->table->generation) resolve_sum(dim.sum);
  return (Dim){size_add(dim.constant, dim.sum->resolved.constant), dim.sum->resolved.sum};
}

bool dim_same(Dim a, Dim b) {
  a = dim_resolve(a);
  b = dim_resolve(b);
  return a.constant == b.constant && a.sum == b.sum;
}

bool dim_is_late(Dim dim) { return dim.sum && dim.sum->is_late; }
int64_t dim_sample(Dim dim) { return dim.sum ? size_add(dim.constant, dim.sum->sample) : dim.constant; }
int dim_cost(Dim dim) { return dim.sum ? dim.sum->cost : 0; }

// --- Guards ---

// Records that a resolved, early dimension is not negative.
static void guard(Dim dim) {
  if (dim_bounds(dim).low >= 0) return;
  Sum *unit = dim.sum->unit;
  int64_t scale = dim.sum->scale;
  if (scale > 0)
    unit->assumed.low = MAX(unit->assumed.low, -size_floor_divide(dim.constant, scale));
  else
    unit->assumed.high = MIN(unit->assumed.high, size_floor_divide(dim.constant, -scale));
  if (!unit->is_guarded) unit->table->failed |= !VEC_PUSH(&unit->table->guards, unit);
  unit->is_guarded = true;
}

bool dim_assume_at_least(Dim a, Dim b) {
  if (!a.sum && !b.sum) return a.constant >= b.constant;
  Dim excess = dim_minus(a, b);
  if (dim_bounds(excess).low >= 0) return true;
  if (dim_is_late(excess) || dim_sample(excess) < 0) return false;
  guard(excess);
  return true;
}

// If the newest atom of a sum that is zero is a symbol that stands alone, the others can say what it is.
// Replacing only newer by older leaves no cycle.
static void solve(Dim zero) {
  const Sum *unit = zero.sum->unit;
  const Term *newest = unit->terms;
  for (const Term *term = unit->terms; term < unit->terms + unit->count; term++)
    if (term->factors[0]->id > newest->factors[0]->id) newest = term;
  Atom *atom = newest->factors[0];
  if (!atom->is_symbol || newest->factors[1]) return;
  Dim rest =
      dim_minus(zero, dim_times((Dim){.sum = atom->alone}, DIM(newest->coefficient * zero.sum->scale)));
  if (!dim_divide_exactly(rest, DIM(-newest->coefficient * zero.sum->scale), &atom->replacement)) return;
  atom->is_replaced = true;
  unit->table->generation++;
}

bool dim_assume_equal(Dim a, Dim b) {
  if (dim_same(a, b)) return true;
  Dim difference = dim_minus(a, b);
  if (!difference.sum || dim_is_late(difference) || dim_sample(difference)) return false;
  guard(difference);
  guard(dim_times(difference, DIM(-1)));
  solve(difference);
  return true;
}

// --- Walking and printing ---

void dim_visit_late(Dim dim, void (*visit)(const Symbol *symbol, void *context), void *context) {
  for (int i = 0; dim_is_late(dim) && i < dim.sum->count; i++)
    for (int f = 0; f < MAX_DEGREE && dim.sum->terms[i].factors[f]; f++) {
      const Atom *atom = dim.sum->terms[i].factors[f];
      if (atom->is_symbol && atom->is_late) visit(&atom->symbol, context);
      dim_visit_late(atom->left, visit, context);
      dim_visit_late(atom->right, visit, context);
    }
}

static void print(Dim dim, int depth, StrBuilder *text);

static void print_atom(const Atom *atom, int depth, StrBuilder *text) {
  static const char *const names[] = {"add", "mul", "div", "min", "max"};
  if (atom->is_symbol || depth == DEEPEST_PRINTED) {
    builder_format(text, "%c%d", atom->is_late ? 'n' : 's', atom->id);
    return;
  }
  builder_format(text, "%s(", names[atom->op]);
  print(atom->left, depth + 1, text);
  builder_add_char(text, ',');
  print(atom->right, depth + 1, text);
  builder_add_char(text, ')');
}

static void print(Dim dim, int depth, StrBuilder *text) {
  for (int i = 0; dim.sum && i < dim.sum->count; i++) {
    const Term *term = &dim.sum->terms[i];
    if (i && term->coefficient > 0) builder_add_char(text, '+');
    if (term->coefficient == -1)
      builder_add_char(text, '-');
    else if (term->coefficient != 1)
      builder_format(text, "%" PRId64 "*", term->coefficient);
    for (int f = MAX_DEGREE - 1; f >= 0; f--) {
      if (!term->factors[f]) continue;
      print_atom(term->factors[f], depth, text);
      if (f) builder_add_char(text, '*');
    }
  }
  if (dim.sum && dim.constant > 0) builder_add_char(text, '+');
  if (!dim.sum || dim.constant) builder_format(text, "%" PRId64, dim.constant);
}

void dim_print(Dim dim, StrBuilder *text) { print(dim, 0, text); }

void dim_print_guards(const DimTable *table, StrBuilder *text) {
  VEC_EACH (guarded, &table->guards) {
    Bounds assumed = (*guarded)->assumed;
    builder_add_text(text, "guard ");
    if (assumed.low != assumed.high && assumed.low != -INT64_MAX)
      builder_format(text, "%" PRId64 " <= ", assumed.low);
    dim_print((Dim){.sum = *guarded}, text);
    if (assumed.high != INT64_MAX)
      builder_format(text, " %s %" PRId64, assumed.low == assumed.high ? "==" : "<=", assumed.high);
    builder_add_char(text, '\n');
  }
}

// --- Shapes ---

Dims dims_of_shape(const Shape *shape) {
  Dims dims = {shape->rank};
  for (int axis = 0; axis < shape->rank; axis++) dims.at[axis] = DIM(shape->dims[axis]);
  return dims;
}

Shape dims_static(const Dims *dims) {
  Shape shape = {dims->rank};
  for (int axis = 0; axis < dims->rank; axis++) shape.dims[axis] = MAX(UNKNOWN, dim_static(dims->at[axis]));
  return shape;
}

bool dims_same(const Dims *a, const Dims *b) {
  for (int axis = 0; a != b && axis < MIN(a->rank, b->rank); axis++)
    if (!dim_same(a->at[axis], b->at[axis])) return false;
  return a->rank == b->rank;
}

bool dims_are_late(const Dims *dims) {
  for (int axis = 0; axis < dims->rank; axis++)
    if (dim_is_late(dims->at[axis])) return true;
  return dims->rank == UNKNOWN;
}

Dim dims_product(const Dims *dims, int begin, int end) {
  Dim product = DIM(1);
  for (int axis = begin; axis < end; axis++) product = dim_times(product, dims->at[axis]);
  return product;
}

void dims_insert(Dims *dims, int axis, Dim dim) {
  memmove(dims->at + axis + 1, dims->at + axis, (size_t)(dims->rank - axis) * sizeof dim);
  dims->at[axis] = dim;
  dims->rank++;
}

void dims_remove(Dims *dims, int axis) {
  if (axis >= dims->rank) return;
  dims->rank--;
  memmove(dims->at + axis, dims->at + axis + 1, (size_t)(dims->rank - axis) * sizeof(Dim));
}
