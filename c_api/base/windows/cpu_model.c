// What __builtin_cpu_supports reads. The compiler's runtime should define it, and Zig's does not. The names
// and the numbers of the features are libgcc's.
#include <cpuid.h>

#include "base/macros.h"

struct {
  unsigned vendor, type, subtype, features;
} __cpu_model;
unsigned __cpu_features2[3];  // Features 32 and above.

enum { EAX, EBX, ECX, EDX };
enum { ANY = 0, YMM = 0x6, ZMM = 0xe6 };  // The registers that the system must save.

typedef struct Feature {
  int number;
  unsigned leaf, reg, bit, state;
} Feature;

static const Feature features[] = {
    {8, 1, ECX, bit_SSE4_2, ANY},    {9, 1, ECX, bit_AVX, YMM},       {10, 7, EBX, bit_AVX2, YMM},
    {14, 1, ECX, bit_FMA, YMM},      {15, 7, EBX, bit_AVX512F, ZMM},  {20, 7, EBX, bit_AVX512VL, ZMM},
    {21, 7, EBX, bit_AVX512BW, ZMM}, {22, 7, EBX, bit_AVX512DQ, ZMM}, {34, 7, ECX, bit_AVX512VNNI, ZMM},
};

static bool cpuid_has(unsigned leaf, unsigned reg, unsigned bit) {
  unsigned values[4];
  return __get_cpuid_count(leaf, 0, &values[EAX], &values[EBX], &values[ECX], &values[EDX]) &&
         values[reg] & bit;
}

__attribute__((constructor)) static void read_features(void) {
  unsigned saved = 0;
  if (cpuid_has(1, ECX, bit_OSXSAVE)) __asm__("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  for (const Feature *each = features; each < features + COUNT_OF(features); each++) {
    unsigned *word = each->number < 32 ? &__cpu_model.features : &__cpu_features2[each->number / 32 - 1];
    if ((saved & each->state) == each->state && cpuid_has(each->leaf, each->reg, each->bit))
      *word |= 1u << each->number % 32;
  }
}

int __cpu_indicator_init(void);
int __cpu_indicator_init(void) { return 0; }  // The constructor has run before any caller.
