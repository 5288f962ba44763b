#include "compute/simd/isa.h"

#include <stdlib.h>
#include <string.h>

#include "base/cpus.h"

_Atomic Isa detected_isa;
static atomic_bool has_byte_dots;

const char *isa_name(Isa isa) {
  static const char *const names[] = {"unknown", "baseline", "avx2", "avx512", "neon"};
  return names[isa];
}

static bool cpu_has(Isa isa) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");  // Each such CPU has F16C.
  if (isa == ISA_AVX2) return avx2;
  if (isa == ISA_AVX512)
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#elif defined(__aarch64__)
  if (isa == ISA_NEON) return true;
#endif
  return isa == ISA_BASELINE;
}

static bool cpu_has_byte_dots(Isa isa) {
#if defined(__x86_64__)
  return isa == ISA_AVX512 && __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
  return isa == ISA_NEON && cpu_has_arm_dot_products();
#else
  return false;
#endif
}

Isa isa_detect(void) {
  const char *forced = getenv("TFC_ISA");
  Isa best = ISA_BASELINE;
  for (Isa isa = ISA_BASELINE; isa <= ISA_NEON; isa++) {
    if (!cpu_has(isa)) continue;
    best = isa;
    if (forced && strcmp(forced, isa_name(isa)) == 0) break;
  }
  has_byte_dots = cpu_has_byte_dots(best) && !(forced && strcmp(forced, isa_name(best)) == 0);
  detected_isa = best;
  return best;
}

bool isa_has_byte_dots(void) {
  if (!detected_isa) isa_detect();
  return has_byte_dots;
}
