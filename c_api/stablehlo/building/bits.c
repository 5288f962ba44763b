// Operations that are defined by the bits of their results.
#include "stablehlo/building/primitives.h"

Port build_reduce_precision(Emitter *e, Port x, int64_t exponent_bits, int64_t mantissa_bits) {
  EXPECT(e, dtype_in(dtype_of(x), FLOAT_TYPES) && exponent_bits >= 1 && mantissa_bits >= 0,
         "Cannot reduce %s to %jd exponent bits and %jd mantissa bits", dtype_name(dtype_of(x)),
         exponent_bits, mantissa_bits);
  return emit_own(e, "_HloEachReducePrecision",
                  SETTINGS(SET_INT("exponent_bits", exponent_bits), SET_INT("mantissa_bits", mantissa_bits)),
                  &x, 1, &(DType){dtype_of(x)}, 1);
}

Port build_random_bits(Emitter *e, Port algorithm, Port state, Port sizes, DType dtype) {
  EXPECT(e, dtype_of(state) == DT_UINT64 && dtype_in(dtype, REAL_TYPES), "Cannot draw %s from a state of %s",
         dtype_name(dtype), dtype_name(dtype_of(state)));
  return emit_own(e, "_HloRandomBits", NULL, PORTS(as_sizes(e, algorithm), state, as_sizes(e, sizes)),
                  (DType[]){DT_UINT64, dtype}, 2);
}
