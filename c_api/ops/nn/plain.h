// Plain loops over windows and rows, for the rarer ops and element types. Images have their channels last.
#pragma once

#include "compute/conv/window.h"
#include "core/op/kernel.h"

// An output pixel meets an input pixel at a tap. Pixels are numbered through the whole batch.
typedef struct Meeting {
  int64_t output, input, tap;
  int64_t count;  // Of this output's taps that fall on the input.
} Meeting;
typedef void (*MeetingFunction)(void *context, const Meeting *meeting);

// Which pixels the function writes to, so that no two threads are given the same.
typedef enum Written { WRITES_OUTPUTS, WRITES_INPUTS } Written;

// Each output's taps come in order.
void visit_meetings(const OpContext *ctx, const Window *window, int64_t channels, Written written,
                    MeetingFunction function, void *context);

// Finds the first of the largest inputs under each window, for any real type.
typedef struct Search {
  DType dtype;
  int64_t channels;
  const void *input, *filter;  // The filter, which may be NULL, is [taps][channels] to add to the inputs.
  bool starts_from_first;      // Rather than from the lowest finite number.
  bool reports_taps;           // Positions are then in the filter, and not in the input.
  void *largest;               // If either of these two is NULL, it is given scratch memory.
  int64_t *positions;          // -1 under a window that misses the input.
} Search;
MUST_USE Status *find_largest(OpContext *ctx, const Window *window, Search *search);

// total[positions[i]] += values[i], for any real type. A negative position is passed over.
void add_at(DType dtype, void *total, const int64_t *positions, const void *values, int64_t count);
// total[i] += values[i], for any number type.
void add_row(DType dtype, void *total, const void *values, int64_t count);
