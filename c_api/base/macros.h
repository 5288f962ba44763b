// Small language helpers that every folder uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define SWAP(a, b)                \
  do {                            \
    __typeof__(a) swapped_ = (a); \
    (a) = (b);                    \
    (b) = swapped_;               \
  } while (0)

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define MUST_USE __attribute__((warn_unused_result))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// Whether this is a build with the address sanitizer.
#if defined(__SANITIZE_ADDRESS__)
#define ADDRESS_SANITIZED 1
#elif defined(__has_feature)
#define ADDRESS_SANITIZED __has_feature(address_sanitizer)
#else
#define ADDRESS_SANITIZED 0
#endif

// The project's one clean-up convention: `release(&variable)` runs when the variable leaves scope, so any
// statement may return early. Always initialise such a variable; every release function accepts all zeros.
#define SCOPED(release) __attribute__((cleanup(release)))

// Defines `release_scoped`, which lets SCOPED hold a pointer that `release(pointer)` frees.
#define DEFINE_SCOPED(Type, release)                    \
  static inline void release##_scoped(Type **pointer) { \
    if (*pointer) release(*pointer);                    \
  }

// Moves a pointer out of a variable, leaving NULL: how a SCOPED result is published.
#define TAKE(variable)                        \
  __extension__({                             \
    __typeof__(variable) taken_ = (variable); \
    (variable) = NULL;                        \
    taken_;                                   \
  })

// Both return false on overflow.
#define CHECKED_ADD(a, b, result) (!__builtin_add_overflow(a, b, result))
#define CHECKED_MUL(a, b, result) (!__builtin_mul_overflow(a, b, result))

// For a >= 0 and b > 0.
static inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
