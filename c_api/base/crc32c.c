// CRC-32C, by the CPU's instruction where there is one, and otherwise by a table.
#include "base/crc32c.h"

#include <string.h>

#include "base/cpus.h"
#include "base/sync.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define HARDWARE __attribute__((target("sse4.2,crc32")))
#define STEP_WORD(state, word) (uint32_t)_mm_crc32_u64(state, word)
#define STEP_BYTE _mm_crc32_u8
#elif defined(__aarch64__)
#include <arm_acle.h>
#define HARDWARE __attribute__((target("+crc")))
#define STEP_WORD __crc32cd
#define STEP_BYTE __crc32cb
#endif

// Polynomials are bit-reversed: the top bit is the constant term.
#define POLYNOMIAL 0x82f63b78u
#define X_TO_THE_8 0x00800000u

static uint32_t times_x(uint32_t a) { return a >> 1 ^ (a & 1 ? POLYNOMIAL : 0); }

static uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a; a <<= 1, b = times_x(b)) product ^= a >> 31 ? b : 0;
  return product;
}

static uint32_t byte_steps[256];
static uint32_t byte_shifts[64];  // [i] moves a CRC past 2^i bytes.

static void fill_tables(void) {
  for (uint32_t byte = 0; byte < COUNT_OF(byte_steps); byte++) byte_steps[byte] = multiply(X_TO_THE_8, byte);
  byte_shifts[0] = X_TO_THE_8;
  for (size_t i = 1; i < COUNT_OF(byte_shifts); i++)
    byte_shifts[i] = multiply(byte_shifts[i - 1], byte_shifts[i - 1]);
}

static void need_tables(void) {
  static Once once;
  run_once(&once, fill_tables);
}

uint32_t crc32c_join(uint32_t first, uint32_t second, uint64_t second_size) {
  need_tables();
  for (; second_size; second_size &= second_size - 1)
    first = multiply(byte_shifts[__builtin_ctzll(second_size)], first);
  return first ^ second;
}

#ifdef HARDWARE
static inline uint64_t load_word(const uint8_t *bytes) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

HARDWARE static uint32_t advance_in_hardware(uint32_t state, const uint8_t *bytes, size_t size) {
  // The instruction takes three cycles, so three lanes keep it busy.
  const size_t lane = 8192;
  for (; size >= 3 * lane; bytes += 3 * lane, size -= 3 * lane) {
    uint32_t second = 0, third = 0;
    for (size_t at = 0; at < lane; at += 8) {
      state = STEP_WORD(state, load_word(bytes + at));
      second = STEP_WORD(second, load_word(bytes + lane + at));
      third = STEP_WORD(third, load_word(bytes + 2 * lane + at));
    }
    state = crc32c_join(crc32c_join(state, second, lane), third, lane);
  }
  for (; size >= 8; bytes += 8, size -= 8) state = STEP_WORD(state, load_word(bytes));
  for (size_t i = 0; i < size; i++) state = STEP_BYTE(state, bytes[i]);
  return state;
}
#endif

uint32_t crc32c(uint32_t crc, const void *data, size_t size) {
  const uint8_t *bytes = data;
  uint32_t state = ~crc;
#ifdef HARDWARE
  if (cpu_has_crc32c()) return ~advance_in_hardware(state, bytes, size);
#endif
  need_tables();
  for (size_t i = 0; i < size; i++) state = state >> 8 ^ byte_steps[(uint8_t)state ^ bytes[i]];
  return ~state;
}

bool crc32c_matches(uint32_t crc, uint64_t stored) { return crc32c_masked(crc) == stored; }
