// The reference-counted memory behind tensors.
#pragma once

#include "base/sync.h"
#include "core/tensor/dtype.h"
#include "core/tensor/forms.h"

enum BufferFlag {
  BUFFER_BORROWED = 1,  // The client's own memory.
  BUFFER_EXPOSED = 2,   // A client has its address, and may write to it at any time.
  BUFFER_KEPT = 4,      // Held by a constant, a variable or a queue, so a client must get a copy.
  BUFFER_CONSTANT = 8,  // Expected to be read many times unchanged, so other forms are worth keeping.
};

typedef void (*Deallocator)(void *data, size_t size, void *argument);

typedef struct Buffer {
  RefCount refs;
  atomic_uint flags;
  char *data;
  size_t size;
  DType cell_type;  // If one of OWNING_TYPES, the buffer releases these cells at its end.
  Deallocator deallocator;
  void *deallocator_argument;
  Forms forms;
  struct Buffer *next;  // For whoever holds the only reference.
} Buffer;

// Aligned to ALIGNMENT. Owning cells start empty; other bytes are not initialised. NULL on failure.
MUST_USE Buffer *buffer_new(size_t size, DType cell_type);
// The same, but never in huge pages. Weights are read in order and gain nothing from those, and a virtual
// machine that gives free ones back to its host takes several times longer to provide them.
MUST_USE Buffer *buffer_new_weights(size_t size, DType cell_type);
// The deallocator, which may be NULL, runs with the last reference. NULL on failure.
MUST_USE Buffer *buffer_borrow(void *data, size_t size, Deallocator deallocator, void *argument);
void buffer_destroy(Buffer *buffer);
// Frees an idle buffer of plain data, which has been claimed, and gives its pages back to the system.
void buffer_discard(Buffer *buffer);
static inline void buffer_release(Buffer *buffer) {
  if (buffer && ref_release(&buffer->refs)) buffer_destroy(buffer);
}
static inline bool buffer_has(const Buffer *buffer, unsigned flags) {
  return atomic_load_explicit(&buffer->flags, memory_order_relaxed) & flags;
}
static inline void buffer_mark(Buffer *buffer, unsigned flags) {
  if ((atomic_load_explicit(&buffer->flags, memory_order_relaxed) & flags) != flags) buffer->flags |= flags;
}
// If the caller's reference is the only way to reach the memory, drops its forms and its flags, and
// returns true: the caller may then write to it.
bool buffer_claim(Buffer *buffer);
