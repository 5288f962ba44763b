// The body of a reduction, scatter, sort or map: a function of scalars, which runs on many at once.
//
// It is an attr that lists steps, as functions whose names are ops. Beside its op's attrs, a step has the
// numbers of its "_inputs" and the "_types" of its outputs, which take the next numbers. The first step gives
// the arguments and the last takes the results. Only c_api/stablehlo writes these, and it has checked the
// types.
#pragma once

#include "core/op/kernel.h"
#include "ops/drivers/combine.h"

typedef struct Body {
  OpContext *ctx;
  const Attrs *summary;  // The first step's.
  struct BodyStep *steps;
  int num_steps, num_arguments, num_captures, num_results;
  const DType *types;  // Of the arguments.
  const int64_t *results;
  int64_t width;  // How many elements it takes at once.
  Tensor *values;
  int num_values;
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
