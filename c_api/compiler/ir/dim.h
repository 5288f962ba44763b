// Symbolic dimensions: polynomials over symbols, and over floor divisions, minima and maxima of such.
//
// An *early* symbol is known before a run starts, so the compiler may assume of it whatever the request at
// hand shows (its *sample*), and record that as a guard. A *late* one is known only once an instruction has
// run, and nothing is assumed of it.
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"
#include "compiler/ir/size_ops.h"
#include "core/tensor/shape.h"

typedef struct Sum Sum;
typedef struct Atom Atom;

// constant + sum. Compare two with dim_same, since a guard may have made different ones equal.
typedef struct Dim {
  int64_t constant;
  Sum *sum;  // Or NULL.
} Dim;
#define DIM(number) ((Dim){.constant = (number)})

// A shape whose sizes are symbolic.
typedef struct Dims {
  int rank;  // Or UNKNOWN.
  Dim at[MAX_RANK];
} Dims;
#define DIMS(...) ((Dims){(int)COUNT_OF(((Dim[]){__VA_ARGS__})), {__VA_ARGS__}})

// Where a symbol's value comes from.
typedef struct Symbol {
  enum { SYMBOL_ARGUMENT, SYMBOL_QUERY, SYMBOL_LATE } kind;
  void *source;  // The ShapeQuery, or the Value whose size it is.
  int index;     // Among the arguments, or the query's results.
  int axis;
} Symbol;

// All zeros is empty. Without memory, it sets `failed` and gives wrong but harmless answers.
typedef struct DimTable {
  Arena arena;
  Map sums, atoms;
  VEC(Sum *) guards;
  int num_atoms;
  int generation;  // Raised when a symbol is replaced.
  bool failed;
} DimTable;

void dim_table_free(DimTable *table);

// A new symbol, which is not negative. An early one is at most INT32_MAX, and a late one has no sample.
Dim dim_symbol(DimTable *table, Symbol symbol, int64_t sample);

Dim dim_plus(Dim a, Dim b);
Dim dim_minus(Dim a, Dim b);
Dim dim_times(Dim a, Dim b);
Dim dim_floor_divide(Dim a, Dim b);
Dim dim_ceil_divide(Dim a, int64_t b);
Dim dim_min(Dim a, Dim b);
Dim dim_max(Dim a, Dim b);
// True if a = b * quotient, whatever the symbols are.
bool dim_divide_exactly(Dim a, Dim b, Dim *quotient);

// With every replaced symbol taken out. All functions here do this to their arguments.
Dim dim_resolve(Dim dim);
bool dim_same(Dim a, Dim b);
static inline bool dim_is(Dim dim, int64_t number) { return dim_same(dim, DIM(number)); }
static inline bool dim_is_static(Dim dim) { return !dim_resolve(dim).sum; }
// Its value if it is static, and otherwise UNKNOWN.
static inline int64_t dim_static(Dim dim) { return dim_is_static(dim) ? dim_resolve(dim).constant : UNKNOWN; }
bool dim_is_late(Dim dim);
// Its value in the request at hand. For a late one, a guess that may guide only what changes no result.
int64_t dim_sample(Dim dim);
Bounds dim_bounds(Dim dim);
// How many operations it takes to evaluate.
int dim_cost(Dim dim);

// Each is true if the fact is proved, or is now guarded. False says nothing, and records nothing.
bool dim_assume_equal(Dim a, Dim b);
bool dim_assume_at_least(Dim a, Dim b);
static inline bool dim_assume_between(Dim dim, Dim low, Dim high) {
  return dim_assume_at_least(dim, low) && dim_assume_at_least(high, dim);
}

// Calls `visit` for the late symbols that the dimension depends on.
void dim_visit_late(Dim dim, void (*visit)(const Symbol *symbol, void *context), void *context);
void dim_print(Dim dim, StrBuilder *text);
void dim_print_guards(const DimTable *table, StrBuilder *text);  // A line for each.

Dims dims_of_shape(const Shape *shape);  // Whose sizes are all known.
Shape dims_static(const Dims *dims);     // With UNKNOWN for each size that is not static.
bool dims_same(const Dims *a, const Dims *b);
bool dims_are_late(const Dims *dims);  // True for an unknown rank too.
Dim dims_product(const Dims *dims, int begin, int end);
static inline Dim dims_count(const Dims *dims) { return dims_product(dims, 0, dims->rank); }
// There must be room.
void dims_insert(Dims *dims, int axis, Dim dim);
void dims_remove(Dims *dims, int axis);
