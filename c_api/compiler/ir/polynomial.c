// Arithmetic on polynomials, and interning them.
#include "compiler/ir/polynomial.h"

#include <stdlib.h>

enum { HIGHEST_COST = 1 << 20 };

static int degree(const Term *term) {
  int count = 0;
  while (count < MAX_DEGREE && term->factors[count]) count++;
  return count;
}

static int compare_factors(const Term *a, const Term *b) {
  if (degree(a) != degree(b)) return degree(a) - degree(b);
  for (int i = 0; i < degree(a); i++)
    if (a->factors[i] != b->factors[i]) return a->factors[i]->id - b->factors[i]->id;
  return 0;
}

static bool term_multiply(const Term *a, const Term *b, Term *product) {
  int count = degree(a) + degree(b);
  *product = (Term){0};
  if (count > MAX_DEGREE) return false;
  for (int at = 0, i = 0, j = 0; at < count; at++) {
    bool takes_a = j == degree(b) || (i < degree(a) && a->factors[i]->id > b->factors[j]->id);
    product->factors[at] = takes_a ? a->factors[i++] : b->factors[j++];
  }
  return CHECKED_MUL(a->coefficient, b->coefficient, &product->coefficient);
}

bool term_divide(const Term *a, const Term *b, Term *quotient) {
  if (a->coefficient % b->coefficient) return false;
  *quotient = (Term){a->coefficient / b->coefficient};
  int kept = 0, matched = 0;
  for (int i = 0; i < degree(a); i++) {
    if (matched < degree(b) && a->factors[i] == b->factors[matched])
      matched++;
    else
      quotient->factors[kept++] = a->factors[i];
  }
  return matched == degree(b);
}

static bool add_term(Polynomial *polynomial, const Term *term) {
  if (!term->coefficient) return true;
  Term *at = polynomial->terms, *end = at + polynomial->count;
  while (at < end && compare_factors(at, term) > 0) at++;
  if (at == end || compare_factors(at, term) != 0) {
    if (polynomial->count == MAX_TERMS) return false;
    memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
    *at = *term;
    polynomial->count++;
  } else if (!CHECKED_ADD(at->coefficient, term->coefficient, &at->coefficient)) {
    return false;
  } else if (!at->coefficient) {
    memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at);
    polynomial->count--;
    return true;
  }
  return at->coefficient != INT64_MIN;
}

void polynomial_add(Polynomial *polynomial, const Term *factor, Dim dim) {
  int count = dim.sum ? dim.sum->count : 0;
  for (int i = 0; i <= count && !polynomial->overflows; i++) {
    Term constant = {dim.constant}, product;
    polynomial->overflows = !term_multiply(factor, i < count ? &dim.sum->terms[i] : &constant, &product) ||
                            !add_term(polynomial, &product);
  }
}

Polynomial polynomial_of(Dim dim) {
  Polynomial polynomial = {0};
  polynomial_add(&polynomial, &(Term){1}, dim);
  return polynomial;
}

static int64_t common_factor(const Term *terms, int count) {
  int64_t factor = 0;
  for (int i = 0; i < count; i++)
    for (int64_t other = llabs(terms[i].coefficient); other;) {
      factor %= other;
      SWAP(factor, other);
    }
  return terms[0].coefficient < 0 ? -factor : factor;
}

static void describe(Sum *sum) {
  for (int i = 0; i < sum->count; i++) {
    const Term *term = &sum->terms[i];
    int64_t sample = term->coefficient;
    for (int f = 0; f < degree(term); f++) {
      sample = size_multiply(sample, term->factors[f]->sample);
      sum->is_late |= term->factors[f]->is_late;
      sum->cost = MIN(HIGHEST_COST, sum->cost + term->factors[f]->cost + 1);
    }
    sum->sample = size_add(sum->sample, sample);
  }
}

static Sum *intern_terms(DimTable *table, const Term *terms, int count) {
  size_t size = (size_t)count * sizeof *terms;
  Sum *sum = map_get(&table->sums, (Str){(const char *)terms, size});
  if (sum) return sum;
  int64_t scale = common_factor(terms, count);
  Term reduced[MAX_TERMS];
  for (int i = 0; i < count; i++) {
    reduced[i] = terms[i];
    reduced[i].coefficient /= scale;
  }
  Sum *unit = scale == 1 ? NULL : intern_terms(table, reduced, count);
  const Term *kept = arena_copy(&table->arena, terms, size);
  sum = ARENA_NEW(&table->arena, Sum, 1);
  if (table->failed || !kept || !sum || !map_put(&table->sums, (Str){(const char *)kept, size}, sum)) {
    table->failed = true;
    return NULL;
  }
  *sum = (Sum){.table = table,
               .terms = kept,
               .count = count,
               .unit = unit ? unit : sum,
               .scale = scale,
               .assumed = ANY_BOUNDS,
               .generation = -1};
  describe(sum);
  return sum;
}

Dim polynomial_intern(DimTable *table, const Polynomial *polynomial) {
  Dim dim = {0};
  int count = polynomial->count;
  if (count && !polynomial->terms[count - 1].factors[0])
    dim.constant = polynomial->terms[--count].coefficient;
  if (count) dim.sum = intern_terms(table, polynomial->terms, count);
  return dim;
}

Atom *dim_lone_atom(Dim dim) {
  Atom *first = dim.sum ? dim.sum->terms[0].factors[0] : NULL;
  return first && first->alone == dim.sum ? first : NULL;
}

Dim atom_add(DimTable *table, const Atom *atom) {
  Atom *made = arena_copy(&table->arena, atom, sizeof *atom);
  table->failed |= !made;
  if (!made) return DIM(1);
  made->id = table->num_atoms++;
  made->cost = atom->is_symbol ? 0 : MIN(HIGHEST_COST, 1 + dim_cost(atom->left) + dim_cost(atom->right));
  made->alone = intern_terms(table, &(Term){1, {made}}, 1);
  return (Dim){.sum = made->alone};
}

void dim_table_free(DimTable *table) {
  map_free(&table->sums);
  map_free(&table->atoms);
  vec_free(&table->guards);
  arena_free(&table->arena);
}
