// The choice of instruction set, made once. Each file in compute/simd/ is compiled for every set and defines
// one table of loops; the portable code around it reaches the right table through ISA_PICK.
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

typedef enum Isa { ISA_UNKNOWN, ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_NEON } Isa;

extern _Atomic Isa detected_isa;
Isa isa_detect(void);

// The best that the CPU has, or the one that TFC_ISA names if the CPU has that.
static inline Isa isa_current(void) {
  Isa isa = atomic_load_explicit(&detected_isa, memory_order_relaxed);
  return LIKELY(isa) ? isa : isa_detect();
}
const char *isa_name(Isa isa);
// Whether that set comes with dot products of bytes: VNNI, or NEON's. TFC_ISA names the sets without them.
bool isa_has_byte_dots(void);

#define ISA_DECLARE(Type, table) \
  extern const Type table##_baseline, table##_avx2, table##_avx512, table##_neon

#if defined(__x86_64__)
#define ISA_PICK(table)                          \
  (isa_current() == ISA_AVX512 ? &table##_avx512 \
   : isa_current() == ISA_AVX2 ? &table##_avx2   \
                               : &table##_baseline)
#elif defined(__aarch64__)
#define ISA_PICK(table) (isa_current() == ISA_NEON ? &table##_neon : &table##_baseline)
#else
#define ISA_PICK(table) (&table##_baseline)
#endif
