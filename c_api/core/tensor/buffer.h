// The reference-counted memory behind tensors.
#pragma once

#include "base/sync.h"
#include "core/tensor/dtype.h"

enum BufferFlag {
  BUFFER_BORROWED = 1,  // The client's own memory.
  BUFFER_EXPOSED = 2,   // A client has its address, and may write to it at any time.
  BUFFER_KEPT = 4,      // Held by a constant, a variable or a queue, so a client must get a copy.
  BUFFER_CONSTANT = 8,  // Expected to be read many times unchanged, so derived data is worth keeping.
  BUFFER_HOLLOW = 16,   // Only its derived data is there: see buffer_hollow.
  BUFFER_WEIGHED = 32,  // It has been considered for that, which happens once.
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
  struct Derived *_Atomic derived;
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
// If the caller's reference is the only way to reach the memory, drops its derived data and its flags, and
// returns true: the caller may then write to it.
bool buffer_claim(Buffer *buffer);

// Names one way of transforming a buffer's contents, such as a packing of weights.
typedef struct DerivedKey {
  const void *kind;  // The address of anything that belongs to the transformation.
  int64_t parameters[8];
  // If the transformation loses nothing: rebuilds the `size` bytes that it was made from.
  void (*undo)(const int64_t *parameters, const void *derived, void *source);
  size_t size;
} DerivedKey;
typedef void (*DeriveFunction)(void *context, void *into);

// Gives `size` aligned bytes that `derive` fills on the first call for this key and `source`, an address in
// the buffer. They last until the buffer is written or freed. NULL without memory.
MUST_USE const void *buffer_derived(Buffer *buffer, const void *source, const DerivedKey *key, size_t size,
                                    DeriveFunction derive, void *context);

// Frees the buffer's own contents if it has a single derived form, from which they can be rebuilt. Until
// buffer_refill, nothing may read them. The caller sees to that, and to these two not overlapping.
void buffer_hollow(Buffer *buffer);
void buffer_refill(Buffer *buffer);
