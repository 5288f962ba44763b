// Growable arrays. All zeros is empty.
//
//   SCOPED(vec_free) VEC(int) sizes = {0};
//   TRY_ALLOC(VEC_PUSH(&sizes, 3));
//   VEC_EACH(size, &sizes) total += *size;
#pragma once

#include "base/macros.h"

#define VEC(Type)           \
  struct {                  \
    Type *items;            \
    size_t count, capacity; \
  }

// Both return false without memory, and leave the array as it was.
#define VEC_RESERVE(vec, total) ((total) <= (vec)->capacity || vec_grow(vec, total, sizeof *(vec)->items))
#define VEC_PUSH(vec, ...) \
  (VEC_RESERVE(vec, (vec)->count + 1) && ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true))

#define VEC_LAST(vec) ((vec)->items[(vec)->count - 1])
#define VEC_POP(vec) ((vec)->items[--(vec)->count])
// The loop's body must not grow the array.
#define VEC_EACH(item, vec) \
  for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

MUST_USE bool vec_grow(void *vec, size_t total, size_t item_size);
void vec_free(void *vec);  // Leaves it empty.
