#include "core/tensor/buffer.h"

#include "base/memory.h"
#include "core/tensor/object.h"
#include "core/tensor/tstring.h"

enum { HUGE_SIZE = 2 << 20, LARGEST_SPARE = 64 << 20, LARGEST_WASTE = 8 };

typedef struct Derived {
  struct Derived *next;
  const void *source;
  DerivedKey key;
  _Alignas(ALIGNMENT) char data[];
} Derived;

_Static_assert(sizeof(Buffer) <= ALIGNMENT, "a large buffer's data follows its header by ALIGNMENT");

// The system clears each huge allocation afresh, which takes longer than most ops that fill one. So the last
// that was freed waits for the next request, and goes before any other is made.
static Buffer *_Atomic spare;

static Buffer *allocate_huge(size_t size) {
  Buffer *buffer = atomic_exchange(&spare, NULL);
  if (buffer && buffer->size == size) return buffer;
  mem_free(buffer);
  return mem_huge(size + ALIGNMENT);
}

static Buffer *make_buffer(size_t size, DType cell_type, bool is_huge) {
  if (size > SIZE_MAX / 2) return NULL;
  // Aligning by hand is several times quicker than an aligned allocation.
  Buffer *buffer = ADDRESS_SANITIZED ? mem_aligned(size + ALIGNMENT)
                   : is_huge         ? allocate_huge(size)
                                     : mem_alloc(size + sizeof *buffer + ALIGNMENT);
  if (!buffer) return NULL;
  char *data = (char *)(buffer + 1);
  *buffer = (Buffer){.refs = 1, .data = data + (-(uintptr_t)data & (ALIGNMENT - 1)), .size = size};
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
    *buffer = (Buffer){1, BUFFER_BORROWED | BUFFER_EXPOSED, data, size, DT_INVALID, deallocator, argument};
  return buffer;
}

static void drop_derived(Buffer *buffer) {
  Derived *derived = atomic_load_explicit(&buffer->derived, memory_order_relaxed);
  atomic_store_explicit(&buffer->derived, NULL, memory_order_relaxed);
  for (Derived *next; derived; derived = next) {
    next = derived->next;
    mem_free(derived);
  }
}

static void destroy_now(Buffer *buffer) {
  if (buffer->cell_type == DT_STRING) {
    for (size_t i = 0; i < buffer->size / sizeof(TString); i++) tstring_clear((TString *)buffer->data + i);
  } else if (buffer->cell_type) {
    for (size_t i = 0; i < buffer->size / sizeof(Object *); i++) object_release(((Object **)buffer->data)[i]);
  }
  if (buffer->deallocator) buffer->deallocator(buffer->data, buffer->size, buffer->deallocator_argument);
  drop_derived(buffer);
  bool is_spare = !ADDRESS_SANITIZED && buffer->size >= HUGE_SIZE && buffer->size <= LARGEST_SPARE &&
                  !buffer_has(buffer, BUFFER_BORROWED | BUFFER_CONSTANT);
  mem_free(is_spare ? atomic_exchange(&spare, buffer) : buffer);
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
  drop_derived(buffer);
  return true;
}

static Derived *find_derived(Derived *derived, const void *source, const DerivedKey *key) {
  while (derived && (derived->source != source || memcmp(&derived->key, key, sizeof *key) != 0))
    derived = derived->next;
  return derived;
}

const void *buffer_derived(Buffer *buffer, const void *source, const DerivedKey *key, size_t size,
                           DeriveFunction derive, void *context) {
  Derived *head = buffer->derived, *found = find_derived(head, source, key);
  if (found) return found->data;
  Derived *made = size < SIZE_MAX / 2 ? mem_aligned(sizeof *made + size) : NULL;
  if (!made) return NULL;
  *made = (Derived){head, source, *key};
  derive(context, made->data);
  // Threads that meet a weight at once each derive it, and all but one then drop theirs.
  while (!atomic_compare_exchange_weak(&buffer->derived, &made->next, made)) {
    found = find_derived(made->next, source, key);
    if (!found) continue;
    mem_free(made);
    return found->data;
  }
  return made->data;
}

void buffer_hollow(Buffer *buffer) {
  const Derived *derived = buffer->derived;
  if (!derived || derived->next || !derived->key.undo || buffer_has(buffer, BUFFER_EXPOSED)) return;
  buffer_mark(buffer, BUFFER_HOLLOW);
  mem_discard((void *)derived->source, derived->key.size);
}

void buffer_refill(Buffer *buffer) {
  if (LIKELY(!buffer || !buffer_has(buffer, BUFFER_HOLLOW))) return;
  const Derived *derived = buffer->derived;
  derived->key.undo(derived->key.parameters, derived->data, (void *)derived->source);
  buffer->flags &= ~(unsigned)BUFFER_HOLLOW;
}

static Buffer *remove_large(Workspace *workspace, int index) {
  Buffer *buffer = workspace->large[index];
  workspace->large_count--;
  for (int i = index; i < workspace->large_count; i++) workspace->large[i] = workspace->large[i + 1];
  return buffer;
}

Buffer *workspace_take(Workspace *workspace, size_t size) {
  if (ADDRESS_SANITIZED) return buffer_new(size, DT_INVALID);
  if (size <= WORKSPACE_SMALL_SIZE)
    return workspace->small_count ? workspace->small[--workspace->small_count]
                                  : buffer_new(WORKSPACE_SMALL_SIZE, DT_INVALID);
  int best = -1;
  for (int i = workspace->large_count - 1; i >= 0; i--) {
    size_t offered = workspace->large[i]->size;
    if (offered < size || offered / LARGEST_WASTE > size) continue;
    // An older buffer is colder, and is chosen only if it fits much better.
    if (best < 0 || offered <= workspace->large[best]->size / 2) best = i;
  }
  return best >= 0 ? remove_large(workspace, best) : buffer_new(size, DT_INVALID);
}

void workspace_return(Workspace *workspace, Buffer *buffer) {
  if (ADDRESS_SANITIZED || buffer->cell_type || buffer->size < WORKSPACE_SMALL_SIZE ||
      !buffer_claim(buffer)) {
    buffer_release(buffer);
  } else if (buffer->size > WORKSPACE_SMALL_SIZE) {
    if (workspace->large_count == WORKSPACE_LARGE_COUNT) buffer_destroy(remove_large(workspace, 0));
    workspace->large[workspace->large_count++] = buffer;
  } else if (workspace->small_count < WORKSPACE_SMALL_COUNT) {
    workspace->small[workspace->small_count++] = buffer;
  } else {
    buffer_destroy(buffer);
  }
}

void workspace_free(Workspace *workspace) {
  while (workspace->small_count) buffer_destroy(workspace->small[--workspace->small_count]);
  while (workspace->large_count) buffer_destroy(workspace->large[--workspace->large_count]);
}
