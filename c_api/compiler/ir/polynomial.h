// What a Dim is made of. Only the files that implement dimensions, or compile them, need this.
#pragma once

#include "compiler/ir/dim.h"

enum { MAX_DEGREE = 4, MAX_TERMS = 16 };

// A symbol, or an operation that a polynomial cannot express or hold. Atoms are interned.
struct Atom {
  int id;
  bool is_symbol;
  Symbol symbol;
  SizeOp op;
  Dim left, right;

  int64_t sample;
  Bounds bounds;
  bool is_late;
  int cost;
  Sum *alone;  // The sum of just this atom.
  bool is_replaced;
  Dim replacement;
  int size;  // For the backend: one more than its place in the plan's table, or 0.
};

typedef struct Term {
  int64_t coefficient;
  Atom *factors[MAX_DEGREE];  // The newest first, then NULL.
} Term;

// Terms in descending graded order, none of them constant. Sums are interned.
struct Sum {
  DimTable *table;
  const Term *terms;
  int count;
  Sum *unit;  // This is `scale` times that, whose coefficients have no common factor and start positive.
  int64_t scale;

  int64_t sample;
  bool is_late;
  int cost;
  Bounds assumed;  // For a unit: what guards say.
  bool is_guarded;
  Dim resolved;
  int generation;  // The table's, when it was resolved.
  int size;        // As for an atom.
};

// The same with a constant term, while it is worked on.
typedef struct Polynomial {
  Term terms[MAX_TERMS];
  int count;
  bool overflows;  // It has too many terms or factors, or a coefficient does not fit.
} Polynomial;

Polynomial polynomial_of(Dim dim);
// polynomial += factor * dim
void polynomial_add(Polynomial *polynomial, const Term *factor, Dim dim);
Dim polynomial_intern(DimTable *table, const Polynomial *polynomial);
// The atom that the dimension consists of, but for its constant. Or NULL.
Atom *dim_lone_atom(Dim dim);
// Fills in what follows from the rest, and gives the atom's own dimension.
Dim atom_add(DimTable *table, const Atom *atom);
bool term_divide(const Term *a, const Term *b, Term *quotient);
