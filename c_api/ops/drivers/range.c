#include "ops/drivers/range.h"

#include <math.h>

#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/drivers/loops.h"

// Returns from the function if the steps do not lead to the limit.
#define CHECK_DIRECTION(start, limit, delta)                                                       \
  REQUIRE((delta) != 0, "Requires delta != 0");                                                    \
  if (!((delta) > 0 ? (start) <= (limit) : (start) >= (limit))) {                                  \
    *length = 0;                                                                                   \
    REQUIRE(may_lead_away, "Requires start %s limit when delta %s 0: %g/%g",                       \
            (delta) > 0 ? "<=" : ">=", (delta) > 0 ? ">" : "<", (double)(start), (double)(limit)); \
    return OK;                                                                                     \
  }

static Status *integer_length(int64_t start, int64_t limit, int64_t delta, bool may_lead_away,
                              int64_t *length) {
  CHECK_DIRECTION(start, limit, delta);
  uint64_t distance = (uint64_t)(delta > 0 ? limit - start : start - limit),
           step = (uint64_t)(delta > 0 ? delta : -delta);
  *length = (int64_t)(distance / step + (distance % step != 0));
  REQUIRE(*length >= 0, "The range is too long for its length to be an int64");
  return OK;
}

static Status *float_length(DType dtype, double start, double limit, double delta, bool may_lead_away,
                            int64_t *length) {
  REQUIRE_AT_RUN_TIME(may_lead_away || !(isnan(start) || isnan(limit) || isnan(delta)),
                      "A range cannot be made from NaN");
  CHECK_DIRECTION(start, limit, delta);
  double steps = ceil(dtype == DT_DOUBLE ? (limit - start) / delta : (float)(limit - start) / (float)delta);
  REQUIRE(steps < 0x1p63, "The range is too long for its length to be an int64");
  *length = (int64_t)steps;
  return OK;
}

Status *range_length(DType dtype, const void *start, const void *limit, const void *delta, bool may_lead_away,
                     int64_t *length) {
  REQUIRE_OR(NOT_FOUND, dtype_in(dtype, FLOAT_TYPES | INDEX_TYPES),
             "No OpKernel was registered for a range of type %s", dtype_name(dtype));
  bool is_integer = dtype_in(dtype, INDEX_TYPES);
  const void *given[] = {start, limit, delta};
  union {
    int64_t whole;
    double real;
  } wide[3];
  for (int i = 0; i < 3; i++) convert_row(is_integer ? DT_INT64 : DT_DOUBLE, &wide[i], dtype, given[i], 1);
  return is_integer ? integer_length(wide[0].whole, wide[1].whole, wide[2].whole, may_lead_away, length)
                    : float_length(dtype, wide[0].real, wide[1].real, wide[2].real, may_lead_away, length);
}

#define FILL_CASE(DTYPE, T, unused)                                           \
  case DT_##DTYPE: {                                                          \
    T first = *(const T *)start, step = *(const T *)delta;                    \
    for (int64_t i = 0; i < length; i++) ((T *)out)[i] = first + (T)i * step; \
    break;                                                                    \
  }

void fill_range(DType dtype, void *out, const void *start, const void *delta, int64_t length) {
  switch (dtype) {
    EACH_INDEX(FILL_CASE, )
    EACH_FLOAT(FILL_CASE, )
    default:
      break;
  }
}
