// Making and freeing buffers.
#include "core/tensor/buffer.h"

#include "base/float_mode.h"
#include "base/idle.h"
#include "base/memory.h"
#include "core/tensor/object.h"
#include "core/tensor/tstring.h"

enum { HUGE_SIZE = 2 << 20, LARGEST_SPARE = 64 << 20, SMALLEST_DISCARDED = 64 << 10 };

// The system clears each huge allocation afresh, which takes longer than most ops that fill one. So the last
// that was freed waits for the next request, and goes before any other is made.
static struct {
  IdleCache cache;
  Buffer *buffer;
  int64_t freed_ns;
} spare;

static size_t trim_spare(IdleCache *cache, int64_t before_ns) {
  if (spare.buffer && spare.freed_ns < before_ns) buffer_discard(TAKE(spare.buffer));
  return spare.buffer ? spare.buffer->size : 0;
}

static void register_spare(void) {
  spare.cache.trim = trim_spare;
  idle_register(&spare.cache);
}

// Gives the buffer that was the spare. Either may be NULL.
static Buffer *exchange_spare(Buffer *buffer) {
  static Once once;
  run_once(&once, register_spare);
  LOCK(&spare.cache.mutex);
  SWAP(spare.buffer, buffer);
  spare.freed_ns = coarse_monotonic_ns();
  return buffer;
}

static void keep_as_spare(Buffer *buffer) {
  size_t size = buffer->size;
  mem_poison(buffer->data, size);
  mem_free(exchange_spare(buffer));
  idle_notify(size);
}

static Buffer *allocate_huge(size_t size) {
  Buffer *buffer = exchange_spare(NULL);
  if (buffer && buffer->size == size) return buffer;
  mem_free(buffer);
  return mem_huge(size + sizeof *buffer + ALIGNMENT);
}

static Buffer *make_buffer(size_t size, DType cell_type, bool is_huge) {
  if (size > SIZE_MAX / 2) return NULL;
  // Aligning by hand is several times quicker than an aligned allocation.
  Buffer *buffer = is_huge ? allocate_huge(size) : mem_alloc(size + sizeof *buffer + ALIGNMENT);
  if (!buffer) return NULL;
  char *room = (char *)(buffer + 1);
  *buffer = (Buffer){.refs = 1, .data = room + (-(uintptr_t)room & (ALIGNMENT - 1)), .size = size};
  mem_poison(room, size + ALIGNMENT);
  mem_unpoison(buffer->data, size);
  if (!dtype_is_plain(cell_type)) {
    buffer->cell_type = cell_type;
    memset(buffer->data, 0, size);
  }
  return buffer;
}

Buffer *buffer_new(size_t size, DType cell_type) { return make_buffer(size, cell_type, size >= HUGE_SIZE); }
Buffer *buffer_new_weights(size_t size, DType cell_type) { return make_buffer(size, cell_type, false); }

Buffer *buffer_borrow(void *data, size_t size, Deallocator deallocator, void *argument) {
  Buffer *buffer = mem_alloc(sizeof *buffer);
  if (buffer)
    *buffer = (Buffer){.refs = 1,
                       .flags = BUFFER_BORROWED | BUFFER_EXPOSED,
                       .data = data,
                       .size = size,
                       .cell_type = DT_INVALID,
                       .deallocator = deallocator,
                       .deallocator_argument = argument};
  return buffer;
}

static void destroy_now(Buffer *buffer) {
  if (buffer->cell_type == DT_STRING) {
    for (size_t i = 0; i < buffer->size / sizeof(TString); i++) tstring_clear((TString *)buffer->data + i);
  } else if (buffer->cell_type) {
    for (size_t i = 0; i < buffer->size / sizeof(Object *); i++) object_release(((Object **)buffer->data)[i]);
  }
  if (buffer->deallocator) {
    CLIENT_FLOAT_MODE;
    buffer->deallocator(buffer->data, buffer->size, buffer->deallocator_argument);
  }
  forms_free(&buffer->forms);
  bool is_huge = buffer->size >= HUGE_SIZE && buffer->size <= LARGEST_SPARE;
  if (is_huge && !buffer_has(buffer, BUFFER_BORROWED | BUFFER_CONSTANT))
    keep_as_spare(buffer);
  else
    mem_free(buffer);
}

void buffer_discard(Buffer *buffer) {
  // Freed memory can stay resident in malloc's heap.
  if (buffer->size >= SMALLEST_DISCARDED) mem_discard(buffer->data, buffer->size);
  mem_free(buffer);
}

// A list may hold a list, to any depth. The inner ones wait their turn, so that freeing needs no recursion.
static void destroy_holder(Buffer *buffer) {
  static _Thread_local Buffer *waiting;
  static _Thread_local bool is_destroying;
  buffer->next = waiting;
  waiting = buffer;
  if (is_destroying) return;
  for (is_destroying = true; (buffer = waiting); destroy_now(buffer)) waiting = buffer->next;
  is_destroying = false;
}

void buffer_destroy(Buffer *buffer) {
  if (UNLIKELY(buffer->cell_type == DT_VARIANT || buffer->cell_type == DT_RESOURCE))
    destroy_holder(buffer);
  else
    destroy_now(buffer);
}

bool buffer_claim(Buffer *buffer) {
  if (!ref_is_unique(&buffer->refs) || buffer_has(buffer, BUFFER_BORROWED)) return false;
  atomic_store_explicit(&buffer->flags, 0, memory_order_relaxed);
  forms_free(&buffer->forms);
  return true;
}
