// The body of a reduction, scatter, sort or map: a function of scalars, which runs on many at once.
// Its steps are in attr "_body".
#pragma once

#include "ops/drivers/combine.h"
#include "ops/stablehlo/steps.h"

typedef struct Body {
  OpContext *ctx;
  const Attrs *summary;  // The first step's.
  Steps steps;
  int num_arguments, num_captures, num_results;
  const DType *types;  // Of the arguments.
  const int64_t *results;
  int64_t width;  // How many elements it takes at once.
  RowLoop loop;   // If that is all that it does.
  bool replaces;  // It gives its second argument.
  void **pointers;
} Body;

// The values that it captures are the kernel's last inputs. This counts the others.
int count_own_inputs(const OpContext *ctx);
// It lasts until the kernel returns.
MUST_USE Status *body_open(OpContext *ctx, Body *body);
// Each pointer is to `count` elements. Results may replace arguments.
MUST_USE Status *body_apply(const Body *body, void *const *arguments, void *const *results, int64_t count);
// totals = body(totals, next), for each result.
MUST_USE Status *body_fold(const Body *body, void *const *totals, void *const *next, int64_t count);

// For each of `count` inputs from `first` on, scratch memory for that many elements of its type. NULL on
// failure.
void **scratch_columns(OpContext *ctx, int first, int count, int64_t length);
// Checks that inputs [first, first + count) have one shape, and gives it.
MUST_USE Status *common_shape(const OpContext *ctx, int first, int count, Shape *shape);
// into[i] = from[places[i]]
void take_elements(DType dtype, void *into, const void *from, const int64_t *places, int64_t count);
